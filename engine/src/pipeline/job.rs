//! What passes from the watcher to the scanners, and on to the encoders.

use super::in_flight::InFlight;
use super::pool::Lease;
use super::turnstile::Turnstile;
use crate::clock::{Now, Tick};
use crate::filter::context::Context;
use crate::format::framer::{Flush, Framer, Unfinished};
use crate::format::inheritance::Inheritance;
use crate::query::Partial;
use crate::source::SourceId;
use crate::source::decode::{Coding, Decoder};
use crate::source::fs::LogFile;
use crate::source::identity::Marks;
use crate::source::origin::Origin;
use crate::source::stream::Block;
use crate::state::spool::Storage;
use lograil_kernel::ledger::{GenerationId, Hold};
use std::io;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) source: SourceId,
    /// The job's place among all of its output's jobs.
    pub(crate) sequence: u64,
    pub(crate) issued: Tick,
}

pub(crate) enum Job {
    Scan(ScanJob),
    Mark { output: usize, sequence: u64, mark: Mark, lease: Lease },
}

/// News for an output's encoder, in order among its batches.
pub(crate) enum Mark {
    /// What the sources held at the start has all been sent.
    EndOfBacklog,
    /// Time has passed. The sources in `behind` may have more to read.
    Tick { behind: Vec<SourceId>, now: Now },
    /// Nothing follows.
    End(Ended),
}

#[derive(Clone, Copy)]
pub(crate) struct Ended {
    /// The next run will read again whatever is not acknowledged.
    pub(crate) is_resumable: bool,
    /// It ends for a reload.
    pub(crate) has_heir: bool,
    /// The input has an end, and a stop came before it.
    pub(crate) is_interrupted: bool,
}

/// Where and when a chunk was read.
pub(crate) struct Provenance {
    pub(crate) origin: Arc<Origin>,
    pub(crate) now: Now,
    /// When the source was last written to.
    pub(crate) written: i64,
    pub(crate) is_piped: bool,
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
    pub(crate) start: Hold,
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
    Stream(Arc<Block>),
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

/// How far an output that sorts or has windows has come: of the jobs up to `sequence`, it has delivered what is before
/// `time`.
#[derive(Clone, Copy)]
pub(crate) struct Sorted {
    pub(crate) sequence: u64,
    pub(crate) time: i64,
}

pub(crate) struct OpenFile {
    pub(crate) handle: Arc<dyn LogFile>,
    pub(crate) coding: Coding,
    pub(crate) marks: Marks,
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    LastLines { count: u64, finished: bool },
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
    pub(crate) decoder: Option<(GenerationId, Decoder)>,
    /// Jobs of earlier epochs are void.
    pub(crate) epoch: u64,
}

pub(crate) enum Outcome {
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
    Void,
}

/// Why a job did not end where it was asked to.
pub(crate) enum Stop {
    /// The chunk ends in a hole, which was skipped up to this offset.
    Hole(u64),
    /// The text of a coded file with these marks ends at this length, cleanly or not.
    End {
        marks: Marks,
        length: u64,
        damage: Option<io::Error>,
    },
    /// The file is no longer what it was.
    Changed,
    Failed(io::Error),
}

/// Every job gives one, so that the sequence has no gaps.
pub(crate) struct Batch {
    pub(crate) sequence: u64,
    pub(crate) content: Content,
}

/// Each holds a lease, so that the pool bounds how many batches can wait for a stalled output.
pub(crate) enum Content {
    /// No record passed, and the scanner has acknowledged the job itself.
    Nothing {
        _lease: Lease,
    },
    Rows(Rows),
    /// For a query that has state.
    Partial {
        partial: Box<Partial>,
        rows: InFlight,
        ticket: Ticket,
        provenance: Provenance,
        _lease: Lease,
    },
    Mark(Mark, Lease),
}

pub(crate) struct Rows {
    pub(crate) bytes: Lease,
    pub(crate) records: InFlight,
    /// For sorting: each row's time, and where it ends.
    pub(crate) ends: Vec<(i64, usize)>,
    pub(crate) ticket: Ticket,
}
