//! Agent files, which say how a program is asked to run each race. docs/performance.md has their format.

use crate::process::find;
use crate::races::RACES;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use toml::{Table, Value};

pub(crate) type Values = BTreeMap<String, String>;

/// One way to run one race.
#[derive(Clone)]
pub(crate) struct Contender {
    pub(crate) race: String,
    values: Values,
}

/// lograil's come first, because ratios are against the first.
pub(crate) fn load(directory: &Path) -> Result<Vec<Contender>> {
    let entries = std::fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort_by_key(|path| (!path.ends_with("lograil.toml"), path.clone()));
    let files = paths.iter().map(|path| read(path).with_context(|| format!("in {}", path.display())));
    Ok(files.collect::<Result<Vec<_>>>()?.concat())
}

fn read(path: &Path) -> Result<Vec<Contender>> {
    let mut file: Table = std::fs::read_to_string(path)?.parse()?;
    let Some(Value::Table(races)) = file.remove("races") else { bail!("the table races is missing") };
    let (usual, mut contenders) = (Value::from(file).try_into::<Values>()?, Vec::new());
    for (race, ways) in races {
        ensure!(RACES.iter().any(|known| known.name == race), "there is no race {race}");
        for way in ways.as_array().map_or(std::slice::from_ref(&ways), Vec::as_slice) {
            let values: Values = usual.clone().into_iter().chain(way.clone().try_into::<Values>()?).collect();
            ensure!(
                ["name", "command"].iter().all(|key| values.contains_key(*key)),
                "{race} needs a name and a command"
            );
            contenders.push(Contender { race: race.clone(), values });
        }
    }
    Ok(contenders)
}

impl Contender {
    /// Gives the value of a key, or nothing if that is not given.
    pub(crate) fn get(&self, key: &str) -> &str {
        self.values.get(key).map_or("", String::as_str)
    }

    pub(crate) fn name(&self) -> String {
        self.get("name").to_owned()
    }

    pub(crate) fn program(&self) -> &str {
        self.get("command").split_whitespace().next().unwrap_or_default()
    }

    /// The value, with the file's own names in braces filled in, and then those of the race.
    pub(crate) fn filled(&self, key: &str, of_race: &Values) -> String {
        let pairs = self.values.iter().filter(|(name, _)| !of_race.contains_key(*name)).chain(of_race);
        pairs.fold(self.get(key).to_owned(), |text, (name, value)| text.replace(&format!("{{{name}}}"), value))
    }

    pub(crate) fn command(&self, of_race: &Values) -> Result<Command> {
        let words = |key| shlex::split(&self.filled(key, of_race)).context("a quote is not closed");
        let mut command = Command::new(find(self.program()).context("it is not on PATH")?);
        command.args(&words("command")?[1..]).stdin(Stdio::null());
        command.envs(words("environment")?.iter().filter_map(|pair| pair.split_once('=')));
        Ok(command)
    }
}

#[test]
fn the_agent_files_load_and_lograil_enters_every_race() {
    let contenders = load(Path::new(crate::AGENTS)).unwrap();
    for race in RACES {
        assert_eq!(contenders.iter().find(|contender| contender.race == race.name).unwrap().program(), "lograil");
    }
}
