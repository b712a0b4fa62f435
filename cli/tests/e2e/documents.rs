//! JSON that does not have one object on each line.

use crate::support::{Scratch, json_lines, piped};
use serde_json::{Value, json};

fn objects(count: usize) -> Vec<Value> {
    (0..count).map(|n| json!({"n": n, "text": "a \"},{\" \\", "list": [{"m": []}, {}], "empty": {}})).collect()
}

#[test]
fn indented_objects_arrays_and_objects_that_end_in_nuls_give_a_record_each_however_the_chunks_fall() {
    let (scratch, objects) = (Scratch::new(), objects(3000));
    let each = |write: fn(&Value) -> String| objects.iter().map(write).collect::<Vec<_>>();
    let (compact, indented) = (each(Value::to_string), each(|object| format!("{object:#}")));
    for (index, text) in [
        indented.join("\n"),
        indented.join("\n").replace('\n', "\r\n"),
        format!("{:#}", json!(objects)),
        format!("[ {} ]\n", indented.join(", ")),
        format!("[\n{}\n]\n", compact.join(",\n")),
        format!("\u{FEFF}{}", json!(objects)),
        compact.join("\0") + "\0",
    ]
    .iter()
    .enumerate()
    {
        scratch.write("a.json", text);
        // The whole is far longer than a record may be.
        for flags in ["--max-record 1000", "--memory 64KiB --threads 3", "--format json", "--multiline auto"] {
            let found = json_lines(&scratch.shell(&format!("lograil --no-follow a.json -o json {flags}")));
            assert!(found == objects, "form {index} with {flags}: {} records", found.len());
        }
        assert!(piped(text, "lograil -o json").json() == objects, "form {index} from a pipe");
        scratch
            .shell(&format!("lograil --no-follow a.json --state-dir state-{index} --to file=out-{index} --meta off"));
        assert!(json_lines(&scratch.read(&format!("out-{index}"))) == objects, "form {index} with a checkpoint");
    }
}

#[test]
fn a_restart_goes_on_in_the_middle_of_an_array() {
    let (scratch, objects) = (Scratch::new(), objects(2000));
    let ship = "lograil --no-follow a.json --state-dir state --to file=out --meta off";
    let text = json!(objects).to_string();
    for piece in text.as_bytes().chunks(50_001) {
        scratch.append("a.json", piece);
        scratch.shell(ship);
    }
    assert!(json_lines(&scratch.read("out")) == objects);
}

#[test]
fn an_array_is_known_as_one_wherever_reading_starts() {
    let scratch = Scratch::new();
    scratch.write("a.json", format!("{:#}\n", json!([{"a": 1}, {"a": 2}])));
    assert_eq!(scratch.shell("lograil --no-follow a.json -n 5 -o json"), "{\"message\":\"  },\"}\n{\"a\":2}\n");
}

#[test]
fn an_indented_object_in_a_container_is_one_record_of_its_stream() {
    let lines = ["stdout F {", "stderr F other", "stdout F   \"a\": 1", "stdout F }", "stdout F [{\"b\":1},{\"b\":2}]"];
    let log: String = lines.iter().map(|line| format!("2026-01-01T00:00:00Z {line}\n")).collect();
    let expected = [json!({"message": "other"}), json!({"a": 1}), json!({"message": "[{\"b\":1},{\"b\":2}]"})];
    assert_eq!(piped(log, "lograil -o json").json(), expected);
}

#[test]
fn brackets_among_lines_of_text_swallow_nothing() {
    let log = "start\n[\n  {\n    \"a\": 1\n  }\n]\n{\n  not: json\n{a}, {b} are sets\n[{\"a\":1},{\"a\":2}] and more\n[]\n{\"a\":1,\nend\n";
    assert_eq!(piped(log, "lograil -o raw").success(), log);
    assert_eq!(piped(log, "lograil -o json").json().len(), log.lines().count());
    let torn = piped("{\n  \"a\": 1,\n{\n  \"b\": 2\n}\n", "lograil -o json").json();
    assert_eq!(torn, [json!({"a": 1, "_truncated": true}), json!({"b": 2})]);
}

#[test]
fn an_object_that_ends_in_a_nul_is_a_record_whatever_follows() {
    let found = piped("{\"a\":1}\0{\"a\":2}\0torn\n", "lograil -o json").json();
    assert_eq!(found, [json!({"a": 1}), json!({"a": 2}), json!({"message": "torn"})]);
}
