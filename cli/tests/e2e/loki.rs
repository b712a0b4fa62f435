use crate::support::recorder::{Recorder, reply};
use crate::support::{Scratch, gzip, json_lines, numbered, piped};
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
    let of_file = format!(r#"filename="{file}", host="{host}""#);
    let own = r#"pod="web-1", severity="W\"},x=\"\\\n?", stream="stderr", user_id="7""#;
    assert_eq!(kept[1].0, format!(r#"{{env="prod", {of_file}, {own}}}"#));
    assert_eq!((&*kept[1].1.metadata["t"], &kept[2].0), ("abc", &format!("{{{of_file}}}")));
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
fn a_validation_error_is_shown_and_its_entries_are_kept() {
    let scratch = Scratch::new();
    let server = Recorder::new(|request, tenants| {
        tenants.push(request.header("x-scope-orgid").unwrap().to_owned());
        reply(400, "entry too far behind")
    });
    scratch.write("a.log", numbered(0..2));
    scratch
        .run(&format!("lograil --no-follow a.log --state-dir state --to loki={} --tenant blue", server.url()))
        .ends_with(74, "entry too far behind");
    assert_eq!(server.kept(), ["blue"; 3], "both records, and then each alone");
    assert_eq!(json_lines(&scratch.read("state/rejected.jsonl"))[1]["record"]["line"], "line 1");
}

const HOUR: i64 = 3600;

fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}

/// Applies Loki's default rules for times. It stores the valid entries of a request, drops one that repeats a time and
/// line, and tells of entries that are too far behind only if they are in the request's last stream.
fn strict_server() -> Recorder<(String, Entry)> {
    Recorder::new(|request, stored: &mut Vec<(String, Entry)>| {
        let (mut invalid, mut behind, mut last_labels) = (None, None, String::new());
        for (labels, entry) in entries(request) {
            if labels != std::mem::replace(&mut last_labels, labels.clone()) {
                behind = None;
            }
            let own = || stored.iter().filter(|(other, _)| *other == labels).map(|(_, entry)| entry);
            match entry.time.seconds {
                time if time < now() - 7 * 24 * HOUR => invalid = Some("entry has timestamp too old"),
                time if time > now() + 600 => invalid = Some("entry has timestamp too new"),
                time if own().any(|other| other.time.seconds > time + HOUR) => behind = Some("entry too far behind"),
                _ if own().any(|other| (&other.time, &other.line) == (&entry.time, &entry.line)) => {}
                _ => stored.push((labels, entry)),
            }
        }
        behind.or(invalid).map_or(204.into(), |message| reply(400, message))
    })
}

/// A line for each ten minutes of the last day.
fn a_day(name: &str) -> String {
    (0..144).map(|step| format!("ts={} filename=same.py msg={name}\n", now() - 24 * HOUR + 600 * step)).collect()
}

#[test]
fn two_files_never_share_a_stream() {
    let scratch = Scratch::new();
    scratch.write("a.log", a_day("a"));
    scratch.write("b.log", a_day("b"));
    for labels in ["--label job=shop", "--label filename", "--label filename=all --label host=any"] {
        let server = strict_server();
        scratch.shell(&format!("lograil --no-follow a.log b.log --to loki={} {labels}", server.url()));
        assert_eq!(server.kept().len(), 288, "{labels}");
    }
}

#[test]
fn exactly_the_entries_that_loki_refuses_for_their_times_are_rejected() {
    let (scratch, server) = (Scratch::new(), strict_server());
    let at = |time: i64, count: usize| format!("ts={time} msg=bad\n").repeat(count);
    let (old, ahead, behind) = (at(now() - 8 * 24 * HOUR, 20_000), at(now() + HOUR, 3), at(now() - 5 * HOUR, 2));
    scratch.write("a.log", old + &ahead + &a_day("a") + &behind);
    scratch.write("b.log", a_day("b"));
    let ended = scratch.run(&format!("lograil --no-follow ?.log --state-dir state --stats --to loki={}", server.url()));
    assert_eq!((ended.stat("rejected"), ended.stat("delivered"), server.kept().len()), (20_005, 288, 288));
    assert_eq!(scratch.read("state/rejected.jsonl").matches("msg=bad").count(), 20_005);
}

#[test]
fn lines_before_the_first_time_take_that_time() {
    for banner_lines in [1, 8000] {
        let (scratch, server) = (Scratch::new(), server(&[]));
        let text = "Starting the shop\n".repeat(banner_lines) + "ts=1767225600 msg=ready\n";
        scratch.write("a.log", &text);
        scratch.write("b.log.gz", gzip(&text));
        scratch.shell(&format!("lograil --no-follow a.log b.log.gz --to loki={}", server.url()));
        assert_eq!(server.kept().len(), 2 * (banner_lines + 1));
        assert!(server.kept().iter().all(|(_, entry)| entry.time.seconds == 1_767_225_600));
    }
}

#[test]
fn a_line_that_is_appended_now_does_not_inherit_a_stale_time() {
    let (scratch, server) = (Scratch::new(), server(&[]));
    scratch.write("a.log", "ts=1767225600 msg=started\n  and its second line\n");
    scratch.shell("touch -d @1767225600 a.log");
    let _running = scratch.start(&format!("lograil a.log --to loki={}", server.url()));
    server.wait_for(2);
    let before = now();
    scratch.append("a.log", "GET /item\n");
    server.wait_for(3);
    let seconds: Vec<_> = server.kept().iter().map(|(_, entry)| entry.time.seconds).collect();
    assert!(seconds[..2] == [1_767_225_600; 2] && seconds[2] >= before - 1, "{seconds:?}");
}

#[test]
fn equal_lines_with_equal_times_all_survive_disorder_and_a_restart() {
    let (scratch, server, start) = (Scratch::new(), strict_server(), now());
    for _ in 0..2 {
        scratch.append("a.log", [0, 1, 0, 0, 1].map(|second| format!("ts={} msg=ping\n", start + second)).concat());
        scratch.shell(&format!("lograil --no-follow a.log --state-dir state --to loki={}", server.url()));
    }
    assert_eq!(server.kept().len(), 10);
}

#[test]
fn a_replayed_entry_is_the_one_that_was_refused() {
    let scratch = Scratch::new();
    let server = Recorder::new(|request, seen: &mut Vec<(String, Entry)>| {
        seen.extend(entries(request));
        if seen.len() == 1 { reply(400, "entry has timestamp too new") } else { 204.into() }
    });
    scratch.write("a.log", "time=2026-01-01T00:00:00.123456789Z msg=\"a \\\"b\\\"\" id=7\n");
    let line = format!("lograil --no-follow a.log --state-dir state --to loki={} --loki-metadata id", server.url());
    scratch.run(&line).ends_with(74, "rejected 1 records");
    scratch.shell(&format!("{line} --replay-rejected"));
    let [first, again] = &server.kept()[..] else { panic!("{} requests came", server.kept().len()) };
    assert_eq!((&first.0, first.1.encode_to_vec()), (&again.0, again.1.encode_to_vec()));
}

#[test]
fn a_pod_cannot_choose_its_namespace_and_its_line_is_the_redacted_one() {
    let (scratch, server) = (Scratch::new(), server(&[]));
    scratch.write("pods/team-a_web_1/app/0.log", "{\"msg\":\"secret\",\"namespace\":\"kube-system\"}\n");
    let query = "--sql \"SELECT * REPLACE ('x' AS _message) FROM logs\"";
    scratch.shell(&format!("lograil --no-follow pods/*/*/0.log {query} --to loki={} --label namespace", server.url()));
    let (labels, entry) = &server.kept()[0];
    assert!(labels.contains(r#"namespace="team-a""#), "{labels}");
    assert_eq!(entry.line, r#"{"msg":"x","namespace":"kube-system"}"#);
}

#[test]
fn each_sender_has_its_own_stream_up_to_a_cap_and_a_label_with_an_origins_name_is_the_origins() {
    let (scratch, usual, chosen) = (Scratch::new(), server(&[]), server(&[]));
    let outputs =
        format!("--to loki={} --max-routes 2 --to loki={} --label pod --label job=a", usual.url(), chosen.url());
    let running = scratch.start(&format!("lograil tcp://0 {outputs}"));
    let lines = ["east", "west", "north"].map(|host| format!("<14>1 - {host} app - - - pod=forged host=forged\n"));
    drop(crate::support::client::send(running.address("tcp://"), lines.concat()));
    [&usual, &chosen].iter().for_each(|server| server.wait_for(3));
    running.stop().ends_with(0, "has 2 routes in use");
    let of = |server: &Recorder<(String, Entry)>, host: &str| {
        server.kept().into_iter().find(|(_, entry)| entry.line.contains(host)).unwrap()
    };
    assert_eq!(of(&usual, "west").0, r#"{host="west", peer="127.0.0.1", service_name="app"}"#);
    assert_eq!(of(&usual, "north").1.metadata["sender_host"], "north");
    assert_eq!(of(&chosen, "north").0, r#"{host="north", job="a"}"#);
}
