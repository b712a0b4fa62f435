//! What the comparison with DataFusion and DuckDB can't show of functions: ties, mixed types, zones and refusals.

use crate::support::{Scratch, piped};

#[track_caller]
pub(crate) fn rows(input: &str, flags: &str, query: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("a.log", input);
    scratch.write("query", query);
    scratch.shell(&format!(r#"lograil --no-follow a.log -o raw {flags} --sql "$(cat query)""#)).replace('\t', " ")
}

#[test]
fn order_and_ties_are_those_of_the_input_however_it_is_split() {
    let input: String = (0..30_000).map(|n| format!("n={n} k={} v={}\n", (n + 3) % 5, n % 1000)).collect();
    let query = "SELECT any_value(n), last(n), mode(k), approx_top_k(k, 3), arg_max(n, v), arg_min(n, v), \
                 string_agg(DISTINCT k, '/'), (array_agg(n ORDER BY v DESC))[1:3], \
                 median(n), var_pop(k + 1e15) FROM logs";
    for flags in ["--threads 1", "--threads 4 --memory 64KiB"] {
        let expected = "0 29999 3 [3,4,0] 999 0 3/4/0/1/2 [999,1999,2999] 14999.5 2.0\n";
        assert_eq!(rows(&input, flags, query), expected);
    }
}

#[test]
fn aggregates_judge_types_value_by_value() {
    let input = "{\"v\":\"n/a\",\"level\":\"warn\"}\n{\"v\":200,\"level\":\"error\"}\n\
                 {\"v\":\"200\",\"level\":\"info\"}\n\
                 {\"v\":5.5}\n{\"v\":[1]}\n{}\n";
    let query =
        "SELECT median(v), mode(v), arg_max(v, _level), array_agg(DISTINCT v), count(DISTINCT (v, 1)) FROM logs";
    assert_eq!(rows(input, "", query), "200.0 200 200 [\"n/a\",200,5.5,[1],null] 5\n");
    assert_eq!(rows(input, "", "SELECT string_agg(typeof(v)) FROM logs"), "VARCHAR,BIGINT,VARCHAR,DOUBLE,JSON,NULL\n");
}

#[test]
fn each_call_of_random_gives_each_row_one_number() {
    let input = "a=1\n".repeat(5000);
    let query = "SELECT count(DISTINCT r) = count(*), count_if(r = other), count_if(r >= 0.5), \
                 count(*) BETWEEN 2000 AND 3000 \
                 FROM (SELECT random() AS r, random() AS other FROM logs ORDER BY a) WHERE r < 0.5";
    assert_eq!(rows(&input, "", query), "true 0 0 true\n");
    let sampled = piped(&input, "lograil --where 'random() < 0.5'").success().lines().count();
    assert!((2000..3000).contains(&sampled), "{sampled}");
}

#[test]
fn a_zone_stays_with_its_time() {
    // Berlin's clocks go back at 01:00 UTC on this day, so 02:30 comes twice.
    let input = "ts=2026-10-25T00:30:00Z\nts=2026-10-25T01:30:00Z\n";
    let local = "(SELECT _time AT TIME ZONE 'Europe/Berlin' AS t FROM logs)";
    assert_eq!(
        rows(input, "", &format!("SELECT date_trunc('hour', t), date_trunc('day', t), hour(t) FROM {local}")),
        "2026-10-25T02:00:00+02:00 2026-10-25T00:00:00+02:00 2\n2026-10-25T02:00:00+01:00 2026-10-25T00:00:00+02:00 2\n"
    );
    let query =
        format!("SELECT max(t), date_diff('hour', min(t), max(t)) FROM {local} WHERE t > '2026-10-25T00:00:00Z'");
    assert_eq!(rows(input, "", &query), "2026-10-25T02:30:00+01:00 1\n");
}

#[test]
fn odd_values_are_null_and_never_stop_a_query() {
    let input = r#"{"ip":"::ffff:10.1.2.3","net":"10.1.0.0/16","bad":"%ff","n":-9223372036854775808}"#;
    let query = "SELECT cidr_match(ip, net), cidr_match(ip, '10.2.0.0/16'), coalesce(cidr_match(bad, net), \
                 cidr_match(ip, bad), url_decode(bad), json_keys(bad), bad ->> 'a', strptime(bad, '%Y'), epoch_ms(n), \
                 date_diff('day', to_timestamp_nanos(n) AT TIME ZONE '-08:00', _time), 'none'), \
                 bad[n:n] = '' FROM logs";
    assert_eq!(rows(input, "", query), "true false none true\n");
}

#[test]
fn a_call_that_cannot_be_meant_is_refused_with_what_to_write() {
    for (expression, advice) in [
        ("to_char(_time, 'HH24:MI')", "no % codes; did you mean '%H:%M'?"),
        ("strptime(a, 'yyyy-MM-dd HH:mm:ss')", "did you mean '%Y-%m-%d %H:%M:%S'?"),
        ("to_timestamp(a, 'iso')", "write one like '%Y-%m-%d %H:%M:%S'"),
        ("cidr_match(a, '10.0.0.0/33')", "a network like"),
        ("_time AT TIME ZONE 'Mars/Olympus'", "neither a known zone"),
        ("a ->> 'b' || 'c'", "parentheses"),
        ("quantile_cont(a, 95)", "from 0 to 1"),
        ("count(DISTINCT a, b)", "count(DISTINCT (a, b))"),
        ("count(*) AS n, n + 1", "repeat the expression"),
        ("lag(a)", "needs OVER"),
    ] {
        piped("", &format!("lograil --sql \"SELECT {expression} FROM logs\"")).ends_with(64, advice);
    }
}

#[test]
fn a_date_and_a_parsed_time_keep_their_day_in_any_zone() {
    let sql = "SELECT day(DATE '2026-03-28') AS a, _time::date = '2026-03-28'::date AS b, \
        strftime(strptime('2026-01-01 20:00', '%Y-%m-%d %H:%M'), '%d %H') AS c FROM logs";
    for zone in ["Asia/Tokyo", "America/Los_Angeles", "UTC"] {
        let ended = piped("2026-03-28T12:00:00Z a\n", &format!("lograil -o csv --tz {zone} --sql \"{sql}\""));
        assert_eq!(ended.success(), "a,b,c\n28,true,01 20\n", "{zone}");
    }
}
