//! The scanner against serde_json. The fuzz target shares this.

use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::json::{self, Scanner};
use lograil_kernel::shape::Shapes;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// An object's members as they were written, repeats included.
struct Members(Vec<(String, Box<RawValue>)>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum RepeatedKeys {
    Kept,
    FirstWins,
}

/// Compact JSON as serde_json writes it, with numbers as they were.
fn canonical(text: &str, repeated: RepeatedKeys) -> Option<String> {
    let list = |items: Vec<Option<String>>| Some(items.into_iter().collect::<Option<Vec<_>>>()?.join(","));
    Some(match text.trim_start().chars().next()? {
        '{' => {
            let (Members(members), mut seen) = (serde_json::from_str(text).ok()?, std::collections::HashSet::new());
            let kept = members.iter().filter(|(key, _)| repeated == RepeatedKeys::Kept || seen.insert(key));
            let member = |(key, value): &(String, Box<RawValue>)| {
                Some(format!("{}:{}", serde_json::json!(key), canonical(value.get(), repeated)?))
            };
            format!("{{{}}}", list(kept.map(member).collect())?)
        }
        '[' => {
            let elements: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            format!("[{}]", list(elements.iter().map(|element| canonical(element.get(), repeated)).collect())?)
        }
        '"' => serde_json::json!(serde_json::from_str::<String>(text).ok()?).to_string(),
        _ => text.to_owned(),
    })
}

/// What lograil makes of each line of one chunk, which starts `shift` bytes into its buffer.
pub(crate) fn scan(backend: Backend, lines: &[String], shift: usize) -> Vec<Option<String>> {
    let mut text = Buffer::from(&vec![b'\\'; shift][..]);
    let records: Vec<Span> =
        lines.iter().map(|line| text.append(format!("{line}\n").as_bytes()).part(0..line.len())).collect();
    let (mut scanner, mut shapes, mut tape) = (Scanner::new(backend), Shapes::default(), Vec::new());
    let rewrite = |record| {
        scanner.scan(&mut text, record, &mut tape).then(|| {
            shapes.resolve(&text, &mut tape, scanner.layout());
            let mut out = Buffer::default();
            json::write::object(&mut out, &text, &tape);
            assert!(!json::write::is_canonical(&text, record, &tape) || out[..] == *text.at(record));
            String::from_utf8(out.to_vec()).unwrap()
        })
    };
    records.into_iter().map(rewrite).collect()
}

/// The lines must be within the limit on nesting.
pub(crate) fn check_every_backend(lines: &[String], shift: usize) {
    let mut backends = Backend::available();
    let scalar = scan(backends.next().unwrap(), lines, shift);
    backends.for_each(|backend| assert_eq!(scan(backend, lines, shift), scalar, "{}", backend.name()));
    for (line, ours) in lines.iter().zip(scalar) {
        let is_object = line.trim_start().starts_with('{') && serde_json::from_str::<&RawValue>(line).is_ok();
        assert_eq!(ours.is_some(), is_object, "{line}");
        // serde_json can't decode half a surrogate pair.
        if let (Some(ours), Some(theirs)) = (ours, canonical(line, RepeatedKeys::FirstWins)) {
            assert_eq!(canonical(&ours, RepeatedKeys::Kept), Some(theirs), "{line}");
        }
    }
}
