//! What a flag is. Most are also keys of a config.

use super::drafts::{Actions, PipelineDraft, Run};
use crate::nearest::nearest;
use lograil_engine::command::{ListenerSetting, OutputSetting};
use lograil_engine::{Input, InputOptions, Listener, Output};
use std::ffi::OsStr;
use std::path::Path;

/// Whether a value could be applied, and if not, what to tell the user.
pub(crate) type Applied = Result<(), String>;

/// The value that a flag takes. Each text is what the help calls that value.
#[derive(Clone, Copy)]
pub(crate) enum Takes {
    /// The flag stands alone. In a config, its key takes `true` or `false`.
    Nothing,
    Text(&'static str),
    /// The flag may stand alone, or have its value after an equals sign. Alone, the value is `auto`.
    Optional(&'static str),
    File,
    Directory,
    OneOf(&'static str, &'static dyn Choices),
}

/// The words that a flag takes, each with what it stands for.
pub(crate) type ChoiceTable<T> = &'static [(&'static str, T)];

/// A [`ChoiceTable`] of any type.
pub(crate) trait Choices: Sync {
    fn names(&self) -> Vec<&'static str>;
}

impl<T: Sync> Choices for ChoiceTable<T> {
    fn names(&self) -> Vec<&'static str> {
        self.iter().map(|(name, _)| *name).collect()
    }
}

/// What a flag is a setting of, and how it is set.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Command(fn(&mut Actions, Value<'_>)),
    Run(fn(&mut Run, Value<'_>) -> Applied),
    Pipeline(fn(&mut PipelineDraft, Value<'_>) -> Applied),
    /// It is a pipeline's, and in a config an input may have its own.
    Reading(fn(&mut InputOptions, Value<'_>) -> Applied),
    /// It starts an input.
    Source,
    Listener(ListenerSetting, fn(&mut Listener, Value<'_>) -> Applied),
    /// It is for the inputs that pass the test. The text says which those are.
    Input(fn(&Input) -> bool, &'static str, fn(&mut Input, Value<'_>) -> Applied),
    /// It starts an output.
    To,
    /// Only some kinds of output have a use for it.
    Output(OutputSetting, fn(&mut Output, Value<'_>) -> Applied),
    AnyOutput(fn(&mut Output, Value<'_>) -> Applied),
}

/// A value in each of the forms that a flag may take.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    pub(crate) text: &'a str,
    pub(crate) path: &'a Path,
    pub(crate) is_on: bool,
}

impl Value<'_> {
    /// What the value stands for in the table that its flag takes.
    pub(crate) fn choice<T: Copy>(&self, table: ChoiceTable<T>) -> T {
        let row = table.iter().find(|(name, _)| *name == self.text);
        row.expect("a value is checked against its flag's table when it is read").1
    }
}

/// How many values of a flag count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Count {
    /// The last one wins.
    One,
    /// A config may give a list.
    Many,
    /// Each is `NAME=VALUE`, and a config may give a list or a map.
    Pairs,
}

#[derive(Clone, Copy)]
pub(crate) struct Flag {
    /// Its name without the dashes, which is empty if only a config has it.
    pub(crate) long: &'static str,
    pub(crate) short: Option<char>,
    /// Its key in a config, if that does not follow from `long`.
    key: Option<&'static str>,
    /// The title of the section of the help that this flag opens.
    pub(crate) section: Option<&'static str>,
    /// The engine's name for it, so that its errors can name the flag.
    pub(crate) setting: &'static str,
    pub(crate) count: Count,
    /// Its value may be `@FILE` or `@env:NAME`.
    pub(crate) is_indirect: bool,
    pub(crate) help: &'static str,
    pub(crate) takes: Takes,
    pub(crate) scope: Scope,
}

pub(crate) const fn flag(long: &'static str, takes: Takes, scope: Scope, help: &'static str) -> Flag {
    Flag {
        long,
        short: None,
        key: None,
        section: None,
        setting: match scope {
            Scope::Listener(setting, _) => setting.field(),
            Scope::Output(setting, _) => setting.field(),
            _ => "",
        },
        count: Count::One,
        is_indirect: false,
        help,
        takes,
        scope,
    }
}

impl Flag {
    pub(crate) const fn short(self, short: char) -> Self {
        Self { short: Some(short), ..self }
    }

    pub(crate) const fn keyed(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }

    pub(crate) const fn opens(self, section: &'static str) -> Self {
        Self { section: Some(section), ..self }
    }

    pub(crate) const fn sets(self, setting: &'static str) -> Self {
        Self { setting, ..self }
    }

    pub(crate) const fn times(self, count: Count) -> Self {
        Self { count, ..self }
    }

    pub(crate) const fn indirect(self) -> Self {
        Self { is_indirect: true, ..self }
    }

    /// `--no-follow` is `follow: false`.
    pub(crate) fn key(&self) -> String {
        self.key.map_or_else(|| self.long.trim_start_matches("no-").replace('-', "_"), str::to_owned)
    }

    pub(crate) fn value_name(&self) -> Option<&'static str> {
        match self.takes {
            Takes::Nothing => None,
            Takes::File => Some("FILE"),
            Takes::Directory => Some("DIR"),
            Takes::Text(name) | Takes::Optional(name) | Takes::OneOf(name, _) => Some(name),
        }
    }

    pub(crate) fn read<'a>(&self, given: &'a OsStr) -> Result<Value<'a>, String> {
        let value = Value { text: given.to_str().unwrap_or_default(), path: Path::new(given), is_on: false };
        let (word, lowercase) = (value.text, value.text.to_ascii_lowercase());
        let truth = ["false", "true", "no", "yes", "off", "on"].iter().position(|truth| *truth == lowercase);
        match (self.takes, truth.map(|place| place % 2 == 1)) {
            (Takes::File | Takes::Directory, _) if given.is_empty() => Err("the path is empty".to_owned()),
            (Takes::File | Takes::Directory, _) => Ok(value),
            _ if given != word => Err("its value is not UTF-8".to_owned()),
            (Takes::Text(_) | Takes::Optional(_), _) => Ok(value),
            (Takes::Nothing, None) => Err(format!("{word:?} is not true or false")),
            (Takes::Nothing, Some(is_on)) => Ok(Value { is_on, ..value }),
            (Takes::OneOf(_, choices), Some(is_on)) if choices.names() == ["on", "off"] => Ok(Value { is_on, ..value }),
            (Takes::OneOf(_, choices), _) if choices.names().contains(&word) => Ok(value),
            (Takes::OneOf(_, choices), _) => {
                let near = nearest(&lowercase, choices.names().into_iter());
                let advice = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
                Err(format!("{word:?} is not one of {}{advice}", choices.names().join(", ")))
            }
        }
    }
}
