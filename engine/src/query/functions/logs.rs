//! What logs need and other tables don't: picking text apart, sampling and redaction.

use super::{BadArgument, Function, Prepared, Setup, plain, prepared, routine};
use crate::base::regex::Case;
use crate::query::columns::tag_of;
use crate::query::path::{Access, Documents};
use crate::query::value::Type::{Any, Number, Text};
use crate::query::value::Value;
use crate::record::extraction::Extractor;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json;
use lograil_kernel::tape::{Field, Kind, Member, members};
use sha2::{Digest, Sha256};

pub(super) const TABLE: &[Function] = &[
    prepared(&["grok"], &[Text, Text], Any, grok),
    prepared(&["pattern"], &[Text], Text, |_| {
        let mut mask = Vec::new();
        routine(move |args, out| {
            lograil_kernel::mask::mask(args[0].text()?.as_bytes(), &mut mask);
            out.push_str(str::from_utf8(&mask).ok()?);
            Some(Value::Text(out))
        })
    }),
    prepared(&["json"], &[Text, Text], Any, |setup| {
        let malformed = || BadArgument(1, "this must be a path like 'user.id' or '$.items[0].name'".into());
        let path = json_path(setup.literal(1)?).ok_or_else(malformed)?;
        let mut documents = Documents::new(setup.resources.backend);
        routine(move |args, out| {
            let (text, root) = documents.open(args[0].text()?)?;
            value_of(text, path.iter().try_fold(root, |outer, access| access.enter(text, outer))?, out)
        })
    }),
    prepared(&["a [b]"], &[Any, Any], Any, |setup| {
        let mut documents = Documents::new(setup.resources.backend);
        routine(move |args, out| {
            let (Value::Json(document), subscript) = (args[0], args[1]) else { return None };
            let (text, outer) = documents.open(document)?;
            let access = match outer.field.kind {
                Kind::Object => Access::Key(subscript.text()?.to_owned()),
                _ => Access::Index(subscript.int()?),
            };
            value_of(text, access.enter(text, outer)?, out)
        })
    }),
    prepared(&["array_length", "cardinality"], &[Any], Number, |setup| {
        let mut documents = Documents::new(setup.resources.backend);
        routine(move |args, _| {
            let (_, array) = documents.open(args[0].text()?)?;
            (array.field.kind == Kind::Array).then(|| Value::Int(members(array.inside).count() as i64))
        })
    }),
    prepared(&["geo_lookup"], &[Text], Any, super::geo::lookup),
    plain(&["hash"], &[Text], Number, |args, _| {
        Some(Value::Int((xxhash_rust::xxh3::xxh3_64(args[0].text()?.as_bytes()) >> 1) as i64))
    }),
    plain(&["sha256"], &[Text], Text, |args, out| {
        let digits = Sha256::digest(args[0].text()?).into_iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
        out.extend(digits.filter_map(|digit| char::from_digit(digit.into(), 16)));
        Some(Value::Text(out))
    }),
];

fn value_of<'a>(text: &Buffer, member: Member<'_>, out: &'a mut String) -> Option<Value<'a>> {
    out.push_str(str::from_utf8(text.at(member.field.value)).ok()?);
    Some(Value::unpack(tag_of(member.field.kind), || 0, || out))
}

/// Reads `user.id`, `$.items[0].name` or `$["a.b"]`. As in JSONPath, and unlike in SQL, an array starts at 0.
fn json_path(path: &str) -> Option<Vec<Access>> {
    let (mut rest, mut accesses) = (path.strip_prefix('$').unwrap_or(path), Vec::new());
    while !rest.is_empty() {
        let access;
        (access, rest) = if let Some(quoted) = rest.strip_prefix("[\"") {
            quoted.split_once("\"]").map(|(key, rest)| (Access::Key(key.to_owned()), rest))?
        } else if let Some(bracketed) = rest.strip_prefix('[') {
            let (index, rest) = bracketed.split_once(']')?;
            let index = i64::from(index.parse::<i32>().ok()?);
            (Access::Index(index + i64::from(index >= 0)), rest)
        } else {
            let named = rest.strip_prefix('.').unwrap_or(rest);
            let (key, rest) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            (!key.is_empty()).then(|| (Access::Key(key.to_owned()), rest))?
        };
        accesses.push(access);
    }
    Some(accesses)
}

/// Room to work in, of which each thread has its own.
#[derive(Default)]
struct Bench {
    text: Buffer,
    fields: Vec<Field>,
    object: Buffer,
}

impl Clone for Bench {
    fn clone(&self) -> Self {
        Self::default()
    }
}

fn grok(setup: &Setup<'_>) -> Prepared {
    let mut extractor =
        Extractor::new(&[setup.literal(1)?.to_owned()], Case::Sensitive).map_err(|reason| BadArgument(1, reason))?;
    let mut bench = Bench::default();
    routine(move |args, out| {
        let Bench { text, fields, object } = bench.cleared();
        let record = text.append(args[0].text()?.as_bytes());
        extractor.extract(text, record).then(|| extractor.add_fields(text, fields))?;
        json::write::object(object, text, fields);
        out.push_str(str::from_utf8(object).ok()?);
        Some(Value::Json(out))
    })
}

impl Bench {
    fn cleared(&mut self) -> &mut Self {
        self.text.clear();
        self.fields.clear();
        self.object.clear();
        self
    }
}
