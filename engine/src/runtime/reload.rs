//! What a reload replaces, and which new pipeline takes over from which old one.

use super::live::LivePipeline;
use super::plan::Plan;
use crate::base::error::Error;
use crate::input::InputPlan;
use crate::input::puller::PullerPlan;
use crate::net::server::port::Port;
use std::collections::HashMap;
use std::sync::Arc;

/// What runs now. At the first start that is nothing.
#[derive(Default)]
pub(crate) struct Current {
    pub(crate) pipelines: Vec<Arc<LivePipeline>>,
    /// The bound ports, by the names of their listeners.
    pub(crate) ports: HashMap<String, Arc<Port>>,
}

/// The running pipeline whose positions a new one takes over.
#[derive(Clone, Copy)]
pub(crate) struct Predecessor {
    /// Its place among the current pipelines.
    pub(crate) index: usize,
    /// The two have the same state directory, or both have none. So the new one takes over its spools too.
    pub(crate) shares_state: bool,
}

impl Current {
    /// Refuses a reload that could lose or spoil something.
    pub(crate) fn allow(&self, next: &[Arc<Plan>]) -> Result<(), Error> {
        let has_another_puller = |old: &PullerPlan| {
            next.iter().flat_map(|plan| plan.pullers()).any(|new| new.name == old.name && !new.has_puller_of(old))
        };
        for plan in self.pipelines.iter().map(|pipeline| &pipeline.plan) {
            let (setting, reason) = if plan.threads != next[0].threads {
                ("threads", "it takes a restart to change")
            } else if plan.settings.pinning != next[0].settings.pinning {
                ("pinning", "it takes a restart to change")
            } else if plan.pipes().next().is_some() {
                ("pipelines", "a run that reads a pipe can't be reloaded")
            } else if plan.outputs.iter().any(|output| output.needs.is_one_piece) {
                ("pipelines", "a run that writes one stream of Arrow or Parquet can't be reloaded")
            } else if plan.pullers().any(has_another_puller) {
                ("pipelines", "it takes a restart to change a source that is pulled, such as the journal")
            } else {
                continue;
            };
            return Err(Error::invalid(setting, reason));
        }
        Ok(())
    }

    pub(crate) fn position_of(&self, name: &str) -> Option<usize> {
        self.pipelines.iter().position(|pipeline| pipeline.plan.name == name)
    }

    /// For each of `next`, the pipeline that has its state directory, or else the one that has its name.
    pub(crate) fn predecessors(&self, next: &[Arc<Plan>]) -> Vec<Option<Predecessor>> {
        let state_dirs: Vec<_> = self.pipelines.iter().map(|old| old.plan.absolute_state_dir()).collect();
        let by_state: Vec<Option<usize>> = (next.iter().map(|plan| plan.absolute_state_dir()))
            .map(|own| state_dirs.iter().position(|old| own.is_some() && *old == own))
            .collect();
        let predecessor = |(plan, own): (&Arc<Plan>, &Option<usize>)| {
            let namesake = || self.position_of(&plan.name).filter(|&index| !by_state.contains(&Some(index)));
            let index = own.or_else(namesake)?;
            Some(Predecessor { index, shares_state: state_dirs[index] == plan.absolute_state_dir() })
        };
        next.iter().zip(&by_state).map(predecessor).collect()
    }
}

/// Whether a new pipeline must wait for an old one to finish: for its counters, a port or a puller, or a file to write.
pub(super) fn have_anything_in_common(old: &Plan, new: &Plan) -> bool {
    let is_written_by_old = |path| old.outputs.iter().any(|output| output.needs.exclusive_file.as_ref() == Some(path));
    old.name == new.name
        || new.inputs.iter().filter_map(InputPlan::spool_name).any(|name| old.fills_spool(name))
        || new.outputs.iter().flat_map(|output| &output.needs.exclusive_file).any(is_written_by_old)
}
