//! Paths, indices, tenants and lines from templates.

use crate::support::recorder::{Recorder, reply};
use crate::support::{Scratch, json_lines, piped};
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[test]
fn a_value_chooses_a_file_and_cannot_leave_the_directory() {
    let scratch = Scratch::new();
    let hosts = [
        json!("web"),
        json!("../../x"),
        json!(".."),
        json!("/etc"),
        json!("a\u{0}b"),
        json!("é".repeat(300)),
        json!(null),
        json!(7),
    ];
    let lines = hosts.map(|host| format!("{}\n", json!({"time": "2026-01-31T23:00:00-02:00", "name": host})));
    scratch.write("in/a.log", lines.concat());
    scratch.shell("lograil -N in/a.log --to 'file=logs/{name|none}/{{app}}-{app}-%F.log'");
    let found = scratch.shell("find . -name '*2026*' | LC_ALL=C sort");
    let names = ["%2E.%2F..%2Fx", "%2E.", "%2Fetc", "7", "a%00b", "none", "web", &"é".repeat(108)];
    assert_eq!(found, names.map(|name| format!("./logs/{name}/{{app}}-unknown-2026-02-01.log\n")).concat());
    for (path, message) in [("{a", "no partner"), ("{}", "names no field"), ("100%", "bad date code")] {
        scratch.run(&format!("lograil -N in/a.log --to 'file={path}'")).ends_with(64, message);
    }
}

#[test]
fn many_files_keep_their_order_with_few_descriptors_and_values_past_the_cap_go_to_the_fallback() {
    let scratch = Scratch::new();
    scratch.write("a.log", (0..6000).map(|n| format!("key={} n={n}\n", n % 300)).collect::<String>());
    let ended = scratch
        .run("ulimit -n 100; lograil -N a.log --threads 1 --to 'file=out/{key|rest}.csv' -o csv --max-routes 250");
    ended.ends_with(0, "has 250 routes in use");
    let rows = |key: usize| (key..6000).step_by(300).map(|n| format!("{key},{n},\n")).collect::<String>();
    (0..250).for_each(|key| {
        assert_eq!(scratch.read(&format!("out/{key}.csv")).replace('\r', ""), format!("key,n,_extra\n{}", rows(key)))
    });
    assert_eq!(scratch.read("out/rest.csv").lines().count(), 1 + 50 * 20);
}

#[test]
fn a_pipeline_does_not_read_the_files_of_its_own_template_nor_write_to_an_input() {
    let scratch = Scratch::new();
    scratch.write("logs/a.txt", "app=x n=1\n");
    let ship = "lograil -N logs --state-dir state --to 'file=logs/{app}-%F.json'";
    scratch.shell(&format!("{ship}; {ship}"));
    assert_eq!(scratch.shell("cat logs/*.json").lines().count(), 1);
    scratch.write("a.log", "app=a n=1\n");
    scratch.shell("lograil -N a.log --to 'file={app}.log' -o raw");
    assert_eq!([scratch.read("a.log"), scratch.read("a.log_")], ["app=a n=1\n"; 2]);
}

#[test]
fn a_tenant_that_refuses_everything_is_held_although_others_work() {
    let (scratch, is_mended) = (Scratch::new(), Arc::new(AtomicBool::new(false)));
    let mended = is_mended.clone();
    let loki = Recorder::new(move |request, tenants: &mut Vec<String>| {
        let tenant = request.header("x-scope-orgid").unwrap();
        let body = snap::raw::Decoder::new().decompress_vec(request.body).unwrap();
        let takes = tenant != "bad" || mended.load(Relaxed);
        let records = body.windows(5).filter(|text| text == b"team=").count();
        tenants.extend(std::iter::repeat_n(tenant.to_owned(), if takes { records } else { 0 }));
        reply(if takes { 204 } else { 400 }, "")
    });
    scratch.write("a.log", "team=bad n=1\nteam=good n=2\nteam=a|b n=3\nteam=\"x\\r\\ny: z\" n=4\nteam=bad n=5\n");
    let running = scratch.start(&format!("lograil a.log --stats --to loki={} --tenant '{{team|rest}}'", loki.url()));
    loki.wait_for(3);
    running.says("every record is rejected");
    is_mended.store(true, Relaxed);
    loki.wait_for(5);
    assert_eq!(loki.kept(), ["good", "rest", "rest", "bad", "bad"]);
    assert_eq!(running.stop().stat("rejected"), 0);
}

#[test]
fn an_index_takes_only_what_a_name_may_have_and_one_that_is_missing_is_held() {
    let scratch = Scratch::new();
    let server = Recorder::new(|request, indices: &mut Vec<String>| {
        let lines = json_lines(str::from_utf8(request.body).unwrap());
        let items = lines.iter().step_by(2).map(|action| action["create"]["_index"].as_str().unwrap()).map(|index| {
            indices.extend((!index.starts_with("gone")).then(|| index.to_owned()));
            json!({"create": {"status": if index.starts_with("gone") { 404 } else { 201 }, "error": {"type": "index_not_found_exception"}}})
        });
        reply(200, json!({"errors": true, "items": items.collect::<Vec<_>>()}))
    });
    let lines = ["gone", "Web API", ".security", "a\"},%Y", "_"]
        .map(|app| format!("{}\n", json!({"ts": 1_769_853_600, "app": app})));
    scratch.write("a.log", lines.concat());
    let ended = scratch.run(&format!(
        "lograil -N a.log --stats --retry-for 1s --max-in-flight 1 --to 'elasticsearch={}/{{app}}-logs'",
        server.url()
    ));
    assert_eq!(server.kept(), ["web_api-logs", "security-logs", "a____y-logs", "unknown-logs"]);
    assert_eq!([ended.stat("rejected"), ended.stat("undelivered")], [0, 1]);
}

#[test]
fn a_line_of_ones_own_has_fields_times_and_fallbacks_and_stays_one_line() {
    let record = json!({"time": "2026-01-31T10:00:00.250Z", "level": "WARNING", "msg": "a\nb\u{1b}[2J", "http": {"status": 500}});
    let ended = piped(
        record.to_string(),
        "lograil --tz +02:00 --line '%T%.3f 100%% {_level} {http.status} {user|-}{absent} {message}'",
    );
    assert_eq!(ended.success(), "12:00:00.250 100% warn 500 - a\\nb\\u{1b}[2J\n");
    piped("", "lograil --line x -o json").ends_with(64, "no layout");
}

#[test]
fn a_template_is_refused_if_the_select_list_leaves_its_field_out() {
    let scratch = Scratch::new();
    let check = |flags: &str| scratch.run(&format!("lograil --check --sql 'SELECT n, http FROM logs' {flags}"));
    for flags in [
        "--to 'file=lake/app={app}/'",
        "--to 's3=s3://logs/{app}/'",
        "--to 'elasticsearch=http://127.0.0.1:1/logs-{app}'",
        "--to loki=http://127.0.0.1:1 --tenant '{app|other}'",
        "--to kafka=127.0.0.1:1/logs --kafka-key app",
        "--line '{app}'",
    ] {
        check(flags).ends_with(64, "the field app, which the select list leaves out");
    }
    check("--to 'file={n}/{http.method}/{host}/{_pod}/{level}.log'").ends_with(0, "valid");
}
