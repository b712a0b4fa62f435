//! What a scanner makes of a batch for one chain: the steps that need no state, and partial aggregation.

use super::frame::Frame;
use super::groups::Groups;
use super::passage::Passage;
use super::plan::{Action, Grouping, Query};
use super::stages::{Stages, Tally};
use super::windows::Windowing;
use super::{Pace, Scan};
use crate::base::error::Error;
use crate::record::origin::Origin;
use std::collections::BTreeMap;
use std::sync::Arc;

/// If a join's fan-out makes more than this many bytes of a batch, a scanner leaves the batch to the encoder. That
/// can pass each piece through the steps with state, which may keep little of it.
const FAN_OUT_BYTES: usize = 4 << 20;

/// What is left of a batch after a scanner's steps. It keeps no chunk alive.
#[derive(Clone, Default)]
pub(crate) struct Partial {
    pub(super) frames: Vec<Frame>,
    /// The step that the frames come to next.
    pub(super) next_step: usize,
    /// The groups of each window, by its start. With no windows, they are all at 0.
    pub(super) groups: BTreeMap<i64, Groups>,
    /// How many records were scanned, and the earliest and the last of their times if the query has windows.
    pub(super) records: usize,
    pub(super) times: Option<(i64, i64)>,
    /// There is one for each of the query's branches.
    pub(super) branches: Vec<Self>,
}

impl Partial {
    /// How many rows went into it, in the main chain.
    pub(crate) fn rows(&self) -> usize {
        let aggregated: u64 = self.groups.values().map(|groups| groups.rows).sum();
        self.frames.iter().map(Frame::len).sum::<usize>() + aggregated as usize
    }

    pub(crate) fn memory(&self) -> usize {
        self.frames.iter().map(Frame::memory).sum::<usize>()
            + self.groups.values().map(Groups::memory).sum::<usize>()
            + self.branches.iter().map(Self::memory).sum::<usize>()
    }

    /// Gives the origin of their chunk to the rows that have none of their own.
    pub(super) fn leave_chunk(&mut self, origin: &Arc<Origin>) {
        for envelope in self.frames.iter_mut().flat_map(|frame| &mut frame.envelopes) {
            envelope.origin.get_or_insert_with(|| origin.clone());
        }
    }

    /// Takes the rows of a batch as far through the chain of `stages` as a scanner can.
    pub(super) fn of(frame: Frame, query: &Query, stages: &mut Stages, scan: &Scan<'_, '_>) -> Result<Self, Error> {
        let chain = stages.chain.clone();
        let can_be_left = chain.first_stateful < chain.steps.len() && windowing(query, scan).is_none();
        let unjoined = (can_be_left && chain.may_multiply_rows()).then(|| frame.clone());
        let allowance = if unjoined.is_some() { FAN_OUT_BYTES } else { query.budget.room_for_state() };
        if let Some(done) = Self::within(allowance, frame, query, stages, scan)? {
            return Ok(done);
        }
        let mut frame = unjoined.ok_or_else(|| query.budget.exceeded())?;
        stages.tally = Tally::default();
        frame.detach(&chain.scanned);
        Ok(Self { frames: vec![frame], ..Self::default() })
    }

    /// Gives `None` if a join gives its rows in several pieces, and they come to more than `allowance` bytes.
    fn within(
        allowance: usize,
        frame: Frame,
        query: &Query,
        stages: &mut Stages,
        scan: &Scan<'_, '_>,
    ) -> Result<Option<Self>, Error> {
        let chain = stages.chain.clone();
        let mut passage = Passage::of_frames(vec![frame], 0..chain.first_stateful);
        let mut partial = Self { next_step: chain.first_stateful, ..Self::default() };
        let Some(Action::Aggregate(grouping)) = chain.steps.get(chain.first_stateful).map(|step| &step.action) else {
            return Ok(stages.collect(passage, allowance)?.map(|frames| Self { frames, ..partial }));
        };
        while let Some(frame) = stages.advance(&mut passage)? {
            if partial.memory() > allowance {
                return Ok(None);
            }
            partial.aggregate(grouping, frame, query, stages, scan);
        }
        Ok(Some(partial))
    }

    fn aggregate(
        &mut self,
        grouping: &Arc<Grouping>,
        mut frame: Frame,
        query: &Query,
        stages: &mut Stages,
        scan: &Scan<'_, '_>,
    ) {
        let inputs = stages.evaluator.evaluate_all(grouping.inputs(), &mut frame);
        let is_by_window = query.outline.pace == Pace::ByWindow;
        let Some(windowing) = windowing(query, scan) else {
            return self.groups.entry(0).or_insert_with(|| Groups::new(grouping)).add(&inputs, 0..frame.len());
        };
        let (starts, mut rows) =
            (stages.evaluator.evaluate(windowing.key, &mut frame), BTreeMap::<i64, Vec<usize>>::new());
        for row in 0..frame.len() {
            // A time at the very start of the range may have no window.
            let start = starts.get(row).nanoseconds().unwrap_or(i64::MIN);
            if scan.sent_until.is_some_and(|time| windowing.was_sent_by(start, time, scan.walk.wall)) {
                stages.tally.dropped += 1;
            } else {
                rows.entry(if is_by_window { start } else { 0 }).or_default().push(row);
            }
        }
        for (start, rows) in rows {
            self.groups.entry(start).or_insert_with(|| Groups::new(grouping)).add(&inputs, rows.into_iter());
        }
    }
}

/// The query's windows, if the rows of this scan have to be told apart by them.
fn windowing(query: &Query, scan: &Scan<'_, '_>) -> Option<Windowing> {
    query.windowing.filter(|_| query.outline.pace == Pace::ByWindow || scan.sent_until.is_some())
}
