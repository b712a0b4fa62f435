//! Which lines continue a stack trace of Java, .NET, Node, PHP, Ruby, Python, Go or Rust.

use super::plain;

/// Whether a line belongs to the record before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continues {
    Yes,
    No,
    /// It does if the first line after it that is not in doubt does.
    Perhaps,
}

/// What the record so far has shown itself to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trace {
    #[default]
    None,
    /// After an exception's name and before its frames, where its message may go on for several lines.
    Message,
    /// After a line that may be more of that message.
    LongMessage,
    /// After a frame of Java, .NET, Node, PHP or Ruby.
    Frames,
    /// After the place of an uncaught error in Node, where the line of source follows.
    NodePlace,
    /// After that line, where a caret and the error follow.
    NodeSource,
    /// Inside a Python traceback, whose first line at the margin is the exception.
    PythonFrames,
    /// After that exception, where a chained traceback may follow.
    PythonEnd,
    Go,
    /// After `panicked at file:line:column:`, where the next line is the message.
    RustMessage,
    Rust,
}

impl Trace {
    /// Takes the next line, and tells whether it belongs to the record so far.
    pub fn continues(&mut self, line: &[u8]) -> Continues {
        if let Some(next) = self.after(line) {
            *self = next;
            return Continues::Yes;
        }
        let opened = Self::opened_by(line);
        if line.is_empty() && *self != Self::Rust {
            return Continues::Perhaps;
        }
        if matches!(self, Self::Message | Self::LongMessage) && opened == Self::None && !starts_a_record(line) {
            *self = Self::LongMessage;
            return Continues::Perhaps;
        }
        *self = opened;
        Continues::No
    }

    fn opened_by(line: &[u8]) -> Self {
        if starts_with_any(line, &["panic: ", "fatal error: ", "SIGQUIT: ", "SIGSEGV: "])
            || is_goroutine_header(line)
            || contains(line, "http: panic serving")
        {
            Self::Go
        } else if line.starts_with(b"thread '") && contains(line, " panicked at ") {
            if line.ends_with(b":") { Self::RustMessage } else { Self::Rust }
        } else if line.ends_with(PYTHON_HEADER) {
            Self::PythonFrames
        } else if starts_with_any(line, &["Exception in thread ", "Unhandled exception", "Unhandled Exception"])
            || contains(line, " Uncaught ")
            || is_thrown(first_name(line))
        {
            Self::Message
        } else if is_node_place(line) {
            Self::NodePlace
        } else {
            Self::None
        }
    }

    fn after(self, line: &[u8]) -> Option<Self> {
        match (self, line) {
            (Self::RustMessage, _) => Some(Self::Rust),
            (Self::NodePlace, _) => (!starts_a_record(line)).then_some(Self::NodeSource),
            (Self::NodeSource, _) if is_thrown(first_name(line)) => Some(Self::Message),
            (Self::NodeSource, [b'^', ..]) => Some(self),
            (Self::None | Self::Message | Self::LongMessage, _) if is_frame(line) => Some(Self::Frames),
            // Only a frame shows that the lines before it were the exception's message.
            (Self::LongMessage, _) => None,
            (_, [b' ' | b'\t', ..]) => Some(self),
            (Self::Go | Self::PythonEnd, []) => Some(self),
            // A traceback right after a finished one, with no chaining sentence, is another record.
            (Self::None, PYTHON_HEADER) | (Self::PythonFrames, PYTHON_HEADER | []) => Some(Self::PythonFrames),
            (Self::PythonFrames, _) => is_exception_name(first_name(line)).then_some(Self::PythonEnd),
            (Self::PythonEnd, _) => starts_with_any(line, PYTHON_CHAINS).then_some(Self::PythonFrames),
            (Self::Go, _) => is_go_trace_line(line).then_some(Self::Go),
            (Self::Rust, _) => starts_with_any(line, &["stack backtrace:", "note: "]).then_some(Self::Rust),
            (Self::Frames, _) if is_frame(line) || is_end_of_frames(line) => Some(Self::Frames),
            (Self::Frames, _) if line.strip_prefix(b"Next ").is_some_and(|rest| is_thrown(first_name(rest))) => {
                Some(Self::Message)
            }
            _ if starts_with_any(line, &["Caused by: ", "Suppressed: "]) => Some(Self::Message),
            (Self::None | Self::Message, _) if is_qualified_exception(line) => Some(Self::Message),
            (Self::None, _) if is_goroutine_header(line) => Some(Self::Go),
            _ => None,
        }
    }
}

/// Whether a line has the time, the level or the fields of a record of its own.
fn starts_a_record(line: &[u8]) -> bool {
    matches!(line, [b'{', .., b'}'] | [b'<', b'0'..=b'9', ..])
        || plain::stamp(line).is_some()
        || plain::level(line, 0).is_some()
}

/// Whether a line is a frame, or the title of a list of them.
fn is_frame(line: &[u8]) -> bool {
    let inside = line.trim_ascii_start();
    match line {
        [b' ' | b'\t', ..] => inside.starts_with(b"at ") || inside.starts_with(b"from "),
        [b'#', b'0'..=b'9', ..] => {
            line.ends_with(b" {main}") || contains(line, ".php(") || contains(line, "[internal function]")
        }
        b"Stack trace:" | b"[stacktrace]" => true,
        // Ruby's first line has a frame too, and the message after it.
        _ => {
            let place = &line[..memchr::memchr(b' ', line).unwrap_or(0)];
            let is_gem = || contains(line, ") lib/") && contains(line, ".rb:");
            line.ends_with(b"'") && !contains(line, "': ") && (place.ends_with(b":in") || is_gem())
        }
    }
}

/// The lines at the margin that stand between or after the frames of .NET, Node and PHP.
fn is_end_of_frames(line: &[u8]) -> bool {
    matches!(line.trim_ascii_end(), b"}" | b"]" | b"\"}")
        || starts_with_any(line, &["--- End of ", "---> ", "<---", "Node.js v", "[previous exception] "])
}

/// Whether a line is only `/path/file.js:12`.
fn is_node_place(line: &[u8]) -> bool {
    let digits = line.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let Some(file) = line[..line.len() - digits].strip_suffix(b":").filter(|_| digits > 0) else { return false };
    let is_script = file.ends_with(b"js") || file.ends_with(b".ts");
    !file.contains(&b' ') && (file.starts_with(b"node:") || (is_script && starts_with_any(file, &["/", "file://"])))
}

const PYTHON_HEADER: &[u8] = b"Traceback (most recent call last):";
const PYTHON_CHAINS: &[&str] = &["During handling of the above exception", "The above exception was the direct cause"];

fn starts_with_any(line: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| line.starts_with(prefix.as_bytes()))
}

fn contains(line: &[u8], needle: &str) -> bool {
    memchr::memmem::find(line, needle.as_bytes()).is_some()
}

/// What stands before the first colon, or before the code or message that Node, .NET and Rails put in brackets.
/// Ruby's `::` is part of a name.
fn first_name(line: &[u8]) -> &[u8] {
    let mut len = 0;
    loop {
        match line[len..] {
            [b':', b':', ..] => len += 2,
            [] | [b':', ..] | [b' ', b'(' | b'[', ..] => return &line[..len],
            // No name has a space, so the rest of a long line does not matter.
            [b' ', ..] => return &line[..=len],
            _ => len += 1,
        }
    }
}

fn is_exception_name(name: &[u8]) -> bool {
    name.first().is_some_and(|byte| !byte.is_ascii_digit())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._$<>:\\`".contains(byte))
}

/// Whether a line is like `TypeError: x is not a function`.
pub fn names_exception(line: &[u8]) -> bool {
    is_thrown(first_name(line))
}

/// Whether a name is that of an exception's class, by the custom of most languages.
fn is_thrown(name: &[u8]) -> bool {
    ["Exception", "Error", "Throwable"].iter().any(|suffix| name.ends_with(suffix.as_bytes()))
        && is_exception_name(name)
}

/// Whether a line names an exception as loggers do after a line of their own: with its package, or as Rails does.
fn is_qualified_exception(line: &[u8]) -> bool {
    let name = first_name(line);
    let is_from_rails = line.ends_with(b"):") && line[name.len()..].starts_with(b" (") && line[0].is_ascii_uppercase();
    (is_thrown(name) && (name.contains(&b'.') || is_from_rails))
        || (is_from_rails && name.contains(&b':') && is_exception_name(name))
}

fn is_goroutine_header(line: &[u8]) -> bool {
    line.starts_with(b"goroutine ") && line.ends_with(b"]:")
}

fn is_go_trace_line(line: &[u8]) -> bool {
    let is_call = line.ends_with(b")") && line.iter().take_while(|&&byte| byte != b'(').all(|&byte| byte != b' ');
    is_call
        || is_goroutine_header(line)
        || starts_with_any(line, &["created by ", "[signal ", "exit status ", "runtime stack:", "...", "PC="])
}
