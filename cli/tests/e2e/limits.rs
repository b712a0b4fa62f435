//! Each default limit from both sides, with the process's memory and CPU time capped.

use crate::support::client::{JSON, numbered_request, post, send};
use crate::support::{Scratch, Stream, numbered, zstd};
use std::io::Write;

fn capped(mebibytes: usize, flags: &str) -> String {
    format!("ulimit -d {} -t 30; exec lograil --threads 2 {flags}", mebibytes << 10)
}

#[test]
fn a_record_of_4_mib_is_whole_and_a_longer_one_is_cut() {
    let (scratch, limit) = (Scratch::new(), "x".repeat(4 << 20));
    scratch.write("a.log", format!("{limit}\n{limit}y\nnext\n"));
    assert!(scratch.shell(&capped(128, "--no-follow a.log -o raw")) == format!("{limit}\n{limit}[truncated]\nnext\n"));
    let part = format!("2026-01-01T00:00:00Z stdout P {}\n", "x".repeat(16 << 10));
    scratch.write("parts", part.repeat(256));
    let endless = "for _ in {1..64}; do cat parts; done; echo '2026-01-01T00:00:00Z stdout F y'";
    assert!(scratch.shell(&format!("({endless}) | ({})", capped(128, "-o raw"))) == format!("{limit}[truncated]\n"));
}

#[test]
fn json_nested_128_deep_has_fields_and_deeper_json_is_text() {
    let scratch = Scratch::new();
    let nested = |depth: usize| format!("{{\"a\":{}{}}}\n", "[".repeat(depth - 1), "]".repeat(depth - 1));
    scratch.write("a.log", [128, 129, 1_000_000].map(nested).concat());
    let shown = scratch.shell(&capped(128, "--no-follow a.log -o csv --sql 'SELECT a IS NULL AS is_text FROM logs'"));
    assert_eq!(shown, "is_text\nfalse\ntrue\ntrue\n");
}

#[test]
fn input_far_past_the_memory_budget_passes_and_so_does_one_record_larger_than_it() {
    let scratch = Scratch::new();
    scratch.write("a.log", format!("{}{}\n", numbered(0..100_000), "x".repeat(1 << 20)));
    let piped =
        format!("for _ in {{1..100}}; do cat a.log; done | ({}) | wc -l", capped(64, "--memory 64KiB -m x -o raw"));
    assert_eq!(scratch.shell(&piped), "100\n");
}

#[test]
fn a_query_stops_at_its_memory_and_names_the_flag() {
    let scratch = Scratch::new();
    let query = capped(128, "--query-memory 16MiB -o csv --sql 'SELECT count(DISTINCT _raw) AS n FROM logs'");
    assert_eq!(scratch.shell(&format!("seq 200000 | ({query})")), "n\n200000\n");
    scratch.run(&format!("seq 1000000000 | ({query})")).ends_with(74, "--query-memory");
}

#[test]
fn a_request_of_32_mib_is_taken_and_a_larger_one_is_refused() {
    let scratch = Scratch::new();
    let running = scratch.start(&capped(256, "otlp://0 --to null"));
    let (request, headers) = (numbered_request(0..1), format!("{JSON}\nContent-Encoding: zstd"));
    for (len, status) in [(32 << 20, 200), ((32 << 20) + 1, 413)] {
        let body = zstd(request.clone() + &" ".repeat(len - request.len()));
        assert_eq!(post(running.address("otlp://"), &headers, body).status, status);
    }
    let values = zstd(format!("{{\"x\":[{}0]}}", "0,".repeat(15 << 20)));
    assert_eq!(post(running.address("otlp://"), &headers, values).status, 413);
    let bomb = zstd(vec![b' '; 16 << 20]).repeat(1000);
    assert_eq!(post(running.address("otlp://"), &headers, bomb).status, 413);
}

#[test]
fn a_listener_serves_1024_connections_and_the_next_waits() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let descriptors = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors }).unwrap();
    let scratch = Scratch::new();
    let running = scratch.start(&capped(64, "tcp://0 -o raw --admin 0"));
    let address = running.address("tcp://");
    let mut streams: Vec<_> = (0..1025).map(|number| send(address, numbered(number..number + 1))).collect();
    running.shows_among("line 1023\n");
    streams[0].write_all(b"again\n").unwrap();
    running.shows_among("again\n");
    assert!(running.status()["listeners"][0]["connections"] == 1024 && !running.stdout().contains("line 1024"));
    drop(streams.remove(0));
    running.shows_among("line 1024\n");
}

#[test]
fn one_odd_record_costs_no_more_than_its_size() {
    let scratch = Scratch::new();
    scratch.write("a.log", format!("{{{}\"a\":1}}\n{}", "\"a\":1,".repeat(600_000), "{\"a\":1}\n".repeat(500_000)));
    assert_eq!(scratch.shell(&format!("({}) | wc -l", capped(512, "--no-follow a.log -o json"))), "500001\n");
    scratch.write("a.log", format!("{{\"a\":\"{}{}\",\"b\":7}}\n", "❤️".repeat(30), "\u{301}".repeat(500_000)));
    let shown =
        scratch.start_on_terminal(&capped(128, "--no-follow a.log -o table --color never"), 80, Stream::Stdout).wait();
    assert!(shown.success().contains("…  7"), "{:?}", shown.stdout);
}
