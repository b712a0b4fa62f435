//! `--max-delay`. The delay in these tests is so long that what waits for it is seen to be missing.

use crate::support::client::{JSON, numbered_request, post};
use crate::support::receiver::Receiver;
use crate::support::{Scratch, numbered};

#[test]
fn lines_under_load_share_a_request_and_a_stop_sends_what_waits() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    (0..10).for_each(|file| scratch.write(&format!("logs/{file}.log"), numbered(file..file + 1)));
    let running = scratch.start(&format!("lograil 'logs/*.log' {} --max-delay 5s", receiver.flag()));
    receiver.gets(0..10);
    let before = receiver.requests();
    for number in 10..500 {
        scratch.append(&format!("logs/{}.log", number % 10), numbered(number..number + 1));
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    running.stop().success();
    receiver.gets(0..500);
    assert!(receiver.requests() - before < 10, "{}", receiver.requests());
}

#[test]
fn a_file_that_comes_and_goes_is_read_although_reading_pauses() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("logs/a.log", numbered(0..1));
    let running = scratch.start(&format!("lograil 'logs/*.log' {} --max-delay 5s --admin 0", receiver.flag()));
    receiver.gets(0..1);
    scratch.append("logs/a.log", numbered(1..2));
    receiver.gets(0..2);
    scratch.append("logs/a.log", numbered(2..3));
    scratch.write("logs/b.log", numbered(3..4));
    running.reports("/outputs/0/records_read", 3);
    scratch.shell("rm logs/*");
    receiver.gets(0..4);
}

/// Thirty answers that each waited for the delay would take longer than any test may.
#[test]
fn a_sender_that_waits_for_its_answer_does_not_wait_for_the_delay() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let running = scratch.start(&format!("lograil otlp://0 {} --max-delay 5s", receiver.flag()));
    let address = running.address("otlp://");
    std::thread::spawn(move || {
        (0..30).all(|number| post(address, JSON, numbered_request(number..number + 1)).status == 200)
    });
    receiver.gets(0..30);
    scratch.run("lograil --max-delay 6s").ends_with(64, "--max-delay: must be at most 5s");
}
