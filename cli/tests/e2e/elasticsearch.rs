use crate::support::recorder::{Recorder, reply};
use crate::support::{Scratch, json_lines, numbered, piped};
use lograil_bench::http::{Reply, Request};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Each action's contents, and its document.
fn items(request: &Request<'_>) -> Vec<(Value, Value)> {
    assert!(request.target.starts_with("/_bulk?") && request.body.ends_with(b"\n"));
    assert_eq!(request.header("content-type"), Some("application/x-ndjson"));
    let lines = json_lines(str::from_utf8(request.body).unwrap());
    lines.chunks(2).map(|pair| (pair[0]["create"].clone(), pair[1].clone())).collect()
}

fn bulk_reply(statuses: impl Iterator<Item = u16>) -> Reply {
    let item = |(place, status)| json!({"create": {"status": status, "error": {"type": "clash", "reason": format!("item {place}")}}});
    reply(200, json!({"errors": true, "items": statuses.enumerate().map(item).collect::<Value>()}))
}

/// Stores each id once, as the real one does.
fn server() -> Recorder<(Value, Value)> {
    Recorder::new(|request, stored: &mut Vec<(Value, Value)>| {
        let mut ids: HashSet<Value> = stored.iter().map(|(action, _)| action["_id"].clone()).collect();
        bulk_reply(items(request).into_iter().map(|item| {
            let is_new = item.0["_id"].is_null() || ids.insert(item.0["_id"].clone());
            stored.extend(is_new.then_some(item));
            if is_new { 201 } else { 409 }
        }))
    })
}

#[test]
fn each_item_is_acknowledged_retried_or_kept_on_its_own() {
    let scratch = Scratch::new();
    let server = Recorder::new(|request, requests: &mut Vec<Vec<Value>>| {
        requests.push(items(request).into_iter().map(|(_, document)| document["n"].clone()).collect());
        bulk_reply(if requests.len() == 1 { vec![201, 429, 400, 503, 400] } else { vec![201; 2] }.into_iter())
    });
    scratch.write("a.log", "n=0 a=b\nn=1 a=b\nn=2 a=123456789012345678901234567890\nn=3 a=b\nn=4 a=b\n");
    let line = format!("lograil --no-follow a.log --stats --state-dir state --to elasticsearch={}/logs", server.url());
    let ended = scratch.run(&line);
    ended.ends_with(74, "status 400: clash: item 2");
    assert_eq!(json!(server.kept()), json!([[0, 1, 2, 3, 4], [1, 3]]));
    let kept = scratch.read("state/rejected.jsonl");
    let summary: Vec<_> = json_lines(&kept).iter().map(|kept| json!([kept["record"]["n"], kept["reason"]])).collect();
    assert_eq!(json!(summary), json!([[2, "status 400: clash: item 2"], [4, "status 400: clash: item 4"]]));
    assert!(kept.contains("123456789012345678901234567890"));
    assert_eq!((ended.stat("delivered"), ended.stat("rejected"), scratch.run(&line).stat("read")), (3, 2, 0));
}

#[test]
fn a_reply_that_does_not_account_for_every_item_is_no_acknowledgement() {
    for body in ["<html>", r#"{"errors":true,"items":[]}"#, "{}"] {
        let server = Recorder::<()>::new(move |_, _| reply(200, body));
        let ended =
            piped("one\n", &format!("lograil --stats --retry-for 50ms --to elasticsearch={}/logs", server.url()));
        assert_eq!((ended.status, ended.stat("undelivered")), (Some(74), 1));
    }
}

#[test]
fn a_large_request_is_halved_and_a_large_record_is_kept() {
    let scratch = Scratch::new();
    let server = Recorder::new(|request, stored| match request.body.len() {
        ..=100_000 => {
            stored.extend(items(request));
            reply(200, r#"{"errors":false}"#)
        }
        _ => 413.into(),
    });
    scratch.write("a.log", format!("{}{}\n{}", numbered(0..5000), "x".repeat(200_000), numbered(5000..10_000)));
    let ended =
        scratch.run(&format!("lograil --no-follow a.log --state-dir state --to elasticsearch={}/logs", server.url()));
    ended.ends_with(74, "rejected 1 records");
    assert_eq!(server.kept().iter().map(|(_, document)| &document["message"]).collect::<HashSet<_>>().len(), 10_000);
    assert_eq!(json_lines(&scratch.read("state/rejected.jsonl"))[0]["record"]["message"], "x".repeat(200_000));
}

#[test]
fn a_resend_has_the_same_ids_and_new_contents_never_do() {
    let (scratch, server) = (Scratch::new(), server());
    let line = format!("lograil a.log --state-dir state --to elasticsearch={}/logs", server.url());
    scratch.write("a.log", "first\n");
    scratch.shell(&format!("{line} --no-follow && cp -r state early"));
    scratch.append("a.log", "same\n".repeat(3000));
    scratch.shell(&format!("{line} --no-follow && rm -r state && mv early state"));
    assert_eq!(scratch.run(&format!("{line} --no-follow --memory 64KiB --stats")).stat("delivered"), 3000);
    assert_eq!(server.kept().len(), 3001);

    let running = scratch.start(&line);
    for (count, change) in [(3002, "echo again > a.log"), (3003, "echo other > new && mv new a.log")] {
        scratch.shell(change);
        server.wait_for(count);
    }
    running.stop().success();
}

#[test]
fn rows_of_one_record_have_ids_of_their_own_and_other_rows_have_none() {
    let (scratch, server) = (Scratch::new(), server());
    scratch.shell("echo k=1 a=b > a.log; printf 'k,v\n1,x\n1,y\n' > t.csv");
    for source in [
        "a.log --table t=t.csv --sql 'SELECT v FROM logs JOIN t USING (k)'",
        "a.log --sql 'SELECT count(*) FROM logs'",
        "< a.log",
    ] {
        scratch.shell(&format!("lograil --no-follow --to elasticsearch={}/logs {source}", server.url()));
    }
    assert_eq!(
        server.kept().iter().map(|(action, _)| action["_id"].is_string()).collect::<Vec<_>>(),
        [true, true, false, false]
    );
}

#[test]
fn documents_have_one_timestamp_a_dated_index_and_no_dots_if_asked() {
    let (scratch, server) = (Scratch::new(), server());
    let lines = [
        r#"{"ts":1767311999.5,"app":"a","app.kubernetes.io/name":"b","l":[{"x.y":1}],"a.b":1,"a_b":2}"#,
        r#"{"@timestamp":"2026-01-02 01:00:00,000123+01:00","o":{}}"#,
        r#"{"@timestamp":"soon"}"#,
    ];
    scratch.write("a.log", lines.join("\n"));
    scratch.shell(&format!(
        "lograil --no-follow a.log --meta off --to elasticsearch={}/logs-%Y.%m.%d --dedot",
        server.url()
    ));
    let kept: Vec<_> =
        server.kept().into_iter().map(|(action, document)| json!([action["_index"], document])).collect();
    let expected = json!([
        ["logs-2026.01.01", {"ts": 1767311999.5, "app": "a", "app_kubernetes_io/name": "b", "l": [{"x_y": 1}], "a_b_8": 1, "a_b": 2, "@timestamp": "2026-01-01T23:59:59.500Z"}],
        ["logs-2026.01.02", {"o": {}, "@timestamp": "2026-01-02T00:00:00.000123Z"}],
        ["logs-2026.01.02", {"@timestamp_original": "soon", "@timestamp": "2026-01-02T00:00:00.000123Z"}],
    ]);
    assert_eq!(json!(kept), expected);
}

#[test]
fn credentials_come_from_flags_files_and_variables_and_a_refusal_holds() {
    let (scratch, has_refused) = (Scratch::new(), AtomicBool::new(false));
    let server = Recorder::new(move |request, seen| {
        seen.push(request.header("authorization").unwrap().to_owned());
        if has_refused.swap(true, Relaxed) { reply(200, r#"{"errors":false}"#) } else { 401.into() }
    });
    scratch.write("login", "\u{FEFF}user:p@ss\r\n");
    let to = format!("--to elasticsearch={}/logs", server.url());
    for flags in [
        format!("{to} --auth basic=@login"),
        to.replace("//", "//user:p%40ss@"),
        format!("--auth api-key=@env:KEY {to}"),
        format!("{to} --auth bearer=token"),
    ] {
        scratch.shell(&format!("echo one | KEY=id:key lograil {flags}"));
    }
    let basic = "Basic dXNlcjpwQHNz";
    assert_eq!(server.kept(), [basic, basic, basic, "ApiKey aWQ6a2V5", "Bearer token"]);
}

/// `judge` gives an item's status, and the type and reason of its error. What it answers with 201 is kept.
fn judging(
    judge: impl Fn(&Value, &Value) -> (u16, &'static str, &'static str) + Send + Sync + 'static,
) -> Recorder<(Value, Value)> {
    Recorder::new(move |request, stored| {
        let answer = |(action, document): (Value, Value)| {
            let (status, kind, reason) = judge(&action, &document);
            stored.extend((status == 201).then_some((action, document)));
            json!({"create": {"status": status, "error": {"type": kind, "reason": reason}}})
        };
        reply(200, json!({"errors": true, "items": items(request).into_iter().map(answer).collect::<Value>()}))
    })
}

const STORED: (u16, &str, &str) = (201, "", "");

#[test]
fn items_that_are_refused_for_the_clusters_state_are_held() {
    for fault in [
        (400, "validation_exception", "this cluster currently has [1000]/[1000] maximum shards open"),
        (400, "index_closed_exception", "closed"),
        (400, "illegal_argument_exception", "pipeline with id [p] does not exist"),
        (400, "a_new_kind_of_exception", "unknown"),
        (403, "cluster_block_exception", "index write (api)"),
        (404, "index_not_found_exception", "no such index"),
    ] {
        let (scratch, is_mended) = (Scratch::new(), Arc::new(AtomicBool::new(false)));
        let shared = is_mended.clone();
        let server = judging(move |_, _| if shared.load(Relaxed) { STORED } else { fault });
        scratch.write("a.log", numbered(0..5000));
        let running = scratch.start(&format!("lograil a.log --stats --to elasticsearch={}/logs", server.url()));
        running.says(&format!(": status {}: {}", fault.0, fault.1));
        is_mended.store(true, Relaxed);
        server.wait_for(5000);
        let ended = running.stop();
        assert_eq!((ended.stat("delivered"), ended.stat("rejected"), ended.stat("reshaped")), (5000, 0, 0));
    }
}

#[test]
fn a_closed_old_index_blocks_nothing_and_its_records_are_replayed_with_their_ids() {
    let (scratch, refused) = (Scratch::new(), Arc::new(Mutex::new(Some(HashSet::new()))));
    let shared = refused.clone();
    let server = judging(move |action, _| match &mut *shared.lock().unwrap() {
        Some(ids) if action["_index"] == "logs-2026.01.01" => {
            ids.insert(action["_id"].clone());
            (400, "index_closed_exception", "closed")
        }
        _ => STORED,
    });
    // More than the memory budget holds, so the newer records can't be reached while these wait.
    scratch.write("a.log", "ts=1767225600 msg=old\n".repeat(20_000) + &"ts=1767312000 msg=new\n".repeat(100));
    let line = format!(
        "lograil --no-follow a.log --memory 1MiB --state-dir state --stats --to elasticsearch={}/logs-%Y.%m.%d",
        server.url()
    );
    let ended = scratch.run(&line);
    assert_eq!((ended.stat("delivered"), ended.stat("rejected"), ended.status), (100, 20_000, Some(74)));
    let ids = refused.lock().unwrap().take().unwrap();
    scratch.shell(&format!("{line} --replay-rejected"));
    assert_eq!(server.kept()[100..].iter().map(|(action, _)| action["_id"].clone()).collect::<HashSet<_>>(), ids);
}

#[test]
fn a_document_that_the_mapping_refuses_goes_again_as_text() {
    let server = judging(|_, document| match document["user"].is_object() {
        true => (400, "mapper_parsing_exception", "failed to parse field [user]"),
        false => STORED,
    });
    let text = "{\"user\":\"ada\"}\n{\"ts\":1767225600,\"user\":{\"id\":12345678901234567890123}}\n";
    let ended = piped(text, &format!("lograil --stats --meta off --to elasticsearch={}/logs", server.url()));
    ended.ends_with(0, "1 records did not fit the mapping");
    let expected = json!({
        "@timestamp": "2026-01-01T00:00:00Z",
        "_refused_record": r#"{"ts":1767225600,"user":{"id":12345678901234567890123},"@timestamp":"2026-01-01T00:00:00Z"}"#,
        "_refused_reason": "status 400: mapper_parsing_exception: failed to parse field [user]",
    });
    assert_eq!((&server.kept()[1].1, ended.stat("delivered"), ended.stat("reshaped")), (&expected, 2, 1));
}

#[test]
fn reserved_keys_are_renamed_and_syslog_fields_keep_one_type() {
    let (scratch, server) = (Scratch::new(), server());
    let lines = [
        "<14>1 2026-01-02T03:04:05Z web app 12 - - one",
        "<14>Jan  2 03:04:05 web app[worker]: two",
        "<14>1 soon web app - - - three",
        r#"{"_id":"a","_source":{"_id":1},"_index.x":2,"_refused_record":{},"_other":3}"#,
    ];
    scratch.write("a.log", lines.join("\n"));
    scratch.shell("touch -d 2026-01-03 a.log");
    scratch.shell(&format!("lograil --no-follow a.log --meta off --to elasticsearch={}/logs", server.url()));
    let (kept, time) = (server.kept(), "2026-01-02T03:04:05Z");
    let typed = kept[..3].iter().map(|(_, kept)| json!([kept["timestamp"], kept["timestamp_original"], kept["pid"]]));
    assert_eq!(typed.collect::<Value>(), json!([[time, null, "12"], [time, null, "worker"], [null, "soon", null]]));
    let renamed = json!({
        "_id_original": "a", "_source_original": {"_id": 1}, "_index_x_original": 2, "_refused_record_original": {},
        "_other": 3, "@timestamp": time,
    });
    assert_eq!(kept[3].1, renamed);
}
