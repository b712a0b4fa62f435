//! The `lograil` command: flags, configs, signals, messages and exit statuses around the engine.

// A module imports only from those above it.
mod environment;
mod nearest;
mod threads;

mod messages;

mod settings;

mod exit;

mod admin;

mod service;

use exit::Failure;
use lograil_engine::Engine;
use settings::command_line::CommandLine;
use settings::document::Document;
use settings::{config, describe, help};
use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    if cfg!(panic = "abort") {
        exit::end_on_panic();
    }
    ExitCode::from(obey().unwrap_or_else(|failure| {
        messages::say(&failure.message);
        failure.status
    }))
}

fn obey() -> Result<u8, Failure> {
    let mut document = Document::default();
    let command = CommandLine::parse(std::env::args_os().skip(1)).map_err(|fault| Failure::usage(fault, &document))?;
    if let Some(text) = command.actions.print {
        return print(&help::text(text));
    }
    command.load(&mut document).map_err(|fault| Failure::usage(fault, &document))?;
    let usage = |fault| Failure::usage(fault, &document);
    let failure = |error| Failure::of(error, &document);

    if command.actions.check {
        let run = describe::run(&document).map_err(usage)?;
        Engine::check(&run.pipelines, &run.settings).map_err(failure)?;
    }
    // Printing alone checks nothing, because the secrets and tables of that config may well be on another machine.
    if command.actions.print_config {
        return print(&config::print::yaml(&document).map_err(usage)?);
    }
    if command.actions.check {
        messages::say(if document.config.is_some() { "the config is valid" } else { "the flags are valid" });
        return Ok(exit::SUCCESS);
    }
    let run = describe::run(&document).map_err(usage)?;
    let report = if command.actions.replay_rejected { service::replay(&run) } else { service::run(command, run) };
    report.map(|report| exit::status(&report)).map_err(failure)
}

fn print(text: &str) -> Result<u8, Failure> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure { status: exit::OUTPUT_FAILED, message: error.to_string() })
        }
        _ => Ok(exit::SUCCESS),
    }
}
