use crate::support::client::{JSON, answer, numbered_request, post, send, start_post};
use crate::support::receiver::Receiver;
use crate::support::recorder::Recorder;
use crate::support::{Scratch, gzip, wait_until, zstd};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use serde_json::json;

const PROTOBUF: &str = "Content-Type: application/x-protobuf";

fn text(random: &mut fastrand::Rng) -> String {
    random
        .choice(["", "a", "é\n\"\\", "12", "true", "{\"a\":1}", "2026-01-01T00:00:00Z", "ERROR", "warn"])
        .unwrap()
        .to_owned()
}

fn value(random: &mut fastrand::Rng, depth: usize) -> AnyValue {
    let value = match random.usize(..if depth < 3 { 8 } else { 6 }) {
        0 => return AnyValue::default(),
        1 => Value::StringValue(text(random)),
        2 => Value::BoolValue(random.bool()),
        3 => Value::IntValue(random.choice([0, -1, i64::MIN, i64::MAX]).unwrap()),
        4 => Value::DoubleValue(random.choice([0.0, 1.0, -0.1, 1e300, 5e-324, f64::INFINITY]).unwrap()),
        5 => Value::BytesValue((0..random.usize(..4)).map(|_| random.u8(..)).collect()),
        6 => {
            Value::ArrayValue(ArrayValue { values: (0..random.usize(..3)).map(|_| value(random, depth + 1)).collect() })
        }
        _ => Value::KvlistValue(KeyValueList { values: pairs(random, depth + 1) }),
    };
    AnyValue { value: Some(value) }
}

fn pairs(random: &mut fastrand::Rng, depth: usize) -> Vec<KeyValue> {
    let keys = ["a", "b.c", "", "level", "msg", "message", "time", "trace_id", "_otlp", "bytesValue", "host.name"];
    let count = random.usize(..4);
    let chosen = random.choose_multiple(keys, count);
    chosen
        .into_iter()
        .map(|key| KeyValue { key: key.to_owned(), value: Some(value(random, depth)), ..KeyValue::default() })
        .collect()
}

/// A request for each record, with the attributes in order.
fn records_of(request: ExportLogsServiceRequest) -> Vec<ResourceLogs> {
    let mut records = Vec::new();
    for group in request.resource_logs {
        for scope in &group.scope_logs {
            for mut record in scope.log_records.iter().cloned() {
                record.attributes.sort_by_key(|pair| pair.key.clone());
                let scope_logs = vec![ScopeLogs {
                    log_records: vec![record],
                    scope: scope.scope.clone(),
                    schema_url: scope.schema_url.clone(),
                }];
                records.push(ResourceLogs {
                    scope_logs,
                    resource: group.resource.clone(),
                    schema_url: group.schema_url.clone(),
                });
            }
        }
    }
    records
}

#[test]
fn everything_in_a_request_survives_from_otlp_in_to_otlp_out() {
    let random = &mut fastrand::Rng::with_seed(1);
    let mut observed = 1_700_000_000_000_000_000..;
    let mut record = |random: &mut fastrand::Rng| LogRecord {
        time_unix_nano: random.choice([0, 1, 1_767_225_600_123_456_789, u64::MAX]).unwrap(),
        observed_time_unix_nano: observed.next().unwrap(),
        severity_number: random.i32(0..25),
        severity_text: text(random),
        body: random.bool().then(|| value(random, 0)),
        attributes: pairs(random, 0),
        dropped_attributes_count: random.u32(..2),
        flags: random.u32(..2),
        trace_id: vec![random.u8(1..); 16 * random.usize(..2)],
        span_id: vec![random.u8(1..); 8 * random.usize(..2)],
        event_name: text(random),
    };
    let mut scope = |random: &mut fastrand::Rng| ScopeLogs {
        scope: Some(InstrumentationScope {
            name: "scope".into(),
            version: text(random),
            attributes: pairs(random, 0),
            dropped_attributes_count: random.u32(..2),
        }),
        log_records: (0..random.usize(..6)).map(|_| record(random)).collect(),
        schema_url: text(random),
    };
    let mut group = |random: &mut fastrand::Rng| ResourceLogs {
        resource: Some(Resource {
            attributes: pairs(random, 0),
            dropped_attributes_count: random.u32(..2),
            ..Resource::default()
        }),
        scope_logs: (0..random.usize(..4)).map(|_| scope(random)).collect(),
        schema_url: text(random),
    };
    let request = ExportLogsServiceRequest { resource_logs: (0..500).map(|_| group(random)).collect() };

    // With a filter, each record goes through JSON.
    for filter in ["", "-x absent"] {
        let (scratch, recorder) = (Scratch::new(), recording());
        let running = scratch.start(&format!("lograil otlp://0 {filter} --to otlp={}", recorder.url()));
        assert_eq!(post(running.address("otlp://"), PROTOBUF, request.encode_to_vec()).status, 200);
        let (sent, mut received) = (records_of(request.clone()), recorder.kept());
        received.sort_by_key(|group| group.scope_logs[0].log_records[0].observed_time_unix_nano);
        assert_eq!(received.len(), sent.len());
        received.iter().zip(&sent).for_each(|(received, sent)| assert_eq!(received, sent));
    }
}

fn recording() -> Recorder<ResourceLogs> {
    Recorder::new(|request, kept| {
        kept.extend(records_of(ExportLogsServiceRequest::decode(request.body).unwrap()));
        200.into()
    })
}

fn request_of(bodies: &[&str]) -> Vec<u8> {
    let text = |text: &str| Some(AnyValue { value: Some(Value::StringValue(text.to_owned())) });
    let log_records = bodies.iter().map(|body| LogRecord { body: text(body), ..LogRecord::default() }).collect();
    let attributes = vec![KeyValue { key: "zone".to_owned(), value: text("theirs"), ..KeyValue::default() }];
    let group = ResourceLogs {
        resource: Some(Resource { attributes, ..Resource::default() }),
        scope_logs: vec![ScopeLogs { log_records, ..ScopeLogs::default() }],
        ..ResourceLogs::default()
    };
    ExportLogsServiceRequest { resource_logs: vec![group] }.encode_to_vec()
}

#[test]
fn spooled_requests_are_passed_on_in_order_among_mended_ones_and_serve_any_later_output() {
    let (scratch, recorder) = (Scratch::new(), recording());
    let running = scratch.start("lograil otlp://0 --state-dir state --to otlp=http://127.0.0.1:1");
    let mut invalid = request_of(&["c?"]);
    *invalid.last_mut().unwrap() = 0xFF;
    for request in [request_of(&["a", "b\\\n"]), invalid, request_of(&["d"])] {
        assert_eq!(post(running.address("otlp://"), PROTOBUF, request).status, 200);
    }
    drop(running);
    scratch.shell("cp -r state other");

    let flags = "--stats --resource zone=ours --resource tier=relay";
    let running = scratch.start(&format!("lograil otlp://0 --state-dir state --to otlp={} {flags}", recorder.url()));
    recorder.wait_for(4);
    assert_eq!(running.stop().stat("delivered"), 4);
    for (group, body) in recorder.kept().iter().zip(["a", "b\\\n", "c\u{FFFD}", "d"]) {
        let (record, attributes) = (&group.scope_logs[0].log_records[0], &group.resource.as_ref().unwrap().attributes);
        assert_eq!(record.body.clone().unwrap().value.unwrap(), Value::StringValue(body.to_owned()));
        assert!(record.observed_time_unix_nano > 0);
        assert_eq!(attributes.iter().map(|pair| pair.key.as_str()).collect::<Vec<_>>(), ["zone", "tier"]);
        assert_eq!(attributes[0].value.clone().unwrap().value.unwrap(), Value::StringValue("theirs".to_owned()));
    }

    // The first request is damaged, and both its records are counted as lost.
    scratch.shell("sed -i '1s/^./x/' other/spool/*/0*");
    let running = scratch.start("lograil otlp://0 --state-dir other --to file=out --line '{message}' --stats");
    wait_until(|| scratch.read("out") == "c\u{FFFD}\nd\n", || scratch.read("out"));
    assert_eq!(running.stop().stat("lost"), 2);
}

#[test]
fn a_large_scope_keeps_its_heading_and_only_missing_observed_times_are_filled_in() {
    let mut request = ExportLogsServiceRequest::decode(&request_of(&["some text"; 5000])[..]).unwrap();
    let scope = &mut request.resource_logs[0].scope_logs[0];
    (scope.scope, scope.schema_url) = (Some(InstrumentationScope::default()), "after the records".to_owned());
    for (record, number) in scope.log_records.iter_mut().zip(1..) {
        (record.time_unix_nano, record.observed_time_unix_nano) = (number, number % 1000);
    }
    let (scratch, recorder) = (Scratch::new(), recording());
    let running = scratch.start(&format!("lograil otlp://0 --to otlp={}", recorder.url()));
    assert_eq!(post(running.address("otlp://"), PROTOBUF, request.encode_to_vec()).status, 200);
    let mut received = recorder.kept();
    received.sort_by_key(|group| group.scope_logs[0].log_records[0].time_unix_nano);
    for record in received.iter_mut().skip(999).step_by(1000).map(|group| &mut group.scope_logs[0].log_records[0]) {
        assert!(std::mem::take(&mut record.observed_time_unix_nano) > 1_700_000_000_000_000_000);
    }
    assert!(received == records_of(request));
}

#[test]
fn whatever_is_taken_of_damaged_requests_can_be_decoded_and_no_record_comes_twice() {
    let random = &mut fastrand::Rng::with_seed(2);
    let (scratch, recorder) = (Scratch::new(), recording());
    let running = scratch.start(&format!("lograil otlp://0 --state-dir state --to otlp={}", recorder.url()));
    let mut taken = Vec::new();
    for number in 0..600 {
        let log_records = (0..4).map(|_| LogRecord { attributes: pairs(random, 2), ..LogRecord::default() }).collect();
        let scope_logs = vec![ScopeLogs { log_records, ..ScopeLogs::default() }];
        let mut damaged =
            ExportLogsServiceRequest { resource_logs: vec![ResourceLogs { scope_logs, ..ResourceLogs::default() }] }
                .encode_to_vec();
        let place = random.usize(..damaged.len());
        damaged[place] ^= 1 << random.u8(..8);
        // The first group is whole, and has been spooled by the time that the damage is found.
        let body = format!("whole {number}");
        match post(running.address("otlp://"), PROTOBUF, [request_of(&[&body]), damaged].concat()).status {
            200 => taken.push(body),
            status => assert_eq!(status, 400),
        }
    }
    assert!((100..550).contains(&taken.len()), "{}", taken.len());
    running.stop().success();
    let body_of = |group: ResourceLogs| match group.scope_logs[0].log_records[0].body.clone()?.value? {
        Value::StringValue(body) => body.starts_with("whole ").then_some(body),
        _ => None,
    };
    let mut received: Vec<_> = recorder.kept().into_iter().filter_map(body_of).collect();
    received.sort();
    taken.sort();
    assert_eq!(received, taken);
}

#[test]
fn a_heading_that_would_be_spooled_too_often_is_refused() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil otlp://0 --max-request 4MiB");
    let mut request = ExportLogsServiceRequest::decode(&request_of(&["a"; 5])[..]).unwrap();
    request.resource_logs[0].schema_url = "s".repeat(4_000_000);
    assert_eq!(post(running.address("otlp://"), PROTOBUF, request.encode_to_vec()).status, 413);
    assert_eq!(running.stop().success(), "");
}

#[test]
fn json_requests_are_read_plain_compressed_or_in_chunks() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil otlp://0 -o json --sql 'SELECT _time, _level, _message, n, trace_id, _resource.\"service.name\" AS s FROM logs'");
    let address = running.address("otlp://");
    let request = json!({"resourceLogs": [{
        "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "web"}}]},
        "scopeLogs": [{"logRecords": [{
            "timeUnixNano": "1767225600000000000", "severityNumber": 17, "body": {"stringValue": "hello"}, "unknown": [1],
            "traceId": "5B8EFFF798038103D269B633813FC60C", "attributes": [{"key": "n", "value": {"intValue": "7"}}],
        }]}],
    }]});
    let request = format!("{request:#}");
    assert_eq!(post(address, JSON, &request).body, "{}");
    assert_eq!(post(address, &format!("{JSON}; charset=utf-8\nContent-Encoding: gzip"), gzip(&request)).status, 200);
    assert_eq!(post(address, &format!("{JSON}\nContent-Encoding: zstd"), zstd(&request)).status, 200);
    let chunks: String = request.split_inclusive('\n').map(|line| format!("{:x}\r\n{line}\r\n", line.len())).collect();
    let chunked = format!(
        "POST /v1/logs HTTP/1.1\r\n{JSON}\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n{chunks}0\r\n\r\n"
    );
    assert_eq!(answer(send(address, chunked)).status, 200);
    let old_client =
        format!("POST /v1/logs HTTP/1.0\r\n{JSON}\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\n{{}}");
    assert!(answer(send(address, old_client)).head.contains("connection: close"));
    let expected = json!({"_time": "2026-01-01T00:00:00Z", "_level": "error", "_message": "hello", "n": 7, "trace_id": "5b8efff798038103d269b633813fc60c", "s": "web"});
    assert_eq!(running.stop().json(), vec![expected; 4]);
}

#[test]
fn bad_requests_are_refused_with_their_cause_and_harm_no_other() {
    let scratch = Scratch::new();
    let running = scratch.start(
        "TOKEN=s3cret lograil otlp://0 --token @env:TOKEN --max-request 1MiB --sql 'SELECT _message FROM logs' -o csv",
    );
    let (address, good) = (running.address("otlp://"), numbered_request(0..1));
    let _unfinished = send(address, "POST /v1/logs HTTP/1.1\r\nContent-");
    let (with_token, bomb) =
        (|headers: &str| format!("Authorization: Bearer s3cret\n{headers}"), zstd(vec![b' '; 200 << 20]));
    for (headers, body, status) in [
        (JSON.to_owned(), good.as_bytes(), 401),
        (format!("Authorization: Bearer s3cre\n{JSON}"), good.as_bytes(), 401),
        (with_token(JSON), &good.as_bytes()[..40], 400),
        (with_token(JSON), br#"{"resourceLogs": 1}"#, 400),
        (with_token(JSON), &b"[".repeat(100_000), 400),
        (with_token(PROTOBUF), b"\x0a\x7f\x01", 400),
        (with_token("Content-Type: text/plain"), good.as_bytes(), 415),
        (with_token(&format!("{JSON}\nContent-Encoding: gzip")), good.as_bytes(), 400),
        (with_token(&format!("{JSON}\nContent-Encoding: zstd")), &bomb, 413),
        (with_token(JSON), &vec![b' '; (1 << 20) + 1], 413),
        (with_token(JSON), format!("{good}{}", " ".repeat((1 << 20) - good.len())).as_bytes(), 200),
    ] {
        let answer = post(address, &headers, body);
        assert_eq!(answer.status, status, "{headers}: {}", answer.body);
    }
    assert_eq!(answer(send(address, "hello\r\n\r\n")).status, 400);
    assert!(running.peak_memory() < 32 << 10);
    let ended = running.stop();
    assert_eq!(ended.success(), "_message\nline 0\n");
    assert!(ended.stderr.contains("token is missing or wrong") && !ended.stderr.contains("s3cre"));
}

#[test]
fn with_no_spool_only_delivered_records_get_a_200() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let running = scratch.start(&format!("lograil otlp://0 {}", receiver.flag()));
    let address = running.address("otlp://");
    assert_eq!(post(address, JSON, numbered_request(0..100)).status, 200);
    assert_eq!(receiver.numbers().len(), 100);
    receiver.answer(503);
    let refused = post(address, JSON, numbered_request(100..101));
    assert!(refused.status == 503 && refused.head.contains("retry-after: 1"));
    receiver.answer(200);
    running.says("working again");
    let pending = start_post(address, JSON, numbered_request(101..200).as_bytes());
    running.stop().success();
    assert_eq!(answer(pending).status, 200);
    receiver.gets(0..200);
}

#[test]
fn a_full_spool_gets_a_503_and_a_crash_loses_nothing_that_got_a_200() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    receiver.answer(503);
    let command = format!("lograil otlp://0 --state-dir state --max-spool 256KiB {}", receiver.flag());
    let running = scratch.start(&command);
    let address = running.address("otlp://");
    let mut answers =
        (0..1000).map(|index| (index, post(address, JSON, numbered_request(100 * index..100 * (index + 1)))));
    let (accepted, refusal) = answers.find(|(_, answer)| answer.status != 200).unwrap();
    assert!(accepted > 10 && refusal.status == 503 && refusal.head.contains("retry-after"));
    drop(running);
    receiver.answer(200);
    let running = scratch.start(&command);
    receiver.gets(0..100 * accepted);
    running.stop().success();
}

#[test]
fn an_id_of_the_wrong_form_is_kept_as_an_attribute_and_refuses_nothing() {
    let scratch = Scratch::new();
    let running =
        scratch.start("lograil otlp://0 -o csv --sql 'SELECT trace_id, invalid_trace_id, invalid_span_id FROM logs'");
    let records = json!([{"traceId": "463ac35c9f6413ad"}, {"traceId": "sixteen letters!", "spanId": 7}]);
    let request = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]});
    assert_eq!(post(running.address("otlp://"), JSON, request.to_string()).status, 200);
    let log_records = vec![LogRecord { trace_id: vec![0xAB; 8], span_id: vec![1], ..LogRecord::default() }];
    let scope_logs = vec![ScopeLogs { log_records, ..ScopeLogs::default() }];
    let request =
        ExportLogsServiceRequest { resource_logs: vec![ResourceLogs { scope_logs, ..ResourceLogs::default() }] };
    assert_eq!(post(running.address("otlp://"), PROTOBUF, request.encode_to_vec()).status, 200);
    running.shows(
        "trace_id,invalid_trace_id,invalid_span_id\n,463ac35c9f6413ad,\n,sixteen letters!,7\n,abababababababab,01\n",
    );
}
