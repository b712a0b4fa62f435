use crate::support::receiver::Receiver;
use crate::support::{LOGRAIL, Scratch, numbered, wait_until};

#[test]
fn globs_and_directories_pick_up_new_files_and_label_them_apart() {
    for (sources, poll) in [("'logs/*/*.log'", ""), ("'logs/**/*.log'", "--poll"), ("logs", "")] {
        let scratch = Scratch::new();
        scratch.write("logs/web/app.log", "1\n");
        scratch.write("logs/web/.hidden.log", "no\n");
        let running = scratch.start(&format!("lograil {sources} {poll}"));
        running.shows("app.log | 1\n");
        scratch.write("logs/db/app.log", "2\n");
        running.shows("app.log | 1\ndb/app.log | 2\n");
        scratch.shell("rm -r logs/db; mkdir logs/db; echo 3 > logs/db/new.log");
        running.shows("app.log | 1\ndb/app.log | 2\nnew.log | 3\n");
    }
}

#[test]
fn a_glob_may_be_followed_before_its_directory_exists() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil 'not/yet/*.log' -o raw");
    running.says("no file matches");
    scratch.write("not/yet/a.log", numbered(0..20));
    running.shows(&numbered(0..20));
}

#[test]
fn a_file_with_several_names_is_read_once_and_files_that_are_alike_are_each_read() {
    let scratch = Scratch::new();
    scratch.shell("echo same > a.log; ln a.log b.log; ln -s a.log c.log; echo same > d.log; ln -s nowhere e.log");
    let ended = scratch.run("lograil --no-follow '*.log' a.log");
    assert_eq!(ended.success(), "a.log | same\nd.log | same\n");
    assert_eq!(ended.stderr.matches("e.log: it is a link to nowhere, which does not exist").count(), 1);
    scratch.run("lograil --no-follow e.log").ends_with(2, "a link to nowhere");
}

#[test]
fn a_symlink_is_followed_through_its_targets_rotation_and_to_a_new_target() {
    let scratch = Scratch::new();
    scratch.write("pods/0.log", numbered(0..1));
    scratch.shell("mkdir links; ln -s ../pods/0.log links/app.log");
    let running = scratch.start("lograil 'links/*.log' -o raw");
    running.shows(&numbered(0..1));
    running.unaware_of(|| {
        scratch.shell("cd pods; echo line 1 >> 0.log; mv 0.log 0.log.20260101-000000; echo line 2 > 0.log");
        scratch.shell("cd pods; mv 0.log 0.log.20260101-000010; echo line 3 > 0.log");
    });
    running.shows(&numbered(0..4));
    scratch.shell("echo line 4 > pods/1.log; ln -sfn ../pods/1.log links/app.log");
    running.shows(&numbered(0..5));
}

#[test]
fn an_unreadable_file_and_a_fifo_harm_nothing_and_the_file_is_retried() {
    let scratch = Scratch::new();
    scratch.shell("echo secret > a.log; chmod 000 a.log; mkfifo b.log; echo open > c.log");
    // Root can read anything, unless it gives that up.
    let unprivileged =
        if rustix::process::geteuid().is_root() { "setpriv --bounding-set -dac_override,-dac_read_search" } else { "" };
    let running = scratch.start(&format!("{unprivileged} {LOGRAIL} '*.log' --poll"));
    running.shows("c.log | open\n");
    scratch.append("c.log", "more\n");
    running.shows_among("more");
    scratch.shell("chmod 644 a.log");
    running.shows_among("a.log | secret\n");
    let ended = running.stop();
    assert_eq!(
        (ended.status, ended.stderr.matches("a.log: Permission denied").count()),
        (Some(0), 1),
        "{}",
        ended.stderr
    );
}

#[test]
fn ten_thousand_files_work_with_64_descriptors() {
    let scratch = Scratch::new();
    let add_lines = |first: usize| {
        (0..10_000).for_each(|file| scratch.append(&format!("{file}.log"), numbered(first + file..first + file + 1)))
    };
    add_lines(0);
    let receiver = Receiver::new();
    let running = scratch.start(&format!("ulimit -n 64; exec lograil '*.log' --state-dir state {}", receiver.flag()));
    receiver.gets(0..10_000);
    add_lines(10_000);
    receiver.gets(0..20_000);
    assert_eq!(running.stop().stderr, "");
}

#[test]
fn an_overflow_of_the_event_queue_loses_nothing() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbered(0..1));
    let running = scratch.start("lograil '*.log' -o raw");
    running.shows(&numbered(0..1));
    let capacity: usize =
        std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    running.unaware_of(|| {
        (0..=capacity.min(100_000)).for_each(|count| scratch.append(["noise-a", "noise-b"][count % 2], "x"));
        scratch.write("b.log", numbered(1..3));
    });
    running.shows(&numbered(0..3));
}

#[test]
fn with_no_watches_left_it_polls() {
    let scratch = Scratch::new();
    // A user namespace has limits of its own. Where there are none to be had, an unlistable directory refuses the watch.
    let line = if scratch.run("unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_inotify_watches'").status == Some(0) {
        "unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_inotify_watches; exec lograil logs/a.log -o raw'"
    } else if rustix::process::geteuid().is_root() {
        "chmod 300 logs; exec setpriv --bounding-set -dac_override,-dac_read_search lograil logs/a.log -o raw"
    } else {
        "chmod 300 logs; exec lograil logs/a.log -o raw"
    };
    scratch.write("logs/a.log", numbered(0..1));
    let running = scratch.start(line);
    running.says("polling instead");
    scratch.append("logs/a.log", numbered(1..2));
    running.shows(&numbered(0..2));
    scratch.shell("chmod 700 logs");
}

#[test]
fn a_flooding_file_and_a_slow_output_do_not_starve_a_new_file() {
    let scratch = Scratch::new();
    let flood = format!("flood {}\n", "x".repeat(993));
    scratch.write("a.log", flood.repeat(100_000));
    let receiver = Receiver::judging(|_, _| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        200.into()
    });
    let _running = scratch.start(&format!("lograil '*.log' --memory 1MiB --threads 2 {}", receiver.flag()));
    receiver.wait_for(1);
    scratch.write("b.log", numbered(0..10));
    let quiet = || receiver.records().iter().filter(|received| received.resource["log.file.name"] == "b.log").count();
    wait_until(|| quiet() == 10, || "the quiet file starves".to_owned());
    assert!(receiver.records().len() < 50_000);
}

#[test]
fn a_directory_in_a_config_may_appear_later_and_the_state_in_it_is_not_read_by_any_path() {
    let scratch = Scratch::new();
    let output = "{to: stdout, layout: raw, checkpoint: true}";
    scratch.write("c.yaml", format!("pipelines: {{a: {{inputs: link, state_dir: logs/state, outputs: {output}}}}}"));
    let running = scratch.start("lograil --config c.yaml --admin 0");
    running.status();
    scratch.write("logs/a.log", numbered(0..1));
    scratch.shell("ln -s logs link");
    running.shows(&numbered(0..1));
    wait_until(|| scratch.checkpoints("logs/state").contains("a.log"), || "nothing is saved".to_owned());
    scratch.write("logs/deeper/b.log", numbered(1..2));
    running.shows(&numbered(0..2));
    assert_eq!(running.stop().success(), numbered(0..2));
}
