//! What holds among many files: work follows what has changed, and what is gone costs nothing.

use crate::support::client::get;
use crate::support::receiver::Receiver;
use crate::support::{Running, Scratch, gzip, numbered, wait_until};
use std::fs;

fn write_one_line_each(scratch: &Scratch, files: usize) {
    fs::create_dir(scratch.path("logs")).unwrap();
    (0..files).for_each(|file| scratch.write(&format!("logs/f{file}x.log"), numbered(file..file + 1)));
}

fn watches(running: &Running) -> usize {
    let descriptors = fs::read_dir(running.proc("fdinfo")).unwrap().flatten();
    descriptors.map(|entry| fs::read_to_string(entry.path()).unwrap_or_default().matches("inotify wd").count()).sum()
}

#[test]
fn files_that_live_a_moment_are_read_and_no_other_is_looked_at() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    write_one_line_each(&scratch, 3000);
    let running = scratch.start(&format!("lograil 'logs/*.log' --state-dir state --admin 0 {}", receiver.flag()));
    receiver.gets(0..3000);
    // No event tells of a write through another name, so only a look at that file could find it.
    scratch.shell("ln logs/f5x.log elsewhere; echo line 3020 >> elsewhere");
    for number in 3000..3020 {
        scratch.append("logs/untracked.txt", "noise\n");
        scratch.write(&format!("logs/new{number}.log"), numbered(number..number + 1));
        receiver.gets(0..number + 1);
        fs::remove_file(scratch.path(&format!("logs/new{number}.log"))).unwrap();
    }
    let metrics = get(running.address("diagnostics"), "/metrics").body;
    assert!(metrics.contains("lograil_files{state=\"readable\"} 3020\n"), "{metrics}");
    assert_eq!(running.status()["files"].as_array().unwrap().len(), 3020);
    // A stop looks at everything.
    assert_eq!(running.stop().stderr.lines().count(), 1);
    receiver.gets(0..3021);
}

#[test]
fn rotations_are_followed_in_a_directory_that_is_too_large_to_list() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    write_one_line_each(&scratch, 500);
    let running = scratch.start(&format!("lograil 'logs/*.log' --state-dir state {}", receiver.flag()));
    receiver.gets(0..500);
    running.unaware_of(|| {
        scratch.shell(
            "cd logs; echo line 500 >> f1x.log; mv f1x.log f1x.log.2; gzip f1x.log.2; echo line 501 > f1x.log.1; echo line 502 > f1x.log
             echo line 503 >> f2x.log; cp f2x.log f2x.log-20260101; echo line 504 > f2x.log
             echo line 505 >> f3x.log; mkdir old; gzip -c f3x.log > old/f3x-7.gz; : > f3x.log",
        );
    });
    receiver.gets(0..506);
    assert!(!running.stop().stderr.contains("lost"));
    receiver.gets(0..506);
}

#[test]
fn the_audit_finds_what_no_event_announces() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    write_one_line_each(&scratch, 1000);
    let _running = scratch.start(&format!("LOGRAIL_RESCAN=100ms exec lograil 'logs/*.log' {}", receiver.flag()));
    receiver.gets(0..1000);
    scratch.shell("ln logs/f999x.log elsewhere; echo line 1000 >> elsewhere");
    receiver.gets(0..1001);
}

#[test]
fn pods_that_have_gone_leave_no_descriptor_watch_or_state() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.shell("mkdir -p pods/stays/app; echo line 0 > pods/stays/app/0.log");
    let command = format!("lograil 'pods/*/*/*.log' --state-dir state {}", receiver.flag());
    let running = scratch.start(&command);
    receiver.gets(0..1);
    let open_logs = || {
        let targets =
            fs::read_dir(running.proc("fd")).unwrap().flatten().filter_map(|fd| fs::read_link(fd.path()).ok());
        targets.filter(|target| target.starts_with(scratch.path("pods"))).count()
    };
    let before = (open_logs(), watches(&running));
    scratch.shell("for n in $(seq 100); do mkdir -p pods/gone$n/app; echo line $n > pods/gone$n/app/0.log; done");
    receiver.gets(0..101);
    assert_eq!((open_logs(), watches(&running)), (before.0 + 100, before.1 + 200));
    scratch.shell("rm -r pods/gone*");
    let is_forgotten = || scratch.checkpoints("state").lines().any(|delta| delta.contains("\"removed\""));
    wait_until(
        || (open_logs(), watches(&running)) == before && is_forgotten(),
        || format!("{} logs, {} watches", open_logs(), watches(&running)),
    );
    assert_eq!(running.stop().stderr, "");
    scratch.shell(&format!("{command} --no-follow"));
    let snapshot = scratch.read("state/checkpoint");
    assert!(snapshot.contains("stays") && !snapshot.contains("pods/gone"), "{snapshot}");
}

#[test]
fn excluded_paths_are_never_read() {
    let scratch = Scratch::new();
    scratch.shell(
        "mkdir -p logs/debug logs/web/tmp; cd logs; for f in a.log a.tmp debug/b.log web/c.log web/d.log web/tmp/e.log; do echo $f > $f; done
         ln -s debug/b.log link.log",
    );
    let flags = "--exclude-path '*.tmp' --exclude-path logs/debug --exclude-path '**/web/d.*' --exclude-path tmp/";
    assert_eq!(scratch.shell(&format!("lograil logs --no-follow -o raw {flags}")), "a.log\nweb/c.log\n");

    let running = scratch.start(&format!("lograil logs/a.log logs/web -o raw {flags} --exclude-path '*.gz'"));
    running.shows_among("c.log\n");
    scratch.write("logs/a.log.3.gz", gzip("an excluded archive\n"));
    scratch.shell("echo x >> logs/web/d.log; echo x > logs/web/new.tmp; echo last >> logs/web/c.log");
    running.shows_among("last\n");
    let mut lines: Vec<String> = running.stop().success().lines().map(str::to_owned).collect();
    lines.sort();
    assert_eq!(lines, ["a.log", "last", "web/c.log"]);

    scratch.run("lograil logs --exclude-path '[a'").ends_with(64, "--exclude-path");
    scratch.run("lograil - --exclude-path a").ends_with(64, "no input is a file");
}

#[test]
fn old_files_are_skipped_until_they_grow_unless_they_have_a_checkpoint() {
    let scratch = Scratch::new();
    scratch.shell("echo known > known.log");
    let read = "lograil --no-follow '*.log*' --state-dir state -o raw --ignore-older 1d";
    assert_eq!(scratch.shell(read), "known\n");
    scratch.shell("echo unread >> known.log; echo old > old.log; echo archive | gzip > x.log.gz; touch -d '2 days ago' *.log*; echo new > y.log");
    assert_eq!(scratch.shell(read), "unread\nnew\n");
    scratch.append("old.log", "later\n");
    assert_eq!(scratch.shell(read), "later\n");
}

#[test]
fn an_old_file_is_read_again_if_its_checkpoint_is_damaged() {
    let scratch = Scratch::new();
    let read = "lograil --no-follow a.log --state-dir state -o raw --ignore-older 1d";
    assert_eq!(scratch.shell(&format!("echo one > a.log; {read}")), "one\n");
    scratch.shell("echo two >> a.log; touch -d '2 days ago' a.log; for f in state/*; do echo damage > $f; done");
    assert_eq!(scratch.run(read).success(), "one\ntwo\n");
}

#[test]
fn a_directory_that_is_made_again_is_read_whole() {
    let scratch = Scratch::new();
    scratch.shell("mkdir logs; echo a > logs/a.log");
    let running = scratch.start("lograil 'logs/*.log' -o raw");
    running.shows("a\n");
    running.unaware_of(|| _ = scratch.shell("rm -r logs; mkdir logs; echo b > logs/b.log"));
    running.shows("a\nb\n");
}

#[test]
fn a_log_goes_on_after_its_directory_was_moved_to_a_followed_name_and_deleted() {
    let scratch = Scratch::new();
    scratch.shell("mkdir -p logs/now; echo a > logs/now/x.log");
    let running = scratch.start("lograil 'logs/*/*.log' -o raw --admin 0");
    running.shows("a\n");
    scratch.shell("mv logs/now logs/old; echo b >> logs/old/x.log");
    running.shows("a\nb\n");
    scratch.shell("rm -r logs/old; mkdir logs/now; echo c > logs/now/x.log");
    running.shows("a\nb\nc\n");
    let listed = || running.status()["files"].to_string();
    wait_until(|| !listed().contains("old/x.log"), listed);
    scratch.append("logs/now/x.log", "d\n");
    running.shows("a\nb\nc\nd\n");
}

#[test]
fn a_second_link_takes_over_when_the_first_is_removed() {
    let scratch = Scratch::new();
    scratch.shell("mkdir -p logs/a logs/b real; echo 1 > real/x; ln -s ../../real/x logs/a/x.log; ln -s ../../real/x logs/b/x.log");
    let running = scratch.start("lograil 'logs/*/*.log' -o raw --admin 0");
    running.shows("1\n");
    scratch.shell("rm logs/a/x.log");
    let listed = || running.status()["files"].to_string();
    wait_until(|| listed().contains("b/x.log"), listed);
    scratch.shell("mv real/x real/x.1; echo 2 > real/x");
    running.shows("1\n2\n");
}

#[test]
fn closed_files_are_known_again_after_their_directory_is_renamed() {
    let scratch = Scratch::new();
    scratch.shell("mkdir -p logs/a; for n in $(seq 100); do echo old > logs/a/f${n}x.log; done");
    let running = scratch.start("ulimit -n 100; exec lograil 'logs/*/*.log' -o raw");
    running.shows(&"old\n".repeat(100));
    running.unaware_of(|| _ = scratch.shell("for f in logs/a/*; do echo new >> $f; done; mv logs/a logs/b"));
    running.shows(&("old\n".repeat(100) + &"new\n".repeat(100)));
}
