//! CSV, TSV and W3C logs, whose first lines name their columns.

use crate::support::{Scratch, gzip, json_lines, piped, utf16};
use serde_json::json;

#[test]
fn a_header_names_the_fields_however_the_file_was_saved() {
    let clean = "Time,user,status,note\n2025-03-04T10:20:30Z,ann,500,\"late, \"\"again\"\"\n\nand again\"\n2025-03-04T10:20:31Z,007,200,\n";
    let expected = [
        json!({"Time": "2025-03-04T10:20:30Z", "user": "ann", "status": 500, "note": "late, \"again\"\n\nand again"}),
        json!({"Time": "2025-03-04T10:20:31Z", "user": "007", "status": 200}),
    ];
    let with = |delimiter: &str| clean.replace(", ", "\0").replace(',', delimiter).replace('\0', ", ");
    let scratch = Scratch::new();
    for (name, bytes) in [
        ("a.log", clean.as_bytes().to_vec()),
        ("a.log", format!("\u{FEFF}\n{}", clean.replace('\n', "\r\n")).into_bytes()),
        ("a.log", with("\t").into_bytes()),
        ("a.log", with(";").into_bytes()),
        ("a.csv", format!("Logins, March,,\n,,,\n{clean},,,\n").into_bytes()),
        ("a.csv", format!("sep=;\n{}", with(";")).into_bytes()),
        ("a.csv", utf16(&format!("\u{FEFF}{clean}"))),
        ("a.csv.gz", gzip(format!("Logins\n\n{clean}"))),
    ] {
        scratch.write(name, &bytes);
        assert_eq!(
            json_lines(&scratch.shell(&format!("lograil --no-follow {name} -o json"))),
            expected,
            "{}",
            bytes.escape_ascii()
        );
    }
    assert_eq!(piped(clean.repeat(2), "lograil -o json").json(), [expected.clone(), expected].concat());
    assert_eq!(piped(clean, "lograil -o raw").success(), clean);
    assert_eq!(
        piped(clean, "lograil -o raw --sql 'SELECT count(*) FROM logs' --since 2025-03-04T10:20:31Z").success(),
        "1\n"
    );
}

#[test]
fn a_first_line_that_only_has_commas_is_still_a_record() {
    for log in [
        "Hello, world\nagain, 2\n",
        "alpha,beta\ngamma,delta\n",
        "INFO\tmain\tstarted\nWARN\tmain\t5 left\n",
        "a,b\n",
        "info|up|port\nwarn|slow|250\n",
        "Mon,Up\nTue,3 joined\n",
        "web\tGET\tOK\nweb\tPUT\t404\n",
    ] {
        assert_eq!(piped(log, "lograil -o json").json().len(), log.lines().count(), "{log}");
    }
    assert_eq!(
        piped("id,n\n1,2,3\n", "lograil -o json --format csv").json(),
        [json!({"id": 1, "n": 2, "column_3": 3})]
    );
    assert_eq!(piped("1\ta,b\n", "lograil -o json --format tsv").json(), [json!({"column_1": 1, "column_2": "a,b"})]);
    assert_eq!(piped("id,n\n1,2\npanic\n", "lograil -o json").json()[1], json!({"message": "panic"}));
    piped("", "lograil --format csv tcp://127.0.0.1:0").ends_with(64, "only of a file or a pipe");
}

#[test]
fn a_header_still_applies_after_a_restart_and_with_the_last_lines() {
    let (scratch, ship) = (Scratch::new(), "lograil --no-follow a.log --state-dir state --to file=out --meta off");
    scratch.write("a.log", "id,status\n1,200\n");
    scratch.shell(ship);
    scratch.append("a.log", "2,500\n");
    scratch.shell(ship);
    assert_eq!(scratch.read("out"), "{\"id\":1,\"status\":200}\n{\"id\":2,\"status\":500}\n");
    assert_eq!(scratch.shell("lograil --no-follow a.log -n 1 -o json"), "{\"id\":2,\"status\":500}\n");
}

#[test]
fn a_header_that_comes_before_its_rows_applies_to_them() {
    let scratch = Scratch::new();
    scratch.write("a.log", "first\n");
    scratch.write("b.csv", "id,status\n");
    let running = scratch.start("lograil a.log b.csv -o json");
    running.shows("{\"message\":\"first\"}\n");
    scratch.append("b.csv", "1,200\n");
    running.shows("{\"message\":\"first\"}\n{\"id\":1,\"status\":200}\n");
}

#[test]
fn each_row_of_a_w3c_log_has_the_fields_that_were_last_named_and_a_time_in_utc() {
    let scratch = Scratch::new();
    let rows = |row: &str| format!("2025-03-04 10:20:30 {row}\r\n").repeat(5000);
    let second = "#Date: 2025-03-04\r\n#Fields: date time cs-method sc-status\r\n";
    scratch.write(
        "a.log",
        format!("#Software: IIS\r\n#Fields: date time sc-status s-ip\r\n{}{second}{}", rows("200 -"), rows("GET 500")),
    );
    let query = r#"--tz +09:00 -o raw --sql 'SELECT "sc-status", to_unixtime(max(_time)), count(*) FROM logs GROUP BY 1 ORDER BY 1'"#;
    for flags in ["", "--memory 64KiB --threads 3", "--format w3c"] {
        assert_eq!(
            scratch.shell(&format!("lograil --no-follow a.log {query} {flags}")),
            "200\t1741083630\t5000\n500\t1741083630\t5000\n"
        );
    }
    assert_eq!(scratch.shell(&format!("lograil --no-follow a.log -n 3 {query}")), "500\t1741083630\t3\n");
    let cloudfront = piped("#Version: 1.0\n#Fields: a b\nx y\t2\n", "lograil -o json");
    assert_eq!(cloudfront.json(), [json!({"a": "x y", "b": 2, "message": "x y\t2"})]);
}

#[test]
fn a_quote_that_closes_no_cell_joins_no_rows() {
    for later in ["", "2,\"quoted\"\n"] {
        let log = format!("id,note\n1,\"open\n{}{later}", "3,plain\n".repeat(2500));
        let found = piped(&log, "lograil -o json").json();
        assert_eq!(
            (found.len(), &found[0], &found[1]),
            (log.lines().count() - 1, &json!({"id": 1, "note": "\"open"}), &json!({"id": 3, "note": "plain"}))
        );
    }
}

#[test]
fn a_header_outlasts_a_truncation_of_its_file() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "user,action\nann,login\n");
    let running = scratch.start("lograil a.csv -o raw --sql 'SELECT user FROM logs'");
    running.shows("ann\n");
    running.unaware_of(|| scratch.write("a.csv", "bob,out\n"));
    running.shows("ann\nbob\n");
}
