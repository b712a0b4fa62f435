//! Every backend of the scanner against serde_json.

use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::json::{self, Scanner};
use lograil_kernel::shape::Shapes;
use proptest::prelude::*;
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

/// Compact JSON as serde_json writes it, with numbers as they were. With `first_wins`, without repeated keys.
fn canonical(text: &str, first_wins: bool) -> Option<String> {
    let list = |items: Vec<Option<String>>| Some(items.into_iter().collect::<Option<Vec<_>>>()?.join(","));
    Some(match text.trim_start().chars().next()? {
        '{' => {
            let (Members(members), mut seen) = (serde_json::from_str(text).ok()?, std::collections::HashSet::new());
            let kept = members.iter().filter(|(key, _)| !first_wins || seen.insert(key));
            let member = |(key, value): &(String, Box<RawValue>)| {
                Some(format!("{}:{}", serde_json::json!(key), canonical(value.get(), first_wins)?))
            };
            format!("{{{}}}", list(kept.map(member).collect())?)
        }
        '[' => {
            let elements: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            format!("[{}]", list(elements.iter().map(|element| canonical(element.get(), first_wins)).collect())?)
        }
        '"' => serde_json::json!(serde_json::from_str::<String>(text).ok()?).to_string(),
        _ => text.to_owned(),
    })
}

/// What lograil makes of each line of one chunk, which starts `shift` bytes into its buffer.
fn scan(backend: Backend, lines: &[String], shift: usize) -> Vec<Option<String>> {
    let mut text = Buffer::from(&vec![b'\\'; shift][..]);
    let records: Vec<Span> =
        lines.iter().map(|line| text.append(format!("{line}\n").as_bytes()).part(0..line.len())).collect();
    let (mut scanner, mut shapes, mut tape) = (Scanner::new(backend), Shapes::default(), Vec::new());
    let rewrite = |record| {
        scanner.scan(&mut text, record, &mut tape).then(|| {
            shapes.resolve(&text, &mut tape, scanner.key_list());
            let mut out = Buffer::default();
            json::write::object(&mut out, &text, &tape);
            assert!(!json::write::is_canonical(&text, record, &tape) || out[..] == *text.at(record));
            String::from_utf8(out.to_vec()).unwrap()
        })
    };
    records.into_iter().map(rewrite).collect()
}

fn string() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        4 => "[a-z ,:{}\\[\\]é漢😀\x7F\u{9B}]{0,24}",
        1 => "[a-z]{50,70}",
        3 => prop::sample::select(&[r#"\""#, r"\\", r"\/", r"\n", r"\t", r"\b", r"\f", r"\r", r"\u0000", r"\u00e9", r"\u009B", r"\ud83d\ude00"][..]).prop_map(String::from),
        1 => (1..70usize).prop_map(|count| r"\\".repeat(count)),
    ];
    prop::collection::vec(piece, 0..4).prop_map(|pieces| format!("\"{}\"", pieces.concat()))
}

fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let key = prop_oneof![
        8 => r#""[abc]""#,
        1 => Just(r#""\u0061""#.to_owned()),
        2 => r#""a_key_longer_than_16_[xy]{1,2}""#,
        1 => string(),
    ];
    let space = || prop_oneof![12 => Just(""), 1 => Just(" "), 1 => Just("\t\r ")];
    let member = (space(), key, space(), space(), value, space())
        .prop_map(|(a, key, b, c, value, d)| format!("{a}{key}{b}:{c}{value}{d}"));
    prop::collection::vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(",")))
}

fn line() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![3 => string(), 3 => r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,18})?([eE][+-]?[0-9]{1,3})?", 1 => "true|false|null"];
    let value = scalar.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![
            object(inner.clone()),
            prop::collection::vec(inner, 0..4).prop_map(|elements| format!("[{}]", elements.join(", ")))
        ]
    });
    (object(value), 0..10, any::<prop::sample::Index>(), "[\"\\\\{}\\[\\],:0e.\\- \u{1}x]").prop_map(
        |(mut line, damage, place, stray)| {
            let at = line.floor_char_boundary(place.index(line.len()));
            match damage {
                0 => line.truncate(at),
                1 => line.insert_str(at, &stray),
                2 => drop(line.remove(at)),
                3 => line = line.split_off(at),
                _ => {}
            }
            line
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_backend_agrees_with_serde_json(distinct in prop::collection::vec(line(), 1..5), picks in prop::collection::vec(any::<prop::sample::Index>(), 1..10), shift in 0..64usize) {
        // Repeats let the key prediction succeed, and the lines between them make it fail.
        let lines: Vec<String> = picks.iter().map(|pick| pick.get(&distinct).clone()).collect();
        for backend in Backend::available() {
            for (line, ours) in lines.iter().zip(scan(backend, &lines, shift)) {
                let is_object = line.trim_start().starts_with('{') && serde_json::from_str::<&RawValue>(line).is_ok();
                prop_assert_eq!(ours.is_some(), is_object, "{} {}", backend.name(), line);
                // serde_json can't decode half a surrogate pair.
                if let (Some(ours), Some(theirs)) = (ours, canonical(line, true)) {
                    prop_assert_eq!(canonical(&ours, false), Some(theirs), "{} {}", backend.name(), line);
                }
            }
        }
    }
}

#[test]
fn a_torn_line_is_not_completed_by_the_next() {
    let whole = r#"{"a":[1,{"b":"c\\"}],"d":12.5,"e":"f"}"#;
    for (backend, cut) in Backend::available().flat_map(|backend| (1..whole.len()).map(move |cut| (backend, cut))) {
        let lines = [whole, &whole[..cut], &whole[cut..], whole].map(String::from);
        assert_eq!(scan(backend, &lines, 0), [Some(whole.to_owned()), None, None, Some(whole.to_owned())]);
    }
}

#[test]
fn half_a_surrogate_pair_becomes_the_replacement_character() {
    let scanned = scan(Backend::fastest(), &[r#"{"a":"\ud83dx\ude00\ud83d\u0041"}"#.to_owned()], 0);
    assert_eq!(scanned, [Some("{\"a\":\"\u{FFFD}x\u{FFFD}\u{FFFD}A\"}".to_owned())]);
}

#[test]
fn nesting_is_limited_to_128() {
    let nested = |depth: usize| format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert_eq!(
        scan(Backend::fastest(), &[nested(128), nested(129), nested(100_000)], 0),
        [Some(nested(128)), None, None]
    );
}

#[test]
fn a_record_with_very_many_keys_keeps_the_first_of_each() {
    let members = |value: &str| (0..100_000).map(|key| format!("\"k{key}\":{value}")).collect::<Vec<_>>().join(",");
    let line = format!("{{{},{}}}", members("[]"), members("2"));
    assert_eq!(scan(Backend::fastest(), &[line.clone(), line], 0), vec![Some(format!("{{{}}}", members("[]"))); 2]);
}
