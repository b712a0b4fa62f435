use crate::support::receiver::Receiver;
use crate::support::{Scratch, numbered, utf16, wait_until};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

fn wait_for_position(scratch: &Scratch, position: usize) {
    wait_until(
        || scratch.checkpoints("state").contains(&format!("\"position\":{position},")),
        || scratch.checkpoints("state"),
    );
}

#[test]
fn after_a_kill_it_resends_only_what_was_not_acknowledged() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let line = format!("lograil a.log --state-dir state {}", receiver.flag());
    scratch.write("a.log", numbered(0..100));
    let running = scratch.start(&line);
    wait_for_position(&scratch, numbered(0..100).len());
    receiver.answer(503);
    scratch.append("a.log", numbered(100..200));
    running.says("503");
    drop(running);
    receiver.answer(200);
    let running = scratch.start(&line);
    receiver.gets(0..200);
    assert_eq!(running.stop().stderr, "");
}

#[test]
fn a_clean_stop_saves_what_was_delivered_beyond_a_failing_request() {
    static REFUSES_FIRST: AtomicBool = AtomicBool::new(true);
    let scratch = Scratch::new();
    let receiver = Receiver::judging(|_, records| {
        if records[0].body() == "line 0" && REFUSES_FIRST.load(Relaxed) { 429 } else { 200 }.into()
    });
    let line = format!("lograil a.log --state-dir state {}", receiver.flag());
    scratch.write("a.log", numbered(0..10));
    let running = scratch.start(&line);
    running.says("429");
    scratch.append("a.log", numbered(10..20));
    wait_until(
        || scratch.checkpoints("state").contains("\"position\":0,\"delivered\":[[70,150]]"),
        || scratch.checkpoints("state"),
    );
    running.stop().success();
    REFUSES_FIRST.store(false, Relaxed);
    scratch.shell(&format!("{line} --no-follow"));
    receiver.gets(0..20);
}

#[test]
fn each_output_has_its_own_position_and_a_changed_filter_rewinds_nothing() {
    let (scratch, up, down) = (Scratch::new(), Receiver::new(), Receiver::new());
    scratch.write("a.log", numbered(0..50_000));
    let line = format!("lograil a.log --state-dir state --memory 1MiB {} {}", down.answer(503).flag(), up.flag());
    let running = scratch.start(&line);
    up.gets(0..50_000);
    running.stop().success();
    assert_eq!(scratch.shell("lograil --no-follow a.log --state-dir state -m 'line 7$' -o raw"), "line 7\n");
    assert_eq!(scratch.shell("lograil --no-follow a.log --state-dir state"), "");
    down.answer(200);
    scratch.shell(&format!("{line} --no-follow"));
    down.gets(0..50_000);
    up.gets(0..50_000);
}

#[test]
fn damaged_state_gives_a_warning_and_repeats() {
    let read = "lograil --no-follow a.log --state-dir state -o raw";
    for damage in ["head -c 500 /dev/zero > $f", ": > $f", "truncate -s 200 $f", "sed -i s/position/Position/ $f"] {
        let scratch = Scratch::new();
        scratch.write("a.log", numbered(0..10));
        scratch.shell(read);
        scratch.shell(&format!("echo line 10 >> a.log; f=state/checkpoint; {damage}"));
        let ended = scratch.run(read);
        ended.ends_with(0, "is damaged");
        assert!(numbered(0..11).ends_with(&ended.stdout) && ended.stdout.ends_with("line 10\n"));

        scratch.shell(&format!("mv a.log a.log.1; echo line 11 > a.log; for f in state/*; do {damage}; done; echo >> state/checkpoint.previous"));
        assert_eq!(scratch.shell(read), numbered(0..12));
    }
}

#[test]
fn a_version_1_checkpoint_opens_and_a_newer_one_is_left_alone() {
    let scratch = Scratch::new();
    let store = |version: u32| {
        let body = include_str!("checkpoint-v1.json").replace("/DIRECTORY/", &scratch.path("").to_string_lossy());
        let mut checksum = flate2::Crc::new();
        checksum.update(format!("{version}{body}").as_bytes());
        scratch.write("state/checkpoint", format!("lograil-checkpoint {version} {:08x}\n{body}", checksum.sum()));
    };
    scratch.write("a.log.1", numbered(0..12));
    store(1);
    let ended = scratch.run("lograil --no-follow a.log --state-dir state -o raw");
    assert_eq!((ended.success(), ended.stderr.as_str()), ((numbered(2..4) + &numbered(8..12)).as_str(), ""));
    store(99);
    scratch.run("lograil --no-follow a.log --state-dir state").ends_with(74, "only a newer lograil");
}

#[test]
fn a_second_process_is_locked_out() {
    let scratch = Scratch::new();
    scratch.write("a.log", "one\n");
    let running = scratch.start("lograil . --state-dir state");
    running.shows("a.log | one\n");
    scratch.run("lograil a.log --state-dir state").ends_with(74, "in use by another process");
    assert_eq!(running.stop().success(), "a.log | one\n");
}

#[test]
fn a_full_disk_is_reported_and_survived() {
    let scratch = Scratch::new();
    scratch.shell("echo line 0 > a.log; mkdir state; ln -s /dev/full state/checkpoint.tmp");
    scratch.run("lograil --no-follow a.log --state-dir state").ends_with(74, "No space left");
    let running = scratch.start("lograil a.log --state-dir state -o raw");
    running.says("No space left");
    scratch.append("a.log", numbered(1..2));
    running.shows(&numbered(0..2));
    scratch.shell("rm state/checkpoint.tmp");
    wait_for_position(&scratch, 14);
    assert_eq!(running.stop().stderr.lines().count(), 1);
}

#[test]
fn shipping_without_state_warns_once() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.shell("echo line 0 > a.log; echo line 1 > b.log");
    let running = scratch.start(&format!("lograil a.log b.log {}", receiver.flag()));
    receiver.gets(0..2);
    assert_eq!(running.stop().stderr.matches("a restart will send these files again; add --state-dir").count(), 1);
}

#[test]
fn a_growing_utf16_file_gives_each_record_once_across_a_restart() {
    let scratch = Scratch::new();
    let bytes = utf16("\u{FEFF}one é\r\ntwo 😀\r\nthree\r\n");
    scratch.write("a.log", &bytes[..27]);
    let running = scratch.start("lograil a.log -o raw --state-dir state");
    running.shows("one é\n");
    scratch.append("a.log", &bytes[27..36]);
    running.shows("one é\ntwo 😀\n");
    running.stop().success();
    scratch.append("a.log", &bytes[36..]);
    assert_eq!(scratch.shell("lograil --no-follow a.log -o raw --state-dir state"), "three\n");
}

#[test]
fn a_checkpoint_waits_at_the_oldest_open_part_and_its_replay_repeats_nothing() {
    let scratch = Scratch::new();
    scratch.write("a.log", "2026-01-01T00:00:00Z stdout P a\n2026-01-01T00:00:00Z stderr F x\n");
    let running = scratch.start("lograil a.log -o raw --state-dir state");
    running.shows_among("x\n");
    // On a machine that stalls for seconds, the part's timer may have run out first.
    let rest = if running.stop().success() == "x\n" { "ab\n" } else { "b\n" };
    scratch.shell("mv a.log a.log.1; echo 2026-01-01T00:00:00Z stdout F b > a.log");
    assert_eq!(scratch.shell("lograil --no-follow a.log -o raw --state-dir state"), rest);
}

#[test]
fn a_save_writes_only_what_has_changed_and_the_deltas_are_compacted() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let add_lines = |round: usize| {
        (0..400).for_each(|file| {
            scratch.append(&format!("{file}.log"), numbered(400 * round + file..400 * round + file + 1))
        })
    };
    let command = format!("lograil '*.log' --state-dir state {}", receiver.flag());
    add_lines(0);
    scratch.shell(&format!("{command} --no-follow"));
    let running = scratch.start(&command);
    wait_until(|| scratch.path("state/checkpoint.previous").exists(), || "no snapshot was written".to_owned());
    let deltas = |snapshot: &str| {
        let number: serde_json::Value = serde_json::from_str(snapshot.split_once('\n').unwrap().1).unwrap();
        scratch.read(&format!("state/checkpoint.deltas.{}", number["deltas"].as_u64().unwrap() % 2))
    };
    wait_until(|| scratch.read("state/checkpoint").contains("399.log"), || "the snapshot is not in place".to_owned());
    let snapshot = scratch.read("state/checkpoint");
    scratch.append("7.log", "\n");
    wait_until(|| deltas(&snapshot).contains("\"position\":8,"), || deltas(&snapshot));
    assert!(deltas(&snapshot).len() < 2000 && snapshot.len() > 100_000, "{}", deltas(&snapshot));
    assert_eq!(scratch.read("state/checkpoint"), snapshot);

    let mut rounds = 1;
    while scratch.read("state/checkpoint.previous") != snapshot {
        assert!(rounds < 20, "the deltas are never compacted");
        let before = deltas(&snapshot).len();
        add_lines(rounds);
        rounds += 1;
        receiver.gets(0..400 * rounds);
        wait_until(
            || deltas(&snapshot).len() != before || scratch.read("state/checkpoint") != snapshot,
            || "nothing is saved".to_owned(),
        );
    }
    assert_eq!(running.stop().stderr, "");
    scratch.shell(&format!("{command} --no-follow"));
    receiver.gets(0..400 * rounds);
}

#[test]
fn a_torn_delta_is_dropped_quietly_and_a_damaged_one_with_a_warning() {
    let read = "lograil --no-follow a.log --state-dir state -o raw";
    for (damage, warning) in
        [("truncate -s -9", ""), ("sed -i s/position/Position/", "a delta is wrong"), ("rm", "No such file")]
    {
        let scratch = Scratch::new();
        scratch.write("a.log", numbered(0..10));
        scratch
            .shell(&format!("{read}; echo line 10 >> a.log; {read}; for f in state/*.deltas.*; do {damage} $f; done"));
        let ended = scratch.run(read);
        assert_eq!(ended.success(), "line 10\n");
        assert!(ended.stderr.contains(warning) && ended.stderr.is_empty() == warning.is_empty(), "{}", ended.stderr);
        assert_eq!(scratch.shell(read), "");
    }
}
