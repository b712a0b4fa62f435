//! Scanning records whose keys come in no order that could be predicted.
//!
//! A branch on the kind of each value would be mispredicted just as often. So the members are found from the quotes alone,
//! and the values that are not strings are checked afterwards.

use super::grammar::{Input, bare_value};
use crate::buffer::Span;
use crate::number;
use crate::tape::{Field, Kind};
use alloc::vec::Vec;
use core::hint::select_unpredictable;

/// Fills `tape` with the first members of the object at `start`, for as long as they have no white space and nothing
/// inside them. Gives the position after those.
#[inline(never)]
pub(super) fn flat_members(input: &Input<'_>, start: usize, tape: &mut Vec<Field>) -> usize {
    tape.clear();
    if !input.text[start..].starts_with(b"{\"") {
        return start;
    }
    let (end, mut unchecked) = split_at_quotes(input, start as u32, tape);
    while unchecked != 0 {
        let place = unchecked.trailing_zeros() as usize;
        let (Field { key, value, kind, .. }, text) = (&mut tape[place], input.text);
        unchecked &= unchecked - 1;
        if number::is_whole_number(text, *value) {
            *kind = Kind::Integer;
            continue;
        }
        match any_bare_value(text, value.start as usize) {
            Some((len, found)) if value.start + len as u32 == value.end => *kind = found,
            _ => {
                let before = key.start as usize - 2;
                tape.truncate(place);
                return before;
            }
        }
    }
    end as usize
}

#[inline(never)]
fn any_bare_value(text: &[u8], start: usize) -> Option<(usize, Kind)> {
    let short = text[start..].first_chunk().and_then(number::scan_short);
    short.map(|(len, kind)| (len as usize, kind)).or_else(|| bare_value(text, start))
}

/// Takes all up to the next comma and quote for a value, unless that is a string. Gives the position after the members,
/// and a bit for each whose value is not a string.
#[inline(always)]
fn split_at_quotes(input: &Input<'_>, mut at: u32, tape: &mut Vec<Field>) -> (u32, u64) {
    let (Input { text, quotes, .. }, last, mut unchecked) = (*input, input.end as u32 - 1, 0);
    for place in 0..u64::BITS {
        let key_start = at + 2;
        let ahead = quotes.ahead(key_start);
        let after_key = ahead & ahead.wrapping_sub(1);
        let after_next = after_key & after_key.wrapping_sub(1);
        let [key_end, next, mut third] = [ahead, after_key, after_next].map(|bits| key_start + bits.trailing_zeros());
        if ahead == 0 || text.get(key_end as usize + 1) != Some(&b':') {
            break;
        }
        let (value, is_text) = (key_end + 2, next == key_end + 2);
        if is_text & (after_next == 0) {
            let Some(far) = quotes.next(value + 1).filter(|_| after_key != 0) else { break };
            third = far;
        }
        let end = select_unpredictable(is_text, third, last.min(next - 1));
        let (key, value) = (Span { start: key_start, end: key_end }, Span { start: value + u32::from(is_text), end });
        tape.push(Field::new(key, value, Kind::Text));
        unchecked |= u64::from(!is_text) << place;
        at = end + u32::from(is_text);
        if text.get(at as usize..at as usize + 2) != Some(b",\"") || at >= last {
            break;
        }
    }
    (at, unchecked)
}
