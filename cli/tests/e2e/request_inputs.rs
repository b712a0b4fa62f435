//! `http://`, `fluent://`, `otlp-grpc://` and the Unix sockets. `scripts/check_fleet.py` has their real clients.

use crate::support::client::{JSON, connect, post, send};
use crate::support::receiver::Receiver;
use crate::support::{Scratch, gzip, numbered};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};

#[test]
fn a_post_gives_a_record_for_each_line_element_or_document() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil http://0 --token t --max-request 1KiB --to file=out --meta off");
    let (address, token) = (running.address("http://"), "Authorization: Bearer t");
    let status = |headers: &str, body: &[u8]| post(address, &format!("{token}\n{headers}"), body).status;
    let bodies = [
        "\u{FEFF}{\"n\":1}\r\n\r\n{\"n\":2}".to_owned(),
        format!("{:#}", json!([{"n": 3, "list": [1]}, "n=4 a=b"])),
        format!("{:#}", json!({"n": 5})),
    ];
    bodies.iter().for_each(|body| assert_eq!(status(JSON, body.as_bytes()), 200));
    assert_eq!(status("Content-Encoding: gzip", &gzip("[INFO] plain\n")), 200);
    assert_eq!(status(JSON, b"[{\"n\":6},"), 400);
    assert_eq!(status("Content-Encoding: gzip", &gzip("x\n".repeat(1000))), 413);
    assert_eq!(status("Content-Type: application/x-protobuf", b"\n"), 415);
    assert_eq!(post(address, JSON, "{}").status, 401);
    running.stop().success();
    let expected =
        json!([{"n": 1}, {"n": 2}, {"n": 3, "list": [1]}, {"n": 4, "a": "b"}, {"n": 5}, {"message": "[INFO] plain"}]);
    assert_eq!(json!(scratch.records("out", 6)), expected);
}

/// MessagePack, in its widest forms.
fn pack(value: &Value) -> Vec<u8> {
    let head = |marker: u8, len: usize| [&[marker][..], &(len as u32).to_be_bytes()].concat();
    match value {
        Value::Null => vec![0xC0],
        Value::Bool(truth) => vec![0xC2 + u8::from(*truth)],
        Value::Number(number) if number.is_f64() => [&[0xCB][..], &number.as_f64().unwrap().to_be_bytes()].concat(),
        Value::Number(number) => [&[0xD3][..], &number.as_i64().unwrap().to_be_bytes()].concat(),
        Value::String(text) => [&head(0xDB, text.len()), text.as_bytes()].concat(),
        Value::Array(items) => head(0xDD, items.len()).into_iter().chain(items.iter().flat_map(pack)).collect(),
        Value::Object(pairs) => {
            let packed = pairs.iter().flat_map(|(key, value)| [pack(&json!(key)), pack(value)].concat());
            head(0xDF, pairs.len()).into_iter().chain(packed).collect()
        }
    }
}

fn packed_forward(entries: &[u8], options: &Value) -> Vec<u8> {
    [b"\x93\xA1t\xC6", &(entries.len() as u32).to_be_bytes()[..], entries, &pack(options)].concat()
}

#[test]
fn every_mode_of_forward_is_read_and_a_chunk_is_acknowledged_once_it_is_safe() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil fluent://0 --state-dir state --to file=out");
    let mut client = connect(running.address("fluent://"));
    let time = 1_769_853_600;
    let with_event_time =
        [b"\x92\x92\xD7\x00", &(time as u32).to_be_bytes()[..], &5_u32.to_be_bytes(), b"\x80", &pack(&json!({"n": 4}))]
            .concat();
    let messages = [
        pack(&json!(["t", time, {"n": 0, "deep": {"list": [-1, 0.5, null, true]}}])),
        vec![0xC0],
        pack(&json!(["t", [[time, {"n": 1, "tag": "own"}], [time, {"n": 2}]]])),
        packed_forward(&pack(&json!([time, {"n": 3}])), &json!({})),
        packed_forward(&gzip(with_event_time), &json!({"compressed": "gzip", "chunk": "id"})),
    ];
    messages.concat().chunks(7).for_each(|piece| client.write_all(piece).unwrap());
    let mut ack = [0; 12];
    client.read_exact(&mut ack).unwrap();
    assert_eq!(ack[..], [b"\x81\xA3ack", &pack(&json!("id"))[..]].concat());
    running.signal(Signal::KILL);
    running.wait();

    let running = scratch.start("lograil fluent://0 --state-dir state --to file=out");
    crate::support::wait_until(|| scratch.read("out").contains("\"n\":4"), || scratch.read("out"));
    let record = |n: u64| scratch.records("out", 5).into_iter().find(|record| record["n"] == n).unwrap();
    assert_eq!((&record(0)["deep"], &record(0)["tag"]), (&json!({"list": [-1, 0.5, null, true]}), &json!("t")));
    assert_eq!((&record(1)["tag"], &record(1)["_tag"]), (&json!("own"), &json!("t")));
    assert_eq!(
        (&record(3)["_log"]["time"], &record(4)["_log"]["time"]),
        (&json!("2026-01-31T10:00:00Z"), &json!("2026-01-31T10:00:00.000000005Z"))
    );
    let mut damaged = send(running.address("fluent://"), packed_forward(b"\x92\x01", &json!({"chunk": "id"})));
    assert_eq!(damaged.read(&mut ack).unwrap(), 0, "a damaged chunk gets no ack");
    running.says("no message of the Forward protocol");
}

#[test]
fn a_fluent_sender_that_wants_no_ack_is_made_to_wait_and_is_never_refused() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    receiver.answer(503);
    let running = scratch.start(&format!("lograil fluent://0 --memory 256KiB {}", receiver.flag()));
    let address = running.address("fluent://");
    let messages: Vec<u8> =
        (0..20_000).flat_map(|n| pack(&json!(["t", 1, {"message": format!("line {n}")}]))).collect();
    let sender = std::thread::spawn(move || drop(send(address, messages)));
    running.says("is full");
    receiver.answer(200).gets(0..20_000);
    sender.join().unwrap();
}

#[test]
fn calls_over_grpc_are_relayed_and_refused_with_the_status_that_makes_a_client_do_right() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("a.log", numbered(0..50_000));
    let relay = scratch.start(&format!("lograil otlp-grpc://0 --token t --max-request 100KiB {}", receiver.flag()));
    let ship = format!("lograil -N a.log --to otlp-grpc=http://{}", relay.address("otlp-grpc://"));
    scratch.run(&format!("{ship} --retry-for 0")).ends_with(74, "gRPC status 16");
    // Its calls are too large at first, so it must be told to halve them.
    scratch.shell(&format!("{ship} --auth bearer=t"));
    receiver.gets(0..50_000);
    assert_eq!(receiver.records()[0].resource["log.file.name"], "a.log");
    let mut stranger = send(relay.address("otlp-grpc://"), "POST /v1/logs HTTP/1.1\r\nHost: a\r\n\r\n");
    stranger.read_to_end(&mut Vec::new()).unwrap();
    relay.says("not gRPC");
}

#[test]
fn unix_sockets_take_local_syslog_and_replace_only_a_socket_that_was_left_behind() {
    let scratch = Scratch::new();
    drop(UnixDatagram::bind(scratch.path("log")).unwrap());
    let running = scratch.start("lograil unixgram://log unix://stream --to file=out");
    running.says_times("listening on", 2);
    scratch.run("lograil unixgram://log").ends_with(2, "in use");
    scratch.run("lograil unix://out").ends_with(2, "in use");
    UnixDatagram::unbound().unwrap().send_to(b"<14>Jan  2 15:04:05 forged cron[7]: one", scratch.path("log")).unwrap();
    scratch.records("out", 1);
    UnixStream::connect(scratch.path("stream")).unwrap().write_all(b"<14>Jan  2 15:04:05 sshd: two\0").unwrap();
    let records = scratch.records("out", 2);
    assert_eq!(json!([records[0]["message"], records[1]["app"]]), json!(["one", "sshd"]));
    assert_eq!(records[0]["_log"]["host"], scratch.shell("uname -n").trim());
    running.stop().success();
    assert!(!scratch.path("log").exists() && !scratch.path("stream").exists());
}
