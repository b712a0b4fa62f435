//! The `lograil` command: flags, configs, signals, messages and exit statuses around the engine.

mod admin;
mod command_line;
mod config;
mod describe;
mod document;
mod flag;
mod flags;
mod help;
mod messages;
mod otel;
#[cfg(feature = "cpu-profiling")]
mod profile;
mod progress;
mod service;
mod systemd;
mod throttle;
mod values;

use command_line::CommandLine;
use describe::Run;
use document::Document;
use lograil_engine::{Engine, Error, OutputReport, Report};
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;
use throttle::Throttle;

const SOURCE_FAILED: u8 = 2;
const USAGE: u8 = 64;
const INTERNAL: u8 = 70;
const OUTPUT_FAILED: u8 = 74;

/// An exit status, and why.
struct Failure(u8, String);

impl Failure {
    fn of(error: Error, document: &Document) -> Self {
        match error {
            Error::Invalid { setting, reason, pipeline, item, .. } => {
                Self(USAGE, document.explain(document.blame(setting, &reason, pipeline, item)))
            }
            Error::Listen { .. } => Self(SOURCE_FAILED, error.to_string()),
            Error::Panicked(_) => Self(INTERNAL, error.to_string()),
            Error::QueryMemory { .. } => Self(OUTPUT_FAILED, format!("{error}; --query-memory raises that")),
            _ => Self(OUTPUT_FAILED, error.to_string()),
        }
    }
}

fn main() -> ExitCode {
    ExitCode::from(obey().unwrap_or_else(|Failure(status, message)| {
        messages::say(&message);
        status
    }))
}

fn obey() -> Result<u8, Failure> {
    let command = CommandLine::parse(std::env::args_os().skip(1)).map_err(|fault| Failure(USAGE, fault.message))?;
    if let Some(text) = command.wishes.print {
        return print(&text());
    }
    let document = document(&command)?;
    let failure = |error| Failure::of(error, &document);
    // The secrets and tables of a config that is printed may well be on another machine.
    if command.wishes.check || !command.wishes.print_config {
        let run = describe(&document)?;
        if !command.wishes.check {
            let report = if command.wishes.replay_rejected { replay(&run) } else { service::run(command, run) };
            return report.map(|report| status(&report)).map_err(failure);
        }
        Engine::check(&run.pipelines, &run.settings).map_err(failure)?;
    }
    if command.wishes.print_config {
        return print(&config::print::yaml(&document).map_err(|fault| Failure(USAGE, document.explain(fault)))?);
    }
    messages::say(if document.config.is_some() { "the config is valid" } else { "the flags are valid" });
    Ok(0)
}

fn replay(run: &Run) -> Result<Report, Error> {
    let (started, throttle) = (Instant::now(), Throttle::new(messages::say));
    let report = Engine::replay_rejected(&run.pipelines, &run.settings, |notice| throttle.tell(&notice));
    throttle.flush();
    report.inspect(|report| {
        let sum = |count: fn(&OutputReport) -> u64| report.outputs.iter().map(count).sum::<u64>();
        messages::say(&format!("delivered {} of {} rejected records", sum(|o| o.delivered), sum(|o| o.read)));
        if run.stats {
            messages::stats(report, started.elapsed());
        }
    })
}

fn document(command: &CommandLine) -> Result<Document, Failure> {
    let mut document = Document { config: command.wishes.config.clone(), ..Document::default() };
    let read = command.wishes.config.iter().try_for_each(|path| config::read(path, &mut document));
    read.and_then(|()| command.complete(&mut document)).map_err(|fault| Failure(USAGE, document.explain(fault)))?;
    Ok(document)
}

fn describe(document: &Document) -> Result<Run, Failure> {
    describe::run(document).map_err(|fault| Failure(USAGE, document.explain(fault)))
}

fn print(text: &str) -> Result<u8, Failure> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure(OUTPUT_FAILED, error.to_string())),
        _ => Ok(0),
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
