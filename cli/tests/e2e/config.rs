use crate::support::client::send;
use crate::support::cluster::{Cluster, cri, log_of, page, pod};
use crate::support::receiver::Receiver;
use crate::support::recorder::{Recorder, reply};
use crate::support::{Ended, Scratch, json_lines, numbered};
use serde_json::json;

fn run_config(scratch: &Scratch, config: &str, variables: &str) -> Ended {
    scratch.write("c.yaml", config);
    scratch.run(&format!("{variables} lograil --config c.yaml --no-follow"))
}

#[test]
fn pipelines_have_their_own_options_and_resume_all_but_stdout() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("a.log", numbered(0..20));
    scratch.write("b.log", "{\"team\":1}\n{\"team\":2}\n");
    scratch.write("teams.csv", "id,name\n2,web\n");
    let config = "
threads: 1
pipelines:
  lines:
    inputs: a.log
    exclude: ['1\\d', never]
    outputs:
      - name: collector
        to: otlp=${URL}
        resource: {env: '${STAGE:-prod}'}
  teams:
    inputs: [b.log]
    tables: {teams: teams.csv}
    sql: |
      SELECT name
      FROM logs JOIN teams ON team = id
    outputs:
      - {to: stdout, layout: json}
      - file=out.json
";
    for url in [receiver.url(), format!("{}/v1/logs?moved", receiver.url())] {
        assert_eq!(run_config(&scratch, config, &format!("URL={url}")).json(), [json!({"name": "web"})]);
        receiver.gets(0..10);
        assert_eq!(json_lines(&scratch.read("out.json")).len(), 1);
    }
    assert_eq!(receiver.records()[0].resource["env"], "prod");
    assert!(scratch.path("xdg/lograil/lines/checkpoint").exists());
    run_config(&scratch, config, &format!("STATE_DIRECTORY=$PWD/one:/two URL={}", receiver.url())).success();
    assert!(scratch.path("one/teams/checkpoint").exists());
}

#[test]
fn a_variable_is_only_ever_text() {
    let scratch = Scratch::new();
    let receiver =
        Receiver::judging(|request, _| if request.header("x-key") == Some("@a.log") { 200.into() } else { 400.into() });
    scratch.write("a.log", "a: b #c\n${X}\nother\n");
    let config = format!(
        "pipelines:\n  p:\n    inputs: a.log\n    match:\n      - ${{X}}\n    where: _raw <> '$${{X}}'\n    outputs:\n      - to: otlp={}\n        headers:\n          x-key: ${{KEY}}\n",
        receiver.url()
    );
    run_config(&scratch, &config, "X=$'a: b #c|X|\\noutputs: [stdout]' KEY=@a.log").ends_with(0, "");
    assert_eq!(receiver.records().iter().map(|record| record.body()).collect::<Vec<_>>(), ["a: b #c"]);
}

#[test]
fn a_mistake_is_status_64_with_its_place_and_a_suggestion() {
    let scratch = Scratch::new();
    for (rest, message) in [
        ("    exlude: x", "c.yaml:4:5: there is no key exlude in a pipeline; did you mean exclude?"),
        ("    no-follow: true", "did you mean follow?"),
        (
            "    compress: zstd",
            "4:5: there is no key compress in a pipeline; it belongs in one of a pipeline's outputs",
        ),
        (
            "    format: jsno",
            "4:13: format: \"jsno\" is not one of auto, json, logfmt, cri, docker, syslog, access, nginx-error, apache-error, haproxy, envoy, aws-elb, w3c, csv, tsv, cef, raw, ebpf; did you mean json?",
        ),
        ("    match: [a, '(', b]", "4:16: match: regex parse error"),
        ("    match:", "4:5: match: its value is missing"),
        ("    match: !x", "in quotes"),
        ("    match: *.log", "single quotes"),
        ("    lines: [1]", "4:12: lines: give one value"),
        ("    sort: maybe", "not true or false"),
        ("    sql: SELECT nope(1) FROM logs", "4:10: sql:"),
        ("    sql: SELECT * FROM logs JOIN t ON a = b\n    tables: {t: absent.csv}", "cannot read absent.csv"),
        ("    match: ${UNSET}", "4:12: match: the variable UNSET is not set"),
        ("    match: ${A", "has no }"),
        ("    inputs: b.log", "4:5: inputs is given twice"),
        (
            "    outputs: [stdout, otpl=http://127.0.0.1:1]",
            "4:23: to: there is no output kind \"otpl\"; did you mean otlp?",
        ),
        ("    outputs: [{otlp: x}]", "write to: otlp=TARGET"),
        ("    outputs: [{layout: raw}]", "lacks the key to"),
        ("    outputs: [null, {to: 'otlp=user:s3cret@host'}]", "4:26: to:"),
        ("    outputs: [{to: null, timeout: 1s}]", "4:35: timeout: it is for network outputs"),
        ("  q:\n    inputs: [{source: 'udp://0', max_request: 1k}]", "5:47: max_request: it is for otlp://"),
        ("  q: {}", "4:3: the pipeline q has no inputs"),
        ("  ../q: {inputs: a.log}", "is not a name"),
        ("memory: lots", "4:9: memory: \"lots\" is not a size"),
        ("memory: 1k", "4:9: memory: must be at least"),
        ("\tthreads: 1", "indent with spaces"),
        ("---\nthreads: 1", "a second"),
    ] {
        scratch.write("c.yaml", format!("pipelines:\n  p:\n    inputs: a.log\n{rest}\n"));
        let ended = scratch.run("lograil --config c.yaml --check");
        ended.ends_with(64, message);
        assert!(!ended.stderr.contains("s3cret"));
    }
    let aliases: String = (1..40).map(|level| format!("x-{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    run_config(&scratch, &format!("x-0: &a0 x\n{aliases}"), "").ends_with(64, "larger than 4 MiB");
    run_config(&scratch, &"- ".repeat(100_000), "").ends_with(64, "nested");
    run_config(&scratch, "# nothing\n", "").ends_with(64, "empty");
    scratch.run("lograil --config /dev/zero").ends_with(64, "larger than 4 MiB");
    scratch.run("lograil --config absent.yaml").ends_with(64, "absent.yaml: No such file");
    scratch.write("c.yaml", "pipelines: {p: {inputs: a.log}}");
    scratch.run("lograil --config c.yaml -m x").ends_with(64, "--match: with --config");
}

#[test]
fn a_check_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write("c.yaml", "pipelines: {p: {inputs: [a.log, 'tcp://0'], outputs: file=out.json}}");
    scratch.run("lograil --config c.yaml --check").ends_with(0, "valid");
    assert_eq!(scratch.shell("ls"), "c.yaml\n");
}

#[test]
fn a_config_as_people_save_it_means_the_same() {
    let scratch = Scratch::new();
    scratch.write("a.log", "no\n1.10\n1.1\nNO\n");
    let config = "---\nx-shared: &shared\n  layout: raw\n\nmemory: 16 MB\ndrain_timeout: 1m 30s\npipelines:\n  p:\n    inputs: a.log # mine\n    match:\n    - no\n    - >\n      1.10\n    ignore_case: No\n    outputs:\n    - <<: *shared\n      to: stdout";
    for config in [config.to_owned(), format!("\u{FEFF}{}\r\n\r\n", config.replace('\n', "\r\n"))] {
        assert_eq!(run_config(&scratch, &config, "").success(), "no\n1.10\n");
    }
}

#[test]
fn a_path_is_followed_before_it_exists() {
    let scratch = Scratch::new();
    scratch.write("c.yaml", "admin: 0\npipelines: {p: {inputs: later/a.log, outputs: {to: stdout, layout: raw}}}");
    let running = scratch.start("lograil --config c.yaml");
    running.status();
    scratch.write("later/a.log", numbered(0..20));
    running.shows(&numbered(0..20));
    running.stop().success();
}

#[test]
fn a_printed_config_does_what_its_flags_do() {
    let scratch = Scratch::new();
    scratch.write("a b.log", "{\"n\":1,\"s\":\"it's ${X}\"}\n{\"n\":2,\"s\":\"null\"}\nthree: #3\n");
    scratch.write("t.csv", "n,m\n1,one\n");
    for flags in [
        "'a b.log'",
        "-o raw -i -m NULL -m ': #' -x '^$' -B 1 < 'a b.log'",
        "'a b.log' --where $'s = \\'it\\'\\'s ${X}\\'\\n\\tOR n = 7' -o json --meta off --to stdout --to null",
        "'a b.log' --table t=t.csv --sql 'SELECT m FROM logs JOIN t USING (n)' -o csv --threads 1 --threads 2",
        "'a b.log' --from-start -n 1 --format raw --color always",
        "'a b.log' -o raw --to file=out.log; cat out.log; rm out.log",
        "'a b.log' --state-dir state; ls state; rm -r state",
    ] {
        let (flags, afterwards) = flags.split_once(';').unwrap_or((flags, ":"));
        let direct = scratch.shell(&format!("lograil --no-follow {flags}; {afterwards}"));
        let config = scratch.shell(&format!("lograil --print-config --no-follow {flags}"));
        scratch.write("c.yaml", &config);
        assert_eq!(scratch.shell(&format!("lograil --config c.yaml < 'a b.log'; {afterwards}")), direct, "{config}");
        assert_eq!(scratch.shell("lograil --config c.yaml --print-config"), config);
        assert!(!direct.is_empty() && !scratch.path("xdg").exists());
    }
}

#[test]
fn a_printed_config_holds_no_secret() {
    let scratch = Scratch::new();
    let flags = "otlp://0 --token s3cret --to 'loki=http://me:s3cret@127.0.0.1:1/push?k=s3cret' --header X-Api-Key=s3cret \
        --header X-Env=prod --header Cookie=@absent --to http=http://127.0.0.1:1 --auth bearer=s3cret";
    let config = scratch.shell(&format!("lograil --print-config {flags}"));
    assert!(
        !config.contains("s3cret") && config.contains("X-Env=prod") && config.contains("Cookie=@absent"),
        "{config}"
    );
    scratch.write("c.yaml", &config);
    scratch.write("absent", "x");
    scratch.run("lograil --config c.yaml --check").ends_with(64, "LOGRAIL_SECRET_1 is not set");
    scratch.shell("export LOGRAIL_SECRET_{1..5}=a:b; lograil --config c.yaml --check");
}

/// Each runs with its paths moved into a scratch directory, and its addresses to loopback.
#[test]
fn every_config_in_the_docs_runs() {
    let pages = Scratch::new().shell(&format!("cd {}/..; cat README.md docs/*.md", env!("CARGO_MANIFEST_DIR")));
    let configs: Vec<_> = pages.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(configs.len() >= 2);
    for config in configs {
        let scratch = Scratch::new();
        let server = Recorder::new(|request, _: &mut Vec<()>| {
            let mut reply = reply(
                if request.method == "GET" { 404 } else { 200 },
                if request.target.starts_with("/_bulk") { r#"{"errors":false}"# } else { "" },
            );
            reply.headers.push(("etag", "1".to_owned()));
            reply
        });
        let _cluster = Cluster::new(&scratch, [page(&[pod("web", 1, serde_json::json!({}))], 1, "")]);
        scratch.write(&format!("var/log/{}", log_of("web")), cri("hello"));
        scratch.write("var/log/journal/none", "");
        scratch.write("var/log/app/a.log", "{\"level\":\"error\",\"service\":\"web\",\"status\":500}\n");
        scratch.write("etc/lograil/teams.csv", "service,team\nweb,front\n");
        scratch.write("etc/lograil/token", "s3cret\n");
        let moves = [
            ("/var/", "var/"),
            ("/etc/", "etc/"),
            ("/dev/log", "dev-log"),
            ("admin: 9090", "admin: 0"),
            ("kubernetes: true", "kubernetes: kubeconfig"),
            ("${NODE_NAME}", "n1"),
            ("roll_every: 10m", "roll_every: 10ms"),
        ];
        let mut moved = moves.iter().fold(config.to_owned(), |config, (from, to)| config.replace(from, to));
        for port in [514, 4317, 4318, 8080, 24224] {
            moved = moved.replace(&format!("0.0.0.0:{port}"), "127.0.0.1:0");
        }
        for url in ["http://collector:4318", "http://loki:3100", "http://search:9200", "http://store:9000"] {
            moved = moved.replace(url, &server.url());
        }
        assert_eq!(moved.matches("http://").count(), moved.matches("http://127.0.0.1").count(), "{moved}");
        assert!(!moved.contains("0.0.0.0") && !moved.contains("https://"), "{moved}");
        scratch.write("c.yaml", &moved);
        let running = scratch.start("AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b lograil --config c.yaml --admin 0");
        let has_syslog = moved.contains("tcp://127.0.0.1:0");
        if has_syslog {
            send(running.address("tcp://"), "<11>1 - web app - - - hello\n");
        }
        let has_records = has_syslog || moved.contains("var/log/app") || moved.contains("var/log/pods");
        running.reports("/outputs/0/records_delivered", has_records.into());
        running.stop().success();
    }
}

#[test]
fn the_packaged_config_passes_the_check() {
    let (scratch, config) = (Scratch::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/packaging/lograil.yaml"));
    scratch.run(&format!("OTLP_URL=http://127.0.0.1:1 lograil --check --config {config}")).ends_with(0, "valid");
    assert!(scratch.shell(&format!("lograil --print-config --config {config}")).contains("/var/log/syslog"));
}

#[test]
fn the_docs_name_every_key() {
    let (scratch, page) = (Scratch::new(), include_str!("../../../docs/reference.md"));
    for config in [
        "zzzzzz: 1",
        "pipelines: {p: {zzzzzz: 1}}",
        "pipelines: {p: {inputs: {zzzzzz: 1}}}",
        "pipelines: {p: {outputs: {zzzzzz: 1}}}",
    ] {
        let message = run_config(&scratch, config, "").stderr;
        for key in message.split_once("the keys here are ").unwrap().1.trim().split(", ") {
            assert!(page.contains(&format!("`{key}`")) || page.contains(&format!("`{key}: ")), "{key}");
        }
    }
}

#[test]
fn a_secret_in_an_odd_place_is_not_printed_and_a_variable_names_no_file() {
    let scratch = Scratch::new();
    let config = |output: &str| format!("pipelines:\n  a:\n    inputs: a.log\n    outputs: [{output}]\n");
    scratch.write("c.yaml", config("'http=http://127.0.0.1:1/?a=${HOME}&token=s3cret'"));
    for flags in [
        "--to 'http=http://127.0.0.1:1/?user=a@b.c&token=s3cret'",
        "--to http=http://127.0.0.1:1 --header 'Authorization: Bearer s3cret'",
        "--config c.yaml",
    ] {
        let printed = scratch.shell(&format!("lograil --print-config {flags}"));
        assert!(printed.contains("LOGRAIL_SECRET_1") && !printed.contains("s3cret"), "{printed}");
    }
    scratch.write("c.yaml", config("{to: 'http=http://127.0.0.1:1', headers: '${PAIR}'}"));
    scratch.shell("PAIR=x=@absent lograil --config c.yaml --check");
}
