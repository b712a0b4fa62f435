//! Files that are not simply lines of text: binary, sparse, preallocated, archived, or still being written.

use crate::support::receiver::Receiver;
use crate::support::{Scratch, gzip, numbered};
use std::fs::File;
use std::os::unix::fs::FileExt;

#[test]
fn binary_files_are_left_out_with_one_message_each() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(50_000).collect();
    let mut login = b"\x07\0\0\0\x39\x30\0\0pts/0\0\0\0root".to_vec();
    login.resize(384, 0);
    let files = [
        ("wtmp", login.repeat(3)),
        ("wtmp.1", login.repeat(9)),
        ("system.journal", [b"LPKSHHRH", &noise[..]].concat()),
        ("logs.zip", b"PK\x03\x04text inside\n".to_vec()),
        ("noise.gz", gzip(&noise)),
    ];
    files.iter().for_each(|(name, bytes)| scratch.write(&format!("log/{name}"), bytes));
    scratch.write("log/syslog", numbered(0..2));
    let running = scratch.start("lograil log -o raw");
    running.shows(&numbered(0..2));
    scratch.append("log/wtmp", &login);
    scratch.write("log/system.journal", [b"LPKSHHRH", &noise[9..]].concat());
    scratch.write("log/new", numbered(2..3));
    running.shows(&numbered(0..3));
    let stderr = running.stop().stderr;
    assert!(files.iter().all(|(name, _)| stderr.contains(&format!("{name}, which is not text"))), "{stderr}");
    assert_eq!(stderr.lines().count(), files.len());
}

#[test]
fn holes_are_skipped_without_being_read() {
    let scratch = Scratch::new();
    let file = File::create(scratch.path("a.log")).unwrap();
    for (number, offset) in [(0, 100 << 30), (1, 200 << 30), (2, 300 << 30)] {
        file.write_all_at(numbered(number..number + 1).as_bytes(), offset).unwrap();
    }
    file.set_len(400 << 30).unwrap();
    let ended = scratch.run("lograil --no-follow a.log -o raw --stats");
    assert_eq!(ended.success(), numbered(0..3));
    assert!(ended.stat("bytes_read") < 10 << 20);
    assert_eq!(scratch.shell("lograil --no-follow a.log -o raw -n 2"), numbered(1..3));
}

#[test]
fn nuls_at_the_end_are_filled_in_later() {
    for is_hole in [true, false] {
        let scratch = Scratch::new();
        let (file, text) = (File::create(scratch.path("a.log")).unwrap(), numbered(0..3000));
        if is_hole { file.set_len(1 << 20) } else { file.write_all_at(&vec![0; 1 << 20], 0) }.unwrap();
        let mut written = 0usize;
        for end in [1000, 1003, 20_000, text.len()] {
            let running = scratch.start("lograil a.log -o raw --from-start --state-dir state");
            let line_start = |offset: usize| text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
            for (from, to) in [(written, written.midpoint(end)), (written.midpoint(end), end)] {
                file.write_all_at(&text.as_bytes()[from..to], from as u64).unwrap();
                running.shows(&text[line_start(written)..line_start(to)]);
            }
            if !running.stdout().is_empty() {
                assert_eq!(running.stop().stderr, "");
            }
            written = end;
        }
    }
}

#[test]
fn xz_bzip2_and_lz4_are_read_with_all_their_streams_and_damage_is_told() {
    let scratch = Scratch::new();
    scratch.write("one", numbered(0..30_000));
    scratch.write("two", numbered(30_000..30_010));
    for tool in ["xz", "bzip2", "lz4"] {
        scratch.shell(&format!("{tool} < one > a; {tool} < two >> a; {tool} < one | head -c -20 > cut"));
        assert!(scratch.shell("lograil --no-follow a -o raw; lograil < a") == numbered(0..30_010).repeat(2), "{tool}");
        scratch.run("lograil --no-follow cut").ends_with(2, "cannot read");
    }
    assert_eq!(scratch.shell("echo BZh9 is text > a; lograil --no-follow a -o raw"), "BZh9 is text\n");
}

#[test]
fn a_run_with_a_next_one_leaves_it_the_record_that_is_being_written() {
    let cri = "2026-01-01T00:00:00Z stdout";
    for (start, rest, whole) in [
        ("{\"a\":".to_owned(), "2}\n".to_owned(), "{\"a\":2}\n"),
        ("half a".to_owned(), " line\n".to_owned(), "half a line\n"),
        (format!("{cri} P one \n{cri} F "), "record\n".to_owned(), "one record\n"),
    ] {
        let (scratch, line) = (Scratch::new(), "lograil --no-follow a.log -o raw --state-dir state");
        scratch.write("a.log", start);
        let ended = scratch.run(line);
        ended.ends_with(0, "is left for the next run");
        scratch.append("a.log", rest);
        assert_eq!(ended.stdout + &scratch.shell(line), whole);
    }
}

#[test]
fn a_whole_json_object_needs_no_newline() {
    let scratch = Scratch::new();
    scratch.write("a.log", r#"{"a":"}"}"#);
    scratch.write("b.log", r#"{"b":{"c":1}"#);
    assert_eq!(scratch.shell("lograil --no-follow ?.log -o raw --state-dir state"), "{\"a\":\"}\"}\n");
    let running = scratch.start("lograil b.log a.log -o raw");
    running.shows("{\"a\":\"}\"}\n");
    scratch.append("a.log", "\nnext\n");
    running.shows("{\"a\":\"}\"}\nnext\n");
}

#[test]
fn a_full_multiline_record_ends_and_the_next_line_starts_another() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..1000));
    let ended = scratch.run("lograil --no-follow a.log --multiline ^never --max-record 100 -o raw --stats");
    assert_eq!((ended.success(), ended.stat("truncated")), (&*numbered(0..1000), 0));
}

#[test]
fn the_lag_of_a_compressed_file_is_that_of_its_text() {
    let (scratch, receiver, text) = (Scratch::new(), Receiver::new(), numbered(1_000_000..2_000_000));
    scratch.write("a.log.gz", gzip(&text));
    let running = scratch.start(&format!("lograil a.log.gz --admin 0 {}", receiver.answer(503).flag()));
    running.reports("/outputs/0/lag_bytes", text.len() as u64 * 2 / 3);
    assert!(running.status()["outputs"][0]["lag_bytes"].as_u64().unwrap() < text.len() as u64 * 3 / 2);
}

#[cfg(target_os = "linux")]
#[test]
fn reading_a_log_of_ones_own_leaves_its_access_time() {
    let scratch = Scratch::new();
    scratch.write("a.log", "line\n");
    assert_eq!(scratch.shell("touch -a -d @1000 a.log; lograil -N a.log -o raw; stat -c %X a.log"), "line\n1000\n");
}
