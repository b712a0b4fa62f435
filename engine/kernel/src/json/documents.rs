//! Finding the objects of JSON that does not have one on each line: indented, in an array, or ended by NULs.
//!
//! Only brackets and strings are followed here. The scanner checks the rest later.

/// How far into an object some text has gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Nesting {
    depth: u32,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    /// Takes the next bytes of an object, which begin with its brace at first. Gives the position after its end, if
    /// they have that.
    pub fn advance(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            if self.is_in_string && !self.is_escaped {
                at += memchr::memchr2(b'"', b'\\', &bytes[at..])?;
            }
            match bytes[at] {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_in_string = !self.is_in_string,
                b'\\' => self.is_escaped = self.is_in_string,
                b'{' | b'[' => self.depth = self.depth.saturating_add(1),
                b'}' | b']' if self.depth <= 1 => {
                    self.depth = 0;
                    return Some(at + 1);
                }
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            at += 1;
        }
        None
    }

    pub fn is_open(self) -> bool {
        self.depth > 0
    }

    pub fn is_in_string(self) -> bool {
        self.is_in_string
    }
}

/// Whether a byte may stand between the objects of an array or a stream.
pub fn is_punctuation(byte: u8) -> bool {
    matches!(byte, b'[' | b']' | b',' | b' ' | b'\t' | b'\r' | 0)
}

/// What follows the punctuation that some text starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    End,
    /// It starts at this position.
    Object(usize),
    Other,
}

#[inline]
pub fn next(text: &[u8]) -> Next {
    let start = text.iter().take_while(|&&byte| is_punctuation(byte)).count();
    match &text[start..] {
        [] => Next::End,
        [b'{', inside @ ..] if matches!(inside.trim_ascii_start(), [] | [b'"' | b'}', ..]) => Next::Object(start),
        _ => Next::Other,
    }
}

/// Whether `text` is one or more whole objects, with only punctuation around them.
pub fn are_whole(mut text: &[u8]) -> bool {
    let mut has_object = false;
    loop {
        match next(text) {
            Next::End => return has_object,
            Next::Other => return false,
            Next::Object(start) => match Nesting::default().advance(&text[start..]) {
                Some(len) => (text, has_object) = (&text[start + len..], true),
                None => return false,
            },
        }
    }
}

/// Follows one line that may be a long run of objects, a piece at a time, to find where it can be broken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Run {
    #[default]
    Start,
    InObject(Nesting),
    AfterObject,
    /// The line is something else.
    Other,
}

impl Run {
    /// Takes the next piece of the line, and gives the place in it of the last comma or NUL that parts two objects.
    pub fn last_break(&mut self, piece: &[u8]) -> Option<usize> {
        let (mut at, mut comma, mut last) = (0, None, None);
        while let Some(&byte) = piece.get(at) {
            match (&mut *self, byte) {
                (Self::Other, _) => break,
                (Self::InObject(nesting), _) => {
                    let Some(len) = nesting.advance(&piece[at..]) else { break };
                    (*self, at) = (Self::AfterObject, at + len);
                    continue;
                }
                (_, b'{') => {
                    let is_object = matches!(next(&piece[at..]), Next::Object(_));
                    last = comma.take().filter(|_| is_object).or(last);
                    *self = if is_object { Self::InObject(Nesting::default()) } else { Self::Other };
                    continue;
                }
                (Self::AfterObject, 0) => (*self, comma, last) = (Self::Start, None, Some(at)),
                (Self::AfterObject, b',') => comma = Some(at),
                _ if is_punctuation(byte) => {}
                _ => *self = Self::Other,
            }
            at += 1;
        }
        last
    }
}
