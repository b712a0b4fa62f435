//! Lines in the shapes that common programs write, read with no flags. The lines are made up.

use crate::support::receiver::Receiver;
use crate::support::{Scratch, piped};
use serde_json::{Value, json};

/// Each is from 10:20:30 UTC on 4 March 2025, and says `slow`. The level follows it.
const KEYED: &[(&str, &str)] = &[
    (r#"{"@t":"2025-03-04T10:20:30.0000000Z","@mt":"slow","@l":"Warning"}"#, "warn"),
    (r#"{"@t":"2025-03-04T10:20:30Z","@m":"slow","@mt":"{What}"}"#, "info"),
    (
        r#"{"Timestamp":"2025-03-04T11:20:30+01:00","LogLevel":"Critical","Message":"slow","State":{"Message":"no"}}"#,
        "fatal",
    ),
    (r#"{"instant":{"epochSecond":1741083630,"nanoOfSecond":0},"level":"ERROR","message":"slow"}"#, "error"),
    (r#"{"timeMillis":1741083630000,"level":"DEBUG","message":"slow"}"#, "debug"),
    (r#"{"asctime":"2025-03-04 10:20:30,000","level":40,"levelname":"ERROR","message":"slow"}"#, "error"),
    (r#"{"created":1741083630.0,"levelname":"WARNING","msg":"slow"}"#, "warn"),
    (r#"{"event":"slow","log_level":"info","timeStamp":"2025-03-04T10:20:30Z"}"#, "info"),
    (
        r#"{"text":"x","record":{"level":{"name":"SUCCESS"},"message":"slow","time":{"timestamp":1741083630.0}}}"#,
        "info",
    ),
    (r#"{"timestamp":"2025-03-04T10:20:30Z","level":"TRACE","fields":{"message":"slow"}}"#, "trace"),
    (r#"{"t":{"$date":"2025-03-04T10:20:30.000+00:00"},"s":"D2","c":"NETWORK","ctx":"c","msg":"slow"}"#, "debug"),
    (r#"{"version":"1.1","short_message":"slow","timestamp":1741083630.0,"level":4}"#, "warn"),
    (r#"{"severity":"ERROR","jsonPayload":{"message":"slow"},"timestamp":{"seconds":1741083630}}"#, "error"),
    (r#"{"timeUnixNano":"1741083630000000000","severityNumber":13,"body":{"stringValue":"slow"}}"#, "warn"),
    (
        r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":"1741083630000000000","severityText":"INFO","body":{"stringValue":"slow"}}]}]}]}"#,
        "info",
    ),
    (r#"{"__REALTIME_TIMESTAMP":"1741083630000000","PRIORITY":"2","MESSAGE":[115,108,111,119]}"#, "fatal"),
    (r#"{"L":"ERROR","T":"2025-03-04T10:20:30Z","M":"slow"}"#, "error"),
    (r#"{"time":"2025-03-04T10:20:30Z","level":"WARN+2","msg":"slow"}"#, "warn"),
    (
        r#"{"message":"slow","level":400,"level_name":"ERROR","datetime":{"date":"2025-03-04 11:20:30.000000","timezone":"Europe/Paris"}}"#,
        "error",
    ),
    ("logger=db t=2025-03-04T10:20:30+0000 lvl=eror msg=slow", "error"),
    (r#"<189>date=2025-03-04 time=13:20:30 tz="+0300" level="alert" msg="slow""#, "fatal"),
    (r#"2025-03-04T10:20:30Z {"level":"info","msg":"slow","time":"2020-01-01 00:00:00"}"#, "info"),
    (
        r#"[pod/web-1/app] 2025-03-04T10:20:31Z {"timestamp":"2025-03-04T10:20:30Z","level":"warn","msg":"slow"}"#,
        "warn",
    ),
    (
        r#"<14>Jan  1 00:00:00 box app[7]: {"timestamp":"2025-03-04 10:20:30","severity":"ERROR","message":"slow"}"#,
        "error",
    ),
    ("0|shop  | ts=2025-03-04T10:20:30Z level=debug msg=slow", "debug"),
    ("web-1  | \x1b[2mts=\x1b[0m2025-03-04T10:20:30Z \x1b[31mlevel\x1b[0m=error msg=slow", "error"),
];

/// Each has the name of its format, if one reads it alone, and the fields that it gives. A `message` of `*` is the line.
const PARSED: &[(&str, &str, &str)] = &[
    (
        "access",
        r#"192.0.2.1 - ann b [04/Mar/2025:10:20:30 +0000] "GET /a?b=c HTTP/1.1" 502 12 "-" "cu\"rl" "198.51.100.1, ::1" rt=0.5 level=debug"#,
        r#"{"client":"192.0.2.1","user":"ann b","timestamp":"04/Mar/2025:10:20:30 +0000","method":"GET","path":"/a","query":"b=c","protocol":"HTTP/1.1","status":502,"bytes":12,"agent":"cu\\\"rl","forwarded_for":"198.51.100.1, ::1","message":"*","rt":0.5,"level":"debug"}"#,
    ),
    (
        "access",
        r#"shop.example:443 2001:db8::1 - - [04/Mar/2025:10:20:30 +0000] "\x16\x03" 400 -"#,
        r#"{"vhost":"shop.example:443","client":"2001:db8::1","timestamp":"04/Mar/2025:10:20:30 +0000","request":"\\x16\\x03","status":400,"message":"*"}"#,
    ),
    (
        "nginx-error",
        r#"2025/03/04 10:20:30 [error] 7#8: *9 open() "/x, client: 6.6.6.6" failed, client: 192.0.2.1, server: , request: "GET /x HTTP/1.1", host: "shop""#,
        r#"{"timestamp":"2025/03/04 10:20:30","level":"error","pid":7,"tid":8,"connection":9,"client":"192.0.2.1","server":"","method":"GET","path":"/x","protocol":"HTTP/1.1","host":"shop","message":"*"}"#,
    ),
    (
        "apache-error",
        "[Tue Mar 04 10:20:30.000000 2025] [proxy:warn] [pid 7:tid 8] (111)Refused: [client 192.0.2.1:5] AH00957: failed",
        r#"{"timestamp":"Tue Mar 04 10:20:30.000000 2025","module":"proxy","level":"warn","pid":7,"tid":8,"client":"192.0.2.1","client_port":5,"code":"AH00957","message":"*"}"#,
    ),
    (
        "haproxy",
        r#"192.0.2.1:5 [04/Mar/2025:10:20:30.000] fe~ be/s1 0/1/-1/3/+4 503 +120 - - SC-- 1/2/3/4/0 5/6 {shop} "GET /a HTTP/1.1""#,
        r#"{"client":"192.0.2.1","client_port":5,"timestamp":"04/Mar/2025:10:20:30.000","frontend":"fe~","backend":"be","server":"s1","request_ms":0,"queue_ms":1,"connect_ms":-1,"response_ms":3,"total_ms":4,"status":503,"bytes":120,"termination":"SC--","connections":1,"frontend_connections":2,"backend_connections":3,"server_connections":4,"retries":0,"server_queue":5,"backend_queue":6,"request_headers":"shop","method":"GET","path":"/a","protocol":"HTTP/1.1","message":"*"}"#,
    ),
    (
        "haproxy",
        "192.0.2.1:5 [04/Mar/2025:10:20:30.000] fe be/s1 0/1/2 99 -- 1/2/3/4/0 5/6",
        r#"{"client":"192.0.2.1","client_port":5,"timestamp":"04/Mar/2025:10:20:30.000","frontend":"fe","backend":"be","server":"s1","queue_ms":0,"connect_ms":1,"total_ms":2,"bytes":99,"termination":"--","connections":1,"frontend_connections":2,"backend_connections":3,"server_connections":4,"retries":0,"server_queue":5,"backend_queue":6,"message":"*"}"#,
    ),
    (
        "envoy",
        r#"[2025-03-04T10:20:30.000Z] "GET /a HTTP/2" 503 UF 0 91 20 - "192.0.2.1" "curl" "id" "shop" "192.0.2.9:80""#,
        r#"{"timestamp":"2025-03-04T10:20:30.000Z","method":"GET","path":"/a","protocol":"HTTP/2","status":503,"flags":"UF","received_bytes":0,"bytes":91,"duration_ms":20,"forwarded_for":"192.0.2.1","agent":"curl","request_id":"id","authority":"shop","upstream":"192.0.2.9:80","message":"*"}"#,
    ),
    (
        "envoy",
        r#"[2025-03-04T10:20:30.000Z] "GET /a HTTP/2" 200 - via_upstream - "-" 0 5 4 3 "-" "curl" "id" "shop" "192.0.2.9:80" out|80 - - 192.0.2.1:5 - default"#,
        r#"{"timestamp":"2025-03-04T10:20:30.000Z","method":"GET","path":"/a","protocol":"HTTP/2","status":200,"details":"via_upstream","received_bytes":0,"bytes":5,"duration_ms":4,"upstream_ms":3,"agent":"curl","request_id":"id","authority":"shop","upstream":"192.0.2.9:80","upstream_cluster":"out|80","client":"192.0.2.1","client_port":5,"route":"default","message":"*"}"#,
    ),
    (
        "aws-elb",
        r#"h2 2025-03-04T10:20:30.000000Z app/lb/1 192.0.2.1:5 - -1 -1 -1 502 - 34 366 "GET https://shop:443/a HTTP/2.0" "curl" - - arn:x"#,
        r#"{"type":"h2","timestamp":"2025-03-04T10:20:30.000000Z","elb":"app/lb/1","client":"192.0.2.1","client_port":5,"request_processing_time":-1,"target_processing_time":-1,"response_processing_time":-1,"elb_status_code":502,"received_bytes":34,"sent_bytes":366,"method":"GET","path":"https://shop:443/a","protocol":"HTTP/2.0","status":502,"agent":"curl","target_group_arn":"arn:x","message":"*"}"#,
    ),
    (
        "aws-elb",
        "tls 2.0 2025-03-04T10:20:30 net/lb/1 g3 192.0.2.1:5 192.0.2.9:443 5 2 98 246 -",
        r#"{"type":"tls","version":"2.0","timestamp":"2025-03-04T10:20:30","elb":"net/lb/1","listener":"g3","client":"192.0.2.1","client_port":5,"destination":"192.0.2.9","destination_port":443,"connection_time":5,"tls_handshake_time":2,"received_bytes":98,"sent_bytes":246,"message":"*"}"#,
    ),
    (
        "cef",
        r"CEF:0|V|P\|Q|1.0|100|worm found|8|rt=1741083630000 msg=a \= b\nc request=http://x/?a=b spt=5",
        r#"{"vendor":"V","product":"P|Q","version":"1.0","signature":"100","name":"worm found","cef_severity":8,"rt":1741083630000,"msg":"a = b\nc","request":"http://x/?a=b","spt":5,"message":"*"}"#,
    ),
    (
        "json",
        "{\"a\":NaN,\"b\":-Infinity,\"c\":\"Caf\\xC3\\xA9\\xFF\t\",\"d\":,\"e\":[1,],\"f\":\"C:\\new\\dir\",},",
        r#"{"a":"NaN","b":"-Infinity","c":"Café\\xFF\t","d":null,"e":[1],"f":"C:\\new\\dir"}"#,
    ),
    ("json", r#"{"a":{"b":1,"status":50"#, r#"{"a":{"b":1},"_cut":"\"status\":50","_truncated":true}"#),
    ("json", r#"{"a":"xx{"a":"yy"}"#, r#"{"message":"*"}"#),
    ("logfmt", "a='fan 1, 2' b=it's c=3", r#"{"a":"fan 1, 2","b":"it's","c":3}"#),
    (
        "",
        "rule=5 moving over to=alerting msg=it broke",
        r#"{"rule":5,"to":"alerting","msg":"it broke","_stray":"moving over"}"#,
    ),
    (
        "",
        r#"saved "x y=1" Order(id=1, n=2) user=ann, tags=[a b] took=5"#,
        r#"{"message":"*","user":"ann","tags":"[a b]","took":5}"#,
    ),
    ("", r#"got reply {"message":"no","n":{"m":1}}"#, r#"{"message":"*","n":{"m":1}}"#),
    (
        "json",
        r#"shop web-5d9-x2 app {"msg":"up","pod":"other"}"#,
        r#"{"namespace":"shop","pod":"web-5d9-x2","container":"app","msg":"up","inner_pod":"other"}"#,
    ),
    ("", "a=1, b=x, a=2", r#"{"a":1,"b":"x","message":"*"}"#),
    ("logfmt", "msg=retry peer=a peer=b", r#"{"msg":"retry","peer":"a","_repeated":"peer=b"}"#),
    (
        "",
        "type=USER msg=audit(1.0:4): msg='acct=\"root\" res=no'",
        r#"{"type":"USER","msg":"audit(1.0:4):","acct":"root","res":"no","_repeated":"msg=acct=\"root\" res=no"}"#,
    ),
    ("", "1F: to=<a@b>, status=sent (250 OK)", r#"{"message":"*","to":"<a@b>","status":"sent"}"#),
    ("", "db_1   | ready", r#"{"container":"db_1","message":"*"}"#),
    (
        "syslog",
        "<14>Mar  4 10:20:30 box app: no route host=db1",
        r#"{"facility":"user","severity":"info","timestamp":"Mar  4 10:20:30","host":"box","app":"app","message":"no route host=db1","inner_host":"db1"}"#,
    ),
    (
        "syslog",
        "<187>4411: sw-hall: 000012: *Mar  4 10:20:30.833 UTC: %LINK-3-UPDOWN: down",
        r#"{"facility":"local7","severity":"err","sequence":4411,"host":"sw-hall","message_number":12,"timestamp":"Mar  4 10:20:30.833 UTC","app":"%LINK-3-UPDOWN","message":"down"}"#,
    ),
    (
        "syslog",
        "<164>Mar 04 2025 10:20:30 fw : %ASA-4-106023: Deny",
        r#"{"facility":"local4","severity":"warning","timestamp":"Mar 04 2025 10:20:30","host":"fw","app":"%ASA-4-106023","message":"Deny"}"#,
    ),
    (
        "syslog",
        "<189>: 2025 Mar  4 10:20:30 UTC: %ETHPORT-5-IF_UP: up",
        r#"{"facility":"local7","severity":"notice","timestamp":"2025 Mar  4 10:20:30 UTC","app":"%ETHPORT-5-IF_UP","message":"up"}"#,
    ),
    (
        "syslog",
        "<14>Mar  4 10:20:30 ap@1 0200aabb,U6-6.6+1: hostapd[685]: joined",
        r#"{"facility":"user","severity":"info","timestamp":"Mar  4 10:20:30","host":"ap@1","device":"0200aabb,U6-6.6+1","app":"hostapd","pid":685,"message":"joined"}"#,
    ),
    (
        "syslog",
        "<11>1 2025-03-04T10:20:30Z db - 412 cannot open",
        r#"{"facility":"user","severity":"err","timestamp":"2025-03-04T10:20:30Z","host":"db","pid":412,"message":"cannot open"}"#,
    ),
    (
        "syslog",
        r#"<14>1 - web app - - [origin ip="1" v="x" ip="2"] up"#,
        r#"{"facility":"user","severity":"info","host":"web","app":"app","sd":{"origin":{"ip":["1","2"],"v":"x"}},"message":"up"}"#,
    ),
];

fn all_lines() -> impl Iterator<Item = &'static str> + Clone {
    KEYED.iter().map(|(line, _)| *line).chain(PARSED.iter().map(|(_, line, _)| *line))
}

fn text_of(lines: impl Iterator<Item = impl AsRef<str>>) -> String {
    lines.map(|line| format!("{}\n", line.as_ref())).collect()
}

#[test]
fn each_library_has_its_time_level_and_message_found_also_after_a_query_has_edited_its_record() {
    // The second round finds the keys that the first has worked out for each layout.
    let log = text_of(KEYED.iter().map(|(line, _)| line)).repeat(3);
    let query = "--sql \"SELECT to_char(_time, '%F %T'), _level, _message FROM logs\"";
    let expected = text_of(KEYED.iter().map(|(_, level)| format!("2025-03-04 10:20:30\t{level}\tslow")));
    assert_eq!(piped(&log, &format!("lograil -o raw {query}")).success(), expected.repeat(3));
    for flags in ["", "--sql 'SELECT * EXCEPT (other) FROM logs'"] {
        let receiver = Receiver::new();
        piped(&log, &format!("lograil {flags} {} --max-in-flight 1", receiver.flag())).success();
        assert_eq!(receiver.records().len(), 3 * KEYED.len());
        for (received, (line, level)) in receiver.records().iter().zip(KEYED.iter().cycle()) {
            let severity = 1 + 4 * ["trace", "debug", "info", "warn", "error", "fatal"]
                .iter()
                .position(|name| name == level)
                .unwrap();
            let found = (received.record.time_unix_nano, received.record.severity_number, received.body());
            assert_eq!(found, (1_741_083_630_000_000_000, severity as i32, json!("slow")), "{line} {flags}");
        }
    }
}

#[test]
fn a_common_word_as_a_key_gives_no_time_or_level_unless_its_value_and_its_neighbours_fit() {
    let lines = [
        r#"{"t":123456789,"s":"E","l":"ERROR","at":"start","priority":"1","start_time":"2020-01-01T00:00:00Z"}"#,
        r#"{"Level":"gold","level":3,"date":"2020-01-01","event":{"kind":"x"}}"#,
        r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":"1741083630000000000"},{"severityText":"INFO"}]}]}]}"#,
        "set the level=debug time=2020-01-01T00:00:00Z",
    ];
    for flags in ["", "--sql 'SELECT * EXCEPT (other) FROM logs'"] {
        let receiver = Receiver::new();
        piped(lines.join("\n"), &format!("lograil {flags} {}", receiver.flag())).success();
        let found: Vec<_> =
            receiver.records().iter().map(|one| (one.record.time_unix_nano, one.record.severity_number)).collect();
        assert_eq!(found, [(0, 0); 4], "{flags}");
    }
}

#[test]
fn a_named_key_wins_over_the_usual_ones_and_a_source_with_no_times_names_the_flag() {
    let log = r#"{"time":"2020-01-01T00:00:00Z","meta":{"at":1741083630},"sev":"W","level":"info","what":"slow","msg":"no"}
{"time":"2021-01-01T00:00:00Z","level":"info","msg":"usual"}
started meta.at=1741083631 sev=error"#;
    let flags = "--time-field meta.at --level-field sev --message-field what";
    let found = piped(
        log,
        &format!("lograil {flags} -o raw --sql \"SELECT to_char(_time, '%F %T'), _level, _message FROM logs\""),
    );
    let expected = "2025-03-04 10:20:30\twarn\tslow\n2021-01-01 00:00:00\tinfo\tusual\n2025-03-04 10:20:31\terror\tstarted meta.at=1741083631 sev=error\n";
    assert_eq!(found.success(), expected);
    piped(r#"{"meta":{"at":1741083630}}"#, "lograil --since 1h").ends_with(0, "--time-field");
    piped("", "lograil --level-field ''").ends_with(64, "--level-field: the key is empty");
}

#[test]
fn each_format_gives_its_fields_under_auto_and_under_its_own_name() {
    let expected =
        |line: &str, fields: &str| fields.replace(r#""message":"*""#, &format!(r#""message":{}"#, json!(line)));
    let found = piped(text_of(PARSED.iter().map(|(_, line, _)| line)), "lograil -o json");
    assert_eq!(found.success().lines().count(), PARSED.len());
    for (found, (format, line, fields)) in found.success().lines().zip(PARSED) {
        assert_eq!(found, expected(line, fields));
        if !format.is_empty() {
            assert_eq!(piped(line, &format!("lograil -o json --format {format}")).success().trim_end(), found);
        }
    }
    let access = PARSED[0].1;
    assert_eq!(piped(access, "lograil -o json --format haproxy").json(), [json!({"message": access})]);
    assert_eq!(piped(access, "lograil -o pretty").success().trim_end(), access);
}

#[test]
fn dockers_attributes_are_fields_of_each_record() {
    let line = |log: &str, tag: &str| json!({"log": log, "stream": "stdout", "attrs": {"tag": tag}, "time": "2025-03-04T10:20:30Z"});
    let log =
        text_of([line("rea", "web"), line("dy\n", "web"), line("{\"n\":1}\n", "db")].iter().map(Value::to_string));
    let expected = [json!({"attrs": {"tag": "web"}, "message": "ready"}), json!({"attrs": {"tag": "db"}, "n": 1})];
    assert_eq!(piped(&log, "lograil -o json").json(), expected);
    assert_eq!(piped(&log, "lograil -o json --sql 'SELECT * FROM logs LIMIT 5'").json(), expected);
    assert_eq!(piped(log.repeat(5000), "lograil -o raw --where \"attrs.tag = 'db'\"").success().lines().count(), 5000);
    // Past the most that a source can have, a line stays in its wrapper.
    let many = piped(text_of((0..300).map(|tag| line("x\n", &tag.to_string()).to_string())), "lograil -o json").json();
    assert!(many.iter().map(|record| record["attrs"]["tag"].as_str().unwrap().parse::<usize>().unwrap()).eq(0..300));
}

#[test]
fn colour_codes_hide_no_match_and_stay_in_the_raw_line() {
    let (scratch, coloured) =
        (Scratch::new(), "\x1b[2m10:20:30\x1b[0m \x1b[31mERROR\x1b[0m \x1b[1mcart\x1b[0m: no item\n");
    scratch.write("a.log", "plain\n".repeat(5000) + coloured + "plain\n");
    for flags in ["-m '^10:20:30 ERROR cart'", r"-m '\x1b\[31m'", "-x plain", "--where \"message LIKE '%ERROR cart%'\""]
    {
        assert_eq!(scratch.shell(&format!("lograil --no-follow a.log -o raw {flags}")), coloured, "{flags}");
    }
    assert!(!scratch.shell("lograil --no-follow a.log -o raw -x 'ERROR cart'").contains("item"));
    assert_eq!(scratch.shell("lograil --no-follow a.log -o csv -e 'ERROR (?<module>\\w+)'"), "module\ncart\n");
}

/// The samples, each with a few bytes changed, and some of them cut short.
fn damaged_lines(count: usize) -> String {
    let (mut random, lines) = (fastrand::Rng::with_seed(1), all_lines().collect::<Vec<_>>());
    text_of((0..count).map(|_| {
        let mut line = lines[random.usize(..lines.len())].to_owned();
        for _ in 0..random.u8(..3) {
            let start = line.floor_char_boundary(random.usize(..=line.len()));
            let end = line.floor_char_boundary(start + if random.u8(..8) == 0 { 200 } else { random.usize(..3) });
            line.replace_range(
                start..end,
                random.choice(["", " ", "\"", "\\", "=", "|", "é", "[", "}", "\x1b[0m", "'"]).unwrap(),
            );
        }
        line
    }))
}

#[test]
fn ruling_lines_out_by_substring_never_changes_what_any_format_gives() {
    let scratch = Scratch::new();
    scratch.write("a.log", damaged_lines(6000));
    scratch
        .write("b.csv", "n,note,status\n".to_owned() + &"1,\"say \"\"worm\"\"\",502\n2,\"P|Q\n\",200\n".repeat(3000));
    scratch.write("c.log", "#Fields: n note\n".to_owned() + &"1 worm\n2 -\n".repeat(3000));
    let records = crate::support::json_lines(&scratch.shell("lograil --no-follow a.log b.csv c.log -o json"));
    // Each key is searched for with one of its longer values.
    let mut conditions = std::collections::BTreeMap::new();
    for (key, value) in piped(text_of(all_lines()), "lograil -o json")
        .json()
        .iter()
        .chain(records.last())
        .flat_map(|record| record.as_object().unwrap().clone())
    {
        if let Some(value) = value.as_str().filter(|value| value.len() > 2 && !value.contains(['\'', '\n', '\t'])) {
            conditions.entry(key).or_insert_with(|| value.to_owned());
        }
    }
    conditions.extend(
        [("note", "say \"worm\""), ("c", "Café\\xFF\t")].map(|(key, value)| (key.to_owned(), value.to_owned())),
    );
    let conditions = conditions.iter().map(|(key, value)| format!("\"{key}\" = '{value}'"));
    for condition in conditions.chain(["_message = 'slow'".to_owned(), "contains(msg, 'a = b')".to_owned()]) {
        let run = |condition: &str| {
            scratch.write("query", format!("SELECT count(*) FROM logs WHERE {condition}"));
            scratch.shell(r#"lograil --no-follow a.log b.csv c.log -o raw --memory 256KiB --sql "$(cat query)""#)
        };
        // Nothing is pushed down through a function.
        let plain = run(&format!("coalesce(({condition}), false)"));
        assert!(plain != "0\n" && run(&condition) == plain, "{condition}");
    }
}

#[test]
fn a_time_window_keeps_the_records_whose_times_are_in_it_whatever_their_format() {
    let scratch = Scratch::new();
    scratch.write("a.log", damaged_lines(6000));
    let windowed =
        scratch.shell("lograil --no-follow a.log -o json --since 2025-03-04T10:20:30Z --until 2025-03-04T10:20:31Z");
    let condition = "_time >= TIMESTAMP '2025-03-04 10:20:30' AND _time < TIMESTAMP '2025-03-04 10:20:31'";
    assert!(windowed.lines().count() > 2000);
    assert!(windowed == scratch.shell(&format!("lograil --no-follow a.log -o json --where \"{condition}\"")));
}

#[test]
fn a_field_that_a_query_removes_leaves_the_line_that_it_was_taken_from() {
    for (line, key) in [
        (r#"secret - - [04/Mar/2025:10:20:30 +0000] "GET /a HTTP/1.1" 200 1"#, "client"),
        (
            r#"::1 - - [04/Mar/2025:10:20:30 +0000] "GET /a?token=secret HTTP/1.1" 200 1 "http://x/?token=secret" "-""#,
            "token",
        ),
        ("\x1b[1mlogin\x1b[0m \x1b[3muser\x1b[0m=\x1b[0msecret", "user"),
        (r#"login {"form":{"user":"secret"}}"#, "user"),
        (r#"login user="sec\u0072et""#, "user"),
        (r"CEF:0|V|P|1|2|secret\|x|8|src=1", "name"),
        (r#"<13>Mar  4 10:20:30 box app: {"host":"secret"}"#, "host"),
        ("secret-1  | ready", "container"),
        ("level=info msg=login pin=very secret user=ann", "pin"),
        (r#"login failed pin: {"new":"secret"}"#, "pin"),
        (r#"{"user":"ann","card":{"no":secret"#, "card"),
        ("time,user,pin,status\n2025-03-04T10:20:30Z,ann,secret", "pin"),
        ("time,user,pin,status\n2025-03-04T10:20:30Z,Doe, J,secret,200", "pin"),
        ("time,pin,pin\n2025-03-04T10:20:30Z,1,secret", "pin"),
        ("msg=login user=ann user=secret", "user"),
    ] {
        for query in
            [format!("SELECT * EXCEPT ({key}) FROM logs"), format!("SELECT * REPLACE ('x' AS {key}) FROM logs")]
        {
            let ended = piped(line, &format!("lograil -o json --sql \"{query}\""));
            assert!(!ended.success().contains("sec") && ended.json().len() == 1, "{query}: {}", ended.stdout);
        }
    }
    let line = r#"192.0.2.1 - - [04/Mar/2025:10:20:30 +0000] "GET /a HTTP/1.1" 200 200"#;
    let message = |query: &str| piped(line, &format!("lograil -o json --sql '{query}'")).json()[0]["message"].clone();
    assert_eq!(message("SELECT * EXCEPT (bytes) FROM logs"), line.replace("200 200", "200 [removed]"));
    assert_eq!(
        message("SELECT message FROM (SELECT * EXCEPT (client) FROM logs)"),
        line.replace("192.0.2.1", "[removed]")
    );
    for (line, query) in [
        ("paid card=4111 n=5", r"SELECT * REPLACE (regexp_replace(_message, '\d{4}', 'X') AS _message) FROM logs"),
        (
            r#"::1 - - [04/Mar/2025:10:20:30 +0000] "GET /?c=4111 HTTP/1.1" 200 5"#,
            "SELECT * REPLACE (replace(message, '4111', 'X') AS message) FROM logs",
        ),
        ("<13>Mar  5 10:20:30 box app: paid card=4111", "SELECT * EXCEPT (message) FROM logs"),
        (
            r#"::1 - - [04/Mar/2025:10:20:30 +0000] "GET /?card=4111 HTTP/1.1" 200 5"#,
            "SELECT query, bytes FROM (SELECT * EXCEPT (card) FROM logs)",
        ),
    ] {
        let ended = piped(line, &format!("lograil -o json --sql \"{query}\""));
        assert!(!ended.success().contains("4111") && ended.stdout.contains('5'), "{query}: {}", ended.stdout);
    }
    let nested = piped(
        r#"{"fields":{"message":"secret","n":1}}"#,
        "lograil -o json --sql 'SELECT * EXCEPT (_message) FROM logs'",
    );
    assert_eq!(nested.json(), [json!({"fields": {"n": 1}})]);
}

#[test]
fn a_format_is_found_whichever_of_its_first_words_a_line_has() {
    let haproxy = "[04/Mar/2025:10:20:30.000] fe be/s1 0/1/2/3/4 503 99 - - ---- 1/2/3/4/0 5/6";
    let aws = r#"2025-03-04T10:20:30.000000Z lb 192.0.2.1:5 - 1 1 1 503 - 34 366 "GET / HTTP/1.1""#;
    let clients = ["10.0.0.1:5", "2001:db8::1:5", "fe80::1:5", "FD00::1:5", "::1:5", "[::1]:5", "unix:1"];
    let types = ["", "http ", "https ", "h2 ", "grpcs ", "ws ", "wss "];
    let lines: Vec<String> = (clients.iter().map(|client| format!("{client} {haproxy}")))
        .chain(types.iter().map(|kind| format!("{kind}{aws}")))
        .chain(["", " ", "\t"].iter().map(|indent| format!(r#"{indent}{{"status":503,"a":NaN}}"#)))
        .collect();
    let records = piped(&(lines.join("\n") + "\n"), "lograil -o json").json();
    assert_eq!(records.len(), lines.len());
    for (record, line) in records.iter().zip(&lines) {
        assert_eq!(record["status"], 503, "{line}");
    }
}
