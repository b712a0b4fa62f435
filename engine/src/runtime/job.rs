//! What passes from the watcher to the scanners, and on to the encoders.

use super::turnstile::Turnstile;
use crate::base::acknowledgements::{Ack, InFlight, SourceId, Ticket};
use crate::base::clock::Now;
use crate::base::compression::coding::{CodedReader, Coding};
use crate::base::fs::LogFile;
use crate::base::pool::Lease;
use crate::input::files::identity::{EndChecksums, Growth};
use crate::input::pipe::Block;
use crate::output::payload::Rendered;
use crate::query::{EndOfInput, Partial, Provenance};
use crate::record::filter::context::Context;
use crate::record::framing::framer::{Flush, Framer, Unfinished};
use crate::record::inheritance::Inheritance;
use crate::record::origin::Origin;
use crate::state::spool::Storage;
use lograil_kernel::ledger::{GenerationId, Position};
use std::io;
use std::ops::Range;
use std::sync::Arc;

pub(crate) enum Job {
    Scan(ScanJob),
    Control { output: usize, sequence: u64, control: Control, lease: Lease },
}

/// News for an output's encoder, in order among its batches.
pub(crate) enum Control {
    /// What the sources held at the start has all been sent.
    EndOfBacklog,
    /// Time has passed. The sources in `behind` may have more to read.
    Tick { behind: Vec<SourceId>, now: Now },
    /// Nothing follows.
    End(EndOfInput),
}

pub(crate) struct ScanJob {
    pub(crate) output: usize,
    pub(crate) ticket: Ticket,
    pub(crate) lease: Lease,
    pub(crate) now: Now,
    pub(crate) work: Work,
}

/// The part of a job that its lane decides.
pub(crate) struct Work {
    pub(crate) task: Task,
    pub(crate) start: Position,
    pub(crate) origin: Arc<Origin>,
    /// When the source was last written to.
    pub(crate) written: i64,
    pub(crate) ordered: Arc<Turnstile<OrderedState>>,
    pub(crate) turn: u64,
    /// A job that stops short voids the later ones of its epoch, which were planned on its going through.
    pub(crate) epoch: u64,
}

pub(crate) enum Task {
    Read { file: OpenFile, len: usize, delivered: Delivered },
    Spooled { storage: Arc<Storage>, len: usize, delivered: Delivered },
    Piped(Arc<Block>),
    Flush(Flush),
    Locate { file: OpenFile, goal: Goal },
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
    pub(crate) context: Context,
    pub(crate) inheritance: Inheritance,
    /// The generation of the last chunk of a plain file, and the size that it had then.
    pub(crate) last_size: Option<(GenerationId, u64)>,
    pub(crate) decoder: Option<(GenerationId, CodedReader)>,
    /// Jobs of earlier epochs are void.
    pub(crate) epoch: u64,
}

/// What the ordered step of a job tells its lane.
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
