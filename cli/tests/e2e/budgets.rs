//! Memory and descriptors, when many files or clients want them at once.

use crate::support::client::send;
use crate::support::receiver::Receiver;
use crate::support::{Running, Scratch, gzip, numbered, wait_until, zstd};

const FILES: usize = 60;
/// In KiB. What the files hold, or their decoders, would take twice as much.
const MOST_MEMORY: u64 = 55_000;

fn follow_many(scratch: &Scratch, name: &str, bytes: impl AsRef<[u8]>, flags: &str) -> Running {
    scratch.shell("mkdir logs");
    (0..FILES).for_each(|file| scratch.write(&format!("logs/f{file}x.{name}"), &bytes));
    scratch.start(&format!("lograil logs --threads 2 --admin 0 --to file=out -o raw {flags}"))
}

#[test]
fn many_compressed_files_share_a_few_decoders() {
    let scratch = Scratch::new();
    let running = follow_many(&scratch, "zst", zstd(numbered(0..300_000)), "-m 299999");
    running.reports("/outputs/0/records_delivered", FILES as u64);
    assert!(running.peak_memory() < MOST_MEMORY, "{} KiB", running.peak_memory());
}

#[test]
fn long_lines_that_have_not_ended_are_left_in_their_files() {
    let scratch = Scratch::new();
    let start: String = (0..300_000).map(|n| format!("{n:06} ")).collect();
    let running = follow_many(&scratch, "log", &start, "");
    running.reports("/outputs/0/bytes_read", (FILES * start.len()) as u64);
    // They end in each of the ways that a line can.
    scratch.shell("for f in logs/f?x.log; do mv $f $f.1; gzip $f.1; done; for f in logs/f??x.log; do echo >> $f; done");
    running.reports("/outputs/0/records_delivered", FILES as u64);
    assert!(running.peak_memory() < MOST_MEMORY, "{} KiB", running.peak_memory());
    assert!(scratch.read("out") == format!("{start}\n").repeat(FILES));
}

#[test]
fn the_start_of_a_long_line_is_delivered_or_reported_when_its_file_is_emptied() {
    let scratch = Scratch::new();
    let running = follow_many(&scratch, "log", "x".repeat(500_000), "");
    running.reports("/outputs/0/bytes_read", FILES as u64 * 500_000);
    scratch.shell("truncate -s 0 logs/*");
    let accounted = || {
        scratch.read("out").matches('x').count() as u64 + running.status()["outputs"][0]["bytes_lost"].as_u64().unwrap()
    };
    wait_until(|| accounted() == FILES as u64 * 500_000, || format!("{} bytes are accounted for", accounted()));
    running.says("is gone: lost 500000 bytes");
}

#[test]
fn long_joined_records_are_finished_a_few_at_a_time() {
    let scratch = Scratch::new();
    let running = follow_many(&scratch, "log", container_parts(125) + "2026-01-01T00:00:00Z stdout F end\n", "");
    running.reports("/outputs/0/records_delivered", FILES as u64);
    assert!(running.peak_memory() < MOST_MEMORY, "{} KiB", running.peak_memory());
    assert!(scratch.read("out") == format!("{}end\n", "x".repeat(2_000_000)).repeat(FILES));
}

fn container_parts(count: usize) -> String {
    format!("2026-01-01T00:00:00Z stdout P {}\n", "x".repeat(16_000)).repeat(count)
}

#[test]
fn a_long_record_that_is_left_to_the_next_run_holds_up_no_later_file() {
    let scratch = Scratch::new();
    scratch.write("a.log", container_parts(190) + "2026");
    scratch.write("b.log", numbered(0..20_000));
    let ended = scratch.run("lograil --no-follow a.log b.log --memory 6MiB --state-dir state -o raw");
    assert!(ended.success().ends_with(&numbered(0..20_000)));
}

#[test]
fn files_that_wait_for_a_decoder_and_for_a_long_record_all_get_their_turn() {
    let scratch = Scratch::new();
    scratch.write("text", numbered(0..60_000));
    scratch.shell("mkdir logs; xz < text > logs/a.xz; cp logs/a.xz logs/b.xz");
    scratch.write("logs/c.log", container_parts(190) + "2026-01-01T00:00:00Z stdout F end\n");
    let running = scratch.start("lograil logs --memory 6MiB --state-dir state --admin 0 --to file=out -o raw");
    running.reports("/outputs/0/records_delivered", 120_001);
}

#[test]
fn more_compressed_files_than_descriptors_are_all_read() {
    let scratch = Scratch::new();
    let archive = gzip(numbered(0..20_000));
    (0..150).for_each(|file| scratch.write(&format!("f{file}x.gz"), &archive));
    let running = scratch.start("ulimit -n 64; exec lograil '*.gz' --from-start -m 19999 -o raw");
    running.shows(&"line 19999\n".repeat(150));
}

#[test]
fn idle_clients_leave_descriptors_for_files_state_and_outputs() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let running =
        scratch.start(&format!("ulimit -n 200; exec lograil tcp://0 '*.log' --state-dir state {}", receiver.flag()));
    let address = running.address("tcp://");
    let clients: Vec<_> = (0..300).map(|_| send(address, "")).collect();
    running.says("has all the connections that it may");
    scratch.write("a.log", numbered(0..1));
    std::io::Write::write_all(&mut &clients[0], b"line 1\n").unwrap();
    receiver.gets(0..2);
    drop(clients);
    assert!(!running.stop().stderr.contains("Too many open files"));
}

#[test]
fn quiet_pipelines_leave_the_memory_to_a_busy_one() {
    let requests = |quiet: usize| {
        let (scratch, receiver) = (Scratch::new(), Receiver::new());
        scratch.write("busy.log", numbered(0..8000).replace('\n', &format!(" {}\n", "x".repeat(1000))));
        let pipeline = |name: String| format!("  {name}: {{inputs: {name}.log, outputs: 'otlp={}'}}\n", receiver.url());
        let pipelines: String =
            (0..quiet).map(|n| format!("quiet{n}")).chain(["busy".to_owned()]).map(pipeline).collect();
        scratch.write("c.yaml", format!("state_dir: state\npipelines:\n{pipelines}"));
        let _running = scratch.start("lograil --config c.yaml --threads 2");
        receiver.gets(0..8000);
        receiver.requests()
    };
    let (alone, among_many) = (requests(0), requests(19));
    assert!(among_many < 2 * alone, "{among_many} requests among quiet pipelines, and {alone} alone");
}
