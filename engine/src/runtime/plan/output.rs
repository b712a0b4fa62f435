//! One output of a plan: its kind, and the sizes and steps that follow from that.

use super::delays::Delays;
use super::{Plan, queries};
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::config::{Output, Pipeline, Start};
use crate::input::InputPlan;
use crate::input::files::pattern::Pattern;
use crate::output::feed::{FULL_PAYLOAD, FeedPlan, Order};
use crate::output::kind::{
    Batching, Holding, Needs, OutputHistory, OutputKind, OutputRole, Overtaking, PipelineFacts, RowShape,
};
use crate::query::{Outline, Pace, Query};
use crate::record::framing::plan::FramingPlan;
use crate::record::parser::Depth;
use std::path::Path;
use std::sync::Arc;

const LARGEST_CHUNK: usize = 512 << 10;
pub(crate) const SMALLEST_CHUNK: usize = 4 << 10;
/// What threads, connections and a first compressor take of the budget.
const OVERHEAD: usize = 2 << 20;
/// A compressor takes up to 1 MiB itself, and needs payloads to keep it busy.
const MEMORY_PER_COMPRESSOR: usize = 3 << 20;
/// Each takes the memory of a row group.
const MOST_BODIES_AT_ONCE: usize = 3;
/// Each write waits for a sync, so smaller ones make a file output slower.
const FULL_DISK_WRITE: usize = 1 << 20;
pub(super) const DEFAULT_LINES: u64 = 10;
const DEFAULT_IN_FLIGHT: usize = 16;
/// Each takes a thread and a descriptor.
const MAX_IN_FLIGHT: usize = 256;

pub(crate) struct OutputPlan {
    /// Its place among the outputs of its pipeline.
    pub(crate) index: usize,
    /// Its name in messages, and its key in checkpoints.
    pub(crate) name: String,
    pub(crate) kind: Box<dyn OutputKind>,
    pub(crate) needs: Needs,
    pub(crate) query: Option<Arc<Query>>,
    /// Stands for the text of the query.
    pub(crate) query_signature: u32,
    /// Its position is kept in the state directory.
    pub(crate) has_checkpoint: bool,
    /// Its user expects a restart to go on where it left off.
    pub(crate) wants_checkpoint: bool,
    /// The key under which checkpoints have the time up to which it has sent windows, if the query has any.
    pub(crate) windows_key: Option<String>,
    pub(crate) start: Start,
    /// A person follows it on a terminal, and would wait in vain for a message that came only at the end.
    pub(crate) is_watched: bool,
    /// That person may take it for a search of whole files, though it starts near their ends.
    pub(crate) searches_last_lines: bool,
    pub(crate) framing: FramingPlan,
    /// How much of a record is parsed before it is rendered.
    pub(crate) depth: Depth,
    /// The query needs each record's time, for itself or for the rows that it makes.
    pub(crate) query_needs_time: bool,
    pub(crate) order: Order,
    /// Its encoder must be told of the end, and then gives a last payload.
    pub(crate) has_last_payload: bool,
    /// It shows nothing before its input ends, so it acknowledges a spool's jobs as it takes them in. Otherwise that spool
    /// would fill up, and the input would never end.
    pub(crate) empties_spools_early: bool,
    /// It may acknowledge a spool's jobs before their result is out, so only its end shows that they are delivered.
    pub(crate) acknowledges_early: bool,
    /// Its encoder must be told that time passes.
    pub(crate) takes_ticks: bool,
    /// How many threads compress side by side.
    pub(crate) encoders: usize,
    pub(crate) window: WindowLimits,
    pub(crate) delays: Delays,
    /// How much memory a job should take, while the output has enough.
    pub(crate) job_memory: usize,
    /// Its equal share of the memory budget.
    pub(crate) share: usize,
    /// Reading waits while this much of the pool is in use, unless its server is far away.
    pub(crate) read_ahead: usize,
    pub(crate) sharing: Sharing,
}

/// The work that an output has in common with others, when they are legs of one job. Each field is the index of the
/// first output for which that step and those before it come to the same. The legs of a job are sorted by this.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sharing {
    /// Reading a chunk, and finding its records.
    pub(crate) framing: usize,
    /// Filtering them, and running the query.
    pub(crate) choosing: usize,
    /// Parsing them for a renderer.
    pub(crate) parsing: usize,
    /// Rendering and compressing them.
    pub(crate) encoding: usize,
}

/// The bounds on an output's requests in flight.
#[derive(Clone, Copy)]
pub(crate) struct WindowLimits {
    pub(crate) most_in_flight: usize,
    /// The size of a request to a server that is near, and the most that it may grow to.
    pub(crate) usual_request: usize,
    pub(crate) largest_request: usize,
}

/// What a pipeline's plan gives one of its outputs.
pub(super) struct OutputSetup {
    pub(super) index: usize,
    pub(super) query: Option<Arc<Query>>,
    pub(super) share: usize,
}

impl OutputPlan {
    /// `plan` is complete but for its outputs.
    pub(super) fn new(plan: &Plan, pipeline: &Pipeline, output: &Output, setup: OutputSetup) -> Result<Self, Error> {
        let OutputSetup { index, query, share } = setup;
        let outline = query.as_ref().map(|query| &query.outline);
        let kind = crate::output::plan(output, &facts(plan, pipeline, outline))?;
        let (needs, pace) = (kind.needs(), outline.map_or(Pace::Selection, |outline| outline.pace));
        debug_assert!(needs.max_request_bytes == usize::MAX || kind.splitter().is_some(), "a limit needs a splitter");
        if pace == Pace::AtTheEnd && needs.role != OutputRole::Shows && never_ends(plan) {
            let reason = "this query has no result until the input ends; GROUP BY date_bin(INTERVAL '1 minute', _time), or don't follow";
            return Err(Error::invalid(queries::setting_of(output), reason));
        }
        if needs.is_summary && output.checkpoint && plan.state_dir.is_some() {
            return Err(Error::invalid(
                "state_dir",
                "a summary is of all its records, so it can't resume from a checkpoint",
            ));
        }
        let name = output.name.clone().unwrap_or_else(|| kind.name());
        // A query has dealt with the window before any row of its own is rendered.
        let is_timed = pipeline.sort || (plan.window.is_some() && query.is_none());
        let depth = if is_timed { Depth::Meaning } else { needs.depth };
        let aggregates = outline.is_some_and(|outline| outline.aggregates);
        let renders_times = depth == Depth::Meaning && !aggregates;
        let query_needs_time = outline.is_some_and(|outline| {
            outline.needs_time || plan.window.is_some() || (renders_times && pace > Pace::Selection)
        });
        let tails = plan.follow
            && plan.window.is_none()
            && needs.role == OutputRole::Shows
            && pace < Pace::ByWindow
            && !needs.is_summary;
        let has_last_payload = pipeline.sort || pace >= Pace::InOrder || kind.assembler(OutputHistory::New).is_some();
        let is_watched = plan.is_live && output.terminal.is_some();
        let is_search = !pipeline.matches.is_empty() || query.is_some();
        let (job_memory, query_signature) =
            (job_memory(plan).min(needs.largest_job).max(SMALLEST_CHUNK), queries::signature(pipeline, output));
        let most_in_flight = match output.max_in_flight.unwrap_or(DEFAULT_IN_FLIGHT) {
            // Nothing may overtake a last payload.
            1..=MAX_IN_FLIGHT if has_last_payload || needs.overtaking == Overtaking::Never => 1,
            most @ 1..=MAX_IN_FLIGHT => most,
            _ => return Err(Error::invalid("max_in_flight", format!("must be from 1 to {MAX_IN_FLIGHT}"))),
        };
        let empties_spools_early =
            needs.holding == Holding::UntilTheEnd || (pipeline.sort && !plan.follow && needs.role != OutputRole::Ships);
        let is_plain_disk = needs.batching == Batching::Disk && needs.codec == Codec::Plain;
        let usual_request =
            if is_plain_disk { FULL_DISK_WRITE.min(plan.memory / 8) } else { FULL_PAYLOAD.min(job_memory / 2) };
        // Only a server that answers has a round trip. The job that fills a payload must still fit in the request.
        let largest_request =
            if needs.max_request_bytes < usize::MAX { needs.max_request_bytes / 4 * 3 } else { usual_request };
        Ok(Self {
            index,
            has_checkpoint: output.checkpoint && plan.state_dir.is_some(),
            wants_checkpoint: output.checkpoint && needs.role == OutputRole::Ships,
            windows_key: outline
                .is_some_and(|outline| outline.has_windows)
                .then(|| format!("{name} {query_signature:08x}")),
            start: pipeline.start.unwrap_or(if tails { Start::LastLines(DEFAULT_LINES) } else { Start::Beginning }),
            framing: FramingPlan {
                max_record: plan.settings.max_record,
                list_records: plan.reach.is_some() || plan.rate_limit.is_some(),
                needs_time: query_needs_time || renders_times || plan.rate_limit.is_some(),
                needs_ids: needs.ids,
                needs_senders: needs.senders
                    || plan.rate_limit.is_some()
                    || outline.is_some_and(|outline| outline.needs_senders),
                passes_otlp_on: needs.takes_otlp && query.is_none() && !pipeline.sort && !looks_into_records(plan),
            },
            depth,
            query_needs_time,
            order: if pipeline.sort { Order::ByTime } else { Order::AsRead },
            has_last_payload,
            empties_spools_early,
            acknowledges_early: empties_spools_early
                || pace == Pace::AtTheEnd
                || (pace == Pace::ByWindow && plan.state_dir.is_none()),
            is_watched,
            searches_last_lines: is_watched && tails && pipeline.start.is_none() && is_search,
            takes_ticks: pace == Pace::ByWindow || needs.drafts,
            encoders: match needs.codec {
                _ if needs.defers_bodies => plan.threads.min(MOST_BODIES_AT_ONCE),
                Codec::Plain | Codec::StoredSnappy => 1,
                Codec::Gzip | Codec::Zstd | Codec::Snappy | Codec::GzipOfStoredSnappy => {
                    (plan.memory / MEMORY_PER_COMPRESSOR).clamp(1, plan.threads)
                }
            },
            window: WindowLimits { most_in_flight, usual_request, largest_request },
            delays: Delays::new(plan, output, &needs)?,
            job_memory,
            share,
            sharing: Sharing::default(),
            query_signature,
            query,
            // More than keeps every stage busy would only fill memory and empty the caches.
            read_ahead: if pipeline.sort { usize::MAX } else { job_memory * (4 * plan.threads + 10) },
            name,
            kind,
            needs,
        })
    }

    pub(crate) fn outline(&self) -> Option<&Outline> {
        self.query.as_ref().map(|query| &query.outline)
    }

    pub(crate) fn pace(&self) -> Pace {
        self.outline().map_or(Pace::Selection, |outline| outline.pace)
    }

    pub(crate) fn is_stdout(&self) -> bool {
        self.needs.role == OutputRole::Shows
    }

    pub(crate) fn feed(&self) -> FeedPlan<'_> {
        FeedPlan { depth: self.depth, order: self.order, columns: self.needs.columns.as_deref() }
    }
}

/// Whether a pipeline chooses or changes records, whatever its outputs do.
fn looks_into_records(plan: &Plan) -> bool {
    let filters = plan.filter.include.is_some() || plan.filter.exclude.is_some();
    let chooses = filters || plan.window.is_some() || plan.reach.is_some() || plan.rate_limit.is_some();
    chooses || plan.redaction.is_some() || !plan.parser.extracted_names().is_empty()
}

pub(super) fn job_memory(plan: &Plan) -> usize {
    let for_buffers = plan.memory - OVERHEAD.min(plan.memory / 2);
    // A job's buffer grows by up to half when it is compressed, and each scanner has one of its own to read into.
    (for_buffers / (6 * plan.threads + 20)).clamp(SMALLEST_CHUNK, LARGEST_CHUNK)
}

/// Finds what the outputs of a pipeline have in common, and gives those that can share a read the same framing.
pub(super) fn plan_sharing(outputs: &mut [OutputPlan], plan: &Plan) {
    // Context, a rate limit and the choice of columns are worked out in a source's ordered step, for one output.
    let can_share =
        |output: &OutputPlan| plan.reach.is_none() && plan.rate_limit.is_none() && output.needs.columns.is_none();
    let query = |output: &OutputPlan| (output.query.as_ref().map(Arc::as_ptr), output.query_needs_time);
    for index in 0..outputs.len() {
        let own = &outputs[index];
        let mut alike: Vec<&OutputPlan> =
            outputs[..index].iter().filter(|other| can_share(own) && can_share(other)).collect();
        let mut first_with = |is_same: &dyn Fn(&OutputPlan) -> bool| {
            alike.retain(|other| is_same(other));
            alike.first().map_or(index, |first| first.index)
        };
        outputs[index].sharing = Sharing {
            framing: first_with(&|_| true),
            choosing: first_with(&|other| query(other) == query(own)),
            parsing: first_with(&|other| other.depth == own.depth),
            encoding: first_with(&|other| {
                let is_same = (&other.needs.encoding, other.needs.codec) == (&own.needs.encoding, own.needs.codec);
                is_same && own.needs.encoding.is_some() && own.order == Order::AsRead
            }),
        };
    }
    for index in 0..outputs.len() {
        let group = || outputs.iter().filter(|other| other.sharing.framing == outputs[index].sharing.framing);
        let any = |needs: fn(&FramingPlan) -> bool| group().any(|other| needs(&other.framing));
        outputs[index].framing = FramingPlan {
            needs_time: any(|framing| framing.needs_time),
            needs_ids: any(|framing| framing.needs_ids),
            needs_senders: any(|framing| framing.needs_senders),
            passes_otlp_on: !any(|framing| !framing.passes_otlp_on),
            ..outputs[index].framing
        };
    }
}

/// A run that follows ends by itself only with standard input, or with an embedder's sources.
pub(super) fn never_ends(plan: &Plan) -> bool {
    let is_embedders = |input: &InputPlan| match input {
        InputPlan::Pipe(pipe) => pipe.is_embedders(),
        InputPlan::Puller(puller) => puller.is_embedders(),
        InputPlan::Files(_) | InputPlan::Listener(_) => false,
    };
    plan.follow && !plan.inputs.iter().any(InputPlan::is_stdin) && !plan.inputs.iter().all(is_embedders)
}

fn facts(plan: &Plan, pipeline: &Pipeline, outline: Option<&Outline>) -> PipelineFacts {
    let rows = match (outline.filter(|outline| outline.reshapes), plan.parser.extracted_names()) {
        (Some(outline), _) => outline.columns.clone().map_or(RowShape::Edited, RowShape::Selected),
        (None, []) => RowShape::AsRead,
        (None, names) => RowShape::Extracted(names.to_vec()),
    };
    PipelineFacts {
        rows,
        highlight: plan.filter.include.as_ref().map(|patterns| patterns.regex().clone()),
        zone: plan.parser.times().zone.clone(),
        may_have_many_sources: plan.inputs.len() > 1 || plan.patterns.iter().any(|pattern| !pattern.is_named_file()),
        named_files: plan.patterns.iter().filter_map(Pattern::named_file).map(Path::to_path_buf).collect(),
        has_gaps: plan.reach.is_some() && !pipeline.sort,
        is_live: plan.is_live,
        never_ends: never_ends(plan),
        state_dir: plan.absolute_state_dir(),
        has_result_only_at_end: outline.is_some_and(|outline| outline.pace == Pace::AtTheEnd),
    }
}
