//! All that a stamp says about its zone and its half of the day.

use crate::support::{Ended, piped};

const TIMES: &str = r#"lograil -o raw --sql "SELECT to_char(_time, '%m-%d %H:%M:%S') FROM logs""#;

fn times(lines: &[&str], flags: &str) -> Ended {
    piped(lines.join("\n") + "\n", &format!("{TIMES} {flags}"))
}

#[test]
fn what_follows_a_time_counts_if_it_changes_the_time() {
    let cases = [
        ("Jan 02, 2026 11:04:05 PM org.shop.Main start", "01-02 23:04:05"),
        ("Jan 02, 2026 12:04:05 AM org.shop.Main start", "01-02 00:04:05"),
        ("Jan 02, 2026 12:04:05 PM org.shop.Main start", "01-02 12:04:05"),
        ("Jan 2, 2026, 3:04:05\u{202F}PM org.shop.Main start", "01-02 15:04:05"),
        ("2026-01-02 03:04:05.250pm INFO start", "01-02 15:04:05"),
        ("Fri Jan  2 03:04:05 PM CET 2026 cron", "01-02 14:04:05"),
        ("Fri 02 Jan 2026 03:04:05 PM EST cron", "01-02 20:04:05"),
        ("Fri Jan 02 2026 15:04:05 GMT+0800 (China Standard Time)", "01-02 07:04:05"),
        ("2026-01-02 15:04:05 GMT+08:00 start", "01-02 07:04:05"),
        ("2026-01-02 15:04:05 UTC-5 start", "01-02 20:04:05"),
        ("2026-03-04 19:00:00.120 +09 [310] LOG:  checkpoint", "03-04 10:00:00"),
        ("2026-03-04 07:00:01.450 -03 app@shop ERROR:  no", "03-04 10:00:01"),
        ("2026-03-04 00:00:02 -10 [1] LOG:  Tahiti", "03-04 10:00:02"),
        ("2026-07-04 12:00:01.450 CEST [311] LOG:  done", "07-04 10:00:01"),
        ("2026-07-04 03:00:00 PDT: done", "07-04 10:00:00"),
        (r#"{"time":"2026-01-02 18:00:00 +0800 CST"}"#, "01-02 10:00:00"),
        (r#"{"time":"2026-01-02 19:00:00 JST"}"#, "01-02 10:00:00"),
        ("<189>Jan  2 11:00:00.123 CET: %LINK-3-UPDOWN: up", "01-02 10:00:00"),
        ("[05-Mar-2026 14:04:05 Europe/Berlin] PHP Warning:  a", "03-05 13:04:05"),
        ("2026-03-05 14:04:05:123 +0900 a", "03-05 05:04:05"),
        ("2026-03-05 14:04:05 (CET) a", "03-05 13:04:05"),
        // These only look like a zone or a half of the day.
        ("2026-01-02 03:04:05 GET /", "01-02 03:04:05"),
        ("2026-01-02 03:04:05 ESTABLISHED", "01-02 03:04:05"),
        ("2026-01-02 03:04:05 -12 left", "01-02 03:04:05"),
        ("2026-01-02 03:04:05 +10.5 degrees", "01-02 03:04:05"),
        ("2026-01-02 03:04:05 PM2 started", "01-02 03:04:05"),
        ("2026-01-02 03:04:05 pm.worker started", "01-02 03:04:05"),
        ("Jan  2 03:04:05 CAT sshd[1]: a host named CAT", "01-02 03:04:05"),
        ("Jan  2 03:04:05 pm sshd[1]: a host named pm", "01-02 03:04:05"),
    ];
    let ended = times(&cases.map(|(line, _)| line), "");
    assert_eq!(ended.success().lines().collect::<Vec<_>>(), cases.map(|(_, time)| time));
    assert_eq!(ended.stderr, "");
}

#[test]
fn an_abbreviation_with_several_meanings_takes_that_of_the_zone_or_gets_a_message() {
    for (abbreviation, zone, time) in [
        ("CST", "Asia/Shanghai", "04:00"),
        ("CST", "+08:00", "04:00"),
        ("CST", "America/Chicago", "18:00"),
        ("IST", "Asia/Kolkata", "06:30"),
        ("IST", "Europe/Dublin", "11:00"),
        ("IST", "Asia/Jerusalem", "10:00"),
        ("PST", "Asia/Manila", "04:00"),
        ("PST", "Asia/Tokyo", "20:00"),
    ] {
        let ended = times(&[&format!("2026-07-01 12:00:00 {abbreviation} a")], &format!("--tz {zone}"));
        assert_eq!((ended.success(), &*ended.stderr), (&*format!("07-01 {time}:00\n"), ""), "{zone}");
    }
    let local = piped("2026-07-01 12:00:00 CST a\n", &format!("TZ=Asia/Shanghai {TIMES} --tz UTC"));
    assert_eq!(local.success(), "07-01 04:00:00\n");
    times(&["2026-07-01 12:00:00 CST a"], "").ends_with(0, "the zone CST may be -06:00 or +08:00");
    times(&["2026-01-01 12:00:00 IST a"], "--tz Europe/Paris").ends_with(0, "--tz");
}

#[test]
fn the_stamp_of_a_container_runtime_wins_over_all_but_a_field_with_a_zone() {
    let cases = [
        ("2026-01-02 18:00:00,000 INFO plain", "10:00:00"),
        ("2026-01-02T09:00:00Z INFO plain", "10:00:00"),
        (r#"{"time":"2026-01-02 18:00:00"}"#, "10:00:00"),
        (r#"{"time":"2026-01-02 18:00:00 CST"}"#, "10:00:00"),
        ("Jan  2 18:00:00 box app[1]: syslog", "10:00:00"),
        (r#"{"time":"2026-01-02T17:59:59+08:00"}"#, "09:59:59"),
        ("ts=1767347998 msg=epoch", "09:59:58"),
    ];
    let log = cases.map(|(line, _)| format!("2026-01-02T10:00:00Z stdout F {line}\n")).concat();
    for flags in [
        "",
        "--multiline auto",
        "-m . -C 1",
        "--sql 'SELECT *, 1 AS one FROM logs'",
        "--sql 'SELECT * FROM logs LIMIT 9'",
    ] {
        let ended = piped(&log, &format!("lograil -o json --meta on {flags}"));
        let found: Vec<_> = ended.json().iter().map(|record| record["_log"]["time"].clone()).collect();
        assert_eq!(found, cases.map(|(_, time)| format!("2026-01-02T{time}Z")), "{flags}");
        assert_eq!(ended.stderr, "");
    }
}
