//! Text. Places and lengths count characters, from 1.

use super::{Function, joined, plain};
use crate::query::value::Type::{Bool, Number, Text};
use crate::query::value::Value;
use std::fmt::Write;
use std::iter;

/// A count from a log must not make each row of a batch huge.
const MAX_PADDED: usize = 4 << 10;

pub(super) const TABLE: &[Function] = &[
    plain(&["lower", "lcase"], &[Text], Text, |args, out| {
        recased(args[0].text()?, out, str::make_ascii_lowercase, str::to_lowercase)
    }),
    plain(&["upper", "ucase"], &[Text], Text, |args, out| {
        recased(args[0].text()?, out, str::make_ascii_uppercase, str::to_uppercase)
    }),
    plain(&["initcap"], &[Text], Text, |args, out| {
        let mut is_in_word = false;
        for letter in args[0].text()?.chars() {
            if is_in_word {
                out.extend(letter.to_lowercase())
            } else {
                out.extend(letter.to_uppercase())
            }
            is_in_word = letter.is_alphanumeric();
        }
        Some(Value::Text(out))
    }),
    plain(&["length", "char_length", "character_length"], &[Text], Number, |args, _| {
        count(args[0].text()?.chars().count())
    }),
    plain(&["octet_length", "strlen"], &[Text], Number, |args, _| count(args[0].text()?.len())),
    plain(&["substr", "substring"], &[Text, Number, Number], Text, |args, _| {
        let first = args[1].int()?.saturating_sub(1);
        let end =
            args.get(2).map_or(Some(i64::MAX), |len| Some(first.saturating_add(len.int().filter(|&len| len >= 0)?)))?;
        Some(Value::Text(split(split(args[0].text()?, end.max(0)).0, first.max(0)).1))
    })
    .optional(1),
    plain(&["left"], &[Text, Number], Text, |args, _| Some(Value::Text(split(args[0].text()?, args[1].int()?).0))),
    plain(&["right"], &[Text, Number], Text, |args, _| match args[1].int()? {
        0 => args[0].text().map(|_| Value::Text("")),
        count => Some(Value::Text(split(args[0].text()?, count.saturating_neg()).1)),
    }),
    plain(&["trim", "btrim"], &[Text, Text], Text, |args, _| {
        Some(Value::Text(args[0].text()?.trim_matches(trimmed(args)?)))
    })
    .optional(1),
    plain(&["ltrim"], &[Text, Text], Text, |args, _| {
        Some(Value::Text(args[0].text()?.trim_start_matches(trimmed(args)?)))
    })
    .optional(1),
    plain(&["rtrim"], &[Text, Text], Text, |args, _| {
        Some(Value::Text(args[0].text()?.trim_end_matches(trimmed(args)?)))
    })
    .optional(1),
    plain(&["lpad"], &[Text, Number, Text], Text, |args, out| padded(args, out, Side::Left)).optional(1),
    plain(&["rpad"], &[Text, Number, Text], Text, |args, out| padded(args, out, Side::Right)).optional(1),
    plain(&["repeat"], &[Text, Number], Text, |args, out| {
        let (text, times) = (args[0].text()?, args[1].int()?.max(0) as usize);
        (text.len().checked_mul(times)? <= MAX_PADDED)
            .then(|| joined(out, iter::repeat_n(text, times.min(MAX_PADDED))))?
    }),
    plain(&["reverse"], &[Text], Text, |args, out| {
        out.extend(args[0].text()?.chars().rev());
        Some(Value::Text(out))
    }),
    plain(&["replace"], &[Text, Text, Text], Text, |args, out| {
        match (args[0].text()?, args[1].text()?, args[2].text()?) {
            (text, "", _) => Some(Value::Text(text)),
            (text, old, new) => joined(out, text.split(old).flat_map(|piece| [new, piece]).skip(1)),
        }
    }),
    plain(&["split_part"], &[Text, Text, Number], Text, |args, _| {
        let part = match (args[0].text()?, args[1].text()?, args[2].int()?) {
            (_, _, 0) => return None,
            (text, "", place) => (place.unsigned_abs() == 1).then_some(text),
            (text, separator, place @ 1..) => text.split(separator).nth(place as usize - 1),
            (text, separator, place) => text.rsplit(separator).nth(place.unsigned_abs() as usize - 1),
        };
        Some(Value::Text(part.unwrap_or_default()))
    }),
    plain(&["concat"], &[Text], Text, |args, out| joined(out, args.iter().filter_map(|value| value.text()))).variadic(),
    plain(&["concat_ws"], &[Text, Text], Text, |args, out| {
        let separator = args[0].text()?;
        joined(out, args[1..].iter().filter_map(|value| value.text()).flat_map(|part| [separator, part]).skip(1))
    })
    .variadic(),
    plain(&["a || b"], &[Text, Text], Text, |args, out| joined(out, [args[0].text()?, args[1].text()?])),
    plain(&["starts_with"], &[Text, Text], Bool, |args, _| {
        Some(Value::Bool(args[0].text()?.starts_with(args[1].text()?)))
    }),
    plain(&["ends_with"], &[Text, Text], Bool, |args, _| Some(Value::Bool(args[0].text()?.ends_with(args[1].text()?)))),
    plain(&["contains"], &[Text, Text], Bool, |args, _| Some(Value::Bool(args[0].text()?.contains(args[1].text()?)))),
    plain(&["strpos", "instr", "position"], &[Text, Text], Number, |args, _| {
        let text = args[0].text()?;
        count(text.find(args[1].text()?).map_or(0, |at| text[..at].chars().count() + 1))
    }),
    plain(&["ascii"], &[Text], Number, |args, _| {
        count(args[0].text()?.chars().next().map_or(0, |first| first as usize))
    }),
    plain(&["chr"], &[Number], Text, |args, out| {
        out.push(char::from_u32(args[0].int()?.try_into().ok()?)?);
        Some(Value::Text(out))
    }),
    plain(&["to_hex"], &[Number], Text, |args, out| {
        write!(out, "{:x}", args[0].int()?).ok().map(|()| Value::Text(out))
    }),
];

fn count<'a>(count: usize) -> Option<Value<'a>> {
    count.try_into().ok().map(Value::Int)
}

fn recased<'a>(text: &str, out: &'a mut String, ascii: fn(&mut str), any: fn(&str) -> String) -> Option<Value<'a>> {
    if text.is_ascii() {
        out.push_str(text);
        ascii(out);
    } else {
        *out = any(text);
    }
    Some(Value::Text(out))
}

/// After this many characters, or with a negative count before that many at the end.
fn split(text: &str, count: i64) -> (&str, &str) {
    let mut starts = text.char_indices().map(|(at, _)| at);
    text.split_at(match count {
        0.. => starts.nth(count as usize).unwrap_or(text.len()),
        _ => starts.nth_back(count.unsigned_abs() as usize - 1).unwrap_or(0),
    })
}

/// Tells the characters to trim.
fn trimmed<'a>(args: &[Value<'a>]) -> Option<impl Fn(char) -> bool + 'a> {
    let set = args.get(1).map_or(Some(" "), |set| set.text())?;
    Some(move |character| set.contains(character))
}

fn padded<'a>(args: &[Value<'a>], out: &'a mut String, side: Side) -> Option<Value<'a>> {
    let width = args[1].int().filter(|&width| width <= MAX_PADDED as i64)?.max(0);
    let (text, fill) = (split(args[0].text()?, width).0, args.get(2).map_or(Some(" "), |fill| fill.text())?);
    out.extend(fill.chars().cycle().take(width as usize - text.chars().count()));
    out.insert_str(if side == Side::Left { out.len() } else { 0 }, text);
    Some(Value::Text(out))
}

/// Where the padding goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Left,
    Right,
}
