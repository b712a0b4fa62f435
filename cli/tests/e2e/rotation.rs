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
