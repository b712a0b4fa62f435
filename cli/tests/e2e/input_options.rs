//! Inputs of one pipeline that are each read in their own way.

use crate::support::{Scratch, json_lines};
use serde_json::json;
use std::io::Write;
use std::net::TcpStream;

#[test]
fn each_input_of_a_config_can_have_its_own_format_encoding_keys_zone_and_joining() {
    let scratch = Scratch::new();
    scratch.write("raw.log", "a=1\n");
    scratch.write("plain.log", "at=\"2025-03-04 10:00:00\" a=2\n");
    scratch.write("own.log", b"2025-03-04 10:00:00 M\xFCller\n more\n");
    scratch.write(
        "c.yaml",
        "pipelines:
  p:
    time_field: at
    sql: SELECT a, message, to_char(_time, '%T') AS t FROM logs WHERE a = 2 OR message IS NOT NULL ORDER BY message
    inputs:
      - '*.log'
      - {source: raw.log, format: raw}
      - {source: own.log, encoding: latin1, tz: '+02:00', multiline: '^\\d'}
    outputs: {to: stdout, layout: json}
",
    );
    let found = json_lines(&scratch.shell("lograil --config c.yaml --no-follow"));
    assert_eq!(found[0], json!({"a": null, "message": "2025-03-04 10:00:00 Müller\n more", "t": "08:00:00"}));
    assert_eq!((&found[1]["a"], &found[1]["message"]), (&json!(null), &json!("a=1")));
    assert_eq!(found[2..], [json!({"a": 2, "message": null, "t": "10:00:00"})]);
    scratch.write("c.yaml", "pipelines:\n  p:\n    inputs:\n      - a.log\n      - {source: b.log, encoding: nope}\n");
    scratch.run("lograil --config c.yaml --check").ends_with(64, "c.yaml:5:35: encoding: \"nope\" names no encoding");
}

#[test]
fn a_listener_can_have_them_too() {
    let scratch = Scratch::new();
    let input = "{source: 'tcp://127.0.0.1:0', encoding: latin1, format: raw}";
    scratch.write("c.yaml", format!("pipelines: {{p: {{inputs: [{input}], outputs: {{to: stdout, layout: json}}}}}}"));
    let running = scratch.start("lograil --config c.yaml");
    TcpStream::connect(running.address("tcp://")).unwrap().write_all(b"a=\xFC\n").unwrap();
    running.shows("{\"message\":\"a=ü\"}\n");
}
