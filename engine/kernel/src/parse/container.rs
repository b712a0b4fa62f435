//! The wrappers that container runtimes put around a program's output.

use crate::buffer::{Buffer, Span};
use crate::json::Scanner;
use crate::tape::{Field, Kind, Stream, members};
use alloc::vec::Vec;

/// One wrapped line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub content: Span,
    pub stamp: Span,
    pub stream: Stream,
    /// The next part of the same stream continues this one.
    pub partial: bool,
}

fn stream(name: &[u8]) -> Option<Stream> {
    match name {
        b"stdout" => Some(Stream::Stdout),
        b"stderr" => Some(Stream::Stderr),
        _ => None,
    }
}

/// The length of the RFC 3339 time that starts a CRI line. Only its outline is checked here.
#[inline]
fn cri_stamp_len(line: &[u8]) -> Option<usize> {
    const USUAL: usize = "2026-01-01T00:00:00.000000000Z".len();
    let [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _, rest @ ..] = line else {
        return None;
    };
    if let [b'.', _, _, _, _, _, _, _, _, _, b'Z', b' ', ..] = rest
        && rest[1..10].iter().fold(true, |all, byte| all & byte.is_ascii_digit())
    {
        return Some(USUAL);
    }
    rest.iter().take(17).position(|&byte| byte == b' ').map(|len| 19 + len)
}

/// Reads `<time> <stdout|stderr> <P|F> <content>`.
#[inline]
pub fn cri(text: &[u8], line: Span) -> Option<Part> {
    let bytes = &text[line.range()];
    let stamp_len = cri_stamp_len(bytes)?;
    let stream = stream(bytes.get(stamp_len + 1..stamp_len + 7)?)?;
    let (flag, tags_len) = match &bytes[stamp_len + 7..] {
        [b' ', flag @ (b'P' | b'F'), b' ', ..] => (*flag, 3),
        [b' ', flag @ (b'P' | b'F')] => (*flag, 2),
        [b' ', flag @ (b'P' | b'F'), b':', more @ ..] => (*flag, 4 + memchr::memchr(b' ', more)?),
        _ => return None,
    };
    let content = line.part(stamp_len + 7 + tags_len..bytes.len());
    Some(Part { content, stamp: line.part(0..stamp_len), stream, partial: flag == b'P' })
}

/// Whether a line that is no whole wrapper starts like one.
pub fn is_torn(line: &[u8]) -> bool {
    (line.starts_with(DOCKER_START) && !line.ends_with(b"}"))
        || cri_stamp_len(line).is_some_and(|len| line[len..].starts_with(b" std"))
}

const DOCKER_START: &[u8] = b"{\"log\":";

/// Reads a line of Docker's json-file driver. Its content is appended to `text`.
#[inline]
pub fn docker(text: &mut Buffer, line: Span, scanner: &mut Scanner, tape: &mut Vec<Field>) -> Option<Part> {
    if !text.at(line).starts_with(DOCKER_START) || !scanner.scan(text, line, tape) {
        return None;
    }
    let (mut content, mut name, mut stamp) = (None, None, None);
    for member in members(tape) {
        let slot = match (text.at(member.field.key), member.field.kind) {
            (b"log", Kind::Text) => &mut content,
            (b"stream", Kind::Text) => &mut name,
            (b"time", Kind::Text) => &mut stamp,
            (b"attrs", _) => continue,
            // Unwrapping would drop this field, so the line is the program's own JSON.
            _ => return None,
        };
        slot.get_or_insert(member.field.value);
    }
    let mut content = content?;
    let partial = !text.at(content).ends_with(b"\n");
    content.end -= u32::from(!partial);
    Some(Part { content, stamp: stamp?, stream: stream(text.at(name?))?, partial })
}
