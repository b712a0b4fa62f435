use crate::support::{Running, Scratch, gzip, numbered, wait_until};
use rustix::process::Signal;
use std::io::{Read, Write};
use std::process::Stdio;

#[test]
fn following_starts_where_the_flags_say() {
    let scratch = Scratch::new();
    for (flags, first) in [("", 20), ("-n 3", 27), ("-n 500", 0), ("--from-start", 0), ("--poll -n 1", 29)] {
        scratch.write("a.log", numbered(0..30) + "line");
        let running = scratch.start(&format!("lograil a.log -o raw {flags}"));
        running.shows(&numbered(first..30));
        scratch.append("a.log", " 30\n");
        running.shows(&numbered(first..31));
        running.signal(Signal::INT);
        assert_eq!(running.wait().stderr, "");
    }
    scratch.write("b.gz", gzip(numbered(0..30_000) + "end"));
    assert_eq!(scratch.shell("lograil --no-follow -n 2 -o raw a.log b.gz"), numbered(29..31) + "line 29999\nend\n");
    assert_eq!(scratch.shell("lograil --no-follow -n 0 a.log b.gz"), "");
    assert_eq!(scratch.shell("lograil --no-follow -n 5 -m '2[68]' -o raw a.log"), "line 26\nline 28\n");
}

#[test]
fn a_line_written_just_before_a_signal_is_still_delivered() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..1));
    let running = scratch.start("lograil a.log -o raw --poll");
    running.shows(&numbered(0..1));
    scratch.append("a.log", numbered(1..3));
    assert_eq!(running.stop().success(), numbered(0..3));
}

#[test]
fn standard_input_is_shown_as_it_comes_and_its_end_ends_the_run() {
    let scratch = Scratch::new();
    scratch.write("a.log", "file\n");
    let mut running = Running::new(scratch.command("lograil a.log -").stdin(Stdio::piped()));
    running.shows("a.log | file\n");
    running.child.stdin.as_ref().unwrap().write_all(b"a\nno newline").unwrap();
    running.shows("a.log | file\nstdin | a\n");
    drop(running.child.stdin.take());
    assert_eq!(running.wait().success(), "a.log | file\nstdin | a\nstdin | no newline\n");
    assert_eq!(scratch.shell("lograil -o raw <(echo from a pipe)"), "from a pipe\n");
}

#[test]
fn a_missing_file_is_reported_once_and_read_from_its_start_when_it_appears() {
    let scratch = Scratch::new();
    scratch.write("a.log", "");
    let running = scratch.start("lograil a.log later/b.log -o raw");
    running.says("b.log");
    scratch.write("later/b.log", numbered(0..20));
    running.shows(&numbered(0..20));
    let ended = running.stop();
    assert_eq!((ended.status, ended.stderr.lines().count()), (Some(0), 1));
}

#[test]
fn a_closed_pipe_ends_the_run_quietly_even_when_there_is_nothing_to_write() {
    let scratch = Scratch::new();
    for lines in [1, 500_000] {
        scratch.write("a.log", numbered(0..lines));
        let ended = scratch.run("set -o pipefail; lograil a.log --from-start -o raw | head -n 1");
        assert_eq!((ended.success(), ended.stderr.as_str()), ("line 0\n", ""));
    }
}

fn stalled(scratch: &Scratch, flags: &str) -> (Running, std::io::PipeReader, String) {
    let text = format!("{}\n", "x".repeat(99)).repeat(600_000);
    scratch.write("a.log", &text);
    let (reader, writer) = std::io::pipe().unwrap();
    let running = Running::new(
        scratch.command(&format!("lograil a.log --from-start -o raw --threads 2 --memory 4MiB {flags}")).stdout(writer),
    );
    running.wait_for_stall(1 << 20);
    (running, reader, text)
}

#[test]
fn a_stalled_stdout_makes_it_lag_with_flat_memory_and_nothing_lost() {
    let scratch = Scratch::new();
    let (running, mut reader, text) = stalled(&scratch, "");
    assert!(running.proc_number("io", "rchar") < 8 << 20);
    let mut shown = vec![0; text.len()];
    reader.read_exact(&mut shown).unwrap();
    assert!(shown == text.as_bytes());
    assert!(running.peak_memory() < 16 << 10);
    running.stop().success();
}

#[test]
fn a_stop_has_a_deadline_and_a_second_signal_does_not_wait_for_it() {
    let scratch = Scratch::new();
    let (running, _reader, _) = stalled(&scratch, "--drain-timeout 200ms --stats");
    let ended = running.stop();
    ended.ends_with(74, "gave up on stdout");
    assert!(ended.stat("undelivered") > 0);

    let (mut running, _reader, _) = stalled(&scratch, "--drain-timeout 1h");
    let signal_again = || {
        running.signal(Signal::TERM);
        running.child.try_wait().unwrap().is_some()
    };
    wait_until(signal_again, || "it ignores signals".to_owned());
    running.wait().ends_with(143, "");
}
