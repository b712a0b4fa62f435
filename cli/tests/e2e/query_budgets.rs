//! Long lists, joins with a large fan-out, large tables and large results: their answers, and the memory that they take.

use crate::support::{Ended, Scratch};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

fn run(scratch: &Scratch, flags: &str, query: &str) -> Ended {
    scratch.write("query", query);
    scratch.run(&format!(r#"lograil --no-follow a.log --threads 2 -o raw {flags} --sql "$(cat query)""#))
}

/// Runs a query on a pipe that its reader holds up after the first line. Gives that line, and the peak of resident
/// memory in MiB, which is reached before any row is written.
fn first_row_and_peak(scratch: &Scratch, flags: &str, query: &str) -> (String, u64) {
    scratch.write("query", query);
    let shown = scratch.shell(&format!(
        r#"rm -f rows; mkfifo rows
        lograil --no-follow a.log --threads 2 --memory 4MiB -o raw {flags} --sql "$(cat query)" > rows &
        exec 3< rows; read -r -u 3 row; echo "$row"
        awk '/VmHWM/ {{ peak = $2 }} /RssFile/ {{ print int((peak - $2) / 1024) }}' /proc/$!/status
        cat <&3 > /dev/null; wait $!"#
    ));
    let (row, peak) = shown.trim_end().split_once('\n').expect(&shown);
    (row.to_owned(), peak.parse().expect(&shown))
}

#[test]
fn a_long_list_gives_what_its_comparisons_give_one_by_one() {
    let scratch = Scratch::new();
    let values = ["7", "7.0", "\"7\"", "\"07\"", "8", "\"a7\"", "\"b\"", "true", "null", "[7]", "1.5", "1769853607"];
    let record = |n: usize| format!(r#"{{"v":{},"level":"{}"}}"#, values[n], ["WARNING", "info", "odd"][n % 3]);
    scratch.write("a.log", lines(values.len(), record));
    let list = |member: fn(usize) -> String| (0..100).map(|n| member(2 * n + 1)).collect::<Vec<_>>();
    let (texts, numbers) = (list(|n| format!("'a{n}'")), list(|n| n.to_string()));
    let also = |list: &[String], more: &[&str]| list.iter().cloned().chain(more.iter().map(|&m| m.into())).collect();
    let cases: [(&str, Vec<String>); 8] = [
        ("v", texts.clone()),
        ("v", list(|n| format!("'{n}'"))),
        ("v", also(&numbers, &["1.50"])),
        ("v", also(&texts, &["NULL"])),
        ("v", also(&[texts.clone(), numbers.clone()].concat(), &["true", "level"])),
        ("length(v)", also(&numbers, &["NULL"])),
        ("to_timestamp(v)", list(|n| format!("'2026-01-31T10:{:02}:{:02}Z'", n / 60, n % 60))),
        ("_level", also(&[], &["'WARN'", "'e'", "'fatal'", "'trace'", "'debug'", "'err'", "40", "50", "60", "10"])),
    ];
    for (value, members) in cases {
        let column =
            |condition: String| run(&scratch, "", &format!("SELECT {condition} FROM logs")).success().to_owned();
        let joined = |part: &dyn Fn(&String) -> String, with| members.iter().map(part).collect::<Vec<_>>().join(with);
        // A comparison inside a function is never made part of a set.
        let expected = column(joined(&|member| format!("coalesce({value} = {member})"), " OR "));
        assert!(expected.contains("true"), "{value} {members:?}");
        let list = members.join(", ");
        for condition in [
            format!("{value} IN ({list})"),
            format!("NOT ({value} NOT IN ({list}))"),
            joined(&|member| format!("{member} = {value}"), " OR "),
            format!("NOT ({})", joined(&|member| format!("{value} <> {member}"), " AND ")),
        ] {
            assert_eq!(column(condition.clone()), expected, "{condition}");
        }
    }
    let chosen = |condition: String| run(&scratch, "", &format!("SELECT v FROM logs WHERE {condition}"));
    assert_eq!(chosen(format!("v IN ({})", numbers.join(","))).success(), "7\n7.0\n7\n07\n");
    assert_eq!(chosen(format!("v NOT IN ({})", numbers.join(","))).success(), "8\n1.5\n1769853607\n");
    assert_eq!(chosen(format!("v NOT IN ({}, NULL)", numbers.join(","))).success(), "");
    assert_eq!(chosen(format!("v IN ({})", texts[..20].join(","))).success(), "a7\n");
}

#[test]
fn the_keys_of_a_group_can_be_joined_with_or() {
    let scratch = Scratch::new();
    scratch.write("a.log", "k=3 a=1\nk=30 a=1\n");
    let keys: Vec<String> = (0..20).map(|n| format!("k = {n} AS c{n}")).collect();
    let any: Vec<String> = (0..20).map(|n| format!("c{n}")).collect();
    let query = format!("SELECT {} FROM (SELECT {} FROM logs GROUP BY ALL)", any.join(" OR "), keys.join(", "));
    assert_eq!(run(&scratch, "", &query).success(), "true\nfalse\n");
    let query = format!("SELECT {}, count(*) FROM logs GROUP BY ALL HAVING {}", keys.join(", "), any.join(" OR "));
    assert_eq!(run(&scratch, "", &query).success().lines().count(), 1);
}

/// Each of 300 records has 3,000 matches, and one more has none.
fn with_fan_out() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("t.csv", "j,x\n".to_owned() + &lines(3000, |x| format!("1,{x}")));
    scratch.write("a.log", lines(301, |k| format!("k={k} v={}", 1 + k / 300)));
    scratch
}

#[test]
fn a_fan_out_that_is_not_kept_takes_no_memory() {
    let scratch = with_fan_out();
    for (query, expected) in [
        ("count(*), sum(x) FROM logs JOIN t ON j = v", "900000\t1349550000\n"),
        ("k, x FROM logs JOIN t ON j = v WHERE x = 2999 AND k > 297", "298\t2999\n299\t2999\n"),
        ("k, x FROM logs JOIN t ON j = v LIMIT 2 OFFSET 5999", "1\t2999\n2\t0\n"),
        ("k, x FROM logs JOIN t ON j = v ORDER BY x DESC LIMIT 2 OFFSET 1", "1\t2999\n2\t2999\n"),
        ("DISTINCT x % 2 FROM logs JOIN t ON j = v", "0\n1\n"),
        ("count(*), count(x) FROM logs LEFT JOIN t ON j = v AND x = 100 * k", "301\t30\n"),
        ("count(*) FROM logs JOIN t ON t.j = v AND t.x < 2 JOIN t u ON u.j = v WHERE k < 100", "600000\n"),
        ("count(*) FROM (SELECT k, v FROM logs GROUP BY 1, 2) JOIN t ON j = v", "900000\n"),
    ] {
        let ended = run(&scratch, "--table t=t.csv --query-memory 1MiB --stats", &format!("SELECT {query}"));
        assert_eq!((ended.stdout.as_str(), ended.stat("undelivered")), (expected, 0), "{query}");
    }
}

#[test]
fn a_fan_out_is_sent_in_order_and_counted() {
    let scratch = with_fan_out();
    let expected = lines(9000, |n| format!("{}\t{}", 297 + n / 3000, n % 3000)) + "300\t\n";
    for order in ["", "ORDER BY k"] {
        let query = format!("SELECT k, x FROM (SELECT * FROM logs WHERE k >= 297) LEFT JOIN t ON j = v {order}");
        let ended = run(&scratch, "--table t=t.csv --stats", &query);
        assert!(ended.stdout == expected, "{query}");
        assert_eq!(["made", "filtered", "delivered"].map(|name| ended.stat(name)), [8997, 297, 9001]);
    }
}

#[test]
fn a_fan_out_that_is_kept_counts_towards_the_budget() {
    let scratch = with_fan_out();
    for query in ["k, x FROM logs JOIN t ON j = v ORDER BY x", "k, x, count(*) FROM logs JOIN t ON j = v GROUP BY 1, 2"]
    {
        run(&scratch, "--table t=t.csv --query-memory 8MiB", &format!("SELECT {query}"))
            .ends_with(74, "--query-memory");
    }
}

#[test]
fn a_sparse_table_takes_about_what_its_file_does() {
    let scratch = Scratch::new();
    scratch.write("t", lines(20_000, |n| format!(r#"{{"k":"key{n}","c{}":{n}}}"#, n % 1000)));
    scratch.write("a.log", "k=key1007 a=1\nk=key8 a=1\n");
    let flags = "--table t=t --query-memory 4MiB";
    assert_eq!(run(&scratch, flags, "SELECT c7, c8 FROM logs JOIN t USING (k)").success(), "1007\t\n\t8\n");
    let whole = run(&scratch, flags, "SELECT t.* FROM logs JOIN t USING (k)");
    assert_eq!(whole.success().split_whitespace().collect::<Vec<_>>(), ["key1007", "1007", "key8", "8"]);
}

#[test]
fn a_table_that_is_too_large_is_refused() {
    let scratch = Scratch::new();
    scratch.write("a.log", "k=1 a=1\n");
    // The text fits in 1 MiB, and its index does not.
    scratch.write("t", "k\n".to_owned() + &lines(100_000, |n| n.to_string()));
    let join = "--sql 'SELECT k FROM logs JOIN t USING (k)'";
    for flags in ["t=t --query-memory 1MiB", "t=t --query-memory 256KiB", "t=<(yes) --query-memory 1MiB"] {
        scratch.run(&format!("lograil --no-follow a.log --table {flags} {join}")).ends_with(64, "--query-memory");
    }
    assert_eq!(scratch.shell(&format!("lograil --no-follow a.log -o raw --table t=<(cat t) {join}")), "1\n");
}

#[test]
fn tables_and_groups_share_one_budget() {
    let scratch = Scratch::new();
    scratch.write("a.log", lines(30_000, |n| format!("k={n} a=1")));
    scratch.write("t", "j,x\n".to_owned() + &lines(2000, |n| format!("{n},{}", "x".repeat(850))));
    let flags = "--table t=t --query-memory 4MiB";
    let query = |value| format!("SELECT k, count({value}) FROM logs LEFT JOIN t ON j = k GROUP BY 1 LIMIT 1");
    assert_eq!(run(&scratch, flags, &query("j")).success(), "0\t1\n");
    run(&scratch, flags, &query("x")).ends_with(74, "--query-memory");
}

#[test]
fn a_table_that_has_grown_too_large_is_kept_as_it_was() {
    let scratch = Scratch::new();
    scratch.write("a.log", "n=1 k=1\n");
    scratch.write("t", "k,x\n1,old\n");
    let running = scratch
        .start("lograil a.log --table t=t --query-memory 1MiB -o raw --sql 'SELECT n, x FROM logs JOIN t USING (k)'");
    running.shows("1\told\n");
    for (number, rows, shown) in [(2, 50_000, "old"), (3, 500_000, "old"), (4, 100, "new")] {
        scratch.write("next", "k,x\n".to_owned() + &lines(rows, |k| format!("{k},new")));
        scratch.shell("mv next t");
        scratch.append("a.log", format!("n={number} k=1\n"));
        running.shows_among(&format!("{number}\t{shown}\n"));
    }
    running.stop().ends_with(0, "--query-memory raises that; keeping the table as it was");
}

#[test]
fn resident_memory_stays_within_the_budget_while_groups_become_sorted_rows() {
    const BUDGET_MIB: u64 = 48;
    /// For the threads, the chunks and the batches on their way.
    const BESIDES_MIB: u64 = 16;
    let scratch = Scratch::new();
    scratch.write("a.log", lines(300_000, |n| format!(r#"{{"k":"key{n}"}}"#)));
    for (query, expected) in [
        ("SELECT k, count(*) AS n FROM logs GROUP BY 1 ORDER BY n, k DESC", "key99999\t1"),
        ("SELECT DISTINCT upper(k), count(*) FROM logs GROUP BY k ORDER BY 1", "KEY0\t1"),
        ("SELECT k, sum(n) FROM (SELECT k, count(*) AS n FROM logs GROUP BY 1) GROUP BY 1", "key0\t1"),
        ("SELECT k FROM logs ORDER BY k DESC", "key99999"),
    ] {
        let (row, peak) = first_row_and_peak(&scratch, &format!("--query-memory {BUDGET_MIB}MiB"), query);
        assert_eq!(row, expected);
        assert!(peak <= BUDGET_MIB + BESIDES_MIB, "{peak} MiB for {query}");
    }
}

#[test]
fn groups_count_until_they_are_released() {
    let scratch = Scratch::new();
    scratch.write("a.log", lines(20_000, |n| format!("k={n} a=1")));
    let query =
        |padding| format!("SELECT k, count(*) FROM logs GROUP BY 1 ORDER BY lpad(k, {padding}, 'x') OFFSET 19999");
    assert_eq!(run(&scratch, "--query-memory 4MiB", &query(5)).success(), "9\t1\n");
    run(&scratch, "--query-memory 4MiB", &query(500)).ends_with(74, "--query-memory");
}
