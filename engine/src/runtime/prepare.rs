//! Everything that can be refused, done before a pipeline starts or replaces another.

use super::live::{LivePipeline, new_budget};
use super::mailbox::Mailbox;
use super::plan::Plan;
use super::reload::{Current, Predecessor};
use crate::base::error::Error;
use crate::base::fs::regular_file;
use crate::base::notice::Notifier;
use crate::config::{Pipeline, Settings};
use crate::input::InputPlan;
use crate::input::decoder::ListenerPlan;
use crate::net::server::port::Port;
use crate::state::checkpoint::store::{Recovered, Store};
use crate::state::disk::Disk;
use crate::state::spool::{self, RecoveredSpool};
use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// A pipeline that is ready to start.
pub(crate) struct Prepared {
    pub(super) live: Arc<LivePipeline>,
    pub(super) predecessor: Option<Predecessor>,
    /// It has none if it has no state directory, or takes over that of its predecessor.
    pub(super) state: Option<OpenedState>,
    /// There is an entry for each listener, which is empty if that could not be bound.
    pub(super) ports: Vec<Option<Arc<Port>>>,
}

/// A state directory that has just been locked and read.
pub(super) struct OpenedState {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) store: Store,
    pub(super) recovered: Recovered,
    pub(super) spools: Vec<RecoveredSpool>,
}

/// Compiles the pipelines, and changes nothing. The run starts at the time `wall`.
pub(crate) fn plan(pipelines: &[Pipeline], settings: &Settings, wall: i64) -> Result<Vec<Arc<Plan>>, Error> {
    if pipelines.is_empty() {
        return Err(Error::invalid("pipelines", "there is no pipeline"));
    }
    let mut claimed = HashSet::new();
    let plan_one = |(index, pipeline)| {
        let plan = Plan::new(pipeline, settings, pipelines.len(), wall);
        let plan = plan.and_then(|plan| claim(&plan, &mut claimed).map(|()| Arc::new(plan)));
        plan.map_err(|error| error.in_pipeline(index))
    };
    pipelines.iter().enumerate().map(plan_one).collect()
}

/// Refuses what can't be shared.
fn claim(plan: &Plan, claimed: &mut HashSet<String>) -> Result<(), Error> {
    let mut claim = |setting, thing: String| match claimed.replace(thing) {
        Some(thing) => Err(Error::invalid(setting, format!("{thing} is given twice"))),
        None => Ok(()),
    };
    claim("name", format!("the pipeline {}", plan.name))?;
    if let Some(path) = plan.absolute_state_dir() {
        claim("state_dir", format!("the state directory {}", path.display()))?;
    }
    if plan.inputs.iter().any(InputPlan::is_stdin) {
        claim("inputs", "standard input".to_owned())?;
    }
    for (index, input) in plan.inputs.iter().enumerate() {
        if let Some(name) = input.spool_name() {
            claim("inputs", name.to_owned()).map_err(|error| error.in_item(index))?;
        }
    }
    for output in &plan.outputs {
        if let Some(path) = &output.needs.exclusive_file {
            claim("target", format!("file={}", path.display())).map_err(|error| error.in_item(output.index))?;
        }
    }
    Ok(())
}

/// Locks the state directories, binds the ports and opens the outputs, in that order. So a second lograil with the same
/// settings touches no output of the first. `disk_at` gives the state directory at a path.
pub(crate) fn open(
    plans: Vec<Arc<Plan>>,
    current: &Current,
    disk_at: impl Fn(&Path) -> Arc<dyn Disk>,
    mailbox: &Mailbox,
    notifier: &Notifier,
) -> Result<Vec<Prepared>, Error> {
    current.allow(&plans)?;
    let predecessors = current.predecessors(&plans);
    let mut states = Vec::new();
    for (plan, predecessor) in plans.iter().zip(&predecessors) {
        let path = plan.state_dir.as_ref().filter(|_| !predecessor.is_some_and(|old| old.shares_state));
        states.push(path.map(|path| open_state(disk_at(path), plan, notifier)).transpose()?);
    }
    let ports = bind_ports(&plans, current)?;
    let (mut prepared, budget) = (Vec::new(), new_budget(&plans[0], mailbox));
    for (((plan, predecessor), state), ports) in plans.into_iter().zip(predecessors).zip(states).zip(ports) {
        let namesake = current.position_of(&plan.name).map(|index| &*current.pipelines[index]);
        let live = Arc::new(LivePipeline::open(plan, namesake, &budget, mailbox, notifier)?);
        refuse_own_output_on_stdin(&live)?;
        prepared.push(Prepared { live, predecessor, state, ports });
    }
    Ok(prepared)
}

fn open_state(disk: Arc<dyn Disk>, plan: &Plan, notifier: &Notifier) -> Result<OpenedState, Error> {
    let (store, recovered) = Store::open(disk.clone(), notifier.clone())?;
    let pullers: Vec<&str> = plan.pullers().map(|puller| puller.name.as_str()).collect();
    Ok(OpenedState { spools: spool::recover(&disk, &pullers)?, disk, store, recovered })
}

/// A first start goes on without a port that can't be bound, if it has any other source. A reload does not.
fn bind_ports(plans: &[Arc<Plan>], current: &Current) -> Result<Vec<Vec<Option<Arc<Port>>>>, Error> {
    let mut failure = None;
    let mut bind = |listener: &Arc<ListenerPlan>| {
        let port = current.ports.get(&listener.name).cloned().map_or_else(|| listener.bind().map(Arc::new), Ok);
        port.map_err(|error| failure = Some(Error::Listen { listener: listener.name.clone(), error })).ok()
    };
    let ports: Vec<Vec<_>> = plans.iter().map(|plan| plan.listeners().map(&mut bind).collect()).collect();
    let unbound = ports.iter().flatten().filter(|port| port.is_none()).count();
    let has_other_source = plans.iter().map(|plan| plan.inputs.len()).sum::<usize>() > unbound;
    failure.filter(|_| !has_other_source || !current.pipelines.is_empty()).map_or(Ok(ports), Err)
}

/// No pipeline may read what its own outputs write, but it may read another's.
fn refuse_own_output_on_stdin(live: &LivePipeline) -> Result<(), Error> {
    let stdin = live.plan.inputs.iter().any(InputPlan::is_stdin).then(|| regular_file(io::stdin())).flatten();
    let mut own_files = live.outputs.iter().filter_map(|output| output.endpoint.own_file());
    if stdin.is_some_and(|id| own_files.any(|own| own.has_id(id))) {
        return Err(Error::invalid("inputs", "standard input is a file that this run writes to"));
    }
    Ok(())
}
