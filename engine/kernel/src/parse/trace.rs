//! Which lines continue a Java, Python, Go or Rust stack trace.

/// What the record so far has shown itself to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trace {
    #[default]
    None,
    /// A Java exception's header or frames.
    Java,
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
    pub fn continues(&mut self, line: &[u8]) -> bool {
        let next = self.after(line);
        *self = next.unwrap_or_else(|| Self::opened_by(line));
        next.is_some()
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
        } else if line.starts_with(b"Exception in thread ") {
            Self::Java
        } else {
            Self::None
        }
    }

    fn after(self, line: &[u8]) -> Option<Self> {
        match (self, line) {
            (Self::RustMessage, _) => Some(Self::Rust),
            (Self::None, _) if line.trim_ascii_start().starts_with(b"at ") && line[0] != b'a' => Some(Self::Java),
            (_, [b' ' | b'\t', ..]) => Some(self),
            (Self::Go | Self::PythonEnd, []) => Some(self),
            // A traceback right after a finished one, with no chaining sentence, is another record.
            (Self::None, PYTHON_HEADER) | (Self::PythonFrames, PYTHON_HEADER | []) => Some(Self::PythonFrames),
            (Self::PythonFrames, _) => is_exception_name(first_name(line)).then_some(Self::PythonEnd),
            (Self::PythonEnd, _) => starts_with_any(line, PYTHON_CHAINS).then_some(Self::PythonFrames),
            (Self::Go, _) => is_go_trace_line(line).then_some(Self::Go),
            (Self::Rust, _) => starts_with_any(line, &["stack backtrace:", "note: "]).then_some(Self::Rust),
            _ if starts_with_any(line, &["Caused by: ", "Suppressed: "]) => Some(Self::Java),
            (Self::None, _) if is_java_exception(first_name(line)) => Some(Self::Java),
            (Self::None, _) if is_goroutine_header(line) => Some(Self::Go),
            _ => None,
        }
    }
}

const PYTHON_HEADER: &[u8] = b"Traceback (most recent call last):";
const PYTHON_CHAINS: &[&str] = &["During handling of the above exception", "The above exception was the direct cause"];

fn starts_with_any(line: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| line.starts_with(prefix.as_bytes()))
}

fn contains(line: &[u8], needle: &str) -> bool {
    memchr::memmem::find(line, needle.as_bytes()).is_some()
}

/// What stands before the first colon.
fn first_name(line: &[u8]) -> &[u8] {
    &line[..memchr::memchr(b':', line).unwrap_or(line.len())]
}

fn is_exception_name(name: &[u8]) -> bool {
    name.first().is_some_and(|byte| !byte.is_ascii_digit())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._$<>".contains(byte))
}

fn is_java_exception(name: &[u8]) -> bool {
    ["Exception", "Error", "Throwable"].iter().any(|suffix| name.ends_with(suffix.as_bytes()))
        && name.contains(&b'.')
        && is_exception_name(name)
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
