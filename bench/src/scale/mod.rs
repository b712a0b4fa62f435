//! What lograil costs with many files, short-lived pods, a distant receiver, many outputs and a tier behind Kafka.
//!
//! Each scenario runs the real binary with a state directory, checks by their ids that all lines arrived, and prints a
//! Markdown table. Unlike the races, these hold lograil to no core, since its defaults depend on how many it has.

mod agent;
mod churn;
mod delivery;
mod far;
mod figures;
mod files;
mod logs;
mod outputs;
mod tier;

pub(crate) use churn::Churn;
pub(crate) use far::Far;
pub(crate) use files::Files;
pub(crate) use outputs::Outputs;

use anyhow::{Result, bail, ensure};

type Scenario = fn(&Scale) -> Result<()>;

const SCENARIOS: [(&str, Scenario); 5] = [
    ("files", |scale| scale.files.run()),
    ("churn", |scale| scale.churn.run()),
    ("far", |scale| scale.far.run()),
    ("outputs", |scale| scale.outputs.run()),
    ("tier", |_| tier::run()),
];

/// The sizes of each scenario.
pub(crate) struct Scale {
    pub(crate) files: Files,
    pub(crate) churn: Churn,
    pub(crate) far: Far,
    pub(crate) outputs: Outputs,
}

impl Scale {
    /// Runs the named scenarios, or all if none is named. They take minutes, so one that fails does not stop the rest.
    pub(crate) fn run(&self, names: &[String]) -> Result<()> {
        let known = SCENARIOS.map(|(name, _)| name);
        if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
            bail!("there is no scenario {unknown}; there are {}", known.join(", "));
        }
        let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
        let mut failed = Vec::new();
        for (name, scenario) in SCENARIOS.into_iter().filter(|(name, _)| is_wanted(name)) {
            if let Err(error) = scenario(self) {
                eprintln!("{name} failed: {error:#}\n");
                failed.push(name);
            }
        }
        ensure!(failed.is_empty(), "these scenarios failed: {}", failed.join(", "));
        Ok(())
    }
}
