//! The time and the level of lines that have no fields.

use crate::support::{Scratch, gzip, piped};

const TIMES: &str = "-o raw --sql \"SELECT to_char(_time, '%F %T') FROM logs\"";

#[test]
fn a_stamp_is_read_in_its_many_forms_and_after_a_few_leading_words() {
    for line in [
        "2025.03.04 10:20:30.123456 [ 7 ] {} <Error> ClickHouse",
        "2025/3/4 10:20:30 short",
        "[GIN] 2025/03/04 - 10:20:30 | 200",
        "2025-03-04-10.20.30.123456 DB2",
        "20250304T102030Z compact",
        "20250304 102030.5 compact",
        "20250304102030 compact",
        "250304 10:20:30 MySQL",
        "I20250304 10:20:30.000000 1 a.cc:1] glog",
        "04.03.2025 10:20:30 dots",
        "04-MAR-25 10:20:30 Oracle",
        "[04-Mar-2025 11:20:30 Europe/Berlin] PHP",
        "Tuesday, March 4, 2025 10:20:30 AM long",
        "(Tue Mar  4 10:20:30:000123 2025) sssd",
        "####<Mar 4, 2025 10:20:30,123 AM UTC> <Error> WebLogic",
        "71:M 04 Mar 2025 10:20:30.874 * Redis",
        "1741083630123 epoch",
        "2025-03-04 10:20:30,123-15-INFO-x",
        "time=2025-03-04 10:20:30 level=info",
        "# Time: 2025-03-04T10:20:30.000000Z",
        "node worker 2025-03-04 10:20:30 started",
        "INFO  [main] 2025-03-04 10:20:30,000 Cassandra",
        "db | 2025-03-04 10:20:30 UTC [7] LOG:  up",
        "type=SYSCALL msg=audit(1741083630.123:45): syscall=2",
    ] {
        assert_eq!(piped(line, &format!("lograil {TIMES}")).success(), "2025-03-04 10:20:30\n", "{line}");
    }
}

#[test]
fn a_time_in_a_sentence_is_not_the_lines_own() {
    let lines = [
        "2025-03-04 10:20:30 first",
        "certificate expires 2020-01-01 00:00:00 soon",
        "Last login: Wed Jan  1 00:00:00 2020 from afar",
        "INFO job done 2020-01-01 00:00:00 ok",
        "retry at 2020-01-01 00:00:00 again",
        "deadline 2020-01-01 00:00:00",
        "Last-Modified: Wed, 21 Oct 2015 07:28:00 GMT",
        "WARN token expires at [2020-01-01T00:00:00Z]",
        r#"2025-03-04 10:20:30 {"date":"2020-01-01T00:00:00Z","amount":5}"#,
        "1.2.10 10:00:00 is a version",
        "991301 250000 are two ids",
    ];
    assert_eq!(
        piped(lines.join("\n"), &format!("lograil {TIMES}")).success(),
        "2025-03-04 10:20:30\n".repeat(lines.len())
    );
}

#[test]
fn a_level_counts_where_a_level_stands_and_not_in_a_sentence_or_a_url() {
    let cases = [
        ("@ Warning disk is slow", "warn"),
        ("@ error: no space", "error"),
        ("@ | Info | up", "info"),
        ("@ [warning  ] structlog", "warn"),
        ("@ [main] [Server thread/ERROR]: x", "error"),
        ("@ host app DBG x", "debug"),
        ("[@] production.CRITICAL: x", "fatal"),
        ("[@] PHP Parse error:  x", "error"),
        ("[@] PHP Deprecated:  x", "warn"),
        ("@ UTC [7] ann@db LOG:  x", "info"),
        ("@ 0 [Note] x", "info"),
        ("@ E! x", "error"),
        ("@ W NETWORK  [conn1] x", "warn"),
        ("@ box daemon.err app: x", "error"),
        ("71:M 04 Mar 2025 10:20:30.874 # x", "warn"),
        ("Mar  4 10:20:30 box sshd[7]: fatal: cannot bind", "fatal"),
        ("Mar  4 10:20:30 10.0.0.1 %LINK-3-UPDOWN: down", "error"),
        ("fail: Shop.Orders[0]", "error"),
        ("ERRO[0001] logrus", "error"),
        ("@ - alert - INFO - sent", "info"),
        ("@ billing ERROR failed", "error"),
        ("@ pid=1 tid=a WARN: failed", "warn"),
        ("[@] [ warn] [engine] x", "warn"),
        ("@ queries: info: x", "info"),
        ("2025-03-04T10:20:30.123+01:00 worker-1 WARN: slow", "warn"),
        ("2025-03-04T10:20:30Z E0304 10:20:30.123456 1 a.go:1] x", "error"),
        ("web-1 app W0304 10:20:30.123456 1 a.go:1] x", "warn"),
        ("<14>Mar  4 10:20:30 box app[1]: battery=1 level=60", "info"),
        ("@ received ERROR from peer", "none"),
        ("@ Error count: 0", "none"),
        ("@ finished with no error", "none"),
        ("@ user clicked the ERROR button", "none"),
        ("@ connection error: refused", "none"),
        ("@ Fine tuning started", "none"),
        ("@ Alert sent to ann", "none"),
        ("@ A client left", "none"),
        ("@ GET /api/ERROR 200", "none"),
        ("@ GET http://x/a.ERROR:80", "none"),
        ("@ q?level=ERROR", "none"),
        ("Error connecting is what users saw", "none"),
        ("  error: null", "none"),
    ];
    let log = cases.map(|(line, _)| line.replace('@', "2025-03-04 10:20:30").replace("ann2025-03-04 10:20:30", "ann@"));
    let found = piped(log.join("\n"), "lograil -o raw --sql \"SELECT coalesce(_level, 'none') FROM logs\"");
    assert_eq!(cases.iter().map(|(line, _)| *line).zip(found.success().lines()).collect::<Vec<_>>(), cases);
}

#[test]
fn any_line_of_a_source_can_settle_the_order_of_its_dates() {
    let scratch = Scratch::new();
    let filler = "03/04/2025 10:20:30 some words that make the file longer than a chunk\n".repeat(20_000);
    for (later, first) in [
        ("13/04/2025 10:20:30 later\n", "2025-04-03"),
        ("03/14/2025 10:20:30 later\n", "2025-03-04"),
        ("03/04/2025 23:59:00 late\n04/04/2025 00:01:00 early\n", "2025-04-03"),
    ] {
        scratch.write("a.log", filler.clone() + later);
        for flags in ["", "--memory 256KiB"] {
            let ended = scratch.run(&format!("lograil --no-follow a.log {TIMES} {flags}"));
            assert!(ended.success().starts_with(&format!("{first} 10:20:30\n").repeat(20_000)), "{later}");
            assert_eq!(ended.stderr, "");
        }
    }
    scratch.write("a.log.gz", gzip("17/06/09 23:59:59 a\n17/06/10 00:00:01 b\n"));
    assert_eq!(
        scratch.shell(&format!("lograil --no-follow a.log.gz {TIMES}")),
        "2017-06-09 23:59:59\n2017-06-10 00:00:01\n"
    );
    // In the other order it would be from after the file was written.
    scratch.write("a.log", "{\"time\":\"3/11/2025 10:20:30 PM\"}\n");
    assert_eq!(
        scratch.shell(&format!("touch -d 2025-06-01 a.log; lograil --no-follow a.log {TIMES}")),
        "2025-03-11 22:20:30\n"
    );
}

#[test]
fn dates_whose_order_stays_open_are_not_guessed() {
    let log = "2025-01-01 00:00:00 first\n03/04/2025 10:20:30 a\n05/06/2025 10:20:30 b\n";
    let ended = piped(log, &format!("lograil {TIMES}"));
    assert_eq!(ended.success(), "2025-01-01 00:00:00\n".repeat(3));
    assert_eq!(ended.stderr.matches("several orders, and are not read (--time-format").count(), 1);
    let told = piped(log, &format!("lograil {TIMES} --time-format '%d/%m/%Y %T'"));
    assert!(told.success().ends_with("2025-06-05 10:20:30\n") && told.stderr.is_empty());
}

#[test]
fn a_line_of_brackets_and_quotes_that_never_fit_is_read_in_time_that_grows_with_its_length() {
    for piece in ["a=( ", "a=' ", "a=\" ", "{ ", "\\\\\" "] {
        let line = format!("x {}{}", piece.repeat(600_000), ")".repeat(600_001));
        assert_eq!(
            piped(&line, "lograil -o raw --sql 'SELECT length(_message) FROM logs'").success(),
            format!("{}\n", line.len())
        );
    }
}
