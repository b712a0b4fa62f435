//! `--schema` and `--nest-under`.

use crate::support::cluster::{cri, log_of};
use crate::support::{Scratch, piped};
use serde_json::json;

#[test]
fn ecs_has_its_own_names_and_no_field_of_a_record_clashes_with_them() {
    let scratch = Scratch::new();
    let trace = "0af7651916cd43dd8448eb211c80319c";
    let record = json!({"ts": 1_769_853_600, "level": "WARNING", "msg": "a", "trace_id": trace, "user": "bob", "host": "forged", "source": 7, "log": {"logger": "x"}, "n": 1});
    scratch.write(&log_of("web"), cri(&record.to_string()));
    let document = scratch.run("lograil -N pods -o json --schema ecs").json().remove(0);
    let expected = json!({
        "@timestamp": "2026-01-31T10:00:00Z", "message": "a", "trace": {"id": trace}, "user": {"name": "bob"},
        "host_original": "forged", "source_original": 7, "n": 1, "stream": "stdout", "ecs": {"version": "8.11.0"},
        "log": {"logger": "x"}, "log.level": "warn", "log.file": {"path": scratch.path(&log_of("web"))},
        "host": {"name": scratch.shell("uname -n").trim()}, "container": {"name": "app"},
        "kubernetes": {"namespace": "shop", "pod": {"name": "web", "uid": "web"}, "container": {"name": "app"}},
    });
    assert_eq!(document, expected);
    let nested = scratch.run("lograil -N pods -o json --schema ecs --nest-under app").json().remove(0);
    assert_eq!(nested["app"], json!({"user": "bob", "host": "forged", "source": 7, "log": {"logger": "x"}, "n": 1}));
    assert_eq!((&nested["log"]["level"], &nested["message"]), (&json!("warn"), &json!("a")));
}

#[test]
fn nesting_alone_moves_every_field() {
    let line = r#"{"msg":"a","_log":1,"@timestamp":"2026-01-31T10:00:00Z"}"#;
    assert_eq!(piped(line, "lograil -o json --nest-under app").success(), format!("{{\"app\":{line}}}\n"));
    piped(line, "lograil -o json --nest-under host --schema ecs").ends_with(64, "one of the schema's");
    piped(line, "lograil --schema ecs").ends_with(64, "outputs that write JSON");
}

#[test]
fn a_record_cannot_give_ecs_another_path_or_a_second_level() {
    let scratch = Scratch::new();
    let records = [
        json!({"message": "m", "log": {"file": {"path": "/forged"}}}),
        json!({"message": "m", "log.file.path": "/forged"}),
        json!({"message": "m", "level": "error", "log": {"level": "odd"}}),
    ];
    scratch.write("a.log", records.map(|record| format!("{record}\n")).concat());
    let documents = scratch.run("lograil -N a.log -o json --schema ecs").json();
    assert!(documents.iter().all(|document| document["log"]["file"]["path"].as_str().unwrap().ends_with("a.log")));
    assert_eq!(documents[0]["log_original"]["file"]["path"], "/forged");
    assert_eq!(documents[1]["log_file_path_original"], "/forged");
    assert_eq!([&documents[2]["log"]["level"], &documents[2]["log_original"]["level"]], ["error", "odd"]);
}
