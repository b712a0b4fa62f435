//! `_level` compares and sorts by severity.

use crate::support::piped;

const LOG: &str = r#"{"level":"warning","floor":"ERR"}
{"level":"ERROR","floor":"Warning"}
{"level":"debug"}
{"level":60}
{"level":"info"}
{"other":1}
{"level":"trace"}
"#;

fn answer(query: &str) -> String {
    piped(LOG, &format!("lograil -o raw --sql \"{query}\"")).success().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_level_compares_by_severity_with_any_spelling() {
    let many = ["'ERR'"; 20].join(", ");
    for (condition, levels) in [
        ("_level >= 'warn'", "warn error fatal"),
        ("'WARNING' > _level", "debug info trace"),
        ("_level = 'ERROR'", "error"),
        ("_level <> 'Critical'", "warn error debug info trace"),
        ("_level BETWEEN 'I' AND 'severe'", "warn error info"),
        ("_level IN ('WRN', 'panic')", "warn fatal"),
        (&format!("_level IN ({many})"), "error"),
        ("_level >= 50", "error fatal"),
        ("_level > floor", "error"),
        ("coalesce(_level, 'info') > 'error'", "fatal"),
        ("CASE _level WHEN 'WARNING' THEN true END", "warn"),
        ("_level LIKE '%r%' AND CAST(_level AS TEXT) < 'f'", "error"),
    ] {
        assert_eq!(answer(&format!("SELECT _level FROM logs WHERE {condition}")), levels, "{condition}");
    }
    assert_eq!(answer("SELECT other FROM logs WHERE coalesce(_level, 'none') = 'none'"), "1");
    for inner in ["SELECT *, floor AS _level", "SELECT * REPLACE (floor AS _level)"] {
        assert_eq!(answer(&format!("SELECT floor FROM ({inner} FROM logs) WHERE _level >= 'warn'")), "ERR Warning");
    }
    assert_eq!(answer("SELECT _level FROM (SELECT * REPLACE (floor AS level) FROM logs) LIMIT 3"), "error warn debug");
    for condition in ["_level = 'errors'", "_level > 'loud'"] {
        piped(LOG, &format!("lograil --where \"{condition}\"")).ends_with(64, "is not a level");
    }
}

#[test]
fn levels_sort_by_severity() {
    let all = "trace debug info warn error fatal";
    assert_eq!(answer("SELECT _level FROM logs WHERE other IS NULL ORDER BY 1"), all);
    assert_eq!(answer("SELECT l FROM (SELECT _level AS l FROM logs GROUP BY 1) ORDER BY l LIMIT 6"), all);
    assert_eq!(answer("SELECT DISTINCT _level FROM logs ORDER BY _level DESC NULLS LAST LIMIT 2"), "fatal error");
    assert_eq!(answer("SELECT min(_level), max(_level) FROM logs HAVING max(_level) > 'ERR'"), "trace fatal");
    assert_eq!(answer("SELECT greatest(_level, 'WARNING') FROM logs LIMIT 3"), "warn error warn");
}
