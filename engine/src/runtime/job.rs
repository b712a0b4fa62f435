//! What passes from the watcher to the scanners, and on to the encoders.

use super::turnstile::Turnstile;
use crate::base::acknowledgements::{Ack, InFlight, SourceId, Ticket};
use crate::base::budget::{Budget, Charge, UnfinishedCharge};
use crate::base::clock::Now;
use crate::base::compression::coding::{CodedReader, Coding};
use crate::base::fs::LogFile;
use crate::base::pool::Lease;
use crate::input::files::generation::Generation;
use crate::input::files::identity::{EndChecksums, Growth};
use crate::input::pipe::Block;
use crate::output::payload::Rendered;
use crate::query::{EndOfInput, Partial, Provenance};
use crate::record::filter::context::Context;
use crate::record::framing::framer::{Framer, Unfinished};
use crate::record::framing::joiner::WrapperProbe;
use crate::record::framing::plan::Flush;
use crate::record::inheritance::Inheritance;
use crate::record::origin::Origin;
use crate::record::rate_limit::Drops;
use crate::state::spool::Storage;
use lograil_kernel::ledger::{GenerationId, Position};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

pub(crate) enum Job {
    Scan(ScanJob),
    Control { output: usize, sequence: u64, control: Control, lease: Lease },
}

/// News for an output's encoder, in order among its batches.
pub(crate) enum Control {
    /// What the sources held at the start has all been sent.
    EndOfBacklog,
    /// A spool waits for what the output holds back.
    Release,
    /// Time has passed. The sources in `behind` may have more to read.
    Tick { behind: Vec<SourceId>, now: Now },
    /// Nothing follows.
    End(EndOfInput),
}

/// One piece of work, for all the outputs that stand at the same place in a source.
pub(crate) struct ScanJob {
    pub(crate) work: Work,
    /// They are sorted by what they [share](super::plan::output::Sharing). Their ordered states are equal.
    pub(crate) legs: Vec<Leg>,
    pub(crate) now: Now,
}

/// One output's part in a job.
pub(crate) struct Leg {
    pub(crate) output: usize,
    pub(crate) ticket: Ticket,
    pub(crate) lease: Lease,
    pub(crate) turn: Turn,
}

/// A job's place among those of one lane.
pub(crate) struct Turn {
    pub(crate) ordered: Arc<Turnstile<OrderedState>>,
    pub(crate) number: u64,
    /// A job that stops short voids the later ones of its epoch, which were planned on its going through.
    pub(crate) epoch: u64,
}

/// What a lane wants done.
pub(crate) struct Work {
    pub(crate) task: Task,
    pub(crate) start: Position,
    pub(crate) origin: Arc<Origin>,
    /// When the source was last written to.
    pub(crate) written: i64,
}

/// A job has the generation as it was known then, and no open file. So jobs that wait take no descriptors.
pub(crate) enum Task {
    Read {
        generation: Arc<Generation>,
        len: usize,
        delivered: Delivered,
    },
    Spooled {
        storage: Arc<Storage>,
        len: usize,
        delivered: Delivered,
    },
    Piped(Arc<Block>),
    /// The flush of a file's last line comes with its generation, where the start of that line may have been left.
    Flush(Flush, Option<Arc<Generation>>),
    Locate {
        generation: Arc<Generation>,
        goal: Goal,
    },
}

impl Work {
    /// Whether one job can do both.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let is_same_task = match (&self.task, &other.task) {
            (Task::Read { len, delivered, .. }, Task::Read { len: other_len, delivered: other_delivered, .. })
            | (
                Task::Spooled { len, delivered, .. },
                Task::Spooled { len: other_len, delivered: other_delivered, .. },
            ) => (len, delivered) == (other_len, other_delivered),
            (Task::Piped(block), Task::Piped(other_block)) => Arc::ptr_eq(block, other_block),
            (Task::Flush(flush, _), Task::Flush(other_flush, _)) => flush == other_flush,
            _ => false,
        };
        is_same_task && self.start == other.start
    }

    /// Whether it may call the file system of the logs.
    pub(crate) fn touches_a_log(&self) -> bool {
        matches!(self.task, Task::Read { .. } | Task::Flush(_, Some(_)) | Task::Locate { .. })
    }
}

/// Which of a chunk's records an earlier run has delivered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivered {
    None,
    /// It was sorting, and had come up to this time.
    Before(i64),
    /// They are read only for what they leave unfinished.
    All,
}

pub(crate) struct OpenFile {
    pub(crate) handle: Arc<dyn LogFile>,
    pub(crate) coding: Coding,
    pub(crate) checksums: EndChecksums,
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    LastLines { count: u64, growth: Growth },
    TimeWindow,
}

/// What one output's reading of one source carries from chunk to chunk.
#[derive(Default)]
pub(crate) struct OrderedState {
    pub(crate) framer: Framer,
    pub(crate) context: Option<Box<Context>>,
    /// What the rate limit has dropped, while that is yet to be told of.
    pub(crate) drops: Option<Box<Drops>>,
    pub(crate) inheritance: Inheritance,
    /// The generation of the last chunk of a plain file, and the size that it had then.
    pub(crate) last_size: Option<(GenerationId, u64)>,
    /// The legs of a job have the same one. When they part, it serves the first that goes on.
    pub(crate) decoder: Option<Arc<Mutex<Decoder>>>,
    /// Jobs of earlier epochs are void.
    pub(crate) epoch: u64,
    /// It is for what the framer holds.
    pub(crate) charge: Option<UnfinishedCharge>,
}

pub(crate) struct Decoder {
    pub(crate) generation: GenerationId,
    pub(crate) reader: CodedReader,
    pub(crate) _charge: Charge,
}

/// An [`OrderedState`] that carries nothing, in a third of the memory. Most files have one most of the time.
#[derive(Clone, PartialEq)]
pub(crate) struct QuietState {
    probe: WrapperProbe,
    inheritance: Inheritance,
    last_size: Option<(GenerationId, u64)>,
}

impl From<QuietState> for OrderedState {
    fn from(QuietState { probe, inheritance, last_size }: QuietState) -> Self {
        Self { framer: probe.into(), inheritance, last_size, ..Self::default() }
    }
}

impl OrderedState {
    /// Gives all that there is to it but its epoch, if that is so little.
    pub(crate) fn to_quiet(&self) -> Option<QuietState> {
        let probe = self
            .framer
            .to_probe()
            .filter(|_| self.context.is_none() && self.drops.is_none() && self.decoder.is_none())?;
        Some(QuietState { probe, inheritance: self.inheritance.clone(), last_size: self.last_size })
    }

    /// Whether the same chunk would come to the same records under both.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (&self.framer, &self.inheritance, self.last_size) == (&other.framer, &other.inheritance, other.last_size)
    }

    /// Becomes like the state of another leg, which has taken the ordered step for both.
    pub(crate) fn follow(&mut self, leader: &Self) {
        self.framer.clone_from(&leader.framer);
        self.inheritance.clone_from(&leader.inheritance);
        self.last_size = leader.last_size;
        self.decoder.clone_from(&leader.decoder);
    }

    pub(crate) fn settle_charge(&mut self, budget: &Arc<Budget>) {
        self.charge =
            Some(self.framer.memory()).filter(|&bytes| bytes > 0).map(|bytes| UnfinishedCharge::new(budget, bytes));
    }
}

/// What the ordered step of a job tells its lanes.
pub(crate) enum ScanOutcome {
    Read {
        generation: GenerationId,
        range: Range<u64>,
        unfinished: Unfinished,
        stop: Option<Stop>,
        /// How much text a coded file seems to have, judged by the part that has been decoded.
        estimated_length: Option<u64>,
    },
    Located {
        generation: GenerationId,
        range: Result<Range<u64>, Stop>,
    },
    /// An earlier job of its epoch has stopped short, so it read nothing.
    Void,
}

/// Why a job did not end where it was asked to.
pub(crate) enum Stop {
    /// The chunk ends in a hole, which was skipped up to this offset.
    Hole(u64),
    /// The text of a coded file with these checksums ends at this length, cleanly or not.
    End {
        checksums: EndChecksums,
        length: u64,
        damage: Option<io::Error>,
    },
    /// The file is no longer what it was.
    Changed,
    Failed(io::Error),
}

/// What a scanner gives the encoder. Every job gives one, so that the sequence has no gaps.
pub(crate) struct Batch {
    pub(crate) sequence: u64,
    pub(crate) content: BatchContent,
}

/// Each holds a lease, so that the pool bounds how many batches can wait for a stalled output.
pub(crate) enum BatchContent {
    /// No record passed, and the scanner has acknowledged the job itself.
    Nothing {
        _lease: Lease,
    },
    Rendered(Rendered),
    /// What a query that has state is to go on with.
    Partial {
        partial: Box<Partial>,
        rows: InFlight,
        ack: Ack,
        provenance: Provenance,
        _lease: Lease,
    },
    Control(Control, Lease),
}
