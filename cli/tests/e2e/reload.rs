use crate::support::client::{JSON, connect, numbered_request, post, send};
use crate::support::receiver::Receiver;
use crate::support::{Running, Scratch, numbered};
use rustix::process::Signal;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

struct Service {
    scratch: Scratch,
    running: Running,
    reloads: usize,
}

impl Service {
    fn start(scratch: Scratch, config: &str) -> Self {
        scratch.write("c.yaml", config);
        let running = scratch.start("lograil --config c.yaml --admin 0 --drain-timeout 2s");
        running.status();
        Self { scratch, running, reloads: 0 }
    }

    #[track_caller]
    fn reload(&mut self, config: &str) {
        self.scratch.write("c.yaml", config);
        self.running.signal(Signal::HUP);
        self.reloads += 1;
        self.running.says_times("reloaded the config", self.reloads);
    }
}

#[test]
fn reloads_under_load_lose_and_repeat_nothing() {
    for checkpoint in [true, false] {
        let (scratch, of_file, of_port) = (Scratch::new(), Receiver::new(), Receiver::new());
        let config = |round: usize| {
            let rest = |receiver: &Receiver| {
                format!("exclude: never{round}, outputs: {{to: 'otlp={}', checkpoint: {checkpoint}}}", receiver.url())
            };
            format!(
                "pipelines:\n  file: {{inputs: a.log, {}}}\n  port: {{inputs: 'tcp://0', {}}}",
                rest(&of_file),
                rest(&of_port)
            )
        };
        let mut file = scratch.appender("a.log");
        let mut service = Service::start(scratch, &config(0));
        let (mut stream, lines) = (connect(service.running.address("tcp://")), numbered(0..60_000));
        // The pieces end in the middle of lines.
        for (round, piece) in lines.as_bytes().chunks(64 << 10).enumerate() {
            file.write_all(piece).and_then(|()| stream.write_all(piece)).unwrap();
            service.reload(&config(round));
        }
        of_file.gets(0..60_000);
        of_port.gets(0..60_000);
        service.running.reports("/outputs/0/records_delivered", 60_000);
        service.running.stop().success();
    }
}

#[test]
fn a_bad_config_leaves_the_old_one_running() {
    let (scratch, taken) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let config =
        |rest: &str| format!("pipelines:\n  p:\n    inputs: a.log\n    outputs: {{to: stdout, layout: raw}}\n{rest}");
    scratch.write("a.log", "");
    let mut service = Service::start(scratch, &config(""));
    for (number, (rest, message)) in [
        ("    mach: x".to_owned(), "keeping the old config: c.yaml:5:5: there is no key mach"),
        ("    match: (".to_owned(), "5:12: match: regex parse error"),
        ("threads: 7".to_owned(), "threads: it takes a restart"),
        (format!("  q: {{inputs: 'tcp://{}'}}", taken.local_addr().unwrap()), "in use"),
        ("  q: {inputs: a.log, outputs: file=a.log/out}".to_owned(), "a.log/out"),
    ]
    .into_iter()
    .enumerate()
    {
        service.scratch.write("c.yaml", config(&rest));
        service.running.signal(Signal::HUP);
        service.running.says(message);
        service.scratch.append("a.log", numbered(number..number + 1));
        service.running.shows(&numbered(0..number + 1));
    }
    assert_eq!(service.running.status()["reloads"]["failed"], 5);
    service.reload(&config("    match: '7'"));
    service.scratch.append("a.log", numbered(5..10));
    service.running.shows(&(numbered(0..5) + "line 7\n"));
}

#[test]
fn pipelines_and_listeners_come_and_go() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let pipeline = |name: &str, input: &str| {
        format!("pipelines: {{{name}: {{inputs: '{input}', outputs: 'otlp={}'}}}}", receiver.url())
    };
    let mut service = Service::start(scratch, &pipeline("old", "tcp://0"));
    let old_address = service.running.address("tcp://");
    let _open = send(old_address, numbered(0..1000));
    service.reload(&pipeline("new", "otlp://0"));
    receiver.gets(0..1000);
    assert!(TcpStream::connect(old_address).is_err());
    assert_eq!(post(service.running.address("otlp://"), JSON, numbered_request(1000..1010)).status, 200);
    receiver.gets(0..1010);
    service.running.stop().success();
}

#[test]
fn a_named_output_that_is_down_gets_its_backlog_at_a_new_address() {
    for checkpoint in [true, false] {
        let (scratch, down, up) = (Scratch::new(), Receiver::new(), Receiver::new());
        let config = |url: String| {
            format!(
                "pipelines: {{p: {{inputs: [a.log, 'tcp://0'], outputs: {{name: o, to: 'otlp={url}', checkpoint: {checkpoint}}}}}}}"
            )
        };
        scratch.write("a.log", numbered(0..10));
        let mut service = Service::start(scratch, &config(down.url()));
        down.gets(0..10);
        down.answer(503);
        service.scratch.append("a.log", numbered(10..20));
        send(service.running.address("tcp://"), numbered(20..30));
        down.wait_for_requests(2);
        service.reload(&config(up.url()));
        up.gets(10..30);
        service.running.stop().success();
    }
}

#[test]
fn with_the_output_down_a_hangup_and_a_stop_end_the_run_and_the_next_one_delivers() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let config = format!("pipelines: {{p: {{inputs: a.log, outputs: 'otlp={}'}}}}", receiver.answer(503).url());
    scratch.write("a.log", numbered(0..1));
    let Service { scratch, running, .. } = Service::start(scratch, &config);
    receiver.wait_for_requests(1);
    running.signal(Signal::HUP);
    running.stop().success();
    receiver.answer(200);
    scratch.shell("lograil --config c.yaml --no-follow");
    receiver.gets(0..1);
}

#[test]
fn systemd_hears_of_readiness_reloads_and_the_stop_and_its_watchdog_is_fed() {
    let scratch = Scratch::new();
    scratch.write("c.yaml", "pipelines: {p: {inputs: a.log}}");
    let socket = UnixDatagram::bind(scratch.path("notify")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(40))).unwrap();
    let mut messages = std::iter::repeat_with(|| {
        let mut message = [0; 100];
        let len = socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..len]).into_owned()
    });
    let running = scratch.start("NOTIFY_SOCKET=$PWD/notify WATCHDOG_USEC=300000 lograil --config c.yaml");
    assert_eq!(messages.by_ref().take(3).collect::<Vec<_>>(), ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
    let mut news = messages.filter(|message| message != "WATCHDOG=1");
    running.signal(Signal::HUP);
    assert!(news.next().unwrap().starts_with("RELOADING=1\nMONOTONIC_USEC="));
    assert_eq!(news.next().unwrap(), "READY=1");
    running.stop().success();
    assert_eq!(news.next().unwrap(), "STOPPING=1");
}

#[test]
fn a_spool_goes_on_when_its_cap_falls_below_its_size() {
    let receiver = Receiver::new();
    let config =
        |cap| format!("max_spool: {cap}\npipelines: {{a: {{inputs: 'tcp://0', outputs: 'otlp={}'}}}}", receiver.url());
    let mut service = Service::start(Scratch::new(), &config("1GiB"));
    let address = service.running.address("tcp://");
    send(address, numbered(0..50_000));
    receiver.gets(0..50_000);
    service.reload(&config("1MiB"));
    send(address, numbered(50_000..50_001));
    receiver.gets(0..50_001);
}

#[test]
fn spooled_records_that_are_left_without_their_output_are_reported() {
    let (up, down) = (Receiver::new(), Receiver::new());
    let config =
        |outputs: &str| format!("max_spool: 1MiB\npipelines: {{p: {{inputs: 'tcp://0', outputs: [{outputs}]}}}}");
    let only_up = format!("'otlp={}'", up.url());
    let both = format!("{only_up}, {{name: down, to: 'otlp={}'}}", down.answer(503).url());
    let mut service = Service::start(Scratch::new(), &config(&both));
    send(service.running.address("tcp://"), numbered(0..10_000));
    up.gets(0..10_000);
    let spooled = service.running.status()["listeners"][0]["spool_bytes"].clone();
    service.reload(&config(&only_up));
    service.running.signal(Signal::TERM);
    let stderr = service.running.wait().stderr;
    let reports = stderr.lines().filter(|line| line.ends_with("that down never got, since it is no longer an output"));
    assert_eq!(spooled, reports.map(|line| line.split(' ').nth(2).unwrap().parse::<u64>().unwrap()).sum::<u64>());
}

#[test]
fn a_server_that_hangs_keeps_only_its_own_pipeline_from_a_reload() {
    let (scratch, well) = (Scratch::new(), Receiver::new());
    let hung = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = |filter: &str| {
        let (hung, well) = (hung.local_addr().unwrap(), well.url());
        format!(
            "pipelines:\n  p: {{inputs: a.log, outputs: 'otlp=http://{hung}'}}\n  q: {{inputs: b.log, exclude: {filter}, outputs: 'otlp={well}'}}"
        )
    };
    scratch.shell("echo line 0 > a.log; echo line 0 > b.log");
    scratch.write("c.yaml", config("never"));
    let running = scratch.start("lograil --config c.yaml --drain-timeout 1h --admin 0");
    let request = hung.accept().unwrap();
    well.gets(0..1);
    scratch.write("c.yaml", config("dropped"));
    running.signal(Signal::HUP);
    running.says("the reload of the pipeline p is waiting for otlp=");
    scratch.append("b.log", "line 9 dropped\nline 1\n");
    well.gets(0..2);
    drop((request, hung));
    running.says("reloaded the config");
    let pipelines: Vec<_> =
        running.status()["outputs"].as_array().unwrap().iter().map(|output| output["pipeline"].clone()).collect();
    assert_eq!(pipelines, ["p", "q"]);
}
