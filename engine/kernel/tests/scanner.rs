//! Every backend of the scanner against serde_json.

mod oracle;

use lograil_kernel::classify::Backend;
use oracle::scan;
use proptest::prelude::*;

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
        oracle::check_every_backend(&lines, shift);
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
fn an_empty_line_is_no_object_wherever_it_stands() {
    oracle::check_every_backend(&["", "{}", "", "{}", ""].map(String::from), 0);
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
