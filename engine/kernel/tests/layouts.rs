//! The scanner's prediction, on long runs of records that are nearly alike.

mod oracle;

use lograil_kernel::buffer::Buffer;
use lograil_kernel::classify::Backend;
use lograil_kernel::json::{Layout, Scanner};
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
        let lines = [&lines[..], &lines[..]].concat();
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
    let lines: Vec<_> = [old.clone(), old].into_iter().chain(noise).chain(vec![new; 5000]).collect();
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
