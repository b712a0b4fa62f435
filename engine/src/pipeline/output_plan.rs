//! What a run's threads share about one output.

use super::control::Control;
use super::plan::Plan;
use super::pool::Pool;
use crate::Error;
use crate::counters::{Counters, Flag};
use crate::description::{Input, Layout, Output, Start, Target};
use crate::format::framer::Framing;
use crate::format::parser::Depth;
use crate::query::{Pace, Windows};
use crate::sink::collate::FULL_PAYLOAD;
use crate::sink::columns::{Basis, Columns};
use crate::sink::compress::Codec;
use crate::sink::csv;
use crate::sink::destination::{Destination, Endpoint, Route};
use crate::sink::render::{Spelling, TextStyle};
use crate::source::pattern::has_wildcard;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const LARGEST_CHUNK: usize = 512 << 10;
const SMALLEST_CHUNK: usize = 4 << 10;
/// What an output's threads, connections and first compressor take of its budget.
const OVERHEAD: usize = 2 << 20;
/// A compressor takes up to 1 MiB itself, and needs payloads to keep it busy.
const MEMORY_PER_COMPRESSOR: usize = 3 << 20;
const NETWORK_LINGER: Duration = Duration::from_millis(2);
/// Each write to a file waits for the disk, so it takes as much as is ready.
const FULL_FILE_WRITE: usize = 2 << 20;
const DEFAULT_LINES: u64 = 10;

pub(crate) struct OutputPlan {
    pub(crate) index: usize,
    /// Also its key in checkpoints.
    pub(crate) name: String,
    /// Its position is kept in the state directory.
    pub(crate) has_checkpoint: bool,
    /// The records of a window are acknowledged only with it, so another run can make it again.
    pub(crate) resumes_windows: bool,
    /// It goes on from where an earlier run, or the pipeline before a reload, left off.
    pub(crate) is_resumed: Flag,
    pub(crate) destination: Destination,
    pub(crate) spelling: Spelling,
    pub(crate) codec: Codec,
    /// How many threads compress side by side.
    pub(crate) encoders: usize,
    /// How long a payload waits to be filled, and up to what size.
    pub(crate) linger: Duration,
    pub(crate) full_payload: usize,
    pub(crate) start: Start,
    pub(crate) framing: Framing,
    /// How much of a record its renderer needs.
    pub(crate) depth: Depth,
    /// The query needs each record's time, for itself or for the rows that it makes.
    pub(crate) query_needs_time: bool,
    pub(crate) sorts: bool,
    /// Its encoder must be told of the end, and then gives a last payload.
    pub(crate) has_finale: bool,
    pub(crate) takes_ticks: bool,
    /// The key of `windows_delivered` in checkpoints, if the query has windows.
    pub(crate) windows_key: Option<String>,
    pub(crate) windows_delivered: AtomicI64,
    /// With no state directory, a reload hands the open windows from one plan's output to the next one's.
    pub(crate) bequeathed_windows: Arc<Mutex<Option<Windows>>>,
    pub(crate) inherited_windows: Option<Arc<Mutex<Option<Windows>>>>,
    pub(crate) pool: Arc<Pool>,
    /// How much memory a job should take, and how many bytes to read for that.
    pub(crate) job_memory: usize,
    pub(crate) chunk_len: AtomicUsize,
    pub(crate) control: Control,
    pub(crate) counters: Arc<Counters>,
}

impl OutputPlan {
    pub(super) fn new(plan: &Plan, output: &Output, memory: usize) -> Result<Self, Error> {
        let (pipeline, pace) = (&plan.pipeline, plan.pace());
        if pace == Pace::AtTheEnd
            && plan.follow
            && output.target != Target::Stdout
            && !pipeline.inputs.contains(&Input::Stdin)
            && !pipeline.inputs.iter().all(|input| matches!(input, Input::Custom(_)))
        {
            let reason = "this query has no result until the input ends; GROUP BY date_bin(INTERVAL '1 minute', _time), or don't follow";
            return Err(Error::invalid("sql", reason));
        }
        let Route { name, destination, spelling, codec } = Route::new(output, || text_style(plan, output))?;
        let name = output.name.clone().unwrap_or(name);
        let is_file = matches!(output.target, Target::File(_));
        // A query has dealt with the window before any row of its own is spelled.
        let is_timed = pipeline.sort || (plan.window.is_some() && plan.query.is_none());
        let depth = if is_timed { Depth::Meaning } else { spelling.depth() };
        let aggregates = plan.outline().is_some_and(|outline| outline.aggregates);
        let query_needs_time = plan.outline().is_some_and(|outline| {
            outline.needs_time
                || plan.window.is_some()
                || (depth == Depth::Meaning && pace > Pace::Selection && !aggregates)
        });
        let needs_time = query_needs_time || (depth == Depth::Meaning && !aggregates);
        let tails = plan.follow && plan.window.is_none() && output.target == Target::Stdout && pace < Pace::ByWindow;
        let for_buffers = memory - OVERHEAD.min(memory / 2);
        // A job's buffer grows by up to half when it is compressed, and each scanner has one of its own to read into.
        let job_memory = (for_buffers / (6 * plan.threads + 20)).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        // More than keeps every stage busy would only fill memory and empty the caches.
        let read_ahead = if pipeline.sort { usize::MAX } else { job_memory * (4 * plan.threads + 10) };
        let query_hash = crc32fast::hash(pipeline.sql.as_deref().unwrap_or_default().as_bytes());
        Ok(Self {
            index: plan.outputs.len(),
            codec,
            encoders: match codec {
                Codec::Plain | Codec::StoredSnappy => 1,
                _ => (memory / MEMORY_PER_COMPRESSOR).clamp(1, plan.threads),
            },
            linger: if output.takes("timeout").is_ok() { NETWORK_LINGER } else { Duration::ZERO },
            full_payload: if is_file && codec == Codec::Plain {
                FULL_FILE_WRITE.min(memory / 8)
            } else {
                FULL_PAYLOAD.min(job_memory / 2)
            },
            start: pipeline.start.unwrap_or(if tails { Start::LastLines(DEFAULT_LINES) } else { Start::Beginning }),
            framing: Framing {
                format: pipeline.format,
                continuation: plan.continuation.clone(),
                max_record: plan.settings.max_record,
                list_records: plan.reach.is_some(),
                needs_time,
                needs_place: matches!(spelling, Spelling::Bulk(_)),
            },
            depth,
            query_needs_time,
            sorts: pipeline.sort,
            has_finale: pipeline.sort || pace >= Pace::InOrder || spelling.finisher(false).is_some(),
            takes_ticks: pace == Pace::ByWindow
                || matches!(&spelling, Spelling::Text(style) if style.redraw_rows.is_some()),
            windows_key: plan.has_windows().then(|| format!("{name} {query_hash:08x}")),
            windows_delivered: AtomicI64::new(i64::MIN),
            bequeathed_windows: Arc::default(),
            inherited_windows: None,
            pool: Pool::new(memory.saturating_sub(2 * job_memory * plan.threads).max(job_memory), read_ahead),
            job_memory,
            chunk_len: AtomicUsize::new((job_memory / 8).max(SMALLEST_CHUNK)),
            control: Control::default(),
            counters: Arc::default(),
            has_checkpoint: output.checkpoint && pipeline.state_dir.is_some(),
            resumes_windows: pipeline.state_dir.is_some(),
            is_resumed: Flag::default(),
            name,
            destination,
            spelling,
        })
    }

    pub(crate) fn is_stdout(&self) -> bool {
        matches!(self.destination, Destination::Stdout)
    }

    /// Whether a newer plan has this output with the same query.
    pub(crate) fn has_heir_for_windows(&self) -> bool {
        Arc::strong_count(&self.bequeathed_windows) > 1
    }

    /// Whether its destination can answer that a record is invalid.
    pub(crate) fn may_refuse(&self) -> bool {
        !matches!(self.spelling, Spelling::Text(_) | Spelling::Nothing)
    }

    pub(crate) fn endpoint(&self) -> Option<&dyn Endpoint> {
        if let Destination::Endpoint(endpoint) = &self.destination { Some(&**endpoint) } else { None }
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
        self.endpoint().into_iter().for_each(Endpoint::interrupt);
    }
}

fn text_style(plan: &Plan, output: &Output) -> Result<TextStyle, Error> {
    let reshaping = plan.outline().filter(|outline| outline.reshapes);
    let columns = match (reshaping, plan.parser.extracted_names()) {
        (Some(outline), _) => outline.columns.as_deref().map_or_else(Columns::default, Columns::selected),
        (None, []) => Columns::default(),
        (None, names) => Columns::extracted(names),
    };
    let is_shaped = reshaping.is_some() || columns.basis == Basis::Patterns;
    let ships = output.target != Target::Stdout;
    let on_stdout = if is_shaped { Layout::Table } else { Layout::Stream };
    let layout = output.layout.unwrap_or(if ships { Layout::Json } else { on_stdout });
    match layout {
        Layout::Arrow if !cfg!(feature = "sql") => return Err(Error::left_out("layout", "sql")),
        Layout::Parquet if !cfg!(feature = "parquet") => return Err(Error::left_out("layout", "parquet")),
        Layout::Arrow | Layout::Parquet if output.terminal.is_some() => {
            return Err(Error::invalid("layout", "this layout is not for a terminal; redirect it to a file"));
        }
        Layout::Arrow if output.compression == Some(crate::description::Compression::Gzip) => {
            return Err(Error::invalid("compression", "Arrow streams have zstd, but no gzip"));
        }
        _ => {}
    }
    let columns = match &output.target {
        Target::File(path)
            if layout == Layout::Csv
                && let Some(header) = csv::read_header(path) =>
        {
            let cannot_append =
                |reason| Error::invalid("target", format!("cannot append to {}: {reason}", path.display()));
            columns.under_header(header).map_err(cannot_append)?
        }
        _ => columns,
    };
    let many_sources = match &plan.pipeline.inputs[..] {
        [Input::Path(path)] => path.is_dir() || (!path.exists() && has_wildcard(path.as_os_str())),
        inputs => inputs.len() > 1,
    };
    Ok(TextStyle {
        layout,
        color: output.color,
        has_meta: output.meta.unwrap_or(ships),
        is_for_file: matches!(output.target, Target::File(_)),
        terminal_width: output.terminal.map(|terminal| terminal.columns),
        highlight: plan.filter.include.as_ref().map(|patterns| patterns.regex().clone()),
        zone: plan.parser.times.zone.clone(),
        many_sources: many_sources && columns.basis != Basis::SelectList,
        show_gaps: plan.reach.is_some() && !plan.pipeline.sort,
        columns: Arc::new(columns),
        redraw_rows: output
            .terminal
            .filter(|_| plan.pace() == Pace::AtTheEnd && plan.is_live())
            .map(|terminal| terminal.rows),
        is_live: plan.is_live(),
        inner_compression: output.compression,
    })
}
