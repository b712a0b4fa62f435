use crate::support::client::send;
use crate::support::{Scratch, piped};
use serde_json::{Value, json};

/// Gives the records that passed, and the sum of the drops that were told of for `key`.
fn sort_out(records: Vec<Value>, key: &str) -> (Vec<Value>, u64) {
    let (reports, passed): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record["dropped"].is_u64());
    let of_key = reports.iter().filter(|report| report["rate_key"].as_str().unwrap().ends_with(key));
    (passed, of_key.map(|report| report["dropped"].as_u64().unwrap()).sum())
}

#[test]
fn a_backlog_loses_only_what_was_written_too_fast_however_it_is_read() {
    let scratch = Scratch::new();
    let line = |n: u64, app: &str| format!("{}\n", json!({"ts": 1_769_853_600 + n / 100, "app": app, "n": n}));
    let noisy: String = (0..10_000).map(|n| line(n, "noisy")).collect();
    scratch.write("a.log", noisy + &(0..10_000).step_by(20).map(|n| line(n, "quiet")).collect::<String>());
    for flags in ["", "--memory 64KiB --threads 3"] {
        let ended = scratch.run(&format!("lograil -N a.log -o json --stats --rate-limit 10/s --rate-key app {flags}"));
        let (passed, dropped) = sort_out(ended.json(), "noisy");
        let expected = (0..10_000).filter(|n| n % 100 < 10).chain((0..10_000).step_by(20));
        assert!(passed.iter().map(|record| record["n"].as_u64().unwrap()).eq(expected));
        assert_eq!([dropped, ended.stat("rate_limited"), ended.stat("filtered")], [9000; 3]);
        assert_eq!(ended.stat("read") + ended.stat("made"), ended.stat("filtered") + ended.stat("delivered"));
    }
}

#[test]
fn each_source_has_its_own_rate_which_records_that_are_filtered_out_do_not_use_up() {
    let scratch = Scratch::new();
    let lines = "ts=1769853600 level=debug\n".repeat(50) + &"ts=1769853600 level=error\n".repeat(3);
    ["a.log", "b.log"].iter().for_each(|name| scratch.write(name, &lines));
    let (passed, dropped) =
        sort_out(scratch.run("lograil -N a.log b.log -o json -l error --rate-limit 2/m").json(), "b.log");
    assert_eq!((passed.len(), dropped), (4, 1));
    piped("", "lograil --rate-key a").ends_with(64, "no rate limit");
    piped("", "lograil --rate-limit fast").ends_with(64, "not a rate");
}

#[test]
fn drops_are_told_of_after_their_sender_has_fallen_silent() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil tcp://0 --rate-limit 1/s --to file=out");
    let message = |host| format!("<14>1 2026-01-31T10:00:00Z {host} app - - - hello\n");
    let _client = send(running.address("tcp://"), message("noisy").repeat(5) + &message("quiet"));
    let records = scratch.records("out", 3);
    assert_eq!(records[2]["_log"]["host"], "noisy");
    let (passed, dropped) = sort_out(records, "noisy");
    assert_eq!((passed.len(), dropped), (2, 4));
}

#[test]
fn a_report_is_no_row_of_a_query_and_shows_no_field_that_one_removes() {
    let log = "ts=1769853600 email=a@example.com n=1\n".repeat(3);
    let run = |query: &str| piped(&log, &format!("lograil -o json --rate-limit 1/h --rate-key email --sql '{query}'"));
    for query in ["SELECT n FROM logs", "SELECT count(*) AS n FROM logs"] {
        let ended = run(query);
        assert_eq!(ended.json(), [json!({"n": 1})]);
        ended.ends_with(0, "the rate limit has dropped 2 records");
    }
    let ended = run("SELECT * EXCEPT (email) FROM logs");
    assert_eq!(ended.json()[1]["dropped"], 2);
    assert!(!(ended.stdout + &ended.stderr).contains("example.com"));
    assert_eq!(piped(&log, "lograil -o json --format logfmt --rate-limit 1/h").json()[1]["dropped"], 2);
}
