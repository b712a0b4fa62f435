//! Who a record is from, and what each output makes of that.

use crate::support::client::{JSON, post, send};
use crate::support::receiver::Receiver;
use crate::support::{Scratch, piped};
use serde_json::json;

#[test]
fn no_field_changes_a_column_of_the_origin() {
    let line = r#"{"_host":"forged","host":"forged","_pod":"forged","_peer":"forged"}"#;
    let host = Scratch::new().shell("uname -n");
    let rows = piped(line, "lograil -o json --sql 'SELECT _host, _peer, _pod FROM logs'").json();
    assert_eq!(rows, [json!({"_host": host.trim(), "_peer": null, "_pod": null})]);
}

#[test]
fn a_relay_gives_each_message_the_host_and_program_of_its_header_or_else_its_address() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let counts = "--to file=counts --output-sql 'SELECT _host, count(*) AS n FROM logs GROUP BY 1, date_bin(INTERVAL '\\''1 day'\\'', _time)'";
    let running =
        scratch.start(&format!("lograil tcp://0 --multiline '^<|^plain' {} --to file=out {counts}", receiver.flag()));
    let lines =
        "<14>1 - east web - - - one host=forged\n  at its second line\n<14>1 - west db - - - two\nplain host=forged\n";
    drop(send(running.address("tcp://"), lines));
    receiver.wait_for(3);
    running.stop().success();
    let names = |resource: &serde_json::Value| {
        json!([resource["host.name"], resource["service.name"], resource["network.peer.address"]])
    };
    let found: Vec<_> = receiver.records().iter().map(|record| names(&record.resource)).collect();
    let peer = "127.0.0.1";
    assert_eq!(json!(found), json!([["east", "web", peer], ["west", "db", peer], [peer, null, peer]]));
    let logs: Vec<_> = scratch
        .records("out", 3)
        .iter()
        .map(|record| json!([record["_log"]["host"], record["_log"]["peer"]]))
        .collect();
    assert_eq!(json!(logs), json!([["east", peer], ["west", peer], [peer, peer]]));
    let mut hosts: Vec<_> = scratch.records("counts", 3).iter().map(|row| row["_host"].clone()).collect();
    hosts.sort_by_key(ToString::to_string);
    assert_eq!(json!(hosts), json!([peer, "east", "west"]));
}

#[test]
fn an_otlp_resource_gives_the_origin_through_a_restart_but_not_the_address() {
    let scratch = Scratch::new();
    let attribute = |(key, value)| json!({"key": key, "value": {"stringValue": value}});
    let names = [("host.name", "n 1,%"), ("k8s.pod.name", "web"), ("network.peer.address", "10.9.9.9")].map(attribute);
    let record = json!({"body": {"stringValue": "a"}, "attributes": [attribute(("k8s.namespace.name", "forged"))]});
    let request =
        json!({"resourceLogs": [{"resource": {"attributes": names}, "scopeLogs": [{"logRecords": [record]}]}]});
    let config = |to: &str| {
        format!("state_dir: state\npipelines: {{p: {{inputs: 'otlp://0', outputs: {{name: o, to: '{to}'}}}}}}")
    };
    scratch.write("c.yaml", config("http=http://127.0.0.1:1"));
    let running = scratch.start("lograil --config c.yaml");
    assert_eq!(post(running.address("otlp://"), JSON, request.to_string()).status, 200);
    drop(running);
    scratch.write("c.yaml", config("file=out"));
    let _running = scratch.start("lograil --config c.yaml");
    let log = &scratch.records("out", 1)[0]["_log"];
    assert_eq!(
        json!([log["host"], log["peer"], log["pod"], log["namespace"]]),
        json!(["n 1,%", "127.0.0.1", "web", null])
    );
}
