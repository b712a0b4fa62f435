use crate::support::client::send;
use crate::support::receiver::Receiver;
use crate::support::{Scratch, numbered, wait_until};
use std::path::PathBuf;

fn segments(scratch: &Scratch) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(scratch.path("state/spool/tcp-0")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Leaves these lines in the spool, and gives the command that did so.
fn spool_during_an_outage(scratch: &Scratch, receiver: &Receiver, lines: usize) -> String {
    let command = format!(
        "lograil tcp://0 --state-dir state --drain-timeout 200ms --admin 0 --stats {}",
        receiver.answer(503).flag()
    );
    let running = scratch.start(&command);
    send(running.address("tcp://"), numbered(0..lines));
    running.reports("/listeners/0/records", lines as u64);
    running.stop().success();
    receiver.answer(200);
    command
}

#[test]
fn damage_is_skipped_and_counted_and_the_rest_is_kept() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let command = spool_during_an_outage(&scratch, &receiver, 100);
    let [segment] = &segments(&scratch)[..] else { panic!("there should be one segment") };
    let text = std::fs::read_to_string(segment).unwrap().replace("line 50\n", "line 5O\n");
    std::fs::write(segment, &text[..text.len() - 2]).unwrap();
    let running = scratch.start(&command);
    receiver.wait_for(98);
    running.reports("/outputs/0/records_lost", 2);
    let ended = running.stop();
    ended.ends_with(0, "is damaged");
    assert_eq!((ended.stat("lost"), receiver.numbers()), (2, (0..99).filter(|&number| number != 50).collect()));
    assert_eq!(segments(&scratch), [] as [PathBuf; 0]);
}

#[test]
fn a_spool_is_delivered_even_if_its_listener_is_gone() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    spool_during_an_outage(&scratch, &receiver, 1000);
    scratch.write("a.log", numbered(1000..1001));
    scratch.shell(&format!("lograil --no-follow a.log --state-dir state {}", receiver.flag()));
    receiver.gets(0..1001);
}

#[test]
fn one_output_runs_on_while_another_is_down_and_a_restart_repeats_nothing() {
    let (scratch, up, down) = (Scratch::new(), Receiver::new(), Receiver::new());
    let command = format!(
        "lograil tcp://0 --state-dir state --max-spool 8MiB --memory 1MiB --drain-timeout 1s {} {}",
        up.flag(),
        down.answer(503).flag()
    );
    let running = scratch.start(&command);
    send(running.address("tcp://"), numbered(0..100_000));
    up.gets(0..100_000);
    running.stop().success();
    down.answer(200);
    let running = scratch.start(&command);
    send(running.address("tcp://"), numbered(100_000..100_010));
    down.gets(0..100_010);
    up.gets(0..100_010);
    wait_until(|| segments(&scratch).len() <= 1, || "delivered segments are kept".to_owned());
}

#[test]
fn a_disk_that_fails_leaves_the_records_in_memory() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("state/spool", "");
    let running = scratch.start(&format!("lograil tcp://0 --state-dir state {}", receiver.flag()));
    send(running.address("tcp://"), numbered(0..1000));
    receiver.gets(0..1000);
    running.says("cannot write the spool");
}

#[test]
fn each_stored_version_opens_and_a_later_one_is_refused() {
    let name = "state/spool/tcp-0.0.0.0:514/000000000000-00000000000000aa";
    let command = "lograil --no-follow empty.log --state-dir state -o csv --sql 'SELECT _source, _raw FROM logs'";
    for (version, lines) in [(1, include_str!("spool-v1")), (2, include_str!("spool-v2"))] {
        let scratch = Scratch::new();
        scratch.write(&format!("{name}.v{version}"), lines);
        scratch.write("empty.log", "");
        assert_eq!(
            scratch.shell(command),
            "_source,_raw\ntcp://0.0.0.0:514,plain\ntcp://0.0.0.0:514,\"<13>two\nlines \\\"\n"
        );
        scratch.write(&format!("{name}.v3"), "");
        scratch.run(command).ends_with(74, "format version 3");
    }
}

#[test]
fn what_several_runs_spooled_is_delivered_in_order() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    for round in 0..5 {
        let running = scratch.start(&format!(
            "lograil tcp://0 --state-dir state --drain-timeout 200ms --admin 0 {}",
            receiver.answer(503).flag()
        ));
        send(running.address("tcp://"), numbered(round..round + 1));
        running.reports("/listeners/0/records", 1);
        running.stop().success();
    }
    scratch.write("empty.log", "");
    assert_eq!(scratch.shell("lograil --no-follow empty.log --state-dir state -o raw"), numbered(0..5));
}
