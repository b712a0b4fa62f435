//! A run as its user wrote it, in flags or in a config, with the place of each value.

use super::flag::{Flag, Scope, Value};
use super::flags::FLAGS;
use super::variables;
use std::ffi::OsString;
use std::path::PathBuf;

/// Where a value stands in a config. Lines and columns count from 1.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) line: usize,
    pub(crate) column: usize,
}

/// A mistake in what the user wrote.
pub(crate) struct Fault {
    pub(crate) place: Option<Place>,
    pub(crate) message: String,
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { place: None, message }
    }
}

impl Place {
    pub(crate) fn fault(self, message: impl Into<String>) -> Fault {
        Fault { place: Some(self), message: message.into() }
    }
}

/// One value of one flag or key.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) flag: &'static Flag,
    /// The value as it was written, before its variables are expanded.
    pub(crate) value: OsString,
    /// A value from the command line has no place.
    pub(crate) place: Option<Place>,
}

impl Entry {
    pub(crate) fn new(flag: &'static Flag, value: impl Into<OsString>) -> Self {
        Self { flag, value: value.into(), place: None }
    }

    pub(crate) fn fault(&self, reason: &str) -> Fault {
        let message = match (self.place, self.flag.long) {
            (Some(_), _) => format!("{}: {reason}", self.flag.key()),
            (None, "") => reason.to_owned(),
            (None, long) => format!("--{long}: {reason}"),
        };
        Fault { place: self.place, message }
    }

    pub(crate) fn read<T>(&self, reader: impl FnOnce(Value<'_>) -> Result<T, String>) -> Result<T, Fault> {
        let value = match self.place {
            None => Ok(self.value.clone()),
            Some(_) => variables::expand(&self.value.to_string_lossy(), self.flag).map(OsString::from),
        };
        value.and_then(|value| self.flag.read(&value).and_then(reader)).map_err(|reason| self.fault(&reason))
    }
}

/// An input or an output. Its first entry is its `source` or `to`.
pub(crate) type Item = Vec<Entry>;

#[derive(Clone, Default)]
pub(crate) struct PipelineSection {
    pub(crate) name: String,
    pub(crate) place: Option<Place>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) inputs: Vec<Item>,
    pub(crate) outputs: Vec<Item>,
}

#[derive(Clone, Default)]
pub(crate) struct Document {
    pub(crate) config: Option<PathBuf>,
    /// The settings of the run, and the `state_dir` that has a directory for each pipeline.
    pub(crate) entries: Vec<Entry>,
    pub(crate) pipelines: Vec<PipelineSection>,
}

/// How a run was written. A few defaults differ, because a config is for a service and flags are for a person.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    Flags,
    Config,
}

impl Document {
    pub(crate) fn syntax(&self) -> Syntax {
        if self.config.is_some() { Syntax::Config } else { Syntax::Flags }
    }

    pub(crate) fn explain(&self, fault: Fault) -> String {
        match (&self.config, fault.place) {
            (Some(path), Some(Place { line, column })) => {
                format!("{}:{line}:{column}: {}", path.display(), fault.message)
            }
            _ => fault.message,
        }
    }

    /// Finds the value that the engine has refused.
    pub(crate) fn blame(&self, setting: &str, reason: &str, pipeline: Option<usize>, item: Option<usize>) -> Fault {
        let Some(flag) = FLAGS.iter().find(|flag| flag.setting == setting) else {
            return Fault::from(match setting {
                "simd" => format!("LOGRAIL_SIMD: {reason}"),
                "rescan_interval" => format!("LOGRAIL_RESCAN: {reason}"),
                _ => reason.to_owned(),
            });
        };
        let section = &self.pipelines[pipeline.unwrap_or(0)];
        let items = match flag.scope {
            Scope::Source | Scope::Listener(..) | Scope::Input(..) => &section.inputs[..],
            Scope::Reading(_) if item.is_some() => &section.inputs[..],
            Scope::To | Scope::Output(..) | Scope::AnyOutput(_) => &section.outputs[..],
            _ => &[],
        };
        let items = item.and_then(|item| items.get(item..=item)).unwrap_or(items);
        let entries = self.entries.iter().chain(&section.entries).chain(items.iter().flatten());
        // Of several values, the reason quotes the bad one.
        let quoted = |entry: &&Entry| entry.value.to_str().filter(|text| reason.contains(text)).map(str::len);
        let place = items.first().filter(|_| item.is_some()).map_or(section.place, |item| item[0].place);
        match entries.filter(|entry| entry.flag.setting == setting).max_by_key(quoted) {
            Some(entry) => entry.fault(reason),
            None => Entry { place, ..Entry::new(flag, "") }.fault(reason),
        }
    }
}
