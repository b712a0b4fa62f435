//! From a command line to a document: which listener or output each flag is for.

use super::document::{Document, Entry, Fault, Item, PipelineSection, Syntax};
use super::drafts::Actions;
use super::flag::{Flag, Scope, Takes};
use super::flags::{flags, keyed};
use super::{config, describe, values};
use crate::nearest::nearest;
use lexopt::Arg;
use lograil_engine::Input;
use std::ffi::{OsStr, OsString};
use std::path::Path;

pub(crate) struct CommandLine {
    pub(crate) actions: Actions,
    entries: Vec<Entry>,
}

/// These are for every output that takes them, wherever they stand.
const FOR_ALL_OUTPUTS: [&str; 3] = ["layout", "color", "meta"];

impl CommandLine {
    pub(crate) fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Self, Fault> {
        let mut parser = lexopt::Parser::from_args(arguments);
        let mut actions = Actions::default();
        let mut entries = Vec::new();
        // `-m=x` is a search for "=x", as it is in grep.
        parser.set_short_equals(false);
        while actions.print.is_none()
            && let Some(argument) = parser.next().map_err(|error| error.to_string())?
        {
            let flag = match argument {
                Arg::Value(source) => {
                    entries.push(Entry::new(keyed("source"), source));
                    continue;
                }
                Arg::Short(short) => {
                    flags().find(|flag| flag.short == Some(short)).ok_or_else(|| unknown(&format!("-{short}")))
                }
                Arg::Long(long) => flags().find(|flag| flag.long == long).ok_or_else(|| unknown(&format!("--{long}"))),
            }?;
            let value = match flag.takes {
                Takes::Nothing => (!flag.long.starts_with("no-")).to_string().into(),
                Takes::Optional("INTERVAL") => optional_interval(&mut parser),
                Takes::Optional(_) => parser.optional_value().unwrap_or_else(|| "auto".into()),
                _ => parser.value().map_err(|_| {
                    format!("--{}: needs a value, {}", flag.long, flag.value_name().unwrap_or_default())
                })?,
            };
            let entry = Entry::new(flag, value);
            match flag.scope {
                Scope::Command(apply) => entry.read(|value| {
                    apply(&mut actions, value);
                    Ok(())
                })?,
                _ => entries.push(entry),
            }
        }
        Ok(Self { actions, entries })
    }

    /// Fills an empty document from the config, if there is one, and from the flags.
    pub(crate) fn load(&self, document: &mut Document) -> Result<(), Fault> {
        document.config = self.actions.config.clone();
        if let Some(path) = &self.actions.config {
            config::read(path, document)?;
        }
        self.add_flags(document)
    }

    fn add_flags(&self, document: &mut Document) -> Result<(), Fault> {
        let has_config = document.config.is_some();
        let (mut pipeline, mut for_listeners, mut for_outputs) = (PipelineSection::default(), Vec::new(), Vec::new());
        let mut last_listener = None;
        for entry in self.entries.iter().cloned() {
            match (entry.flag.scope, entry.flag.long) {
                (Scope::Run(_) | Scope::Command(_), _) => document.entries.push(entry),
                (_, "state-dir") if has_config => document.entries.push(entry),
                (_, "no-follow" | "follow") if has_config => {
                    document.pipelines.iter_mut().for_each(|each| each.entries.push(entry.clone()))
                }
                (Scope::Source, _) if has_config => return Err(entry.fault("with --config, sources go in the config")),
                _ if has_config => return Err(entry.fault("with --config, this goes in the config")),
                (Scope::Pipeline(_) | Scope::Reading(_), _) => pipeline.entries.push(entry),
                (Scope::Source, _) => {
                    if let Input::Listen(_) | Input::Journal(_) | Input::Kafka(_) =
                        entry.read(|value| values::source(value.path))?
                    {
                        last_listener = Some(pipeline.inputs.len());
                    }
                    pipeline.inputs.push(vec![entry]);
                }
                (Scope::Listener(..) | Scope::Input(..), _) => {
                    last_listener.map_or(&mut for_listeners, |last| &mut pipeline.inputs[last]).push(entry)
                }
                (Scope::To, _) => pipeline.outputs.push(vec![entry]),
                (Scope::Output(..) | Scope::AnyOutput(_), _) => {
                    let last = pipeline.outputs.last_mut().filter(|_| !FOR_ALL_OUTPUTS.contains(&entry.flag.setting));
                    last.unwrap_or(&mut for_outputs).push(entry);
                }
            }
        }
        if has_config {
            return Ok(());
        }
        if pipeline.outputs.is_empty() {
            pipeline.outputs.push(vec![Entry::new(keyed("to"), "stdout")]);
        }
        // A pipeline that only reads from Kafka has no other use for these options.
        if !pipeline.outputs.iter().any(|item| item[0].value.as_encoded_bytes().starts_with(b"kafka=")) {
            for entries in pipeline.outputs.iter_mut().chain([&mut for_outputs]) {
                let options = entries.extract_if(.., |entry| entry.flag.long == "kafka-option");
                for_listeners.extend(options.map(|entry| Entry { flag: keyed("consumer_options"), ..entry }));
            }
        }
        // Whether an output takes `meta` depends on its layout.
        for_outputs.sort_by_key(|entry| !matches!(entry.flag.setting, "layout" | "line"));
        share(&for_listeners, &mut pipeline.inputs, |item, flag| {
            Ok(describe::input_takes(&describe::input(&item[..1])?, flag))
        })?;
        share(&for_outputs, &mut pipeline.outputs, |item, flag| {
            let shape: Item =
                item.iter().filter(|entry| matches!(entry.flag.long, "to" | "output" | "line")).cloned().collect();
            Ok(describe::output_takes(&describe::output(&shape, Syntax::Flags)?, flag))
        })?;
        document.pipelines.push(PipelineSection { name: "main".to_owned(), ..pipeline });
        Ok(())
    }
}

/// Gives each entry to the items that take it, ahead of their own entries.
fn share(
    entries: &[Entry],
    items: &mut [Item],
    takes: impl Fn(&Item, &Flag) -> Result<Result<(), &'static str>, Fault>,
) -> Result<(), Fault> {
    let mut shared_counts = vec![0; items.len()];
    for entry in entries {
        let (mut uses, mut refusal) = (0, describe::NOT_A_LISTENER);
        for (item, shared) in items.iter_mut().zip(&mut shared_counts) {
            match takes(item, entry.flag)? {
                Ok(()) => {
                    uses += 1;
                    *shared += 1;
                    item.insert(*shared, entry.clone());
                }
                Err(reason) => refusal = reason,
            }
        }
        // An alias may well hold these, whatever the outputs are.
        let is_harmless =
            entry.read(|value| Ok(entry.flag.long == "color" || (entry.flag.long == "meta" && !value.is_on)))?;
        match uses {
            0 if !is_harmless => return Err(entry.fault(refusal)),
            2.. if matches!(entry.flag.setting, "headers" | "tenant") => {
                return Err(entry.fault("with several outputs, put it after the --to that it is for"));
            }
            _ => {}
        }
    }
    Ok(())
}

fn unknown(flag: &str) -> String {
    let advice = match (flag, nearest(flag.trim_start_matches('-'), flags().map(|flag| flag.long))) {
        ("-v" | "--invert-match", _) => "did you mean -x RE, which drops the records that match?".to_owned(),
        (_, Some(near)) if flag.starts_with("--") => format!("did you mean --{near}?"),
        _ => "see --help".to_owned(),
    };
    format!("there is no flag {flag}; {advice}")
}

/// People leave out the equals sign, so a next word that is a duration, and no file's name, is taken too.
fn optional_interval(parser: &mut lexopt::Parser) -> OsString {
    let is_interval = |word: &OsStr| {
        word.to_str().is_some_and(|word| super::values::duration(word).is_ok() && !Path::new(word).exists())
    };
    parser.optional_value().or_else(|| parser.try_raw_args()?.next_if(is_interval)).unwrap_or_else(|| "auto".into())
}
