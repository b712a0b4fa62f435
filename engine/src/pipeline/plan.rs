//! A description, checked and compiled.

pub(crate) use super::output_plan::OutputPlan;
use crate::Error;
use crate::clock::{nanoseconds, unix_nanoseconds};
use crate::description::{Format, Input, Multiline, Output, Pipeline, Settings, Target};
use crate::filter::context::Reach;
use crate::filter::{Filter, Patterns, syntax};
use crate::format::extract::Extractor;
use crate::format::framer::Continuation;
use crate::format::parser::Recipe;
use crate::format::times::Times;
use crate::query::{Outline, Pace, Query, Surroundings};
use crate::source::net::terms::Terms;
use crate::source::stream::stdin_is_a_file;
use crate::state::spool::Caps;
use lograil_kernel::classify::Backend;
use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

const MAX_THREADS: usize = 256;
const MIN_MEMORY: usize = 64 << 10;
const MIN_SPOOL: u64 = 64 << 10;
const MAX_SPOOL_MEMORY: u64 = 4 << 20;
/// Offsets in a chunk have 32 bits, and a record is copied when it is joined, repaired and unescaped.
const MAX_RECORD: usize = 256 << 20;

pub(crate) struct Plan {
    pub(crate) pipeline: Pipeline,
    pub(crate) settings: Settings,
    pub(crate) threads: usize,
    /// False also when the window has already closed.
    pub(crate) follow: bool,
    /// Its inputs hold captured writes, which the stages get as JSON.
    pub(super) reads_captures: bool,
    /// In nanoseconds. A stop may bring its own.
    pub(super) drain_timeout: AtomicI64,
    pub(crate) window: Option<Range<i64>>,
    pub(crate) reach: Option<Reach>,
    pub(crate) filter: Filter,
    pub(crate) outputs: Vec<Arc<OutputPlan>>,
    pub(crate) parser: Recipe,
    pub(crate) query: Option<Arc<Query>>,
    pub(super) continuation: Option<Continuation>,
    pub(super) listeners: Vec<Arc<Terms>>,
    pub(super) spool_caps: Caps,
    /// How many bytes its files held at the start. 0 if that is unknown.
    pub(super) backlog: OnceLock<u64>,
}

/// A pipeline's place in its run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Company<'a> {
    /// How many more share the memory.
    pub(super) others: usize,
    /// Its plan before a reload, whose counters go on.
    pub(super) earlier: Option<&'a Plan>,
}

impl Plan {
    pub(crate) fn new(
        pipeline: &Pipeline,
        settings: &Settings,
        company: Company<'_>,
        wall: i64,
    ) -> Result<Self, Error> {
        let threads = settings
            .threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS));
        let memory = settings.memory.unwrap_or((16 + 2 * threads.min(MAX_THREADS)) << 20);
        let require =
            |holds: bool, setting, reason: String| if holds { Ok(()) } else { Err(Error::invalid(setting, reason)) };
        require((1..=MAX_THREADS).contains(&threads), "threads", format!("must be from 1 to {MAX_THREADS}"))?;
        require(memory >= MIN_MEMORY, "memory", format!("must be at least {} KiB", MIN_MEMORY >> 10))?;
        require(
            (1..=MAX_RECORD).contains(&settings.max_record),
            "max_record",
            format!("must be from 1 byte to {} MiB", MAX_RECORD >> 20),
        )?;
        require(settings.max_spool >= MIN_SPOOL, "max_spool", format!("must be at least {} KiB", MIN_SPOOL >> 10))?;
        let memory = memory / (company.others + 1);
        let (since, until) = (pipeline.since.map(unix_nanoseconds), pipeline.until.map(unix_nanoseconds));
        let window = since.or(until).map(|_| since.unwrap_or(i64::MIN)..until.unwrap_or(i64::MAX));
        require(
            window.as_ref().is_none_or(|window| !window.is_empty()),
            "until",
            "must be later than the window's start".into(),
        )?;
        let continuation = pipeline.multiline.as_ref().map(|multiline| match multiline {
            Multiline::Auto => Ok(Continuation::StackTraces),
            Multiline::FirstLine(pattern) => {
                syntax::parse(pattern, false).and_then(|hir| syntax::compile(&hir)).map(Continuation::FirstLine)
            }
        });
        let reach = Reach { before: pipeline.context_before, after: pipeline.context_after };
        let extractor =
            (!pipeline.extracts.is_empty()).then(|| Extractor::new(&pipeline.extracts, pipeline.ignore_case));
        let reads_captures = pipeline.format == Format::Ebpf;
        let format = if reads_captures { Format::Json } else { pipeline.format };
        let mut plan = Self {
            pipeline: Pipeline { format, ..pipeline.clone() },
            reads_captures,
            drain_timeout: nanoseconds(settings.drain_timeout).into(),
            settings: settings.clone(),
            threads,
            follow: pipeline.follow && until.is_none_or(|until| until > wall),
            window,
            reach: (reach.before > 0 || reach.after > 0).then_some(reach),
            filter: Filter {
                include: Patterns::new(&pipeline.matches, pipeline.ignore_case, "matches")?,
                exclude: Patterns::new(&pipeline.excludes, pipeline.ignore_case, "excludes")?,
            },
            outputs: Vec::new(),
            parser: Recipe {
                format,
                backend: backend(settings.simd.as_deref())?,
                extractor: extractor.transpose().map_err(|reason| Error::invalid("extracts", reason))?,
                times: Times::new(pipeline.time_zone.as_deref(), pipeline.time_format.as_deref())?,
            },
            query: None,
            listeners: Vec::new(),
            spool_caps: Caps {
                disk: settings.max_spool,
                memory: (memory as u64 / 4).clamp(MIN_SPOOL, MAX_SPOOL_MEMORY),
            },
            backlog: OnceLock::new(),
            continuation: continuation.transpose().map_err(|reason| Error::invalid("multiline", reason))?,
        };
        if plan.pipeline.inputs.is_empty() {
            plan.pipeline.inputs.push(Input::Stdin);
        }
        for (index, input) in pipeline.inputs.iter().enumerate() {
            let Input::Listen(listener) = input else { continue };
            require(!reads_captures, "format", "captured writes are read from files and pipes".into())?;
            let terms = require(plan.follow, "inputs", format!("{listener} has no end, so it must be followed"))
                .and_then(|()| Terms::new(listener, settings.max_record, plan.parser.backend));
            plan.listeners.push(Arc::new(terms.map_err(|error| error.in_item(index))?));
        }
        plan.query = plan.plan_query(wall)?;
        let stdout = [Output::new(Target::Stdout)];
        let outputs = if pipeline.outputs.is_empty() { &stdout[..] } else { &pipeline.outputs };
        for (index, output) in outputs.iter().enumerate() {
            let in_output = |error: Error| error.in_item(index);
            let mut output = OutputPlan::new(&plan, output, memory / outputs.len()).map_err(in_output)?;
            let is_unique = plan.outputs.iter().all(|other| other.name != output.name);
            require(is_unique, "target", format!("{} is given twice", output.name)).map_err(in_output)?;
            let earlier =
                company.earlier.and_then(|earlier| earlier.outputs.iter().find(|old| old.name == output.name));
            output.counters = earlier.map_or(output.counters, |earlier| earlier.counters.clone());
            let has_same_query = company.earlier.is_some_and(|earlier| earlier.pipeline.sql == pipeline.sql);
            let with_same_windows = earlier.filter(|_| has_same_query && plan.pace() == Pace::ByWindow);
            output.inherited_windows = with_same_windows.map(|earlier| earlier.bequeathed_windows.clone());
            plan.outputs.push(Arc::new(output));
        }
        Ok(plan)
    }

    fn plan_query(&self, started: i64) -> Result<Option<Arc<Query>>, Error> {
        let pipeline = &self.pipeline;
        if pipeline.sql.is_none() && pipeline.conditions.is_empty() {
            let has_default_lateness = pipeline.lateness == Pipeline::default().lateness;
            let unused = [
                ("tables", pipeline.tables.is_empty()),
                ("geo", pipeline.geo.is_empty()),
                ("lateness", has_default_lateness),
            ]
            .into_iter()
            .find(|(_, is_absent)| !is_absent);
            return unused.map_or(Ok(None), |(setting, _)| Err(Error::invalid(setting, "there is no query to use it")));
        }
        let surroundings = Surroundings {
            parser: self.parser.clone(),
            follows: self.is_live(),
            has_checkpoints: pipeline.state_dir.is_some(),
            started,
            lateness: nanoseconds(pipeline.lateness),
            memory: self.settings.query_memory,
        };
        let Some(query) = Query::new(pipeline, surroundings)? else { return Ok(None) };
        // The query has read only the tables that it joins.
        for (_, path) in &pipeline.tables {
            path.metadata()
                .map_err(|error| Error::invalid("tables", format!("cannot read {}: {error}", path.display())))?;
        }
        match query.outline.pace {
            pace if pace >= Pace::InOrder && pipeline.sort => {
                Err(Error::invalid("sort", "this query sets the order itself; use ORDER BY _time"))
            }
            pace if pace >= Pace::RowByRow && self.reach.is_some() => {
                Err(Error::invalid("sql", "context is only for queries that do no more than pick records"))
            }
            _ => Ok(Some(query)),
        }
    }

    pub(super) fn drain_timeout(&self) -> i64 {
        self.drain_timeout.load(Relaxed)
    }

    /// Whether the input may go on without end.
    pub(super) fn is_live(&self) -> bool {
        self.follow && !(self.pipeline.inputs.contains(&Input::Stdin) && stdin_is_a_file())
    }

    pub(super) fn outline(&self) -> Option<&Outline> {
        self.query.as_ref().map(|query| &query.outline)
    }

    pub(super) fn has_windows(&self) -> bool {
        self.outline().is_some_and(|outline| outline.has_windows)
    }

    pub(super) fn pace(&self) -> Pace {
        self.outline().map_or(Pace::Selection, |outline| outline.pace)
    }

    /// Stands for the options that decide a record's time. `None` if there are no windows and no sorting, or
    /// if the time by which a record is sorted may also depend on a query or on other records.
    pub(crate) fn timing_signature(&self) -> Option<u32> {
        let Pipeline { sort, format, time_zone, time_format, extracts, .. } = &self.pipeline;
        let windows = self.has_windows();
        (windows || (*sort && self.pace() == Pace::Selection && self.reach.is_none())).then(|| {
            let zone = self.parser.times.zone.iana_name();
            let options = format!("{format:?} {time_zone:?} {zone:?} {time_format:?} {extracts:?} {windows:?}");
            crc32fast::hash(options.as_bytes())
        })
    }

    /// Stands for the options that decide where records end.
    pub(crate) fn framing_signature(&self) -> u32 {
        let wrapper = match self.pipeline.format {
            Format::Auto => "auto",
            Format::Cri => "cri",
            Format::Docker => "docker",
            _ => "none",
        };
        let multiline = match &self.pipeline.multiline {
            None => String::new(),
            Some(Multiline::Auto) => "auto".to_owned(),
            Some(Multiline::FirstLine(pattern)) => format!("/{pattern}"),
        };
        crc32fast::hash(format!("{wrapper} {multiline}").as_bytes())
    }
}

fn backend(name: Option<&str>) -> Result<Backend, Error> {
    let Some(name) = name else { return Ok(Backend::fastest()) };
    Backend::available().find(|backend| backend.name() == name).ok_or_else(|| {
        let names: Vec<_> = Backend::available().map(Backend::name).collect();
        Error::invalid("simd", format!("{name:?} is not among this CPU's backends: {}", names.join(", ")))
    })
}
