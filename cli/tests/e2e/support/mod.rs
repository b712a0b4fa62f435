//! A scratch directory, and ways to run lograil in it.

pub(crate) mod client;
pub(crate) mod cluster;
pub(crate) mod receiver;
pub(crate) mod recorder;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// No wait in a test lasts longer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(40);

pub(crate) const LOGRAIL: &str = env!("CARGO_BIN_EXE_lograil");

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool, failure: impl FnOnce() -> String) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting: {}", failure().chars().take(3000).collect::<String>());
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// `line 0`, `line 1`, ..., each with its newline.
pub(crate) fn numbered(numbers: Range<usize>) -> String {
    numbers.map(|number| format!("line {number}\n")).collect()
}

#[track_caller]
pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

pub(crate) fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(text.as_ref(), 1).unwrap()
}

pub(crate) fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Runs a shell command line, in which `lograil` is the program under test, on this input.
pub(crate) fn piped(input: impl AsRef<[u8]>, line: &str) -> Ended {
    let scratch = Scratch::new();
    scratch.write("input", input);
    scratch.run(&format!("{line} < input"))
}

pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn appender(&self, name: &str) -> File {
        File::options().create(true).append(true).open(self.path(name)).unwrap()
    }

    pub(crate) fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.appender(name).write_all(bytes.as_ref()).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Waits until a file of JSON lines has this many, and gives them.
    #[track_caller]
    pub(crate) fn records(&self, name: &str, count: usize) -> Vec<Value> {
        let text = || std::fs::read_to_string(self.path(name)).unwrap_or_default();
        wait_until(|| text().matches('\n').count() >= count, || format!("{name} has {}", text()));
        json_lines(&text())
    }

    /// The snapshot and the deltas in a state directory, end to end.
    pub(crate) fn checkpoints(&self, directory: &str) -> String {
        ["", ".deltas.0", ".deltas.1"].map(|suffix| self.read(&format!("{directory}/checkpoint{suffix}"))).concat()
    }

    /// Runs a shell command that must succeed.
    #[track_caller]
    pub(crate) fn shell(&self, line: &str) -> String {
        self.run(line).success().to_owned()
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        let path = format!("{}:{}", PathBuf::from(LOGRAIL).parent().unwrap().display(), std::env::var("PATH").unwrap());
        // bash replaces itself with the last command, so signals reach lograil.
        command.args(["-c", line]).current_dir(self.0.path()).env("PATH", path).env("TZ", "UTC").env("TERM", "xterm");
        command.env_remove("NO_COLOR").env_remove("LOGRAIL_THREADS").env_remove("NOTIFY_SOCKET");
        // A rescan would find in a few seconds what a missed file event should have shown at once.
        command.env("LOGRAIL_RESCAN", "1h");
        command.env_remove("STATE_DIRECTORY").env("XDG_STATE_HOME", self.path("xdg"));
        std::env::vars()
            .filter(|(name, _)| name.starts_with("OTEL_") || name.starts_with("AWS_"))
            .for_each(|(name, _)| _ = command.env_remove(name));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn start(&self, line: &str) -> Running {
        Running::new(&mut self.command(line))
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> Ended {
        self.start(line).wait()
    }

    /// Starts a command that has one of its streams on a terminal of this width.
    pub(crate) fn start_on_terminal(&self, line: &str, columns: u16, stream: Stream) -> Running {
        let stdout = stream == Stream::Stdout;
        use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
        let name = ptsname(&controller, Vec::new()).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let terminal = rustix::fs::open(&name, flags, rustix::fs::Mode::empty()).unwrap();
        let mut modes = rustix::termios::tcgetattr(&terminal).unwrap();
        modes.make_raw();
        rustix::termios::tcsetattr(&terminal, rustix::termios::OptionalActions::Now, &modes).unwrap();
        rustix::termios::tcsetwinsize(
            &terminal,
            rustix::termios::Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
        let mut command = self.command(line);
        let mut running = Running::new(if stdout { command.stdout(terminal) } else { command.stderr(terminal) });
        *(if stdout { &mut running.stdout } else { &mut running.stderr }) = Capture::of(Some(File::from(controller)));
        running
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    fn of(source: Option<impl Read + Send + 'static>) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = bytes.clone();
        let reader = source.map(|mut source| {
            std::thread::spawn(move || {
                let mut buffer = vec![0; 64 << 10];
                while let Ok(count @ 1..) = source.read(&mut buffer) {
                    shared.lock().unwrap().extend(&buffer[..count]);
                }
            })
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn finish(&mut self) -> String {
        if let Some(reader) = self.reader.take() {
            wait_until(|| reader.is_finished(), || "a process still holds the pipe open".to_owned());
        }
        String::from_utf8(self.bytes.lock().unwrap().clone()).expect("lograil writes only UTF-8")
    }
}

/// Killed when it is dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    pub(crate) fn new(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self { stdout: Capture::of(child.stdout.take()), stderr: Capture::of(child.stderr.take()), child }
    }

    pub(crate) fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Waits until stdout is exactly this.
    #[track_caller]
    pub(crate) fn shows(&self, expected: &str) {
        wait_until(
            || self.stdout() == expected || !expected.starts_with(&self.stdout()),
            || format!("stdout: {:?}\nstderr: {}", self.stdout(), self.stderr.text()),
        );
        assert_eq!(self.stdout(), expected, "{}", self.stderr.text());
    }

    #[track_caller]
    pub(crate) fn shows_among(&self, part: &str) {
        wait_until(
            || self.stdout().contains(part),
            || format!("stderr: {}\nstdout: {:?}", self.stderr.text(), self.stdout()),
        );
    }

    #[track_caller]
    pub(crate) fn says(&self, part: &str) {
        wait_until(|| self.stderr.text().contains(part), || format!("stderr: {}", self.stderr.text()));
    }

    #[track_caller]
    pub(crate) fn says_times(&self, part: &str, times: usize) {
        wait_until(|| self.stderr.text().matches(part).count() >= times, || format!("stderr: {}", self.stderr.text()));
    }

    /// The address that it announces for this listener of port 0, or for `diagnostics`.
    #[track_caller]
    pub(crate) fn address(&self, of: &str) -> SocketAddr {
        let find = || {
            let messages = self.stderr.text();
            let line = messages.split_inclusive('\n').find(|line| line.contains(of) && line.contains(" at "))?;
            line.strip_suffix('\n')?
                .rsplit(' ')
                .next()?
                .trim_start_matches("http://")
                .trim_end_matches('/')
                .parse()
                .ok()
        };
        wait_until(|| find().is_some(), || format!("stderr: {}", self.stderr.text()));
        find().unwrap()
    }

    pub(crate) fn status(&self) -> Value {
        client::get(self.address("diagnostics"), "/status").json()
    }

    /// Waits until the number at this JSON pointer of `/status` is at least `least`.
    #[track_caller]
    pub(crate) fn reports(&self, pointer: &str, least: u64) {
        wait_until(
            || self.status().pointer(pointer).and_then(Value::as_u64) >= Some(least),
            || self.status().to_string(),
        );
    }

    pub(crate) fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.child.id()).into()
    }

    /// A number from a file of `name: number` lines under /proc.
    pub(crate) fn proc_number(&self, file: &str, name: &str) -> u64 {
        let text = fs::read_to_string(self.proc(file)).unwrap();
        text.lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse()
            .unwrap()
    }

    /// Peak resident KiB, less the mapped binary, whose size depends on the build profile.
    pub(crate) fn peak_memory(&self) -> u64 {
        self.proc_number("status", "VmHWM").saturating_sub(self.proc_number("status", "RssFile"))
    }

    /// Waits until it has read at least `bytes` and has stopped reading.
    pub(crate) fn wait_for_stall(&self, bytes: u64) {
        let mut history = Vec::new();
        let has_stalled = || {
            history.push(self.proc_number("io", "rchar"));
            history.last_chunk::<40>().is_some_and(|recent| recent[0] >= bytes && recent[39] - recent[0] < 20_000)
        };
        wait_until(has_stalled, || "it keeps reading".to_owned());
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Freezes it while `change` runs.
    pub(crate) fn unaware_of(&self, change: impl FnOnce()) {
        self.signal(Signal::STOP);
        let is_stopped = |task: std::io::Result<fs::DirEntry>| {
            fs::read_to_string(task.unwrap().path().join("stat")).unwrap().contains(") T ")
        };
        wait_until(|| fs::read_dir(self.proc("task")).unwrap().all(is_stopped), || "it does not freeze".to_owned());
        change();
        self.signal(Signal::CONT);
    }

    #[track_caller]
    pub(crate) fn stop(self) -> Ended {
        self.signal(Signal::TERM);
        self.wait()
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> Ended {
        drop(self.child.stdin.take());
        wait_until(|| self.child.try_wait().unwrap().is_some(), || format!("it does not end: {}", self.stderr.text()));
        Ended { status: self.child.wait().unwrap().code(), stdout: self.stdout.finish(), stderr: self.stderr.finish() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) struct Ended {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ended {
    /// Its stdout.
    #[track_caller]
    pub(crate) fn success(&self) -> &str {
        self.ends_with(0, "");
        &self.stdout
    }

    #[track_caller]
    pub(crate) fn ends_with(&self, status: i32, message: &str) {
        assert!(
            self.status == Some(status) && self.stderr.contains(message),
            "status {:?}, stderr: {}",
            self.status,
            self.stderr
        );
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Vec<Value> {
        json_lines(self.success())
    }

    /// A number from the first line of `--stats`, which must account for every record.
    #[track_caller]
    pub(crate) fn stat(&self, name: &str) -> u64 {
        let number = |name: &str| -> u64 {
            self.stderr
                .split_once(&format!(" {name}="))
                .expect(&self.stderr)
                .1
                .split(' ')
                .next()
                .unwrap()
                .parse()
                .unwrap()
        };
        assert_eq!(
            number("read") + number("made"),
            ["filtered", "aggregated", "late", "delivered", "rejected", "undelivered"].map(number).iter().sum::<u64>()
        );
        number(name)
    }
}
