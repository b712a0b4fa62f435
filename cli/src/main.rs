//! The `lograil` command: flags, signals, messages and exit statuses around the engine.

mod flags;
mod help;
mod messages;
mod options;
mod otel;
mod outputs;
mod progress;
mod values;

use lograil_engine::{Engine, Error, Handle, Report, Target};
use options::{Command, Run};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

const SOURCE_FAILED: u8 = 2;
const USAGE: u8 = 64;
const INTERNAL: u8 = 70;
const OUTPUT_FAILED: u8 = 74;

fn main() -> ExitCode {
    let status = match options::parse(std::env::args_os().skip(1)) {
        Ok(Command::Run(run)) => run_pipeline(&run).unwrap_or_else(|error| {
            messages::error(&error);
            match error {
                Error::Invalid { .. } => USAGE,
                Error::Panicked(_) => INTERNAL,
                _ => OUTPUT_FAILED,
            }
        }),
        Ok(Command::Print(text)) => match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => OUTPUT_FAILED,
            _ => 0,
        },
        Err(message) => {
            messages::say(&message);
            USAGE
        }
    };
    ExitCode::from(status)
}

fn run_pipeline(run: &Run) -> Result<u8, Error> {
    let system = |action| move |source| Error::System { action, source };
    // More open files mean fewer that can vanish unread. The engine works within whatever limit it finds.
    let descriptors = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors });

    // With no file to reopen, a hang-up must end the run, as it does any program in a terminal.
    let writes_a_file = run.pipeline.outputs.iter().any(|output| matches!(output.target, Target::File(_)));
    let signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(writes_a_file.then_some(SIGHUP)))
        .map_err(system("handle signals"))?;
    let started = Instant::now();
    let engine = Engine::start(&run.pipeline, &run.settings)?;
    let handle = engine.handle();
    let thread = std::thread::Builder::new().name("signals".to_owned());
    thread.spawn(move || obey(signals, &handle)).map_err(system("start a thread"))?;
    let progress = progress::Progress::start(engine.handle(), run.pipeline.follow);
    let report = engine.wait(|notice| progress.set_aside(|| messages::notice(&notice)));
    drop(progress);
    let report = report?;
    if run.stats {
        messages::stats(&report, started.elapsed());
    }
    Ok(status(&report))
}

fn obey(mut signals: Signals, handle: &Handle) {
    let mut is_stopping = false;
    for signal in &mut signals {
        match signal {
            SIGHUP => handle.reopen_files(),
            _ if std::mem::replace(&mut is_stopping, true) => signal_hook::low_level::exit(128 + signal),
            _ => handle.stop(),
        }
    }
}

fn status(report: &Report) -> u8 {
    if report.state_failed || report.outputs.iter().any(|output| output.failed || output.rejected > 0) {
        OUTPUT_FAILED
    } else if report.source_failed {
        SOURCE_FAILED
    } else {
        0
    }
}
