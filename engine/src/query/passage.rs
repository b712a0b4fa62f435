//! Rows on their way through a run of a query's steps. They are made a frame at a time, as they are asked for.

use super::evaluate::Evaluator;
use super::frame::{Envelope, Frame};
use super::graph::Id;
use super::stages::Tally;
use std::ops::Range;

/// A step that repeats values gives fewer rows at a time if they could take more than this.
pub(super) const PIECE_BYTES: usize = 16 << 20;

/// A frame of whose rows a step may make many. The result comes in pieces, since it may be far larger than the frame.
pub(super) trait Expansion: Send {
    fn is_done(&self) -> bool;
    /// How many rows of the frame are neither in a piece nor counted as dropped.
    fn unsettled_rows(&self) -> usize;
    /// The next rows of the result, of which there may be none, with the vectors in `keep`.
    fn next_piece(&mut self, keep: &[Id], evaluator: &mut Evaluator, tally: &mut Tally) -> Frame;
}

/// Rows that are given out a frame at a time.
pub(super) trait Rows: Send {
    fn next_frame(&mut self) -> Option<Frame>;
    /// How many bytes of a step's state the rows that are still to come keep alive.
    fn memory(&self) -> usize;
}

/// Frames that are ready are no step's state. Whoever made them has answered for their size.
impl Rows for std::vec::IntoIter<Frame> {
    fn next_frame(&mut self) -> Option<Frame> {
        self.next()
    }

    fn memory(&self) -> usize {
        0
    }
}

/// [`Stages::advance`](super::stages::Stages::advance) moves it on.
pub(super) struct Passage<'a> {
    pub(super) rows: Box<dyn Rows + 'a>,
    pub(super) steps: Range<usize>,
    /// The frames that have more pieces to give, each with the index of its step. The last is emptied first, which
    /// keeps the rows in order.
    pub(super) expansions: Vec<(Box<dyn Expansion>, usize)>,
    pub(super) ordinals: Ordinals,
}

impl<'a> Passage<'a> {
    pub(super) fn new(rows: Box<dyn Rows + 'a>, steps: Range<usize>) -> Self {
        Self { rows, steps, expansions: Vec::new(), ordinals: Ordinals::default() }
    }

    pub(super) fn of_frames(frames: Vec<Frame>, steps: Range<usize>) -> Self {
        Self::new(Box::new(frames.into_iter()), steps)
    }
}

/// A join or `unnest` can make several rows of one record. Each gets its ordinal, also if they are in different pieces.
#[derive(Default)]
pub(super) struct Ordinals {
    /// The place in its chunk of the last row's record, and that row's ordinal.
    last: Option<(u32, u32)>,
}

impl Ordinals {
    pub(super) fn number(&mut self, envelopes: &mut [Envelope]) {
        for envelope in envelopes {
            let before = self.last.filter(|(index, _)| *index == envelope.index);
            envelope.record.id.ordinal = before.map_or(0, |(_, ordinal)| ordinal.wrapping_add(1));
            self.last = Some((envelope.index, envelope.record.id.ordinal));
        }
    }
}
