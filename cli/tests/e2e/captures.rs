use crate::support::{Scratch, json_lines};
use serde_json::json;

fn with_captures() -> Scratch {
    let (scratch, root) = (Scratch::new(), env!("CARGO_MANIFEST_DIR"));
    scratch.shell(&format!(
        "cc -Wall -Werror -I {root}/../engine/kernel/include {root}/tests/e2e/capture.c && ./a.out > writes"
    ));
    scratch
}

#[test]
fn writes_are_joined_for_each_process_and_stream_and_cut_ones_are_marked() {
    let scratch = with_captures();
    let records = scratch.run("./a.out | lograil --format ebpf -o json").json();
    let messages: Vec<_> = records.iter().map(|record| &record["message"]).collect();
    assert_eq!(messages, ["other", "error", "café", "long wri", "no newline", "later", "last"]);
    let cut = json!({"timestamp": "2026-01-01T00:00:01Z", "message": "long wri", "pid": 11, "tgid": 10,
        "cgroup_id": 1_u64 << 40, "stream": 1, "_truncated": true, "missing_bytes": 500});
    assert_eq!((&records[3], &records[2]["timestamp"]), (&cut, &json!("2026-01-01T00:00:00Z")));
    assert_eq!(records.iter().filter(|record| record["_truncated"] == true).count(), 1);
    assert_eq!(scratch.run("lograil --format ebpf -o json writes").json(), records);
    assert_eq!(scratch.run("gzip < writes | lograil --format ebpf -o json").json(), records);
}

#[test]
fn damage_is_status_2_and_what_came_before_it_is_kept() {
    let scratch = with_captures();
    for (input, message, last) in [
        ("head -c -2 writes", "is cut short", "la"),
        ("cat writes capture.txt", "byte 287: it is no capture record", "last"),
        ("(cat writes; printf 'LRWC\\2'; head -c 50 /dev/zero)", "its version is not 1", "last"),
    ] {
        scratch.write("capture.txt", "text ".repeat(20));
        let ended = scratch.run(&format!("{input} | lograil --format ebpf -o json"));
        ended.ends_with(2, message);
        let records = json_lines(&ended.stdout);
        assert_eq!((&records[6]["message"], &records[6]["_truncated"]), (&json!(last), &json!(true)));
    }
}
