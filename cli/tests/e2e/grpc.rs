use crate::support::receiver::Receiver;
use crate::support::{Scratch, numbered, piped};
use lograil_bench::http::Reply;
use serde_json::json;
use std::sync::Mutex;

fn failure(code: u8, message: &str) -> Reply {
    Reply {
        status: 200,
        headers: vec![("grpc-status", code.to_string()), ("grpc-message", message.to_owned())],
        body: Vec::new(),
    }
}

fn flag(receiver: &Receiver) -> String {
    format!("--to otlp-grpc={}", receiver.url())
}

#[test]
fn records_pass_flow_control_with_any_compression_and_a_goaway_loses_none() {
    for compression in ["none", "gzip", "zstd"] {
        let calls = Mutex::new(0);
        let receiver = Receiver::judging_grpc(move |_, _| {
            let mut calls = calls.lock().unwrap();
            *calls += 1;
            if *calls % 5 == 0 { 0.into() } else { 200.into() }
        });
        piped(numbered(0..100_000), &format!("lograil {} --compress {compression}", flag(&receiver))).success();
        receiver.gets(0..100_000);
    }
}

#[test]
fn only_an_invalid_argument_gives_a_record_up() {
    for code in 1..=16 {
        let refusals = Mutex::new(2);
        let receiver = Receiver::judging_grpc(move |_, records| match &mut *refusals.lock().unwrap() {
            left @ 1.. if !records.is_empty() => {
                *left -= 1;
                failure(code, "not%20now")
            }
            _ => 200.into(),
        });
        let ended = piped("line 0\n", &format!("lograil {}", flag(&receiver)));
        let (status, message) =
            if code == 3 { (74, "rejected 1 records: gRPC status 3: not now") } else { (0, "working again") };
        ended.ends_with(status, message);
        assert_eq!(receiver.records().len(), usize::from(code != 3), "{code}");
    }
}

#[test]
fn requests_stay_under_four_mebibytes_and_shrink_to_a_lower_limit() {
    let text: String = (0..1000).map(|number| format!("line {number} {}\n", "x".repeat(8 << 10))).collect();
    for limit in [4 << 20, 50_000] {
        let receiver = Receiver::judging_grpc(move |request, _| match request.body.len() {
            len if len > limit => failure(
                if len > 4 << 20 { 3 } else { 8 },
                if len > 4 << 20 { "" } else { "received message larger than max" },
            ),
            _ => 200.into(),
        });
        piped(&text, &format!("lograil --memory 256MiB {}", flag(&receiver))).success();
        receiver.gets(0..1000);
    }
}

#[test]
fn a_silent_server_times_out_on_every_transport() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (scratch, address) = (Scratch::new(), listener.local_addr().unwrap());
    scratch.write("a.log", format!("{}\n", "x".repeat(1000)).repeat(40_000));
    for target in ["otlp-grpc=http://", "otlp=http://", "tcp="] {
        let running = scratch.start(&format!(
            "lograil a.log --state-dir state --drain-timeout 0 --to {target}{address} --timeout 100ms"
        ));
        running.says("will be retried: time");
        running.stop().success();
    }
}

#[test]
fn the_standard_variables_apply_and_flags_win() {
    let http = Receiver::judging(|request, _| {
        let seen = (&*request.target, request.header("x-a"), request.header("x-b"), request.header("content-encoding"));
        assert_eq!(seen, ("/base/v1/logs", Some("1 2"), Some("flag"), None));
        200.into()
    });
    let grpc = Receiver::judging_grpc(|_, _| 200.into());
    let common = "OTEL_RESOURCE_ATTRIBUTES='a=x%2Cy, b=2,service.name=old' OTEL_SERVICE_NAME=shop OTEL_EXPORTER_OTLP_COMPRESSION=gzip \
        OTEL_EXPORTER_OTLP_LOGS_COMPRESSION=none OTEL_EXPORTER_OTLP_HEADERS=x-a=1%202,X-B=variable";
    let address = grpc.url().replace("http://", "");
    for (receiver, variables) in [
        (&http, format!("OTEL_EXPORTER_OTLP_ENDPOINT={}/base/", http.url())),
        (
            &grpc,
            format!(
                "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT={address} OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_INSECURE=true"
            ),
        ),
    ] {
        piped(
            "line 0\n",
            &format!("{common} {variables} lograil --to otlp --header x-b=flag --resource b=3 --resource host.name=h"),
        )
        .success();
        assert_eq!(
            receiver.records()[0].resource,
            json!({"a": "x,y", "b": "3", "host.name": "h", "service.name": "shop"})
        );
    }
    let ended = piped("", &format!("OTEL_EXPORTER_OTLP_HEADERS=hunter2 lograil {}", http.flag()));
    assert!(ended.status == Some(64) && ended.stderr.contains("OTLP_HEADERS") && !ended.stderr.contains("hunter2"));
}
