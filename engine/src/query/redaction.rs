//! Taking values out of a record, wherever they stand. What can't be shown to be free of them does not go out.

use super::functions::{BadArgument, Function, Prepared, Scratch, Setup, plain, prepared, routine};
use super::path::Documents;
use super::value::Type::{Any, Text};
use super::value::Value;
use crate::base::regex::{self, Case};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use lograil_kernel::tape::{Kind, Member, members};
use regex_automata::meta::Regex;
use std::borrow::Cow;

/// Stands for text that was taken out.
pub(super) const MARK: &str = "[removed]";

pub(super) const TABLE: &[Function] = &[
    prepared(&["without path"], &[Any], Any, |setup| edit_path(setup, PathChange::Remove)).variadic(),
    prepared(&["with path"], &[Any], Any, |setup| edit_path(setup, PathChange::Replace)).variadic(),
    plain(&["without value"], &[Any, Text], Any, |args, out| mask(args[0], args[1], out)),
    // The third argument is the record's text. The message of a JSON object is a field like any other.
    plain(&["without value of line"], &[Any, Text, Text], Any, |args, out| match args[2].text() {
        Some(record) if record.starts_with('{') => Some(args[0]),
        _ => mask(args[0], args[1], out),
    }),
    prepared(&["cut at keys"], &[Any], Any, |setup| {
        let keys = RemovedKeys::new(&literals(setup, 1)?).map_err(|reason| BadArgument(0, reason))?;
        routine(move |args, out| keys.cut_value(args[0], out))
    })
    .variadic(),
    // The second argument is the record's text. Any field of a line that is no JSON object may hold unparsed text.
    prepared(&["cut at keys in line"], &[Any], Any, |setup| {
        let keys = RemovedKeys::new(&literals(setup, 2)?).map_err(|reason| BadArgument(0, reason))?;
        routine(move |args, out| match (args[0], args[1].text()) {
            (value, Some(record)) if record.starts_with('{') => Some(value),
            (Value::Json(json), _) if keys.find(json.as_bytes()).is_some() => keys.cut_value(Value::Text(json), out),
            (value, _) => keys.cut_value(value, out),
        })
    })
    .variadic(),
];

fn mask<'a>(message: Value<'a>, value: Value<'_>, out: &'a mut String) -> Option<Value<'a>> {
    let (Some(text), Some(value)) = (message.text(), value.text()) else { return Some(message) };
    let Cow::Owned(masked) = without_value(text.as_bytes(), value.as_bytes()) else { return Some(message) };
    out.push_str(str::from_utf8(&masked).ok()?);
    Some(Value::Text(out))
}

/// Finds keys in text that has no fields.
#[derive(Clone)]
pub(super) struct RemovedKeys(Regex);

impl RemovedKeys {
    /// A key is a word with `:` or `=` after it. It may be in quotes, and have JSON's escapes.
    pub(super) fn new(keys: &[&str]) -> Result<Self, String> {
        let letter = |letter: char| {
            let units: String =
                letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\+u(?i-u:{unit:04x})")).collect();
            format!(r"(?:\\*{}|{units})", regex_syntax::escape(letter.encode_utf8(&mut [0; 4])))
        };
        let spellings: Vec<String> = keys.iter().map(|key| key.chars().map(letter).collect()).collect();
        let pattern = format!(r#"(?:^|[^0-9A-Za-z_]|\\[nrt])(?:{})[\\"']*[ \t\r\n]*[:=]"#, spellings.join("|"));
        regex::compile(&regex::parse(&pattern, Case::Sensitive)?).map(Self)
    }

    /// The position after the first of the keys.
    pub(super) fn find(&self, text: &[u8]) -> Option<usize> {
        self.0.find(text).map(|found| found.end())
    }

    /// The text up to the first of the keys. Where its value ends is not known, so all the rest goes.
    pub(super) fn cut<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        self.find(text).map_or(text.into(), |end| [&text[..end], MARK.as_bytes()].concat().into())
    }

    fn cut_value<'a>(&self, value: Value<'a>, out: &'a mut String) -> Option<Value<'a>> {
        let Value::Text(text) = value else { return Some(value) };
        out.push_str(str::from_utf8(&self.cut(text.as_bytes())).ok()?);
        Some(Value::Text(out))
    }
}

/// Text without a value that was taken from its line. A value with an escape or a colour code may stand in the text in another spelling,
/// so then all of the text goes.
pub(super) fn without_value<'t>(text: &'t [u8], value: &[u8]) -> Cow<'t, [u8]> {
    let (whole, value) = (String::from_utf8_lossy(text), String::from_utf8_lossy(value));
    if !value.is_empty() && whole.contains(&*value) {
        whole.replace(&*value, MARK).into_bytes().into()
    } else if value.contains(['\\', '\x1B']) {
        MARK.as_bytes().to_vec().into()
    } else {
        text.into()
    }
}

/// A change at a path inside a value. A path leads through arrays to each of their elements.
pub(super) struct PathEdit<'a> {
    pub(super) text: &'a Buffer,
    /// With no new value, the field is removed.
    pub(super) new: Option<Value<'a>>,
    /// For text on the way, which may be JSON that was encoded twice.
    pub(super) keys: Option<&'a RemovedKeys>,
}

impl PathEdit<'_> {
    /// Writes `outer` as JSON, with the change.
    pub(super) fn write(&self, out: &mut Buffer, outer: Member<'_>, path: &[String]) {
        match (outer.field.kind, self.keys) {
            (Kind::Object, _) => self.write_object(out, outer, path),
            (Kind::Array, _) => {
                out.push(b'[');
                for (index, element) in members(outer.inside).enumerate() {
                    out.extend(if index == 0 { b"" } else { b"," });
                    self.write(out, element, path);
                }
                out.push(b']');
            }
            (Kind::Text, Some(keys)) => write::string(out, &keys.cut(self.text.at(outer.field.value))),
            _ => write::value(out, self.text, outer),
        }
    }

    fn write_object(&self, out: &mut Buffer, object: Member<'_>, path: &[String]) {
        out.push(b'{');
        let (start, mut is_replaced) = (out.len(), false);
        let begin = |out: &mut Buffer, key: &[u8]| {
            out.extend(if out.len() == start { b"" } else { b"," });
            write::string(out, key);
            out.push(b':');
        };
        for member in members(object.inside) {
            let key = self.text.at(member.field.key);
            match (after_key(path, key), self.new) {
                (Some([]), None) => {}
                (Some([]), Some(new)) => {
                    begin(out, key);
                    new.write_json(out);
                    is_replaced = true;
                }
                (Some(rest), _) => {
                    begin(out, key);
                    self.write(out, member, rest);
                }
                (None, _) => {
                    begin(out, key);
                    write::value(out, self.text, member);
                }
            }
        }
        if let ([key], Some(new), false) = (path, self.new.and_then(Value::present), is_replaced) {
            begin(out, key.as_bytes());
            new.write_json(out);
        }
        out.push(b'}');
    }
}

/// What is left of a path after `key`, which may spell several of its steps with dots between them.
fn after_key<'p>(path: &'p [String], key: &[u8]) -> Option<&'p [String]> {
    let (first, rest) = path.split_first()?;
    match key.strip_prefix(first.as_bytes())? {
        [] => Some(rest),
        [b'.', more @ ..] => after_key(rest, more),
        _ => None,
    }
}

fn literals<'s>(setup: &'s Setup<'_>, first: usize) -> Result<Vec<&'s str>, BadArgument> {
    (first..setup.constants.len()).map(|argument| setup.literal(argument)).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PathChange {
    Remove,
    Replace,
}

/// The arguments are the outer value, the new one if there is one, and the keys of the path.
fn edit_path(setup: &Setup<'_>, change: PathChange) -> Prepared {
    let replaces = change == PathChange::Replace;
    let path = literals(setup, 1 + usize::from(replaces))?;
    let keys = RemovedKeys::new(&path[path.len().saturating_sub(1)..]).map_err(|reason| BadArgument(0, reason))?;
    let path: Vec<String> = path.into_iter().map(str::to_owned).collect();
    let (mut documents, mut edited) = (Documents::new(setup.resources.backend), Scratch::default());
    routine(move |args, out| {
        let Value::Json(document) = args[0] else { return keys.cut_value(args[0], out) };
        let (text, outer) = documents.open(document)?;
        let edited = edited.cleared();
        PathEdit { text, new: replaces.then(|| args[1]), keys: Some(&keys) }.write(edited, outer, &path);
        out.push_str(str::from_utf8(edited).ok()?);
        Some(Value::Json(out))
    })
}
