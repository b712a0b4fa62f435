//! The JSON writer copies in lanes of 16 bytes, so each character that it escapes is tried at each place around those.

use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use lograil_kernel::tape::{Field, Kind};
use serde_json::{Value, json};

/// Writes `{"n":7,KEY:VALUE}`. A quote follows each span, and is no part of it.
fn written(key: &str, value: &str) -> String {
    let (mut text, mut out) = (Buffer::default(), Buffer::from(&b"before"[..]));
    let mut span = |part: &str| (text.append(part.as_bytes()), text.push(b'"')).0;
    let fields = [Field::new(span("n"), span("7"), Kind::Integer), Field::new(span(key), span(value), Kind::Text)];
    write::object(&mut out, &text, &fields);
    String::from_utf8(out.strip_prefix(b"before").unwrap().to_vec()).unwrap()
}

#[test]
fn any_character_at_any_place_reads_back_and_is_harmless_in_a_terminal() {
    let characters = ('\0'..='\u{A1}').chain(['ÿ', '€', '\u{202E}', '😀']);
    for (character, len) in characters.flat_map(|character| (0..50).map(move |len| (character, len))) {
        for place in 0..=len {
            let string = format!("{}{character}{}", "a".repeat(place), "b".repeat(len - place));
            for (key, value) in [(&*string, ""), ("", &*string)] {
                let json = written(&format!("k{key}"), value);
                assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), json!({"n": 7, format!("k{key}"): value}));
                assert!(
                    !json.contains(|character: char| character.is_control() || character == '\u{202E}'),
                    "{json:?}"
                );
            }
        }
    }
}

#[test]
fn an_object_with_no_members_keeps_what_stands_before_it() {
    let mut out = Buffer::from(&b"["[..]);
    write::object(&mut out, &Buffer::default(), &[]);
    assert_eq!(&out[..], b"[{}");
}
