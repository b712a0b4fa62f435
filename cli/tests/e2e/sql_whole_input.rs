//! Window functions, unions and subqueries: their order, their memory, their counters, and what they may see.

use crate::sql_functions::rows;
use crate::support::{Scratch, piped};

fn numbers(count: usize) -> String {
    (0..count).map(|n| format!("n={n} k={}\n", n % 3)).collect()
}

#[test]
fn rows_and_ties_keep_the_order_of_the_input_however_it_is_split() {
    let query = "SELECT n, row_number() OVER (ORDER BY k), lag(n, 1, -1) OVER (PARTITION BY k), \
                 sum(n) OVER (ROWS 4999 PRECEDING) FROM logs UNION ALL SELECT max(n), 0, 0, 0 FROM logs";
    let row = |n: i64| {
        let (first, before) = ((n - 4999).max(0), (n - 3).max(-1));
        format!("{n} {} {before} {}\n", n % 3 * 4000 + n / 3 + 1, (first + n) * (n - first + 1) / 2)
    };
    let expected = (0..12_000).map(row).collect::<String>() + "11999 0 0 0\n";
    for flags in ["--threads 1", "--threads 4 --memory 64KiB"] {
        assert!(rows(&numbers(12_000), flags, query) == expected, "{flags}");
    }
}

#[test]
fn a_subquery_sees_all_of_the_input_that_the_conditions_leave() {
    let query = "SELECT n, (SELECT count(*) FROM logs) FROM logs WHERE _raw LIKE '%n=1%' LIMIT 1";
    assert_eq!(rows(&numbers(30_000), "--memory 64KiB --where 'k = 0'", query), "12 10000\n");
    let ended = piped(numbers(9), "lograil -o raw --where 'n > (SELECT max(n) FROM logs WHERE k = 0)'");
    assert_eq!(ended.success(), "n=7 k=1\nn=8 k=2\n");
}

#[test]
fn every_record_is_accounted_for() {
    for (query, [made, filtered, aggregated, delivered]) in [
        ("SELECT n FROM logs WHERE k = 0 UNION ALL SELECT n FROM logs LIMIT 50", [30, 20, 0, 40]),
        ("SELECT count(*) FROM (SELECT n FROM logs UNION ALL SELECT k FROM logs)", [31, 0, 60, 1]),
        ("SELECT n FROM logs WHERE n IN (SELECT k FROM logs)", [0, 27, 0, 3]),
        ("SELECT n FROM logs QUALIFY rank() OVER (ORDER BY k) = 1", [0, 20, 0, 10]),
        ("SELECT unnest([1, 2][1:k]) FROM logs", [10, 10, 0, 30]),
    ] {
        let ended = piped(numbers(30), &format!("lograil --stats -o raw --sql '{query}'"));
        assert_eq!(ended.success().lines().count() as u64, delivered, "{query}");
        let counted = ["made", "filtered", "aggregated", "delivered", "undelivered"].map(|name| ended.stat(name));
        assert_eq!(counted, [made, filtered, aggregated, delivered, 0], "{query}");
    }
}

#[test]
fn what_is_held_counts_towards_the_memory_of_the_query() {
    let scratch = Scratch::new();
    scratch.write("a.log", numbers(200_000));
    let run =
        |query: &str| scratch.run(&format!("lograil --no-follow a.log -o raw --query-memory 1MiB --sql '{query}'"));
    for query in [
        "SELECT lag(n) OVER () FROM logs",
        "SELECT array_agg(n) OVER (ORDER BY n) FROM logs WHERE n < 2000",
        "SELECT 1 UNION ALL SELECT n FROM logs",
        "SELECT n FROM logs WHERE n = (SELECT max(n) FROM logs)",
        "SELECT 1 IN (SELECT n FROM logs)",
        "SELECT median(n) FROM logs",
        "SELECT mode(n) FROM logs",
        "SELECT string_agg(n) FROM logs",
    ] {
        run(query).ends_with(74, "--query-memory");
    }
    let narrowed = run("SELECT n FROM logs WHERE k IN (SELECT k FROM logs) AND n > 199998");
    assert_eq!(narrowed.success(), "199999\n");
}

#[test]
fn nothing_that_an_inner_query_removed_comes_back() {
    let input =
        "{\"user\":{\"id\":1,\"password\":\"hunter2\"},\"token\":\"hunter2\"}\nlogin with token=hunter2 failed\n";
    let clean = "WITH clean AS (SELECT * EXCEPT (user.password, token) FROM logs)";
    for query in [
        "SELECT *, lead(message) OVER () AS a, lag(user) OVER () AS b FROM clean",
        "SELECT array_agg(user), string_agg(_message), any_value(user ->> 'password') FROM clean",
        "SELECT * FROM clean UNION ALL SELECT * FROM clean",
        "SELECT user, message FROM (SELECT * FROM clean UNION SELECT * FROM clean)",
        "SELECT 1, 2 UNION ALL SELECT user, message FROM clean",
        "SELECT (SELECT max(user) FROM clean), (SELECT max(message) FROM clean)",
        "SELECT *, unnest([user, message]) AS part FROM clean",
    ] {
        let shown = rows(input, "", &format!("{clean} {query}"));
        assert!(shown.contains("\"id\":1") && !shown.contains("hunter2"), "{query}: {shown}");
    }
    let mixed = format!("lograil --sql '{clean} SELECT * FROM logs WHERE false UNION ALL SELECT * FROM clean'");
    piped(input, &mixed).ends_with(64, "the same EXCEPT");
}

#[test]
fn a_subquery_of_an_output_reads_the_result_of_the_pipeline() {
    let scratch = Scratch::new();
    scratch.write("a.log", "n=1 secret=7\nn=2 secret=8\nn=3 secret=9\n");
    for pipeline in
        ["SELECT * REPLACE (0 AS secret) FROM logs WHERE n < 3", "SELECT n, 0 AS secret FROM logs WHERE n < 3"]
    {
        let own = "SELECT n, (SELECT sum(n + secret) FROM logs) FROM logs";
        let shown = scratch.shell(&format!("lograil --no-follow a.log --sql '{pipeline}' -o raw --output-sql '{own}'"));
        assert_eq!(shown, "1\t3\n2\t3\n");
    }
}

#[test]
fn what_cannot_be_answered_is_refused() {
    let doubling: String = (1..30).map(|n| format!(", t{n} AS (FROM t{0} UNION ALL FROM t{0})", n - 1)).collect();
    for (query, reason) in [
        ("SELECT n FROM logs l WHERE n > (SELECT avg(n) FROM logs WHERE k = l.k)", "the query around it"),
        ("SELECT (SELECT n FROM logs)", "several rows"),
        ("SELECT (SELECT * FROM logs)", "exactly one column"),
        ("SELECT n FROM logs WHERE rank() OVER () = 1", "QUALIFY"),
        ("SELECT sum(rank() OVER ()) OVER () FROM logs", "use another"),
        ("SELECT k, rank() OVER () AS r FROM logs GROUP BY k HAVING r = 1", "QUALIFY"),
        ("SELECT k, lag(n) OVER () FROM logs GROUP BY k", "n must be in GROUP BY"),
        ("SELECT n FROM logs UNION ALL SELECT n, k FROM logs", "1 and 2"),
        (&format!("WITH t0 AS (FROM logs){doubling} FROM t29"), "at most 64"),
    ] {
        piped(numbers(3), &format!("lograil --sql '{query}'")).ends_with(64, reason);
    }
}

#[test]
fn a_window_sees_a_field_and_not_the_alias_that_is_made_from_it() {
    let first =
        |sql: &str| piped("f=1 id=1\nf=2 id=2\n", &format!("lograil -o csv --sql '{sql}'")).success().to_owned();
    assert_eq!(first("SELECT id, -f AS f FROM logs QUALIFY row_number() OVER (ORDER BY f) = 1"), "id,f\n1,-1\n");
    assert_eq!(first("SELECT id, -f AS g FROM logs QUALIFY row_number() OVER (ORDER BY g) = 1"), "id,g\n2,-2\n");
    assert_eq!(first("SELECT id, -f AS f FROM logs ORDER BY rank() OVER (ORDER BY f) LIMIT 1"), "id,f\n1,-1\n");
}
