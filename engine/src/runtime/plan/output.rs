//! One output of a plan: its kind, and the sizes and steps that follow from that.

use super::Plan;
use crate::base::clock::MILLISECOND;
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::config::{Output, Pipeline, Start};
use crate::input::InputPlan;
use crate::output::feed::{FULL_PAYLOAD, FeedPlan, Order};
use crate::output::kind::{Batching, Needs, OutputHistory, OutputKind, OutputRole, PipelineFacts, RowShape};
use crate::query::Pace;
use crate::record::framing::framer::{Continuation, FramingPlan};
use crate::record::parser::Depth;

const LARGEST_CHUNK: usize = 512 << 10;
pub(crate) const SMALLEST_CHUNK: usize = 4 << 10;
/// What an output's threads, connections and first compressor take of its budget.
const OVERHEAD: usize = 2 << 20;
/// A compressor takes up to 1 MiB itself, and needs payloads to keep it busy.
const MEMORY_PER_COMPRESSOR: usize = 3 << 20;
const NETWORK_LINGER: i64 = 2 * MILLISECOND;
const FULL_DISK_WRITE: usize = 2 << 20;
const DEFAULT_LINES: u64 = 10;

pub(crate) struct OutputPlan {
    /// Its place among the outputs of its pipeline.
    pub(crate) index: usize,
    /// Its name in messages, and its key in checkpoints.
    pub(crate) name: String,
    pub(crate) kind: Box<dyn OutputKind>,
    pub(crate) needs: Needs,
    /// Its position is kept in the state directory.
    pub(crate) has_checkpoint: bool,
    /// Its user expects a restart to go on where it left off.
    pub(crate) wants_checkpoint: bool,
    /// The key under which checkpoints have the time up to which it has sent windows, if the query has any.
    pub(crate) windows_key: Option<String>,
    pub(crate) start: Start,
    pub(crate) framing: FramingPlan,
    /// How much of a record is parsed before it is rendered.
    pub(crate) depth: Depth,
    /// The query needs each record's time, for itself or for the rows that it makes.
    pub(crate) query_needs_time: bool,
    pub(crate) order: Order,
    /// Its encoder must be told of the end, and then gives a last payload.
    pub(crate) has_last_payload: bool,
    /// Its encoder must be told that time passes.
    pub(crate) takes_ticks: bool,
    /// How many threads compress side by side.
    pub(crate) encoders: usize,
    pub(crate) writers: usize,
    /// How long a payload waits to be filled.
    pub(crate) linger: i64,
    /// A payload of this many bytes waits no longer.
    pub(crate) full_payload: usize,
    /// How much memory a job should take.
    pub(crate) job_memory: usize,
    pub(crate) pool_limit: usize,
    /// Reading waits while this much of the pool is in use.
    pub(crate) read_ahead: usize,
}

impl OutputPlan {
    /// `plan` is complete but for its outputs. `memory` is this one's share.
    pub(super) fn new(
        plan: &Plan,
        pipeline: &Pipeline,
        output: &Output,
        continuation: Option<Continuation>,
        memory: usize,
    ) -> Result<Self, Error> {
        let kind = crate::output::plan(output, &facts(plan, pipeline))?;
        let (needs, pace) = (kind.needs(), plan.pace());
        debug_assert!(needs.max_request_bytes == usize::MAX || kind.splitter().is_some(), "a limit needs a splitter");
        if pace == Pace::AtTheEnd && needs.role != OutputRole::Shows && never_ends(plan) {
            let reason = "this query has no result until the input ends; GROUP BY date_bin(INTERVAL '1 minute', _time), or don't follow";
            return Err(Error::invalid("sql", reason));
        }
        let name = output.name.clone().unwrap_or_else(|| kind.name());
        // A query has dealt with the window before any row of its own is rendered.
        let is_timed = pipeline.sort || (plan.window.is_some() && plan.query.is_none());
        let depth = if is_timed { Depth::Meaning } else { needs.depth };
        let aggregates = plan.outline().is_some_and(|outline| outline.aggregates);
        let renders_times = depth == Depth::Meaning && !aggregates;
        let query_needs_time = plan.outline().is_some_and(|outline| {
            outline.needs_time || plan.window.is_some() || (renders_times && pace > Pace::Selection)
        });
        let tails = plan.follow && plan.window.is_none() && needs.role == OutputRole::Shows && pace < Pace::ByWindow;
        let has_last_payload = pipeline.sort || pace >= Pace::InOrder || kind.assembler(OutputHistory::New).is_some();
        let for_buffers = memory - OVERHEAD.min(memory / 2);
        // A job's buffer grows by up to half when it is compressed, and each scanner has one of its own to read into.
        let job_memory = (for_buffers / (6 * plan.threads + 20)).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        Ok(Self {
            index: plan.outputs.len(),
            has_checkpoint: output.checkpoint && plan.state_dir.is_some(),
            wants_checkpoint: output.checkpoint && needs.role == OutputRole::Ships,
            windows_key: plan.has_windows().then(|| format!("{name} {:08x}", plan.query_signature)),
            start: pipeline.start.unwrap_or(if tails { Start::LastLines(DEFAULT_LINES) } else { Start::Beginning }),
            framing: FramingPlan {
                formats: plan.parser.formats.clone(),
                continuation,
                max_record: plan.settings.max_record,
                list_records: plan.reach.is_some(),
                needs_time: query_needs_time || renders_times,
                needs_ids: needs.ids,
                needs_senders: needs.senders,
            },
            depth,
            query_needs_time,
            order: if pipeline.sort { Order::ByTime } else { Order::AsRead },
            has_last_payload,
            takes_ticks: pace == Pace::ByWindow || needs.drafts,
            encoders: match needs.codec {
                Codec::Plain | Codec::StoredSnappy => 1,
                Codec::Gzip | Codec::Zstd | Codec::Snappy | Codec::GzipOfStoredSnappy => {
                    (memory / MEMORY_PER_COMPRESSOR).clamp(1, plan.threads)
                }
            },
            // Nothing may overtake a last payload.
            writers: if has_last_payload { 1 } else { needs.connections },
            linger: if needs.batching == Batching::Network { NETWORK_LINGER } else { 0 },
            full_payload: if needs.batching == Batching::Disk && needs.codec == Codec::Plain {
                FULL_DISK_WRITE.min(memory / 8)
            } else {
                FULL_PAYLOAD.min(job_memory / 2)
            },
            job_memory,
            pool_limit: memory.saturating_sub(2 * job_memory * plan.threads).max(job_memory),
            // More than keeps every stage busy would only fill memory and empty the caches.
            read_ahead: if pipeline.sort { usize::MAX } else { job_memory * (4 * plan.threads + 10) },
            name,
            kind,
            needs,
        })
    }

    pub(crate) fn is_stdout(&self) -> bool {
        self.needs.role == OutputRole::Shows
    }

    pub(crate) fn feed(&self) -> FeedPlan<'_> {
        FeedPlan { depth: self.depth, order: self.order, columns: self.needs.columns.as_deref() }
    }
}

/// A run that follows ends by itself only with standard input, or with an embedder's sources.
fn never_ends(plan: &Plan) -> bool {
    let is_embedders = |input: &InputPlan| match input {
        InputPlan::Pipe(pipe) => pipe.is_embedders(),
        InputPlan::Puller(_) => true,
        InputPlan::Files(_) | InputPlan::Listener(_) => false,
    };
    plan.follow && !plan.inputs.iter().any(InputPlan::is_stdin) && !plan.inputs.iter().all(is_embedders)
}

fn facts(plan: &Plan, pipeline: &Pipeline) -> PipelineFacts {
    let rows = match (plan.outline().filter(|outline| outline.reshapes), plan.parser.extracted_names()) {
        (Some(outline), _) => outline.columns.clone().map_or(RowShape::Edited, RowShape::Selected),
        (None, []) => RowShape::AsRead,
        (None, names) => RowShape::Extracted(names.to_vec()),
    };
    PipelineFacts {
        rows,
        highlight: plan.filter.include.as_ref().map(|patterns| patterns.regex().clone()),
        zone: plan.parser.times.zone.clone(),
        may_have_many_sources: plan.inputs.len() > 1 || plan.patterns().any(|pattern| !pattern.is_named_file()),
        has_gaps: plan.reach.is_some() && !pipeline.sort,
        is_live: plan.is_live,
        has_result_only_at_end: plan.pace() == Pace::AtTheEnd,
    }
}
