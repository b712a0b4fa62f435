//! From a command line and its environment to the engine's description of a run.

use crate::flags::{FLAGS, Flag, Takes};
use crate::outputs::Outputs;
use crate::values::{self, variable};
use jiff::tz::TimeZone;
use lexopt::{Arg, ValueExt};
use lograil_engine::{Input, Pipeline, Settings};
use std::ffi::OsString;
use std::io::{self, IsTerminal};

pub(crate) enum Command {
    Run(Box<Run>),
    Print(String),
}

pub(crate) struct Run {
    pub(crate) pipeline: Pipeline,
    pub(crate) settings: Settings,
    pub(crate) stats: bool,
}

/// What the flags have said so far.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) pipeline: Pipeline,
    pub(crate) settings: Settings,
    pub(crate) stats: bool,
    pub(crate) print: Option<fn() -> String>,
    pub(crate) since: Option<String>,
    pub(crate) until: Option<String>,
    pub(crate) before: Option<usize>,
    pub(crate) after: Option<usize>,
    pub(crate) context: usize,
    pub(crate) outputs: Outputs,
}

pub(crate) fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Command, String> {
    let (mut parser, mut options) = (lexopt::Parser::from_args(arguments), Options::default());
    // `-m=x` is a search for "=x", as it is in grep.
    parser.set_short_equals(false);
    while let Some(argument) = parser.next().map_err(|error| error.to_string())? {
        let flag = match argument {
            Arg::Value(source) => {
                options.pipeline.inputs.push(if source == "-" { Input::Stdin } else { Input::Path(source.into()) });
                continue;
            }
            Arg::Short(short) => {
                FLAGS.iter().find(|flag| flag.short == Some(short)).ok_or_else(|| unknown(&format!("-{short}")))
            }
            Arg::Long(long) => FLAGS.iter().find(|flag| flag.long == long).ok_or_else(|| unknown(&format!("--{long}"))),
        }?;
        apply(flag, &mut parser, &mut options).map_err(|reason| format!("--{}: {reason}", flag.long))?;
        if let Some(text) = options.print {
            return Ok(Command::Print(text()));
        }
    }
    options.finish().map(|run| Command::Run(Box::new(run)))
}

fn unknown(flag: &str) -> String {
    let advice = match (flag, values::nearest(flag.trim_start_matches('-'), FLAGS.iter().map(|flag| flag.long))) {
        ("-f" | "-F" | "--follow", _) => "lograil follows unless it is given --no-follow".to_owned(),
        ("-v" | "--invert-match", _) => "did you mean -x RE, which drops the records that match?".to_owned(),
        (_, Some(near)) if flag.starts_with("--") => format!("did you mean --{near}?"),
        _ => "see --help".to_owned(),
    };
    format!("there is no flag {flag}; {advice}")
}

fn apply(flag: &Flag, parser: &mut lexopt::Parser, options: &mut Options) -> Result<(), String> {
    let mut value = || parser.value().map_err(|_| format!("needs a value, {}", flag.value_name().unwrap_or_default()));
    let text = |value: OsString| value.string().map_err(|_| "its value is not UTF-8".to_owned());
    options.outputs.current = (flag.long, flag.setting);
    match flag.takes {
        Takes::Nothing(apply) => apply(options),
        Takes::Switch(apply) => options.outputs.set(Ok(true), apply)?,
        Takes::Directory(apply) => apply(options, value()?.into()),
        Takes::Text(_, apply) => apply(options, &text(value()?)?)?,
        Takes::OneOf(_, choices, apply) => {
            let word = text(value()?)?;
            let choice = choices.iter().position(|choice| *choice == word);
            apply(options, choice.ok_or_else(|| format!("{word:?} is not one of {}", choices.join(", ")))?);
        }
    }
    Ok(())
}

impl Options {
    fn finish(mut self) -> Result<Run, String> {
        self.read_environment()?;
        self.resolve_window()?;
        let shows_color =
            io::stdout().is_terminal() && variable("NO_COLOR").is_none() && variable("TERM").as_deref() != Some("dumb");
        self.pipeline.outputs = self.outputs.finish(shows_color)?;
        self.pipeline.context_before = self.before.unwrap_or(self.context);
        self.pipeline.context_after = self.after.unwrap_or(self.context);
        Ok(Run { pipeline: self.pipeline, settings: self.settings, stats: self.stats })
    }

    fn read_environment(&mut self) -> Result<(), String> {
        if let (None, Some(threads)) = (self.settings.threads, variable("LOGRAIL_THREADS")) {
            self.settings.threads =
                Some(values::number(&threads).map_err(|reason| format!("LOGRAIL_THREADS: {reason}"))?);
        }
        self.settings.simd = variable("LOGRAIL_SIMD");
        Ok(())
    }

    fn resolve_window(&mut self) -> Result<(), String> {
        let now = jiff::Timestamp::now();
        // The engine reports a zone that doesn't exist.
        let named = |name: &str| jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok();
        let zone = || self.pipeline.time_zone.as_deref().and_then(named).unwrap_or_else(TimeZone::system);
        let resolve = |flag: &str, text: &Option<String>| {
            text.as_ref()
                .map(|text| values::time(text, &zone(), now).map_err(|reason| format!("{flag}: {reason}")))
                .transpose()
        };
        (self.pipeline.since, self.pipeline.until) =
            (resolve("--since", &self.since)?, resolve("--until", &self.until)?);
        Ok(())
    }
}
