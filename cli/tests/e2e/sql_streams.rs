//! Queries over input that goes on.

use crate::support::receiver::Receiver;
use crate::support::{Scratch, numbered};
use rustix::process::Signal;
use std::time::{SystemTime, UNIX_EPOCH};

const BY_MINUTE: &str =
    r#"--sql "SELECT date_bin(INTERVAL '1 minute', _time) AS minute, count(*) AS n FROM logs GROUP BY 1""#;

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// Records at these seconds after a minute that the clock will not reach during the test.
fn ahead(start: u64, seconds: &[u64]) -> String {
    seconds.iter().map(|second| format!("{{\"ts\":{}}}\n", (start / 60 + 60) * 60 + second)).collect()
}

fn counts(rows: &str) -> Vec<&str> {
    rows.lines().map(|row| row.split_once('\t').unwrap().1).collect()
}

#[test]
fn limit_ends_a_run_that_follows() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..2));
    let running = scratch.start("lograil a.log -o raw --sql 'SELECT * FROM logs LIMIT 3'");
    running.shows(&numbered(0..2));
    scratch.append("a.log", numbered(2..9));
    assert_eq!(running.wait().success(), numbered(0..3));
    assert_eq!(scratch.shell("yes | lograil --sql 'SELECT * FROM logs LIMIT 2'"), "y\ny\n");
}

#[test]
fn windows_close_by_log_time_and_late_records_are_counted() {
    let (scratch, start) = (Scratch::new(), now());
    scratch.write("a.log", ahead(start, &[1, 2, 62, 59, 66]));
    let running = scratch.start(&format!("lograil a.log -o raw --stats {BY_MINUTE}"));
    running.shows_among("\t3\n");
    scratch.append("a.log", ahead(start, &[3, 70, 125]));
    running.says("came after their window had closed");
    let ended = running.stop();
    assert_eq!(counts(ended.success()), ["3", "3", "1"]);
    assert_eq!((ended.stat("late"), ended.stat("aggregated")), (1, 7));
}

#[test]
fn an_idle_input_closes_its_window_by_the_clock() {
    let scratch = Scratch::new();
    scratch.write("a.log", format!("{{\"ts\":{}}}\n", now()).repeat(2));
    let query = BY_MINUTE.replace("1 minute", "1 second");
    scratch.start(&format!("lograil a.log -o raw --lateness 100ms {query}")).shows_among("\t2\n");
}

#[test]
fn following_gives_the_windows_of_a_replay() {
    let scratch = Scratch::new();
    let records =
        |offset| (0..40_000).map(|n| format!("{{\"ts\":{}}}\n", 1_769_853_600 + offset + n / 40)).collect::<String>();
    scratch.write("a.log", records(0));
    scratch.write("b.log", records(300));
    let replayed = scratch.shell(&format!("lograil a.log b.log --no-follow -o raw {BY_MINUTE} | sort"));
    scratch.start(&format!("lograil a.log b.log --memory 256KiB --lateness 1s -o raw {BY_MINUTE}")).shows(&replayed);
}

#[test]
fn a_checkpoint_never_passes_a_window_that_was_not_delivered() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (scratch, receiver, start) = (Scratch::new(), Receiver::new(), now());
        let command = format!("lograil a.log --state-dir state {} {BY_MINUTE}", receiver.flag());
        scratch.write("a.log", ahead(start, &[1, 2, 70, 71]));
        let running = scratch.start(&command);
        receiver.wait_for(1);
        running.signal(signal);
        running.wait();
        scratch.append("a.log", ahead(start, &[72, 130]));
        let running = scratch.start(&command);
        let sizes = || receiver.records().iter().map(|row| row.attributes()["n"].as_u64().unwrap()).collect::<Vec<_>>();
        crate::support::wait_until(|| sizes().contains(&3), || format!("{:?}", sizes()));
        assert_eq!(running.stop().stderr, "");
        assert!(sizes() == [2, 3] || (signal == Signal::KILL && sizes() == [2, 2, 3]), "{:?}", sizes());
    }
}

#[test]
fn with_no_window_a_terminal_redraws_the_table() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..41));
    let running =
        scratch.start_on_terminal("lograil a.log --color never --sql 'SELECT count(*) AS total FROM logs'", 80, true);
    running.shows_among("41");
    scratch.append("a.log", numbered(41..57));
    running.shows_among("57");
    let shown = running.stop().success().to_owned();
    assert!(shown.matches("total").count() >= 2 && shown.contains("\x1b[2A"), "{shown:?}");
}

#[test]
fn a_time_far_ahead_is_late_and_holds_no_checkpoint() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let command = format!("lograil a.log --state-dir state --stats --lateness 1ms {} {BY_MINUTE}", receiver.flag());
    scratch.write("a.log", "{\"ts\":9000000000}\n{\"ts\":1700000000}\n");
    let running = scratch.start(&command);
    receiver.wait_for(1);
    assert_eq!(running.stop().stat("late"), 1);
    assert_eq!(scratch.run(&format!("{command} --no-follow")).stat("read"), 0);
}
