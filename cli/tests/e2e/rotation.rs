use crate::support::receiver::Receiver;
use crate::support::{Scratch, gzip, numbered, wait_until, zstd};
use std::io::Write;

/// Follows until it has shown `expected`, stops, and gives its stderr.
#[track_caller]
fn resume(scratch: &Scratch, source: &str, expected: &str) -> String {
    let running = scratch.start(&format!("lograil '{source}' --from-start -o raw --state-dir state"));
    running.shows(expected);
    let ended = running.stop();
    assert_eq!(ended.success(), expected);
    ended.stderr
}

#[test]
fn after_a_rename_the_writer_may_stay_on_the_old_file() {
    for rotate in ["mv a.log a.log.1", "mv a.log archived", "mkdir old; mv a.log old/", "rm a.log"] {
        let scratch = Scratch::new();
        scratch.write("a.log", numbered(0..1));
        let (mut old, running) = (scratch.appender("a.log"), scratch.start("lograil a.log -o raw"));
        running.shows(&numbered(0..1));
        scratch.shell(&format!("{rotate}; echo line 1 > a.log"));
        running.shows(&numbered(0..2));
        old.write_all(b"line 2\n").unwrap();
        running.shows(&numbered(0..3));
    }
}

#[test]
fn a_rotated_files_last_line_needs_no_newline_and_comes_before_the_new_file() {
    let scratch = Scratch::new();
    scratch.write("a.log", "line 0\nline 1");
    let running = scratch.start("lograil a.log -o raw");
    running.shows(&numbered(0..1));
    scratch.shell("mv a.log a.log.1; echo line 2 > a.log");
    running.shows(&numbered(0..3));
}

#[test]
fn a_truncated_file_is_read_again_even_if_it_has_grown_back() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..2));
    let running = scratch.start("lograil a.log -o raw");
    running.shows(&numbered(0..2));
    scratch.write("a.log", numbered(2..3));
    running.shows(&numbered(0..3));
    running.unaware_of(|| scratch.write("a.log", numbered(3..50)));
    running.shows(&numbered(0..50));
    running.says("truncated");
}

#[test]
fn copytruncate_is_finished_from_the_copy() {
    for source in ["a.log", "'a.log*'"] {
        let scratch = Scratch::new();
        scratch.write("a.log", numbered(0..2));
        let running = scratch.start(&format!("lograil {source} -o raw"));
        running.shows(&numbered(0..2));
        scratch.shell("cp a.log a.log.1; echo line 2 >> a.log");
        running.shows(&numbered(0..3));
        running.unaware_of(|| {
            scratch.shell("echo line 3 >> a.log; cp a.log a.log.1");
            scratch.write("a.log", numbered(4..100));
        });
        running.shows(&numbered(0..100));
        assert_eq!(running.stop().success(), numbered(0..100));
    }
}

#[test]
fn the_hole_that_a_writer_without_append_leaves_after_a_truncation_is_skipped() {
    let scratch = Scratch::new();
    let mut writer = std::fs::File::create(scratch.path("a.log")).unwrap();
    writer.write_all(numbered(0..100_000).as_bytes()).unwrap();
    let running = scratch.start("lograil a.log -n 1 -o raw --max-record 100");
    running.shows("line 99999\n");
    writer.set_len(0).and_then(|()| writer.write_all(b"after the hole\n")).unwrap();
    running.shows("line 99999\nafter the hole\n");
}

#[test]
fn rotations_while_it_was_down_come_out_oldest_first_even_compressed() {
    for source in ["a.log", "*.log", "a.log*"] {
        let scratch = Scratch::new();
        scratch.write("a.log", numbered(0..90));
        resume(&scratch, source, &numbered(0..90));
        scratch.shell("rm a.log; mkfifo a.log.9");
        scratch.write("a.log.3.gz", gzip(numbered(0..100)));
        scratch.write("a.log.1", numbered(200..300).trim_end());
        scratch.write("a.log.2.zst", zstd(numbered(100..200)));
        scratch.write("a.log", numbered(300..301));
        assert_eq!(resume(&scratch, source, &numbered(90..301)), "");
        scratch.append("a.log", numbered(301..302));
        resume(&scratch, source, &numbered(301..302));
    }
}

#[test]
fn a_file_renamed_or_copytruncated_while_it_was_down_is_finished() {
    for rotate in ["mv a.log a.log.1", "mv a.log any-name", "cp a.log a.log-20260101; : > a.log", "gzip a.log"] {
        let scratch = Scratch::new();
        scratch.write("a.log.2.gz", gzip("history\n"));
        scratch.write("a.log", numbered(0..5));
        resume(&scratch, "a.log", &numbered(0..5));
        scratch.append("a.log", numbered(5..10));
        scratch.shell(&format!("mv a.log.2.gz a.log.3.gz; {rotate}"));
        scratch.append("a.log", numbered(10..40));
        resume(&scratch, "a.log", &numbered(5..40));
    }
}

#[test]
fn a_new_file_on_the_old_inode_is_read_from_its_start_and_the_gap_is_reported() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..5));
    resume(&scratch, "a.log", &numbered(0..5));
    scratch.write("a.log", numbered(5..50));
    let running = scratch.start("lograil a.log -o raw --state-dir state");
    running.shows(&numbered(5..50));
    running.says("a.log is gone: lost 0 bytes, and any written after");
}

#[test]
fn a_short_file_is_sent_at_once_and_files_that_start_alike_are_told_apart() {
    let (scratch, banner) = (Scratch::new(), "banner\n".repeat(1000));
    scratch.write("a.log", "banner\n");
    resume(&scratch, "a.log", "banner\n");
    scratch.append("a.log", banner[7..].to_owned() + "first\n");
    resume(&scratch, "a.log", &(banner[7..].to_owned() + "first\n"));
    scratch.shell("rm a.log");
    scratch.write("a.log.2.gz", gzip(format!("{banner}first\nrest\n")));
    scratch.write("a.log.1.gz", gzip(format!("{banner}second generation\n")));
    scratch.write("a.log", format!("{banner}third generation\n"));
    resume(&scratch, "a.log", &format!("rest\n{banner}second generation\n{banner}third generation\n"));
}

#[test]
fn deleted_files_are_held_for_a_blocked_output_up_to_a_cap_and_the_rest_is_counted_as_lost() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let generation = |number: usize| numbered(100_000 + 20_000 * number..120_000 + 20_000 * number);
    scratch.write("a.log", generation(0));
    let running = scratch
        .start(&format!("lograil a.log --memory 64KiB --max-deleted 500KiB --stats {}", receiver.answer(503).flag()));
    for number in 1..5 {
        let descriptors =
            || std::fs::read_dir(running.proc("fd")).unwrap().filter_map(|entry| entry.ok()?.path().read_link().ok());
        wait_until(|| descriptors().any(|path| path.ends_with("a.log")), || "it does not open the file".to_owned());
        scratch.write("new", generation(number));
        scratch.shell("mv new a.log");
    }
    running.says("lost 240000 bytes");
    receiver.answer(200);
    wait_until(
        || receiver.numbers().iter().filter(|&&number| number >= 140_000).count() == 60_000,
        || "held files are missing".to_owned(),
    );
    let ended = running.stop();
    assert_eq!(ended.stat("bytes_lost") + ended.stat("bytes_read"), 5 * 240_000);
}

/// Each takes `a.log` away, for the rotation with the number `$N`.
const ODD_ROTATIONS: [&str; 8] = [
    "mv a.log @4000000067c6d0${N}b1d46491c.s",
    "mv a.log old/a.log-$N",
    "gzip < a.log > a_$N.log.gz; rm a.log",
    "mv a.log a-$N.log; gzip a-$N.log",
    "mkdir 2026-0$N; gzip < a.log > 2026-0$N/a-0$N-31-2026-1.log.gz; rm a.log",
    "xz < a.log > a.log-2026030$N.xz; rm a.log",
    "bzip2 < a.log > old/archive$N.bz2; rm a.log",
    "cp a.log old/a.log.$((9 - N)); : > a.log",
];

#[test]
fn generations_under_any_name_are_found_with_those_in_between() {
    for rotate in ODD_ROTATIONS {
        let scratch = Scratch::new();
        scratch
            .shell(&format!("mkdir old; echo history > a.log; N=0; {rotate}; find . -exec touch -d yesterday {{}} +"));
        scratch.write("other.log", "another log\n");
        scratch.write("a.log", numbered(0..10));
        resume(&scratch, "a.log", &numbered(0..10));
        for number in 1..4 {
            scratch.append("a.log", numbered(10 * number..10 * number + 10));
            scratch.shell(&format!("N={number}; {rotate}"));
            // File times are too coarse to order rotations that follow each other at once.
            let just_rotated = "find . -type f -mmin -60 ! -newermt 10sec ! -name a.log ! -path './state/*'";
            scratch.shell(&format!("{just_rotated} -exec touch -d {number}min {{}} +"));
        }
        scratch.append("a.log", numbered(40..50));
        assert!(!resume(&scratch, "a.log", &numbered(10..50)).contains("gone"), "{rotate}");
        scratch.append("a.log", numbered(50..51));
        resume(&scratch, "a.log", &numbered(50..51));
    }
}

#[test]
fn an_archive_that_a_glob_finds_too_is_not_read_again() {
    let scratch = Scratch::new();
    scratch.write("logs/a.log", numbered(0..10));
    let running = scratch.start("lograil 'logs/a*' --from-start -o raw --state-dir state");
    running.shows(&numbered(0..10));
    scratch.shell("cd logs; gzip < a.log > a_1.log.gz; echo line 10 > another.log");
    running.shows(&numbered(0..11));
    scratch.shell("cd logs; rm a.log; echo line 11 > a.log");
    running.shows(&numbered(0..12));
    running.stop();
    scratch.shell("cd logs; echo line 12 >> a.log; gzip < a.log > a_2.log.gz; rm a.log; echo line 13 > a.log");
    assert_eq!(resume(&scratch, "logs/a*", &numbered(12..14)), "");
}

#[test]
fn another_log_that_starts_alike_is_not_taken_for_a_lost_generation() {
    let (scratch, banner) = (Scratch::new(), "the same banner\n".repeat(200));
    scratch.write("job-1.log", &banner);
    resume(&scratch, "job*", &banner);
    scratch.shell("rm job-1.log");
    scratch.write("job-2.log", format!("{banner}more\n"));
    resume(&scratch, "job*", &format!("{banner}more\n"));
}

#[test]
fn a_generation_that_is_not_found_is_reported_once_by_even_the_shortest_run() {
    let (scratch, line) = (Scratch::new(), "lograil a.log --no-follow -o raw --state-dir state");
    scratch.write("a.log", numbered(0..5));
    scratch.shell(line);
    scratch.shell("echo line 5 > new; mv new a.log");
    scratch.run(line).ends_with(0, "a.log is gone");
    assert_eq!(scratch.run(line).stderr, "");
    scratch.shell("echo line 6 > new; mv new a.log");
    assert!(resume(&scratch, "a.log", &numbered(6..7)).contains("a.log is gone"));
}

#[test]
fn a_file_that_vanishes_while_it_is_closed_is_reported() {
    let scratch = Scratch::new();
    (0..100).for_each(|number| scratch.write(&format!("f{number:03}x.log"), numbered(number..number + 1)));
    let running = scratch.start("ulimit -n 64; exec lograil '*.log' -o raw");
    wait_until(|| running.stdout().lines().count() == 100, || running.stdout());
    running.unaware_of(|| _ = scratch.shell("for f in *.log; do echo last >> $f; rm $f; done"));
    running.says("is gone: lost 0 bytes, and any written after");
}

#[test]
fn only_undelivered_bytes_count_towards_the_cap_on_deleted_files() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("big.log", numbered(0..100_000));
    scratch.write("small.log", "");
    let running = scratch
        .start(&format!("lograil '*.log' --memory 64KiB --max-deleted 500KiB --admin 0 --stats {}", receiver.flag()));
    receiver.gets(0..100_000);
    running.reports("/outputs/0/records_delivered", 100_000);
    receiver.answer(503);
    scratch.append("small.log", numbered(100_000..120_000));
    scratch.append("big.log", numbered(120_000..130_000));
    scratch.shell("rm small.log big.log; echo line 130000 > new.log");
    wait_until(|| running.status()["files"].to_string().contains("new.log"), || "it does not look".to_owned());
    receiver.answer(200).gets(0..130_001);
    assert_eq!(running.stop().stat("bytes_lost"), 0);
}
