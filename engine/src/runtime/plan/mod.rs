//! A pipeline's description, checked and compiled. Nothing in a plan changes: [`live`](super::live) has what does.

pub(crate) mod delays;
pub(crate) mod output;
mod queries;

use crate::base::clock::{nanoseconds, unix_nanoseconds};
use crate::base::error::Error;
use crate::base::fs::regular_file;
use crate::base::regex::Case;
use crate::config::{Format, Input, InputOptions, Multiline, Output, Pipeline, Settings, Start, Target};
use crate::input::decoder::ListenerPlan;
use crate::input::files::identity::Growth;
use crate::input::files::patterns::PathPatterns;
use crate::input::kubernetes::KubernetesPlan;
use crate::input::pipe::PipePlan;
use crate::input::puller::PullerPlan;
use crate::input::{InputPlan, InputSettings, probe};
use crate::query::{Pace, Query};
use crate::record::dialect::{Dialect, DialectId, Reading};
use crate::record::extraction::Extractor;
use crate::record::filter::context::Reach;
use crate::record::filter::{Filter, Patterns};
use crate::record::formats::{Formats, Wrappers};
use crate::record::parser::ParserPlan;
use crate::record::rate_limit::RatePlan;
use crate::record::redaction::RedactionPlan;
use crate::state::spool::Caps;
use lograil_kernel::classify::Backend;
use output::{OutputPlan, OutputSetup};
use std::io;
use std::num::NonZero;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

const MAX_THREADS: usize = 256;
const MIN_MEMORY: usize = 64 << 10;
const MIN_SPOOL: u64 = 64 << 10;
const MAX_SPOOL_MEMORY: u64 = 4 << 20;
/// Offsets in a chunk have 32 bits, and a record is copied when it is joined, repaired and unescaped.
const MAX_RECORD: usize = 256 << 20;

pub(crate) struct Plan {
    pub(crate) name: String,
    pub(crate) settings: Settings,
    pub(crate) threads: usize,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) inputs: Vec<InputPlan>,
    /// There is one for each of the pipeline's inputs.
    dialects: Vec<DialectId>,
    pub(crate) patterns: Arc<PathPatterns>,
    /// What a newly found file holds is skipped if it was last written this many nanoseconds ago, or more.
    pub(crate) ignore_older: Option<i64>,
    /// It is false also when the time window has already closed.
    pub(crate) follow: bool,
    /// The input may go on without end.
    pub(crate) is_live: bool,
    pub(crate) poll: bool,
    pub(crate) wait_for_paths: bool,
    pub(crate) bisect: bool,
    pub(crate) window: Option<Range<i64>>,
    /// How many records of context to keep around each match.
    pub(crate) reach: Option<Reach>,
    pub(crate) kubernetes: Option<KubernetesPlan>,
    pub(crate) redaction: Option<RedactionPlan>,
    pub(crate) rate_limit: Option<RatePlan>,
    pub(crate) filter: Filter,
    pub(crate) parser: ParserPlan,
    /// Stands for the options that decide where records end.
    pub(crate) framing_signature: u32,
    /// Stands for the options that decide a record's time. There is none if there are no windows and no sorting, or if
    /// the time by which a record is sorted may also depend on a query or on other records.
    pub(crate) timing_signature: Option<u32>,
    pub(crate) spool_caps: Caps,
    /// The memory budget of the whole run, in bytes.
    pub(crate) memory: usize,
    pub(crate) outputs: Vec<Arc<OutputPlan>>,
}

impl Plan {
    /// The run has this many `pipelines`, which share its memory. It starts at the time `wall`.
    pub(crate) fn new(pipeline: &Pipeline, settings: &Settings, pipelines: usize, wall: i64) -> Result<Self, Error> {
        let (threads, memory) = threads_and_memory(settings)?;
        let share = memory / pipelines;
        let window = time_window(pipeline)?;
        let follow = pipeline.follow && window.as_ref().is_none_or(|window| window.end > wall);
        let case = if pipeline.ignore_case { Case::Ignored } else { Case::Sensitive };
        let regexes = |patterns: &[String]| -> Vec<String> {
            patterns
                .iter()
                .map(|text| if pipeline.fixed_strings { regex_syntax::escape(text) } else { text.clone() })
                .collect()
        };
        let filter = Filter {
            include: Patterns::new(&regexes(&pipeline.matches), case, "matches")?,
            exclude: Patterns::new(&regexes(&pipeline.excludes), case, "excludes")?,
        };
        let extractor = (!pipeline.extracts.is_empty()).then(|| Extractor::new(&pipeline.extracts, case));
        let extractor = extractor.transpose().map_err(|reason| Error::invalid("extracts", reason))?;
        let (dialects, dialect_ids) = dialects(pipeline)?;
        let parser = ParserPlan::new(dialects, backend(settings.simd.as_deref())?, extractor);
        let inputs = plan_inputs(pipeline, settings, &parser, &dialect_ids)?;
        let files =
            inputs.iter().filter_map(|input| if let InputPlan::Files(pattern) = input { Some(pattern) } else { None });
        let patterns = Arc::new(PathPatterns::new(files.cloned().collect(), &pipeline.exclude_paths)?);
        if pipeline.ignore_older.is_some() && patterns.is_empty() {
            return Err(Error::invalid("ignore_older", "no input is a file, a directory or a glob"));
        }
        let reach = Reach { before: pipeline.context_before, after: pipeline.context_after };
        let rate_limit = RatePlan::new(pipeline.rate_limit, pipeline.rate_key.as_deref())?;
        if rate_limit.is_some() && (reach.before > 0 || reach.after > 0) {
            return Err(Error::invalid("rate_limit", "context would bring back the records that it drops"));
        }
        if pipeline.kubernetes.is_some() && patterns.is_empty() {
            return Err(Error::invalid("kubernetes", "no input is a file, as /var/log/pods/*/*/*.log would be"));
        }
        let mut plan = Self {
            name: pipeline.name.clone(),
            settings: settings.clone(),
            threads,
            state_dir: pipeline.state_dir.clone(),
            follow,
            is_live: follow && !(inputs.iter().any(InputPlan::is_stdin) && regular_file(io::stdin()).is_some()),
            inputs,
            dialects: dialect_ids,
            patterns,
            ignore_older: pipeline.ignore_older.map(nanoseconds),
            poll: pipeline.poll,
            wait_for_paths: pipeline.wait_for_paths,
            bisect: pipeline.bisect,
            window,
            reach: (reach.before > 0 || reach.after > 0).then_some(reach),
            kubernetes: pipeline.kubernetes.as_ref().map(KubernetesPlan::new).transpose()?,
            redaction: RedactionPlan::new(&pipeline.redacted_keys, &pipeline.masks, parser.backend)?,
            rate_limit,
            filter,
            // A pod may say how its lines are joined, and the next run may not hear of that. So no two runs agree.
            framing_signature: if pipeline.kubernetes.is_some() {
                fastrand::u32(..)
            } else {
                framing_signature(pipeline)
            },
            timing_signature: None,
            parser,
            spool_caps: Caps {
                disk: settings.max_spool,
                memory: (share as u64 / 4).clamp(MIN_SPOOL, MAX_SPOOL_MEMORY),
            },
            memory,
            outputs: Vec::new(),
        };
        for (index, input) in plan.inputs.iter().enumerate().filter(|_| !follow) {
            if let InputPlan::Listener(listener) = input {
                let reason = format!("{} has no end, so it must be followed", listener.name);
                return Err(Error::invalid("inputs", reason).in_item(index));
            }
        }
        if matches!(pipeline.start, Some(Start::LastLines(1..))) && plan.pipes().any(|pipe| !pipe.is_embedders()) {
            return Err(Error::invalid("start", "a pipe's last lines are known only at its end; pass it through tail"));
        }
        let is_kafka = |input: &Input| matches!(input, Input::Kafka(_));
        if matches!(pipeline.start, Some(Start::LastLines(1..))) && pipeline.inputs.iter().any(is_kafka) {
            return Err(Error::invalid("start", "a Kafka group starts at the oldest message, or with 0 at the newest"));
        }
        plan.add_outputs(pipeline, share, wall)?;
        plan.timing_signature = plan.timing_signature(pipeline);
        Ok(plan)
    }

    /// The outputs have `memory` between them, as their equal share of the budget.
    fn add_outputs(&mut self, pipeline: &Pipeline, memory: usize, started: i64) -> Result<(), Error> {
        let stdout = [Output::new(Target::Stdout)];
        let outputs = if pipeline.outputs.is_empty() { &stdout[..] } else { &pipeline.outputs };
        let queries = queries::plan(self, pipeline, outputs, started)?;
        let mut planned: Vec<OutputPlan> = Vec::new();
        for (index, (output, query)) in outputs.iter().zip(queries).enumerate() {
            let setup = OutputSetup { index, query, share: memory / outputs.len() };
            let output = OutputPlan::new(self, pipeline, output, setup).map_err(|error| error.in_item(index))?;
            if planned.iter().any(|other| other.name == output.name) {
                return Err(Error::invalid("target", format!("{} is given twice", output.name)).in_item(index));
            }
            planned.push(output);
        }
        output::plan_sharing(&mut planned, self);
        self.outputs = planned.into_iter().map(Arc::new).collect();
        Ok(())
    }

    fn timing_signature(&self, pipeline: &Pipeline) -> Option<u32> {
        let Pipeline { sort, format, time_zone, time_format, extracts, .. } = pipeline;
        let windows = self.outputs.iter().any(|output| output.windows_key.is_some());
        let only_selects = self.outputs.iter().all(|output| output.pace() == Pace::Selection);
        (windows || (*sort && only_selects && self.reach.is_none())).then(|| {
            let zone = self.parser.times().zone.iana_name();
            let mut options = format!("{format:?} {time_zone:?} {zone:?} {time_format:?} {extracts:?} {windows:?}");
            options.extend(pipeline.time_field.as_deref());
            for (index, InputOptions { format, time_zone, time_format, time_field, .. }) in &pipeline.input_options {
                options += &format!(" {index} {format:?} {time_zone:?} {time_format:?} {time_field:?}");
            }
            crc32fast::hash(options.as_bytes())
        })
    }

    /// How much of the budget is for buffers in flight. Each scanner has one of its own besides, to read into.
    pub(crate) fn memory_for_pools(&self) -> usize {
        let job_memory = output::job_memory(self);
        // A copy has its bytes, and about as much again of bookkeeping.
        let copying = self.outputs.iter().filter(|output| output.needs.copies_requests);
        let copies: usize = copying.map(|output| 2 * (output.window.largest_request + job_memory)).sum();
        self.memory.saturating_sub(2 * job_memory * self.threads + copies).max(job_memory)
    }

    /// Each of its outputs' queries, once.
    pub(crate) fn queries(&self) -> impl Iterator<Item = &Arc<Query>> {
        self.outputs.iter().filter_map(|output| {
            let query = output.query.as_ref()?;
            let mut earlier = self.outputs[..output.index].iter().flat_map(|other| &other.query);
            (!earlier.any(|other| Arc::ptr_eq(other, query))).then_some(query)
        })
    }

    pub(crate) fn absolute_state_dir(&self) -> Option<PathBuf> {
        self.state_dir.as_ref().and_then(|path| std::path::absolute(path).ok())
    }

    pub(crate) fn pipes(&self) -> impl Iterator<Item = &PipePlan> {
        self.inputs.iter().filter_map(|input| if let InputPlan::Pipe(pipe) = input { Some(pipe) } else { None })
    }

    pub(crate) fn listeners(&self) -> impl Iterator<Item = &Arc<ListenerPlan>> {
        self.inputs.iter().filter_map(|input| if let InputPlan::Listener(plan) = input { Some(plan) } else { None })
    }

    pub(crate) fn pullers(&self) -> impl Iterator<Item = &PullerPlan> {
        self.inputs.iter().filter_map(|input| if let InputPlan::Puller(puller) = input { Some(puller) } else { None })
    }

    /// What is left in the spool of an input that is gone is read in the pipeline's own dialect.
    pub(crate) fn dialect_of_spool(&self, name: &str) -> DialectId {
        let input = self.inputs.iter().position(|input| input.spool_name() == Some(name));
        input.map_or_else(DialectId::default, |index| self.dialects[index])
    }

    pub(crate) fn fills_spool(&self, name: &str) -> bool {
        self.inputs.iter().any(|input| input.spool_name() == Some(name))
    }
}

/// Checks the limits of a run, and gives its scanners and its memory budget.
fn threads_and_memory(settings: &Settings) -> Result<(usize, usize), Error> {
    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let threads = settings.threads.unwrap_or_else(cores);
    let memory = settings.memory.unwrap_or((16 + 2 * threads.min(MAX_THREADS)) << 20);
    let (setting, reason) = if !(1..=MAX_THREADS).contains(&threads) {
        ("threads", format!("must be from 1 to {MAX_THREADS}"))
    } else if memory < MIN_MEMORY {
        ("memory", format!("must be at least {} KiB", MIN_MEMORY >> 10))
    } else if !(1..=MAX_RECORD).contains(&settings.max_record) {
        ("max_record", format!("must be from 1 byte to {} MiB", MAX_RECORD >> 20))
    } else if settings.max_spool < MIN_SPOOL {
        ("max_spool", format!("must be at least {} KiB", MIN_SPOOL >> 10))
    } else if settings.rescan_interval.is_some_and(|interval| interval.is_zero()) {
        ("rescan_interval", "must be more than 0".to_owned())
    } else {
        return Ok((threads, memory));
    };
    Err(Error::invalid(setting, reason))
}

fn time_window(pipeline: &Pipeline) -> Result<Option<Range<i64>>, Error> {
    let (since, until) = (pipeline.since.map(unix_nanoseconds), pipeline.until.map(unix_nanoseconds));
    match since.or(until).map(|_| since.unwrap_or(i64::MIN)..until.unwrap_or(i64::MAX)) {
        Some(window) if window.is_empty() => Err(Error::invalid("until", "must be later than the window's start")),
        window => Ok(window),
    }
}

/// The pipeline's own dialect and those of the inputs that have options. Also gives the id of each input's.
fn dialects(pipeline: &Pipeline) -> Result<(Vec<Dialect>, Vec<DialectId>), Error> {
    let mut dialects = vec![Dialect::new(&InputOptions::default().or_those_of(pipeline))?];
    let mut ids = vec![DialectId::default(); pipeline.inputs.len().max(1)];
    for (&index, options) in &pipeline.input_options {
        let id =
            ids.get_mut(index).ok_or_else(|| Error::invalid("input_options", format!("there is no input {index}")))?;
        *id = DialectId(dialects.len() as u32);
        dialects.push(Dialect::new(&options.or_those_of(pipeline)).map_err(|error| error.in_item(index))?);
    }
    Ok((dialects, ids))
}

/// There is a plan for each input, in order. With no inputs, standard input is read.
fn plan_inputs(
    pipeline: &Pipeline,
    settings: &Settings,
    parser: &ParserPlan,
    dialects: &[DialectId],
) -> Result<Vec<InputPlan>, Error> {
    let inputs = if pipeline.inputs.is_empty() { &[Input::Stdin][..] } else { &pipeline.inputs };
    let plan = |(index, (input, kind)): (usize, _)| {
        let own_format = pipeline.input_options.get(&index).and_then(|options| options.format);
        let settings = InputSettings {
            index: index as u32,
            format: own_format.unwrap_or(pipeline.format),
            reading: Reading { dialect: dialects[index], byte_order: parser.dialect(dialects[index]).byte_order() },
            max_record: settings.max_record,
            start: pipeline.start.unwrap_or(if is_watched(pipeline) {
                Start::LastLines(output::DEFAULT_LINES)
            } else {
                Start::Beginning
            }),
            growth: if pipeline.follow { Growth::Possible } else { Growth::Over },
            backend: parser.backend,
        };
        InputPlan::new(input, kind, settings).map_err(|error| error.in_item(index))
    };
    inputs.iter().zip(probe::kinds(inputs)?).enumerate().map(plan).collect()
}

/// Whether the run only shows records as they come, so that a store with no cursor is read from near its end.
fn is_watched(pipeline: &Pipeline) -> bool {
    let only_shows =
        |output: &Output| output.target == Target::Stdout && output.summary.is_none() && output.sql.is_none();
    pipeline.follow && pipeline.since.is_none() && pipeline.sql.is_none() && pipeline.outputs.iter().all(only_shows)
}

/// Checkpoints store it, so these words must not change.
fn framing_signature(pipeline: &Pipeline) -> u32 {
    let words = |format: Format, multiline: Option<&Multiline>| {
        let wrappers = match Formats::of(format).wrappers {
            Wrappers::Detected => "auto",
            Wrappers::Cri => "cri",
            Wrappers::Docker => "docker",
            Wrappers::None => "none",
        };
        match multiline {
            None => format!("{wrappers} "),
            Some(Multiline::Auto) => format!("{wrappers} auto"),
            Some(Multiline::FirstLine(pattern)) => format!("{wrappers} /{pattern}"),
        }
    };
    let own = words(pipeline.format, pipeline.multiline.as_ref());
    let of_inputs = pipeline.input_options.values().map(|options| options.or_those_of(pipeline));
    let of_inputs =
        of_inputs.map(|options| words(options.format.unwrap_or(pipeline.format), options.multiline.as_ref()));
    let others: String = of_inputs.filter(|other| *other != own).collect();
    crc32fast::hash((own + &others).as_bytes())
}

fn backend(name: Option<&str>) -> Result<Backend, Error> {
    let Some(name) = name else { return Ok(Backend::fastest()) };
    Backend::available().find(|backend| backend.name() == name).ok_or_else(|| {
        let names: Vec<_> = Backend::available().map(Backend::name).collect();
        Error::invalid("simd", format!("{name:?} is not among this CPU's backends: {}", names.join(", ")))
    })
}
