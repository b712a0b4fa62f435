//! Each record is counted where its fate is decided, so these figures and their sum are checks on the pipeline.

use crate::support::receiver::Receiver;
use crate::support::{Scratch, numbered, wait_until};

#[test]
fn every_step_counts_what_it_drops_and_makes() {
    let scratch = Scratch::new();
    let record = |n: usize| format!("ts={} n={n} k={} end=1\n", 1_767_225_600 + n, n % 10);
    scratch.write("a.log", (0..20_000).map(record).collect::<String>() + "\n \n");
    scratch.write("t.csv", "k,v\n1,x\n1,y\n2,z\n");
    let sql = |query: &str| format!("--table t=t.csv --sql '{query}'");
    // The figures are `made`, `filtered`, `aggregated` and `delivered`, of 20,002 records.
    for (flags, expected) in [
        ("-o raw".to_owned(), [0, 0, 0, 20_002]),
        ("-o json".to_owned(), [0, 2, 0, 20_000]),
        ("-m k=1".to_owned(), [0, 18_002, 0, 2000]),
        ("-x k=1".to_owned(), [0, 2000, 0, 18_002]),
        ("-m k=5 -B 3 -A 1".to_owned(), [0, 10_002, 0, 10_000]),
        ("-m 'n=19000 ' -B 9000".to_owned(), [0, 11_001, 0, 9001]),
        ("--since 1767225700 --sort -o json".to_owned(), [0, 102, 0, 19_900]),
        ("-e 'n=(?P<two>\\d\\d) ' -o csv".to_owned(), [0, 19_912, 0, 90]),
        ("--where 'k = 3'".to_owned(), [0, 18_002, 0, 2000]),
        ("--where 'k = 3' -C 1".to_owned(), [0, 14_002, 0, 6000]),
        (sql("SELECT n, v FROM logs JOIN t USING (k)"), [2000, 16_002, 0, 6000]),
        (sql("SELECT DISTINCT k FROM logs"), [0, 19_992, 0, 10]),
        (sql("SELECT n FROM logs ORDER BY n DESC LIMIT 7 OFFSET 2"), [0, 19_995, 0, 7]),
        (sql("SELECT k, count(*) FROM logs WHERE n >= 100 GROUP BY 1 HAVING k < 4"), [4, 102, 19_900, 4]),
        (sql("SELECT count(*) FROM (SELECT DISTINCT k FROM logs) JOIN t USING (k)"), [2, 20_000, 3, 1]),
    ] {
        let ended = scratch.run(&format!("lograil --no-follow a.log --memory 1MiB --stats {flags}"));
        let counts = ["made", "filtered", "aggregated", "delivered"].map(|name| ended.stat(name));
        assert_eq!((counts, ended.stat("read"), ended.stat("undelivered")), (expected, 20_002, 0), "{flags}");
    }
    // How much is read past a limit depends on timing, but all of it is accounted for.
    let ended = scratch.run("lograil --no-follow a.log --memory 1MiB --stats --sql 'SELECT n FROM logs LIMIT 5'");
    assert_eq!((ended.stat("delivered"), ended.stat("undelivered")), (5, 0));
}

#[test]
fn records_that_a_failed_output_leaves_behind_are_undelivered() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("a.log", numbered(0..200_000));
    for flags in ["", "--sort", "--sql 'SELECT message FROM logs ORDER BY 1'"] {
        let line =
            format!("lograil --no-follow a.log --retry-for 50ms --stats {flags} {}", receiver.answer(404).flag());
        let ended = scratch.run(&line);
        assert!(ended.stat("read") > 0 && ended.stat("undelivered") == ended.stat("read"), "{}", ended.stderr);
    }
}

#[test]
fn a_stop_repeats_nothing_that_a_sort_has_delivered() {
    const COUNT: usize = 100_000;
    let (scratch, mut numbers) = (Scratch::new(), (0..COUNT).collect::<Vec<_>>());
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    let record = |number: &usize| format!("ts={} msg=\"line {number}\"\n", 1_767_225_600 + number);
    scratch.write("a.log", numbers[..COUNT / 2].iter().map(record).collect::<String>());
    scratch.write("b.log", numbers[COUNT / 2..].iter().map(record).collect::<String>());
    // It takes only as many requests as it is told to, so that a run can be stopped in the middle.
    let left = std::sync::Arc::new(std::sync::Mutex::new(0));
    let shared = left.clone();
    let receiver = Receiver::judging(move |_, _| match &mut *shared.lock().unwrap() {
        0 => 503.into(),
        left => {
            *left -= 1;
            200.into()
        }
    });
    let line = format!("lograil ?.log --sort --state-dir state {}", receiver.flag());
    for _ in 0..2 {
        *left.lock().unwrap() = 3;
        let running = scratch.start(&line);
        running.says("HTTP 503");
        running.stop().success();
    }
    *left.lock().unwrap() = usize::MAX;
    let running = scratch.start(&line);
    wait_until(|| receiver.numbers().last() == Some(&(COUNT - 1)), || "the last record does not come".to_owned());
    running.stop().success();
    receiver.gets(0..COUNT);
}
