//! What `--multiline auto` joins, and what it leaves apart.

use crate::support::piped;

/// Each is one record, and none continues the one before it.
const RECORDS: &[&str] = &[
    "2026-03-04 10:00:00 [ERR] .NET\nSystem.IO.IOException (0x80004005): no row\n ---> System.Exception: inner\n   at A.B()\n--- End of stack trace from previous location ---\n   at A.C()",
    "2026-03-04 10:00:00 ERROR Spring\n\njava.sql.SQLException: bad:\nSELEC id\n  FROM cart\n\n\tat shop.Db.run(Db.java:31)\nCaused by: x.Y: two\nlines\n\tat x.Z(Z.java:1)",
    "[04-Mar-2026 10:00:00 UTC] PHP Fatal error:  Uncaught Exception: no cart\nStack trace:\n#0 /srv/index.php(4): total()\n#1 {main}\n\nNext App\\CartException: again\nStack trace:\n#0 {main}\n  thrown in /srv/cart.php on line 9",
    "[2026-03-04 10:00:00] local.ERROR: Laravel {\"exception\":\"[object] (E at /a.php:1)\n[stacktrace]\n#0 /a.php(2): f()\n\"} ",
    "Error: connect ECONNREFUSED\n    at connect (node:net:1555:16) {\n  errno: -111\n}",
    "/srv/app.js:3\nthrow new TypeError('x');\n^\n\nTypeError [ERR_X]: x\n    at f (/srv/app.js:3:7)\n\nNode.js v22.1.0",
    "F, [2026-03-04T10:00:00.000000 #7] FATAL -- : Rails\nNoMethodError (undefined method 'x' for nil):\n\napp/models/cart.rb:12:in 'Cart#total'\nrack (3.1.0) lib/rack/a.rb:1:in `call'",
    "app.rb:3:in 'f': no cart (RuntimeError)\n\tfrom app.rb:6:in '<main>'",
    "\x1b[31m2026-03-04 10:00:00 ERROR\x1b[0m coloured\n\x1b[31mjava.lang.Error: x\x1b[0m\n\x1b[2m\tat a.B(B.java:1)\x1b[0m",
    "ValueError: with no frames",
    "an ordinary line",
    "another",
    "2026-03-04 10:00:01 INFO before an empty line",
    "",
    "2026-03-04 10:00:02 INFO after it",
    "}",
    "#1 in the charts",
];

#[test]
fn the_traces_of_each_language_are_one_record_however_the_chunks_fall() {
    let log = (RECORDS.join("\n") + "\n").repeat(200);
    let expected: Vec<_> =
        RECORDS.iter().filter(|record| !record.is_empty()).cycle().take(200 * (RECORDS.len() - 1)).collect();
    for flags in ["", "--memory 64KiB"] {
        let found =
            piped(&log, &format!("lograil --multiline auto -o json --sql 'SELECT _raw FROM logs' {flags}")).json();
        assert_eq!(found.len(), expected.len(), "{:#?}", &found[..RECORDS.len()]);
        found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found["_raw"], **expected));
    }
    assert!(piped(&log, "lograil --multiline auto -o raw").success() == log);
}
