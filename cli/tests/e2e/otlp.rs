use crate::support::receiver::Receiver;
use crate::support::{Scratch, numbered, piped, wait_until};
use lograil_bench::workload::{Workload, time_of};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

#[test]
fn well_known_keys_fill_the_record_and_the_rest_keep_their_types() {
    let receiver = Receiver::new();
    let long = "é".repeat(10_000);
    let lines = [
        r#"{"ts":1767225600.25,"severity":"Notice","msg":"hi","trace_id":"0af7651916cd43dd8448eb211c80319c","span_id":"b7ad6b7169203331","n":-9007199254740993,"big":18446744073709551616,"huge":1e400,"f":0.1,"o":{"a":[1,null,true,{"b":"c"}],"a":2},"n":2}"#,
        &format!(r#"{{"time":"soon","level":7,"message":{{"a":1}},"trace_id":"xyz","{long}":"{long}"}}"#),
        "",
        "2026-01-01 00:00:01,5 ERROR plain text",
        r#"{"timestamp":"1960-01-01T00:00:00Z"}"#,
    ];
    piped(lines.join("\n"), &format!("lograil {} --max-in-flight 1", receiver.flag())).success();
    let [full, misfit, plain, old] = &receiver.records()[..] else { panic!("the empty line is skipped") };
    let record = &full.record;
    assert_eq!(
        (record.time_unix_nano, record.severity_number, &*record.severity_text),
        (1_767_225_600_250_000_000, 9, "Notice")
    );
    assert_eq!((full.body(), &record.trace_id[..2], record.span_id.len()), (json!("hi"), &[0x0a, 0xf7][..], 8));
    let expected = json!({"n": -9_007_199_254_740_993_i64, "big": "18446744073709551616", "huge": "1e400", "f": 0.1, "o": {"a": [1, null, true, {"b": "c"}]}});
    assert_eq!(full.attributes(), expected);
    assert!(record.observed_time_unix_nano > 0 && full.resource["host.name"].is_string());

    assert_eq!((misfit.body(), misfit.record.time_unix_nano), (json!({"a": 1}), record.time_unix_nano));
    assert_eq!(misfit.attributes(), json!({"time": "soon", "level": 7, "trace_id": "xyz", &long: long}));
    assert_eq!(
        (plain.body(), plain.record.time_unix_nano, plain.record.severity_number),
        (json!(lines[3]), 1_767_225_601_500_000_000, 17)
    );
    assert_eq!((old.record.time_unix_nano, old.attributes()), (0, json!({"timestamp": "1960-01-01T00:00:00Z"})));
}

#[test]
fn every_workload_record_arrives_as_serde_json_reads_it_with_every_compression() {
    for (workload, compression) in [(Workload::App, "none"), (Workload::Wide, "zstd"), (Workload::Cri, "gzip")] {
        let scratch = Scratch::new();
        let receiver = Receiver::judging(move |request, _| {
            assert_eq!(
                (request.target.as_str(), request.header("content-type")),
                ("/v1/logs", Some("application/x-protobuf"))
            );
            assert_eq!(request.header("content-encoding").unwrap_or("none"), compression);
            200.into()
        });
        workload.write(scratch.appender("a.log"), 5000, 1).unwrap();
        scratch.shell(&format!("lograil --no-follow a.log {} --compress {compression}", receiver.flag()));
        let mut unwrapped = Vec::new();
        if workload == Workload::Cri { Workload::App } else { workload }.write(&mut unwrapped, 5000, 1).unwrap();
        let mut records = receiver.records();
        records.sort_by_key(|received| received.record.time_unix_nano);
        assert_eq!(records.len(), 5000);
        for ((received, line), seq) in records.iter().zip(str::from_utf8(&unwrapped).unwrap().lines()).zip(0..) {
            let mut rebuilt = received.attributes();
            assert_eq!(
                rebuilt.as_object_mut().unwrap().remove("log.iostream"),
                (workload == Workload::Cri).then(|| json!("stdout"))
            );
            assert_eq!(i128::from(received.record.time_unix_nano), time_of(seq).as_nanosecond());
            (rebuilt["level"], rebuilt["message"]) = (json!(received.record.severity_text), received.body());
            rebuilt["timestamp"] = json!(format!("{:.3}", time_of(seq)));
            assert_eq!(rebuilt, serde_json::from_str::<Value>(line).unwrap());
        }
    }
}

#[test]
fn keys_values_and_lists_of_every_length_arrive_whole() {
    let values = |len: usize| {
        let number = 10_i64.pow(len as u32 % 19) - 1;
        [
            json!("é\n".repeat(len / 3) + &"v".repeat(len % 3)),
            json!(number),
            json!(-number),
            json!(len as f64 / 8.0),
            json!(len > 50),
        ]
    };
    let attributes = |len: usize| {
        let field = |index: usize| (format!("{index:0>width$}", width = len % 40), values(len)[index % 5].clone());
        let mut record: Value = (0..3 * len).map(field).collect();
        (record["object"], record["list"]) = (record.clone(), (0..9 * len).map(|index| field(index).1).collect());
        record
    };
    let line = |len: usize| {
        let mut record = attributes(len);
        (record["level"], record["message"]) = (json!("L".repeat(len + 1)), values(len)[len % 5].clone());
        format!("{record}\n")
    };
    let receiver = Receiver::new();
    piped((0..140).map(line).collect::<String>(), &format!("lograil {}", receiver.flag())).success();
    let mut records = receiver.records();
    records.sort_by_key(|received| received.record.severity_text.len());
    assert_eq!(records.len(), 140);
    for (len, received) in records.iter().enumerate() {
        assert_eq!(received.record.severity_text, "L".repeat(len + 1));
        assert_eq!((received.body(), received.attributes()), (values(len)[len % 5].clone(), attributes(len)));
    }
}

#[test]
fn a_records_own_stream_attribute_wins_over_its_wrappers() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("a.log", "2026-01-01T00:00:00Z stderr F {\"log.iostream\":\"own\"}\n".repeat(3));
    scratch.shell(&format!("lograil --no-follow a.log {}", receiver.flag()));
    let found =
        receiver.records().into_iter().map(|received| (received.record.attributes.len(), received.attributes()));
    assert_eq!(found.collect::<Vec<_>>(), vec![(1, json!({"log.iostream": "own"})); 3]);
}

#[test]
fn pod_paths_give_the_kubernetes_names() {
    let (scratch, receiver, id) = (Scratch::new(), Receiver::new(), "ab".repeat(32));
    scratch.write("pods/shop_web-1_1234-abcd/nginx/0.log", "2026-01-01T00:00:00.5Z stderr F one\n");
    scratch.write(&format!("containers/web-1_shop_side-car-{id}.log"), "2026-01-01T00:00:01Z stdout F two\n");
    scratch.shell(&format!("lograil --no-follow pods containers {}", receiver.flag()));
    let mut records = receiver.records();
    records.sort_by_key(|received| received.record.time_unix_nano);
    let names = |index: usize, last: &str| {
        ["k8s.namespace.name", "k8s.pod.name", "k8s.container.name", last]
            .map(|key| records[index].resource[key].clone())
    };
    assert_eq!(names(0, "k8s.pod.uid"), ["shop", "web-1", "nginx", "1234-abcd"]);
    assert_eq!(names(1, "container.id"), ["shop", "web-1", "side-car", &id]);
    assert_eq!(
        (records[0].record.time_unix_nano, records[0].attributes()),
        (1_767_225_600_500_000_000, json!({"log.iostream": "stderr"}))
    );
    assert_eq!(records[0].resource["log.file.path"], json!(scratch.path("pods/shop_web-1_1234-abcd/nginx/0.log")));
}

#[test]
fn invalid_utf8_is_replaced_and_counted() {
    let receiver = Receiver::new();
    let ended =
        piped([numbered(0..9).as_bytes(), b"line 9 \xFF\n"].concat(), &format!("lograil --stats {}", receiver.flag()));
    receiver.gets(0..10);
    assert_eq!((ended.stat("invalid_utf8"), receiver.records()[9].body()), (1, json!("line 9 \u{FFFD}")));
}

#[test]
fn headers_and_paths_go_to_their_own_output_and_gzip_is_the_default() {
    let scratch = Scratch::new();
    let expecting = |target: &'static str, key: Option<&'static str>| {
        Receiver::judging(move |request, _| {
            let is_right = (request.target.as_str(), request.header("x-key"), request.header("content-encoding"))
                == (target, key, Some("gzip"));
            if is_right { 200 } else { 400 }.into()
        })
    };
    let (first, second) = (expecting("/custom?a=b", Some("s3cret")), expecting("/v1/logs", None));
    scratch.write("key", "\u{FEFF}s3cret\r\n");
    scratch.shell(&format!(
        "echo line 0 | lograil '--to=otlp={}/custom?a=b' --header X-Key=@key {}/",
        first.url(),
        second.flag()
    ));
    first.gets(0..1);
    second.gets(0..1);
}

#[test]
fn requests_are_sized_by_bytes_and_share_a_few_connections_side_by_side() {
    let (connections, waiting) = (Arc::new(Mutex::new(BTreeSet::new())), AtomicUsize::new(0));
    let seen = connections.clone();
    let receiver = Receiver::judging(move |request, _| {
        seen.lock().unwrap().insert(request.connection);
        waiting.fetch_add(1, Relaxed);
        wait_until(|| waiting.load(Relaxed) >= 3, || "only one request is in flight".to_owned());
        if request.body.len() < 2 << 20 { 200 } else { 400 }.into()
    });
    let lines: String = (0..2000).map(|number| format!("line {number} {}\n", "x".repeat(8 << 10))).collect();
    piped(lines, &format!("lograil {} --compress none", receiver.flag())).success();
    receiver.gets(0..2000);
    assert!(connections.lock().unwrap().len() <= 4);
}

#[test]
fn a_value_nested_deeper_than_decoders_allow_ends_in_a_string() {
    let nested = |depth, inside: &str| format!("{}{inside}{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    let receiver = Receiver::new();
    piped(nested(100, "1"), &format!("lograil {}", receiver.flag())).success();
    assert_eq!(receiver.records()[0].attributes().to_string(), nested(32, &json!(nested(68, "1")).to_string()));
}
