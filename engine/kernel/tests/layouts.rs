//! The scanner's prediction, on long runs of records that are nearly alike.

mod oracle;

use lograil_kernel::buffer::Buffer;
use lograil_kernel::classify::Backend;
use lograil_kernel::json::{Layout, Scanner};
use lograil_kernel::keys::KeyTable;
use lograil_kernel::shape::Shapes;
use proptest::prelude::*;

/// Each line's layout, and its keys with their nesting.
fn layouts(lines: &[String]) -> Vec<(Option<Layout>, String)> {
    let (mut scanner, mut text, mut tape) = (Scanner::new(Backend::fastest()), Buffer::default(), Vec::new());
    let records: Vec<_> = lines.iter().map(|line| text.append(line.as_bytes())).collect();
    let scan = |record| {
        assert!(scanner.scan(&mut text, record, &mut tape));
        let keys: Vec<_> = tape.iter().map(|field| (text.at(field.key), field.descendants)).collect();
        (scanner.layout(), format!("{keys:?}"))
    };
    records.into_iter().map(scan).collect()
}

fn record() -> impl Strategy<Value = String> {
    let scalar = || {
        prop_oneof![
            8 => r#""([a-z{}:,]|\\"|\\\\){0,70}""#,
            4 => r"(0|[1-9][0-9]{0,17})(\.[0-9]{1,9})?",
            1 => r"-[1-9](e[0-9])?|true|false|null|\{\}|\[\]",
        ]
    };
    let optional =
        |key: &'static str| prop::option::weighted(0.8, scalar().prop_map(move |value| format!("\"{key}\":{value}")));
    let object =
        |members: &[Option<String>]| format!("{{{}}}", members.iter().flatten().cloned().collect::<Vec<_>>().join(","));
    // These keys end just before, at and just after the end of a step.
    let inner = [optional("twelve_bytes"), optional("thirteen_byte"), optional("eleven_byte")];
    let list = prop::collection::vec(scalar(), 0..3);
    (optional("a"), inner, list, optional("a_key_that_takes_three_steps_to_compare"), optional("a")).prop_map(
        move |(first, inner, list, long, repeat)| {
            let (inner, list) = (format!("\"in\":{}", object(&inner)), format!("\"list\":[{}]", list.join(",")));
            object(&[first, Some(inner), Some(list), long, repeat])
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn optional_keys_and_changing_types_agree_with_serde_json(lines in prop::collection::vec(record(), 100..200)) {
        // More misses than hits would make the scanner rest.
        let lines: Vec<_> = lines.chunks(10).flat_map(|some| [some, &lines[..10]].concat()).collect();
        oracle::check_every_backend(&lines, 0);
        let predicted: Vec<_> = layouts(&lines).into_iter().filter(|(layout, _)| layout.is_some()).collect();
        prop_assert!(predicted.len() > 30);
        for (layout, keys) in &predicted {
            prop_assert!(predicted.iter().all(|(other, other_keys)| other != layout || other_keys == keys));
        }
    }
}

#[test]
fn a_few_layouts_that_take_turns_are_all_predicted() {
    let kinds = [r#"{"a":1}"#, r#"{"a":1,"b":{"c":[2,"d"]}}"#, r#"{"a":"x"}"#, r#"{ "z" : null }"#, "{}"];
    let found = layouts(&kinds.repeat(2).into_iter().map(String::from).collect::<Vec<_>>());
    let (first, second) = found.split_at(kinds.len());
    assert!(first.iter().all(|(layout, _)| layout.is_none()));
    let slots: std::collections::HashSet<_> = second.iter().map(|(layout, _)| layout.unwrap().slot()).collect();
    assert_eq!(slots.len(), kinds.len());
}

#[test]
fn a_log_that_changes_is_learned_again_under_new_numbers() {
    let [old, new] = [r#"{"old":1}"#, r#"{"new":1}"#].map(String::from);
    let noise = (0..100).map(|key| format!("{{\"k{key}\":1}}"));
    let lines: Vec<_> = [old.clone(), old].into_iter().chain(noise).chain(vec![new; 20_000]).collect();
    oracle::check_every_backend(&lines, 0);
    let found = layouts(&lines);
    assert_ne!(found[1].0.unwrap(), found.last().unwrap().0.unwrap());
}

#[test]
fn a_record_wider_than_the_prediction_is_whole_wherever_that_ends() {
    for before in 2040..2050 {
        let members: String = (0..before).map(|key| format!("\"{key}\":1,")).collect();
        let line = format!(r#"{{{members}"in":{{"a_key_longer_than_a_step":[1,"b"]}},"z":2}}"#);
        oracle::check_every_backend(&[line.clone(), line, r#"{"0":1}"#.to_owned(), r#"{"0":1}"#.to_owned()], 0);
    }
}

/// Enough layouts that differ for the scanner and the shapes to give up on whole ones.
fn after_noise(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    (0..100).map(|key| format!("{{\"k{key}\":1}}")).chain(lines).collect()
}

fn scattered_record() -> impl Strategy<Value = String> {
    let key = prop_oneof![
        8 => "[a-p]|k{40,70}",
        2 => r"time|ts|level|lvl|msg|message|trace_id|@timestamp|_x|log\.iostream|MESSAGE|Time_Stamp|l|m|fields|a\\n|",
    ];
    let value = prop_oneof![
        8 => r#""([a-z{}:,]|\\"){0,70}"|0|[1-9][0-9]{0,20}"#,
        2 => r#"-?[0-9]\.[0-9]|1e5|true|null|\[1,\{"a":1,"a":2\}\]|\{"message":"x","_y":1\}| 1|1 "#,
    ];
    let members = prop::collection::vec((key, value).prop_map(|(key, value)| format!("\"{key}\":{value}")), 0..8);
    members.prop_map(|members| format!("{{{}}}", members.join(",")))
}

/// All that is known of each line's keys. `before_each` may change what is remembered.
fn roles(lines: &[String], mut before_each: impl FnMut(&mut Shapes)) -> Vec<String> {
    let (mut scanner, mut text, mut tape) = (Scanner::new(Backend::fastest()), Buffer::default(), Vec::new());
    let records: Vec<_> = lines.iter().map(|line| text.append(line.as_bytes())).collect();
    let (mut kept, table) = (Shapes::default(), KeyTable::new([]));
    let describe = |record| {
        assert!(scanner.scan(&mut text, record, &mut tape));
        before_each(&mut kept);
        let found = *kept.resolve(&text, &mut tape, None);
        let places = [found.time, found.level, found.message, found.trace_id, found.span_id]
            .map(|places| places.iter().filter(|&place| place < tape.len()).collect::<Vec<_>>());
        let further: Vec<_> =
            kept.further(&text, &tape, None, &table).iter().map(|found| (found.key, found.place)).collect();
        let is_reserved = |key: &[u8]| matches!(key, [b'_', ..] | b"@timestamp" | b"log.iostream");
        assert!(found.has_reserved_key || !tape.iter().any(|field| is_reserved(text.at(field.key))));
        format!("{places:?} {further:?} {:?}", tape.iter().map(|field| field.role).collect::<Vec<_>>())
    };
    records.into_iter().map(describe).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn keys_in_no_order_have_the_roles_that_they_have_in_a_record_by_itself(lines in prop::collection::vec(scattered_record(), 1000)) {
        let lines = after_noise(lines);
        prop_assert_eq!(roles(&lines, |_| {}), roles(&lines, |shapes| *shapes = Shapes::default()));
    }

    #[test]
    fn keys_in_no_order_agree_with_serde_json_also_when_damaged(
        lines in prop::collection::vec((scattered_record(), any::<prop::sample::Index>(), r#"|||[ 0",:}.e]"#), 1000),
    ) {
        let damage = |(mut line, place, byte): (String, prop::sample::Index, String)| {
            let place = place.index(line.len());
            line.replace_range(place..place + byte.len(), &byte);
            line
        };
        oracle::check_every_backend(&after_noise(lines.into_iter().map(damage)), 0);
    }
}

#[test]
fn a_number_after_a_key_of_any_length_is_whole_among_keys_in_no_order() {
    let numbers =
        ["0", "00", "01", "7", "1234567890123.5", "1234567890123e2", "1234567890123456789012345678901234", "1.", ""];
    let line = |(key_len, number)| format!(r#"{{"{}":{number},"z":{number}}}"#, "k".repeat(key_len));
    let lines = (0..70).flat_map(|key_len| numbers.map(|number| (key_len, number))).map(line);
    oracle::check_every_backend(&after_noise(lines), 0);
}
