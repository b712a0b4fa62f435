//! `--redact` and `--mask`.

use crate::support::recorder::{Recorder, reply};
use crate::support::{Scratch, piped};
use serde_json::json;
use std::io::Read;
use std::net::TcpListener;

/// In each, `KEY` is a key to redact and `SECRET` its value. Each is a file of its own, and keeps the word `kept`.
const CARRIERS: &[&str] = &[
    r#"{"a":"kept","KEY":"SECRET"}"#,
    r#"{"a":"kept","b":{"c":[{"KEY":{"d":["SECRET","]}"]}}]}}"#,
    r#"{ "a" : "kept", "KEY" : "x\"SECRET\\", "KEY": 1 }"#,
    r#"{"a":"kept","KEY":"","KEY":"SECRET"}"#,
    r#"{"a":"kept","p\u0061ssword":"SECRET"}"#,
    r#"{"a":"kept","msg":"login\nKEY=SECRET ok"}"#,
    r#"{"a":"kept","body":"{\"KEY\":\"x y SECRET\"}"}"#,
    r#"{"a":"kept","body":"{\"inner\":\"{\\\"KEY\\\":\\\"a\\\\\\\"SECRET\\\"}\"}"}"#,
    r#"{"a":"kept","url":"/a?b=1\u0026KEY=SECRET"}"#,
    r#"{"a":"kept","attributes":[{"key":"KEY","value":{"stringValue":"SECRET"}}]}"#,
    r#"{"a":"kept","n":NaN,"KEY":"SECRET",}"#,
    r#"{"a":"kept","KEY":"cut SECRET"#,
    r#"{"a":"kept"} KEY=SECRET"#,
    "{\n  \"a\": \"kept\",\n  \"KEY\": [\n    \"SECRET\"\n  ]\n}",
    r#"[{"a":"kept","KEY":"SECRET"}]"#,
    r#"{"__REALTIME_TIMESTAMP":"1769853600000000","a":"kept","MESSAGE":BYTES}"#,
    "a=kept KEY=SECRET b=1",
    r#"a=kept KEY="x \" SECRET" b=1"#,
    "a=kept KEY='x SECRET' KEY=SECRET",
    r#"a=kept msg="sent {\"KEY\": \"x SECRET\"}""#,
    "kept \x1b[1mKEY\x1b[0m\x1b[2m=\x1b[0mSECRET",
    "kept: run --KEY=SECRET",
    "kept KEY: Bearer SECRET",
    "kept {'KEY': 'it''s SECRET'} {:KEY => \"SECRET\"} user[KEY]=SECRET <KEY>a SECRET</KEY>",
    r#"<14>1 2026-01-31T10:00:00Z kept app - - [id KEY="a\] SECRET"] {"KEY":"SECRET"}"#,
    r#"10.0.0.1 - - [31/Jan/2026:10:00:00 +0000] "GET /kept?a=1&KEY=SECRET&b=%26KEY%3DSECRET HTTP/1.1" 200 5 "-" "-""#,
    "CEF:0|V|P|1|2|kept|3|KEY=a SECRET b src=10.0.0.1",
    "time,a,KEY\n2026-01-31T10:00:00Z,kept,SECRET\n2026-01-31T10:00:01Z,kept,\"a \"\"SECRET\"\", b\"\n2026-01-31T10:00:02Z,kept,a,SECRET",
    "#Version: 1.0\n#Fields: date time a KEY\n2026-01-31 10:00:00 kept SECRET",
    "2026-01-31T10:00:00Z stdout P {\"a\":\"kept\",\"pass\n2026-01-31T10:00:00Z stdout F word\":\"SECRET\"}",
    r#"{"log":"kept KEY=SECRET\n","stream":"stdout","attrs":{"KEY":"SECRET"},"time":"2026-01-31T10:00:00Z"}"#,
    r#"web-1  | {"a":"kept","KEY":"SECRET"}"#,
    "time,a,note\n2026-01-31T10:00:00Z,KEY=SECRET,kept\n2026-01-31T10:00:01Z,\"{\"\"KEY\"\":\"\"SECRET\"\"}\",kept",
    r#"10.0.0.1 - - [31/Jan/2026:10:00:00 +0000] "POST /kept HTTP/1.1" 200 5 "-" "-" "{\x22KEY\x22:\x22a \x5C\x22 SECRET\x22}""#,
    r#"kept {&quot;KEY&quot;:&quot;a SECRET&quot;} /?next=%22sk-0123456789abcdefSECRET"#,
    r#"{"a":"kept","config":"db:\n  KEY: |\n    a\n\n    SECRET\n  KEY:\n  - a\n  - SECRET"}"#,
    r#"kept: run --KEY SECRET --db-KEY "a SECRET" --KEY = SECRET, KEY=b'a SECRET'"#,
    r#"kept <KEY type="a">SECRET</KEY> <n:KEY>SECRET</n:KEY> <KEY value="SECRET"/>"#,
    "kept ERROR map[KEY:[SECRET] a:[b]]",
    "kept Bearer 1SECRET, db://me@corp.com:SECRET@db/ db://me:a/SECRET@db/",
    "kept, and pin SECRET was extracted",
    "kept SECRET@example.com, Bearer abcdefghSECRET, postgres://me:SECRET@db/, ORDER-SECRET",
    r#"{"a":"kept","SECRET@example.com":{"b":"to\u0020SECRET\u0040example.com"}}"#,
];

#[test]
fn no_planted_secret_is_in_the_bytes_of_any_output_or_rejected_record() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    for (number, carrier) in CARRIERS.iter().cycle().take(4 * CARRIERS.len()).enumerate() {
        let letters = ["password", "api_key"][number % 2].chars();
        let key: String =
            letters.map(|letter| if random.bool() { letter.to_ascii_uppercase() } else { letter }).collect();
        let secret: String =
            "zq9x".chars().chain(std::iter::repeat_with(|| random.alphanumeric()).take(number % 40)).collect();
        let text = carrier.replace("BYTES", &json!(format!("{key}={secret}").as_bytes()).to_string());
        scratch.write(&format!("in/{number}.log"), text.replace("KEY", &key).replace("SECRET", &secret) + "\n");
    }
    let server = Recorder::new(|request, bodies: &mut Vec<Vec<u8>>| {
        let body =
            snap::raw::Decoder::new().decompress_vec(request.body).ok().filter(|_| request.target.contains("loki"));
        bodies.push(body.unwrap_or_else(|| request.body.to_vec()));
        match &request.target[..5] {
            "/_bul" => reply(200, r#"{"errors":false}"#),
            "/some" if request.body.windows(4).any(|text| text == b"body") => reply(400, "no"),
            _ => reply(200, ""),
        }
    });
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, address) = (server.url(), socket.local_addr().unwrap());
    let syslog = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        socket.accept().unwrap().0.read_to_end(&mut bytes).map(|_| bytes).unwrap()
    });
    let rules = r"--redact password --redact API_KEY --mask email --mask token --mask 'ORDER-\w+'";
    let run = format!("lograil -N in {rules} -e 'pin (?P<password>\\w+)'");
    let outputs = format!(
        "--to otlp={url} --to loki={url} --loki-metadata password --to elasticsearch={url}/i --to http={url}/some --to syslog=tcp://{address}"
    );
    let shipped = scratch.run(&format!("{run} --state-dir state {outputs}"));
    let mut seen = vec![
        shipped.stderr.into_bytes(),
        syslog.join().unwrap(),
        scratch.read("state/rejected.jsonl").into(),
        server.kept().concat(),
    ];
    let shown = [
        "-o raw",
        "-o json",
        "-o pretty",
        "-o csv",
        "--patterns",
        "--describe",
        "--line {_raw}",
        "-m kept -C 1",
        "--sql 'SELECT _raw, password FROM logs'",
    ];
    for flags in shown {
        seen.push(scratch.shell(&format!("{run} {flags} 2>&1")).into());
    }
    // With no pattern to extract, JSON takes its short way.
    seen.push(scratch.shell(&format!("lograil -N in {rules} -x pin -o raw")).into());
    for (index, bytes) in seen.iter().enumerate() {
        let text = String::from_utf8_lossy(bytes);
        let leak = ["zq9x", "122,113,57,120"].iter().find_map(|secret| text.find(secret));
        assert_eq!(leak.map(|at| &text[text.floor_char_boundary(at.saturating_sub(90))..at]), None, "output {index}");
    }
    for number in 0..CARRIERS.len() {
        let text = scratch.shell(&format!("lograil -N in/{number}.log {rules} -o raw"));
        assert!(text.contains("kept"), "{text}");
    }
}

#[test]
fn what_is_no_secret_stays_as_it_was() {
    let cases = [
        (
            r#"{"Password":{"a":[1]},"n":1,"password_hint":"x","user":{"id":7},"id":8}"#,
            r#"{"Password":"REDACTED","n":1,"password_hint":"x","user":{"id":"REDACTED"},"id":8}"#,
        ),
        (r#"{"msg":"enter your password:","next":"wrong password"}"#, ""),
        (r#"msg="enter your password:" a=1 password= b=2"#, ""),
        (r#"msg="got password=a" b=2"#, r#"msg="got password=REDACTED" b=2"#),
        ("GET /a?password=x&b=1 200", "GET /a?password=REDACTED&b=1 200"),
        (
            r#"{"card":4111111111111111,"ts":1769853600000000000,"f":0.4111111111111111}"#,
            r#"{"card":"REDACTED","ts":1769853600000000000,"f":0.4111111111111111}"#,
        ),
        ("paid 12 5500-0000-0000-0004 35, not 4111 1111 1111 1112", "paid 12 REDACTED 35, not 4111 1111 1111 1112"),
        (
            "10.1.2.3:80 [2001:db8::1]:443 addr:fe80::1 ::ffff:10.0.0.1.",
            "REDACTED:80 [REDACTED]:443 addr:REDACTED REDACTED.",
        ),
        ("at 12:30:45 in std::fmt, 1.3.6.1.4.1.9, 999.1.1.1, 00:1a:2b:3c:4d:5e, react@18.2", ""),
    ];
    for (line, expected) in cases {
        let ended = piped(line, "lograil -o raw --redact password --redact user.id --mask card --mask ip --mask email");
        assert_eq!(ended.success().trim_end(), if expected.is_empty() { line } else { expected });
    }
    let access = r#"10.0.0.1 - bob [31/Jan/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 5"#;
    let record = piped(access, "lograil -o json --redact user --mask ip").json().remove(0);
    assert_eq!(
        (&record["status"], &record["message"]),
        (&json!(200), &json!(access.replace("bob", "REDACTED").replace("10.0.0.1", "REDACTED")))
    );
    assert_eq!(
        piped("password=a\n", "lograil --redact password -m =a").success(),
        "",
        "a filter must not reveal a value"
    );
    piped("", "lograil --mask 'a*'").ends_with(64, "matches empty text");
    piped("", "lograil --mask email,ip").ends_with(64, "give each mask by itself");
    piped("", "lograil --redact password,token").ends_with(64, "give each key by itself");
}

#[test]
fn a_value_is_found_behind_escapes_and_prose_is_left_alone() {
    let cases = [
        (r"a \x224111111111111111\x22 \x2210.0.0.1\x22", r"a \x22REDACTED\x22 \x22REDACTED\x22"),
        ("/?c=x%204111%201111%201111%201111&d=%3d4111111111111111", "/?c=x%20REDACTED&d=%3dREDACTED"),
        (r#"{"url":"/?a=%22fe80%3A%3A1%22"}"#, r#"{"url":"/?a=%22REDACTED%22"}"#),
        (r"a {\x22password\x22:\x22x\x22,\x22b\x22:1}", r"a {\x22password\x22:\x22REDACTED\x22,\x22b\x22:1}"),
        ("ERROR login failed password:[x] user bob", "ERROR login failed password:REDACTED"),
        (r#"cmd="run --password x" b=1"#, r#"cmd="run --password REDACTED" b=1"#),
        ("got Basic dXNlcjpwYXNz and basic YWRtaW46cHc= and Bearer abc123", "got REDACTED and REDACTED and REDACTED"),
        (
            "db://a[1:x@h db://[a]:x@h http://[::1]:80/@b",
            "db://a[1:REDACTED@h db://[a]:REDACTED@h http://[REDACTED]:80/@b",
        ),
        (r#"{"t":"10:00:00","a":"1:2:3:4:5:6:7:8"}"#, r#"{"t":"10:00:00","a":"REDACTED"}"#),
        (r#"{"t":"10:00:00","a":"a:b:c:d:e:f:1.2.3.4"}"#, r#"{"t":"10:00:00","a":"REDACTED"}"#),
        ("ssh://git@[2001:db8::1]/repo@v1", "ssh://git@[REDACTED]/repo@v1"),
        (r#"{"peers":"redis://a:6379,redis://u:p@ssw0rd@b"}"#, r#"{"peers":"redis://a:REDACTED@b"}"#),
        ("Basic authentication failed in Visual Basic 2019 for the bearer of http://a:80/@b", ""),
        (
            "run --password --verbose at 100% of <password> and more",
            "run --password --verbose at 100% of <password>REDACTED",
        ),
    ];
    for (line, expected) in cases {
        let ended = piped(line, "lograil -o raw --redact password --mask card --mask ip --mask token");
        assert_eq!(ended.success().trim_end(), if expected.is_empty() { line } else { expected });
    }
    let yaml = "START\ndb:\n  password: >-\n    a\n    b\n  user: ann\npassword:\n  c\nport: 1\n";
    assert_eq!(
        piped(yaml, "lograil -o raw --multiline ^START --redact password").success(),
        "START\ndb:\n  password: >-\n    REDACTED\n  user: ann\npassword:\n  REDACTED\nport: 1\n"
    );
}

#[test]
fn a_record_keeps_its_other_fields_whatever_its_format() {
    let haproxy = r#"192.0.2.1:5 [04/Mar/2026:10:00:00.123] fe be/s1 0/0/1/20/21 503 120 - - ---- 1/1/0/0/0 0/0 "GET /a HTTP/1.1""#;
    let access = r#"shop.example:443 192.0.2.1 - - [31/Jan/2026:10:00:00 +0000] "GET /a HTTP/1.1" 503 120"#;
    for line in [haproxy, access] {
        for flags in ["--mask ip", "--redact client", "--redact bytes", "--redact status"] {
            let record = piped(line, &format!("lograil -o json {flags}")).json().remove(0);
            let hidden = flags.strip_prefix("--redact ").unwrap_or("client");
            assert_eq!((&record["path"], &record[hidden]), (&json!("/a"), &json!("REDACTED")), "{flags}: {record}");
        }
    }
    let table = "user,note,status\nann,password=x,200\nbob,\"{\"\"password\"\":\"\"x\"\"}\",404\n";
    for flags in ["", "--format csv"] {
        let ended =
            piped(table, &format!("lograil --redact password -o csv {flags} --sql 'SELECT user, status FROM logs'"));
        assert_eq!(ended.success(), "user,status\nann,200\nbob,404\n", "{flags}");
    }
}

#[test]
fn json_values_of_any_length_are_replaced_without_touching_their_neighbours() {
    let (mut log, mut expected) = (String::new(), String::new());
    for (first, second) in (0..14).flat_map(|first| (0..14).map(move |second| (first, second))) {
        let record = |one: &str, other: &str| {
            format!("{{\"Token\":\"{one}\",\"é\":{first},\"in\":{{\"pin\":\"{other}\"}}}}\n{{\"n\":{second}}}\n")
        };
        log += &record(&"ü".repeat(first), &"y".repeat(second));
        expected += &record("REDACTED", "REDACTED");
    }
    for flags in ["-o raw", "-o json", "-o raw -x 'ü|y'"] {
        assert_eq!(piped(&log, &format!("lograil --redact token --redact pin {flags}")).success(), expected, "{flags}");
    }
}

/// If each key looked at the rest of its line, this would take minutes.
#[test]
fn a_long_line_of_pairs_is_cleaned_in_one_pass() {
    let scratch = Scratch::new();
    for pair in ["password='x'", "&password=x", r#""password:x" "#, r#""password=x","#, r#""password:[x" "#] {
        scratch.write("a.log", format!("got {}\n", pair.repeat(70_000)));
        let cleaned = scratch.shell("lograil -N a.log --redact password -o raw");
        assert!(cleaned.starts_with("got ") && cleaned.contains("REDACTED") && !cleaned.contains('x'), "{pair}");
    }
}
