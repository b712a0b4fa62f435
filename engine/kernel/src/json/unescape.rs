//! Resolving the escapes of a JSON string.

use crate::buffer::{Buffer, Span};

/// Appends the value of the string at `span` to `text`. Gives `None` for a bad escape or a control character.
/// Half a surrogate pair becomes U+FFFD.
///
/// `next_special(text, from, end)` finds the next byte that can't be copied as it is.
pub(crate) fn unescape(
    text: &mut Buffer,
    span: Span,
    next_special: impl Fn(&[u8], usize, usize) -> Option<usize>,
) -> Option<Span> {
    let (start, end) = (text.len(), span.end as usize);
    let mut at = span.start as usize;
    while let Some(special) = next_special(text, at, end) {
        text.extend_within(at..special);
        let (character, len) = escape(&text[special..end])?;
        let encoded = character.encode_utf8(text.spare(4)).len();
        text.advance(encoded);
        at = special + len;
    }
    text.extend_within(at..end);
    Some(Span::new(start, text.len()))
}

#[inline]
fn escape(text: &[u8]) -> Option<(char, usize)> {
    let character = match text.strip_prefix(b"\\")?.first()? {
        b'u' => return unicode_escape(text),
        b'"' => '"',
        b'\\' => '\\',
        b'/' => '/',
        b'b' => '\u{8}',
        b'f' => '\u{C}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => return None,
    };
    Some((character, 2))
}

fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let units = core::iter::once(code_unit(text)?).chain(code_unit(&text[6..]));
    Some(match char::decode_utf16(units).next()? {
        Ok(character) => (character, 6 * character.len_utf16()),
        Err(_) => (char::REPLACEMENT_CHARACTER, 6),
    })
}

fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
