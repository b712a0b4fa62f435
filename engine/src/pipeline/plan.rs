//! A description, checked and compiled.

use super::control::Control;
use super::pool::Pool;
use crate::Error;
use crate::clock::unix_nanoseconds;
use crate::description::{Compression, Input, Layout, Multiline, Output, Pipeline, Settings, Start, Target};
use crate::filter::context::Reach;
use crate::filter::{Filter, Patterns, syntax};
use crate::format::extract::Extractor;
use crate::format::framer::{Continuation, Framing};
use crate::format::parser::{Depth, Parser};
use crate::format::times::Times;
use crate::report::Counters;
use crate::sink::columns::Columns;
use crate::sink::otlp_http::OtlpHttp;
use crate::sink::render::{Spelling, TextStyle};
use crate::sink::writer::Destination;
use crate::source::pattern::has_wildcard;
use lograil_kernel::classify::Backend;
use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const MAX_THREADS: usize = 256;
const MIN_MEMORY: usize = 64 << 10;
/// Offsets in a chunk have 32 bits, and a record is copied when it is joined, repaired and unescaped.
const MAX_RECORD: usize = 256 << 20;
const LARGEST_CHUNK: usize = 512 << 10;
const SMALLEST_CHUNK: usize = 4 << 10;
const NETWORK_LINGER: Duration = Duration::from_millis(2);
const DEFAULT_LINES: u64 = 10;

pub(crate) struct Plan {
    pub(crate) pipeline: Pipeline,
    pub(crate) settings: Settings,
    pub(crate) threads: usize,
    /// False also when the window has already closed.
    pub(crate) follow: bool,
    pub(crate) window: Option<Range<i64>>,
    pub(crate) reach: Option<Reach>,
    pub(crate) filter: Filter,
    pub(crate) outputs: Vec<Arc<OutputPlan>>,
    backend: Backend,
    extractor: Option<Extractor>,
    times: Times,
    continuation: Option<Continuation>,
}

pub(crate) struct OutputPlan {
    pub(crate) index: usize,
    /// Also its key in checkpoints.
    pub(crate) name: String,
    pub(crate) destination: Destination,
    pub(crate) spelling: Spelling,
    pub(crate) compression: Compression,
    pub(crate) linger: Duration,
    pub(crate) start: Start,
    pub(crate) framing: Framing,
    pub(crate) depth: Depth,
    pub(crate) pool: Arc<Pool>,
    /// How much memory a job should take, and how many bytes to read for that.
    pub(crate) job_memory: usize,
    pub(crate) chunk_len: AtomicUsize,
    pub(crate) control: Control,
    pub(crate) counters: Counters,
}

impl Plan {
    pub(crate) fn new(pipeline: &Pipeline, settings: &Settings, wall: i64) -> Result<Self, Error> {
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
        let mut plan = Self {
            pipeline: pipeline.clone(),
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
            backend: backend(settings.simd.as_deref())?,
            extractor: Extractor::new(&pipeline.extracts, pipeline.ignore_case)?,
            times: Times::new(pipeline.time_zone.as_deref(), pipeline.time_format.as_deref())?,
            continuation: continuation.transpose().map_err(|reason| Error::invalid("multiline", reason))?,
        };
        if plan.pipeline.inputs.is_empty() {
            plan.pipeline.inputs.push(Input::Stdin);
        }
        let stdout = [Output::new(Target::Stdout)];
        let outputs = if pipeline.outputs.is_empty() { &stdout[..] } else { &pipeline.outputs };
        for output in outputs {
            let output = plan.output(output, memory / outputs.len())?;
            require(
                plan.outputs.iter().all(|other| other.name != output.name),
                "target",
                format!("{} is given twice", output.name),
            )?;
            plan.outputs.push(Arc::new(output));
        }
        Ok(plan)
    }

    fn output(&self, output: &Output, memory: usize) -> Result<OutputPlan, Error> {
        let is_http = matches!(output.target, Target::Otlp(_));
        let compression = output.compression.unwrap_or(if is_http { Compression::Gzip } else { Compression::None });
        if !is_http && !output.headers.is_empty() {
            return Err(Error::invalid("headers", "only an HTTP output has headers"));
        }
        if compression != Compression::None && output.target == Target::Stdout && output.terminal.is_some() {
            return Err(Error::invalid("compression", "compressed output is not for a terminal"));
        }
        let (name, destination, spelling) = match &output.target {
            Target::Null => ("null".to_owned(), Destination::Null, Spelling::Nothing),
            Target::Stdout => ("stdout".to_owned(), Destination::Stdout, Spelling::Text(self.text_style(output))),
            Target::Otlp(url) => {
                let endpoint = OtlpHttp::new(url, &output.headers, compression)?;
                (endpoint.name(), Destination::Otlp(Box::new(endpoint)), Spelling::Otlp)
            }
        };
        let depth = if self.window.is_some() || self.pipeline.sort { Depth::Meaning } else { spelling.depth() };
        let tails = self.follow && self.window.is_none() && output.target == Target::Stdout;
        // Scanners read into buffers of their own, which come out of the budget first.
        let job_memory = (memory / (4 * self.threads + 4)).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        Ok(OutputPlan {
            index: self.outputs.len(),
            name,
            destination,
            spelling,
            compression,
            linger: if is_http { NETWORK_LINGER } else { Duration::ZERO },
            start: self.pipeline.start.unwrap_or(if tails {
                Start::LastLines(DEFAULT_LINES)
            } else {
                Start::Beginning
            }),
            framing: Framing {
                format: self.pipeline.format,
                continuation: self.continuation.clone(),
                max_record: self.settings.max_record,
                list_records: depth == Depth::Meaning || self.reach.is_some(),
                needs_time: depth == Depth::Meaning,
            },
            depth,
            pool: Pool::new(memory.saturating_sub(2 * job_memory * self.threads).max(job_memory)),
            job_memory,
            chunk_len: AtomicUsize::new((job_memory / 8).max(SMALLEST_CHUNK)),
            control: Control::default(),
            counters: Counters::default(),
        })
    }

    fn text_style(&self, output: &Output) -> TextStyle {
        let extracted = self.extractor.as_ref().map(|extractor| extractor.columns.clone());
        TextStyle {
            layout: output.layout.unwrap_or(if extracted.is_some() { Layout::Table } else { Layout::Stream }),
            color: output.color,
            terminal_width: output.terminal.map(|terminal| terminal.columns),
            highlight: self.filter.include.as_ref().map(|patterns| patterns.regex().clone()),
            zone: self.times.zone.clone(),
            many_sources: match &self.pipeline.inputs[..] {
                [Input::Path(path)] => path.is_dir() || (!path.exists() && has_wildcard(path.as_os_str())),
                inputs => inputs.len() > 1,
            },
            show_gaps: self.reach.is_some() && !self.pipeline.sort,
            columns: Arc::new(Columns::new(extracted)),
        }
    }

    pub(crate) fn parser(&self) -> Parser {
        Parser::new(self.pipeline.format, self.backend, self.extractor.clone(), self.times.clone())
    }

    /// Stands for the options that decide where records end.
    pub(crate) fn framing_signature(&self) -> u32 {
        use crate::description::Format;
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

impl OutputPlan {
    pub(crate) fn is_stdout(&self) -> bool {
        matches!(self.destination, Destination::Stdout)
    }

    /// Sizes the next chunks from what the last one took: short lines can grow thirtyfold on their way.
    pub(crate) fn learn_expansion(&self, read: usize, memory: usize) {
        if read >= SMALLEST_CHUNK {
            let fitting = self.job_memory as u64 * read as u64 / memory.max(read) as u64;
            self.chunk_len.store((fitting as usize).clamp(SMALLEST_CHUNK, 4 * read) & !(SMALLEST_CHUNK - 1), Relaxed);
        }
    }

    /// Makes the writers drop what they have, in mid-request if need be.
    pub(crate) fn abandon(&self) {
        self.control.abandon();
        if let Destination::Otlp(endpoint) = &self.destination {
            endpoint.interrupt();
        }
    }
}

fn backend(name: Option<&str>) -> Result<Backend, Error> {
    let Some(name) = name else { return Ok(Backend::fastest()) };
    Backend::available().find(|backend| backend.name() == name).ok_or_else(|| {
        let names: Vec<_> = Backend::available().map(Backend::name).collect();
        Error::invalid("simd", format!("{name:?} is not among this CPU's backends: {}", names.join(", ")))
    })
}
