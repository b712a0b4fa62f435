//! The wrappers that container runtimes put around a program's output.

use crate::buffer::{Buffer, Span};
use crate::json::Scanner;
use crate::tape::{Field, Kind, Stream, members};
use alloc::vec::Vec;
use wide::u8x16;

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
fn cri_stamp_len(line: &[u8]) -> Option<usize> {
    let [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _, rest @ ..] = line else {
        return None;
    };
    rest.iter().take(17).position(|&byte| byte == b' ').map(|len| 19 + len)
}

/// Reads `<time> <stdout|stderr> <P|F> <content>`.
#[inline(always)]
pub fn cri(text: &[u8], line: Span) -> Option<Part> {
    let bytes = &text[line.range()];
    let Some(stream) = usual_stream(bytes) else { return any_cri(bytes, line) };
    let (stamp, content) = (line.part(0..USUAL_STAMP_LEN), line.part(USUAL_PREFIX_LEN..bytes.len()));
    Some(Part { content, stamp, stream, partial: false })
}

const USUAL_STAMP_LEN: usize = "2026-01-01T00:00:00.000000000Z".len();
const USUAL_PREFIX_LEN: usize = USUAL_STAMP_LEN + " stdout F ".len();

/// That of a whole line with nanoseconds in UTC, which is what runtimes mostly write.
#[inline(always)]
fn usual_stream(line: &[u8]) -> Option<Stream> {
    let (head, tags) = line.first_chunk::<USUAL_PREFIX_LEN>()?.split_first_chunk::<32>()?;
    let is_between = |bytes: [u8; 16], least: &[u8; 16], most: &[u8; 16]| {
        u8x16::from(bytes).max((*least).into()).min((*most).into()).simd_eq(u8x16::from(bytes))
    };
    let &[minute, rest] = head.as_chunks().0 else { return None };
    let fits = is_between(minute, b"0000-00-00T00:00", b"9999-99-99T99:99")
        & is_between(rest, b":00.000000000Z s", b":99.999999999Z s");
    let is_stderr = tags == b"tderr F ";
    (fits.all() & (is_stderr | (tags == b"tdout F "))).then_some(if is_stderr {
        Stream::Stderr
    } else {
        Stream::Stdout
    })
}

#[inline]
fn any_cri(bytes: &[u8], line: Span) -> Option<Part> {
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

/// Reads a line of Docker's json-file driver. Its content is appended to `text`. Also gives the JSON of its `attrs`.
#[inline]
pub fn docker(
    text: &mut Buffer,
    line: Span,
    scanner: &mut Scanner,
    tape: &mut Vec<Field>,
) -> Option<(Part, Option<Span>)> {
    if !text.at(line).starts_with(DOCKER_START) || !scanner.scan(text, line, tape) {
        return None;
    }
    let (mut content, mut name, mut stamp, mut attrs) = (None, None, None, None);
    for member in members(tape) {
        let slot = match (text.at(member.field.key), member.field.kind) {
            (b"log", Kind::Text) => &mut content,
            (b"stream", Kind::Text) => &mut name,
            (b"time", Kind::Text) => &mut stamp,
            (b"attrs", Kind::Object) if member.inside.is_empty() => continue,
            (b"attrs", Kind::Object) => &mut attrs,
            (b"attrs", Kind::Null) => continue,
            // Unwrapping would drop this field, so the line is the program's own JSON.
            _ => return None,
        };
        slot.get_or_insert(member.field.value);
    }
    let mut content = content?;
    let partial = !text.at(content).ends_with(b"\n");
    content.end -= u32::from(!partial);
    Some((Part { content, stamp: stamp?, stream: stream(text.at(name?))?, partial }, attrs))
}

#[test]
fn a_usual_prefix_with_any_byte_changed_or_cut_anywhere_reads_as_any_other_does() {
    for usual in [b"2026-03-04T05:06:07.123456789Z stdout F text", b"1999-12-31T23:59:59.999999999Z stderr F text"] {
        assert!(usual_stream(usual).is_some());
        for (place, byte) in (0..usual.len()).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
            let mut text = *usual;
            text[place] = byte;
            for line in [Span::new(0, text.len()), Span::new(0, place)] {
                assert_eq!(cri(&text, line), any_cri(&text[line.range()], line));
            }
        }
    }
}
