//! Everything that can be refused, done before a pipeline starts or replaces another.

use super::plan::{Company, Plan};
use crate::Error;
use crate::clock::unix_nanoseconds;
use crate::description::{Input, Layout, Pipeline, Settings, Target};
use crate::notice::Notifier;
use crate::sink::destination::Endpoint;
use crate::source::SourceId;
use crate::source::fs::{FileId, FileKind, LogFile};
use crate::source::net::port::Port;
use crate::source::own::OwnFile;
use crate::source::pattern::{Pattern, has_wildcard};
use crate::state::spool::{self, Segment};
use crate::state::store::{Recovered, StateDirectory, Store};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) struct Prepared {
    pub(super) plan: Arc<Plan>,
    pub(super) patterns: Vec<Pattern>,
    /// The inputs that can be read only once.
    pub(super) streams: Vec<SourceId>,
    /// The place of the running pipeline whose positions it takes over.
    pub(super) heir_of: Option<usize>,
    /// It takes over that one's state directory and spools too.
    pub(super) inherits_state: bool,
    pub(super) state: Option<State>,
    /// For each listener, if it could be bound.
    pub(super) ports: Vec<Option<Arc<Port>>>,
    pub(super) own_files: Vec<Arc<OwnFile>>,
}

pub(super) struct State {
    pub(super) store: Store<StateDirectory>,
    pub(super) recovered: Recovered,
    pub(super) segments: Vec<(String, Segment)>,
}

/// What a reload replaces.
#[derive(Default)]
pub(super) struct Current {
    pub(super) plans: Vec<Arc<Plan>>,
    /// By their listeners' names.
    pub(super) ports: HashMap<String, Arc<Port>>,
}

pub(super) fn state_dir(plan: &Plan) -> Option<PathBuf> {
    plan.pipeline.state_dir.as_ref().and_then(|path| std::path::absolute(path).ok())
}

/// Compiles the pipelines, and changes nothing.
pub(super) fn plan(pipelines: &[Pipeline], settings: &Settings, current: &Current) -> Result<Vec<Prepared>, Error> {
    if pipelines.is_empty() {
        return Err(Error::invalid("pipelines", "there is no pipeline"));
    }
    let (wall, mut claimed) = (unix_nanoseconds(SystemTime::now()), HashSet::new());
    let plan_one = |pipeline: &Pipeline| {
        let earlier = current.plans.iter().find(|earlier| earlier.pipeline.name == pipeline.name);
        let company = Company { others: pipelines.len() - 1, earlier: earlier.map(|earlier| &**earlier) };
        let plan = Arc::new(Plan::new(pipeline, settings, company, wall)?);
        claim(&plan, &mut claimed)?;
        let (patterns, streams) = sort_inputs(&plan)?;
        let (ports, own_files) = (Vec::new(), Vec::new());
        Ok(Prepared { plan, patterns, streams, heir_of: None, inherits_state: false, state: None, ports, own_files })
    };
    let planned = pipelines.iter().map(plan_one).enumerate();
    planned.map(|(index, prepared)| prepared.map_err(|error: Error| error.in_pipeline(index))).collect()
}

/// Refuses what can't be shared.
fn claim(plan: &Plan, claimed: &mut HashSet<String>) -> Result<(), Error> {
    let mut claim = |setting, thing: String| match claimed.replace(thing) {
        Some(thing) => Err(Error::invalid(setting, format!("{thing} is given twice"))),
        None => Ok(()),
    };
    let shown = |path: &Path| std::path::absolute(path).unwrap_or_default().display().to_string();
    let pipeline = &plan.pipeline;
    claim("name", format!("the pipeline {}", pipeline.name))?;
    pipeline
        .state_dir
        .iter()
        .try_for_each(|path| claim("state_dir", format!("the state directory {}", shown(path))))?;
    if pipeline.inputs.contains(&Input::Stdin) {
        claim("inputs", "standard input".to_owned())?;
    }
    for (index, input) in pipeline.inputs.iter().enumerate() {
        if let Input::Listen(listener) = input {
            claim("inputs", listener.to_string()).map_err(|error| error.in_item(index))?;
        }
    }
    for (index, output) in pipeline.outputs.iter().enumerate() {
        if let Target::File(path) = &output.target
            && path.metadata().ok().is_none_or(|metadata| metadata.is_file())
        {
            claim("target", format!("file={}", shown(path))).map_err(|error| error.in_item(index))?;
        }
    }
    Ok(())
}

fn sort_inputs(plan: &Plan) -> Result<(Vec<Pattern>, Vec<SourceId>), Error> {
    let (inputs, mut patterns, mut streams) = (&plan.pipeline.inputs, Vec::new(), Vec::new());
    for (input, index) in inputs.iter().zip(0..) {
        let stream = SourceId { input: index, serial: u64::MAX };
        let pattern = match input {
            Input::Listen(_) => continue,
            Input::Stdin if inputs[..index as usize].contains(input) => continue,
            Input::Stdin | Input::Custom(_) => {
                streams.push(stream);
                continue;
            }
            Input::Path(path) => match path.metadata().map(|metadata| metadata.file_type()) {
                kind if plan.reads_captures
                    || kind.as_ref().is_ok_and(|kind| kind.is_fifo() || kind.is_char_device()) =>
                {
                    streams.push(stream);
                    continue;
                }
                Ok(kind) if kind.is_dir() => Pattern::directory(index, path),
                Err(_) if has_wildcard(path.as_os_str()) => Pattern::glob(index, path),
                _ => Pattern::file(index, path),
            },
        };
        patterns.push(pattern.map_err(|error| error.in_item(index as usize))?);
    }
    Ok((patterns, streams))
}

/// Refuses a reload that could lose or spoil something.
pub(super) fn allow_reload(next: &[Prepared], current: &Current) -> Result<(), Error> {
    for plan in &current.plans {
        let (old, new) = (&plan.settings, &next[0].plan.settings);
        let is_one_piece = |layout| matches!(layout, Some(Layout::Arrow | Layout::Parquet));
        let faults = [
            ("threads", plan.threads != next[0].plan.threads, "it takes a restart to change"),
            ("pinning", old.pinning != new.pinning, "it takes a restart to change"),
            ("pipelines", !sort_inputs(plan)?.1.is_empty(), "a run that reads a pipe can't be reloaded"),
            (
                "pipelines",
                plan.pipeline.outputs.iter().any(|output| is_one_piece(output.layout)),
                "a run that writes Arrow or Parquet can't be reloaded",
            ),
        ];
        if let Some((setting, _, reason)) = faults.into_iter().find(|(_, is_at_fault, _)| *is_at_fault) {
            return Err(Error::invalid(setting, reason));
        }
    }
    Ok(())
}

/// Locks the state directories, binds the ports and opens the outputs' files.
pub(super) fn open(next: &mut [Prepared], current: &Current, notifier: &Notifier) -> Result<(), Error> {
    find_heirs(next, current);
    let (mut failure, mut has_source) = (None, false);
    for prepared in next.iter_mut() {
        let plan = &prepared.plan;
        if let Some(path) = plan.pipeline.state_dir.as_ref().filter(|_| !prepared.inherits_state) {
            let (store, recovered) = Store::open(StateDirectory::lock(path)?, notifier.clone())?;
            prepared.state = Some(State { store, recovered, segments: spool::recover(path)? });
        }
        for terms in &plan.listeners {
            let port = current.ports.get(&terms.name).cloned().map_or_else(|| Port::bind(terms).map(Arc::new), Ok);
            let port = port.map_err(|error| failure = Some(Error::Listen { listener: terms.name.clone(), error }));
            has_source |= port.is_ok();
            prepared.ports.push(port.ok());
        }
        has_source |= plan.listeners.len() < plan.pipeline.inputs.len();
    }
    if let Some(failure) = failure.filter(|_| !has_source || !current.plans.is_empty()) {
        return Err(failure);
    }
    // No pipeline may read what its own outputs write, but it may read another's.
    next.iter_mut().try_for_each(|prepared| open_outputs(&prepared.plan).map(|files| prepared.own_files = files))
}

/// A pipeline succeeds the one that has its state directory, or else the one that has its name.
fn find_heirs(next: &mut [Prepared], current: &Current) {
    for prepared in next.iter_mut() {
        let own = state_dir(&prepared.plan);
        prepared.heir_of = current.plans.iter().position(|old| own.is_some() && state_dir(old) == own);
    }
    for index in 0..next.len() {
        let namesake = current.plans.iter().position(|old| old.pipeline.name == next[index].plan.pipeline.name);
        let is_free = next.iter().all(|other| other.heir_of != namesake);
        let prepared = &mut next[index];
        prepared.heir_of = prepared.heir_of.or(namesake.filter(|_| is_free));
        prepared.inherits_state =
            prepared.heir_of.is_some_and(|old| state_dir(&current.plans[old]) == state_dir(&prepared.plan));
    }
}

/// Gives the files that the outputs write.
fn open_outputs(plan: &Plan) -> Result<Vec<Arc<OwnFile>>, Error> {
    let mut own_files = Vec::new();
    for output in &plan.outputs {
        let opened = output.endpoint().map_or(Ok(None), Endpoint::open);
        own_files.extend(opened.map_err(|error| Error::Output { output: output.name.clone(), error })?);
        if let Some(id) = output.is_stdout().then(|| regular_file(io::stdout())).flatten() {
            own_files.push_mut(Arc::default()).set(id, None);
        }
    }
    let stdin = regular_file(io::stdin()).filter(|_| plan.pipeline.inputs.contains(&Input::Stdin));
    if stdin.is_some_and(|id| own_files.iter().any(|own| own.has_id(id))) {
        return Err(Error::invalid("inputs", "standard input is a file that this run writes to"));
    }
    Ok(own_files)
}

fn regular_file(stream: impl AsFd) -> Option<FileId> {
    let meta = File::from(stream.as_fd().try_clone_to_owned().ok()?).meta().ok()?;
    (meta.kind == FileKind::Regular).then_some(meta.id)
}
