use crate::support::recorder::{Recorder, reply};
use crate::support::{Scratch, json_lines, numbered, piped};
use lograil_bench::http::Request;
use prost::Message;
use std::collections::HashSet;
use std::sync::Mutex;

#[derive(Message)]
struct Push {
    #[prost(message, repeated, tag = 1)]
    streams: Vec<Stream>,
}

#[derive(Message)]
struct Stream {
    #[prost(string, tag = 1)]
    labels: String,
    #[prost(message, repeated, tag = 2)]
    entries: Vec<Entry>,
}

#[derive(Clone, Message)]
struct Entry {
    #[prost(message, required, tag = 1)]
    time: Time,
    #[prost(string, tag = 2)]
    line: String,
    #[prost(btree_map = "string, string", tag = 3)]
    metadata: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, PartialOrd, Message)]
struct Time {
    #[prost(int64, tag = 1)]
    seconds: i64,
    #[prost(int32, tag = 2)]
    nanos: i32,
}

fn entries(request: &Request<'_>) -> Vec<(String, Entry)> {
    assert_eq!(
        (&*request.target, request.header("content-type")),
        ("/loki/api/v1/push", Some("application/x-protobuf"))
    );
    let streams = Push::decode(&snap::raw::Decoder::new().decompress_vec(request.body).unwrap()[..]).unwrap().streams;
    assert_eq!(streams.iter().map(|stream| &stream.labels).collect::<HashSet<_>>().len(), streams.len());
    streams
        .into_iter()
        .flat_map(|Stream { labels, entries }| entries.into_iter().map(move |entry| (labels.clone(), entry)))
        .collect()
}

/// Answers with these statuses first.
fn server(statuses: &[u16]) -> Recorder<(String, Entry)> {
    let statuses = Mutex::new(statuses.to_vec());
    Recorder::new(move |request, kept| {
        let status = statuses.lock().unwrap().pop().unwrap_or(204);
        kept.extend(entries(request).into_iter().filter(|_| status == 204));
        status.into()
    })
}

#[test]
fn every_stream_stays_in_order_through_retries_and_splits_with_any_compression() {
    let text: String = (0..30_000).map(|number| format!("ts=1767225600 side={} n={number}\n", number % 3)).collect();
    for compression in ["", "--compress none", "--compress gzip"] {
        let server = server(&[429, 204, 413, 260, 204, 500]);
        piped(&text, &format!("lograil --to loki={} --label side {compression}", server.url())).success();
        for side in 0..3 {
            let own: Vec<_> =
                server.kept().into_iter().filter(|(labels, _)| *labels == format!(r#"{{side="{side}"}}"#)).collect();
            assert!(own.iter().map(|(_, entry)| &entry.line).eq(text.lines().skip(side).step_by(3)));
            // Equal times would let Loki drop equal lines.
            assert!(own.is_sorted_by(|one, other| one.1.time < other.1.time));
            assert_eq!(own[0].1.time, Time { seconds: 1_767_225_600, nanos: 0 });
        }
    }
}

#[test]
fn labels_come_from_the_path_fields_and_constants_and_stay_text() {
    let (scratch, server) = (Scratch::new(), server(&[]));
    let path = "shop_web-1_uid/nginx/0.log";
    scratch.write(
        path,
        [
            br#"2026-01-01T00:00:00Z stderr F {"severity":"W\"},x=\"\\\n"#,
            &b"\xFF"[..],
            br#"","user":{"id":7},"t":"abc"}"#,
        ]
        .concat(),
    );
    let line = format!("lograil --no-follow {path} --to loki={}", server.url());
    scratch.shell(&format!("{line} && {line} --label severity --label user.id --label _stream --label pod --label env=prod --loki-metadata t && {line} --label absent"));
    let (kept, host) = (server.kept(), scratch.shell("uname -n"));
    let (host, file) = (host.trim(), scratch.path(path).display().to_string());
    assert_eq!(
        kept[0].0,
        format!(
            r#"{{container="nginx", filename="{file}", host="{host}", namespace="shop", pod="web-1", service_name="nginx"}}"#
        )
    );
    assert_eq!(kept[1].0, r#"{env="prod", pod="web-1", severity="W\"},x=\"\\\n?", stream="stderr", user_id="7"}"#);
    assert_eq!((&*kept[1].1.metadata["t"], &*kept[2].0), ("abc", r#"{service_name="nginx"}"#));
}

#[test]
fn a_label_with_too_many_values_becomes_metadata() {
    let server = server(&[]);
    let text: String = (0..20_000).map(|number| format!("a=b id={number}\n")).collect();
    let ended = piped(text, &format!("lograil --to loki={} --label id --label a --max-label-values 5", server.url()));
    ended.ends_with(0, "the label id of loki=");
    let kept = server.kept();
    assert_eq!(
        (kept.iter().map(|(labels, _)| labels).collect::<HashSet<_>>().len(), ended.stderr.lines().count()),
        (6, 1)
    );
    assert_eq!(
        kept.iter().filter(|(_, entry)| entry.metadata.get("id").is_some_and(|id| entry.line.ends_with(id))).count(),
        19_995
    );
}

#[test]
fn lines_labels_and_metadata_are_cut_to_the_limits() {
    let server = server(&[]);
    let (long, longer) = ("é".repeat(2000), "é".repeat(300_000));
    let ended = piped(
        format!("short\nl={long} m={longer}\nshort\n"),
        &format!("lograil --stats --to loki={} --label l --loki-metadata m", server.url()),
    );
    let (labels, cut) = server.kept().into_iter().find(|(_, entry)| entry.line != "short").unwrap();
    assert_eq!((ended.stat("delivered"), ended.stat("truncated"), labels.len()), (3, 1, 2048 + 6));
    assert!(cut.line.ends_with("é[truncated]") && (262_140..=262_144).contains(&cut.line.len()));
    assert!((32_000..32_768).contains(&cut.metadata["m"].len()));
}

#[test]
fn a_validation_error_is_shown_and_kept_and_never_retried() {
    let scratch = Scratch::new();
    let server = Recorder::new(|request, tenants| {
        tenants.push(request.header("x-scope-orgid").unwrap().to_owned());
        reply(400, "entry too far behind")
    });
    scratch.write("a.log", numbered(0..2));
    scratch
        .run(&format!("lograil --no-follow a.log --state-dir state --to loki={} --tenant blue", server.url()))
        .ends_with(74, "entry too far behind");
    assert_eq!(server.kept(), ["blue"]);
    assert_eq!(json_lines(&scratch.read("state/rejected.jsonl"))[1]["record"]["line"], "line 1");
}
