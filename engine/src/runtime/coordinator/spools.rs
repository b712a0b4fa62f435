//! What the coordinator hears of spools, and tells of them.

use super::Coordinator;
use crate::base::acknowledgements::SourceId;
use crate::base::clock::Tick;
use crate::base::notice::Notice;
use crate::runtime::lanes::lane::Lane;
use crate::state::spool::Spool;
use lograil_kernel::ledger::GenerationId;
use std::collections::BTreeMap;

/// Bytes of a segment that an output which is gone had yet to take.
pub(super) struct Orphan {
    source: SourceId,
    segment: GenerationId,
    output: String,
    bytes: u64,
}

impl Coordinator {
    /// Brings the lanes of a spool up to date. With a successor, this is the last that they see of it.
    pub(in crate::runtime) fn sync_spool(&mut self, source: SourceId, spool: &Spool, now: Tick) {
        let has_successor = self.has_successor();
        for (lanes, output) in self.outputs.iter_mut().zip(&self.plan.outputs) {
            lanes.add_lane(source, Lane::default);
            lanes.change_lane(source, |lane| {
                lane.sync_spool(spool, |segment| self.checkpoints.claim(segment, &output.name), now);
                if has_successor {
                    lane.leave_spool(now);
                }
            });
        }
    }

    /// Notes what outputs that are no longer in the pipeline had yet to take of a spool. It follows the first
    /// [`Self::sync_spool`], in which the others claim their progress.
    pub(in crate::runtime) fn note_orphans(&mut self, source: SourceId, spool: &Spool) {
        for segment in spool.segments() {
            let unclaimed = self.checkpoints.unclaimed_bytes(segment).into_iter();
            self.orphans.extend(unclaimed.map(|(output, bytes)| Orphan { source, segment: segment.id, output, bytes }));
        }
    }

    /// Reports what was kept only for outputs that are gone, if the spool has now deleted it, and tells how many bytes
    /// that was. Until then, an output that comes back gets it.
    pub(in crate::runtime) fn report_orphans(&mut self, source: SourceId, spool: &Spool) -> u64 {
        let is_deleted = |orphan: &mut Orphan| {
            orphan.source == source && spool.segments().iter().all(|segment| segment.id != orphan.segment)
        };
        let mut lost = BTreeMap::<String, u64>::new();
        self.orphans
            .extract_if(.., is_deleted)
            .for_each(|orphan| *lost.entry(orphan.output).or_default() += orphan.bytes);
        let total = lost.values().sum();
        for (output, bytes) in lost {
            let listener = spool.origin().source_name().into_owned();
            self.notifier.tell(Notice::SpoolOrphaned { listener, output, bytes });
        }
        total
    }

    /// Up to where every output has a segment.
    pub(in crate::runtime) fn delivered(&self, source: SourceId, segment: GenerationId) -> u64 {
        let positions =
            self.outputs.iter().map(|lanes| lanes.active_lane(source).map(|lane| lane.standing(segment, u64::MAX).0));
        positions.min().flatten().unwrap_or(0)
    }

    /// Whether an output that acknowledges early has yet to put out its whole result.
    pub(in crate::runtime) fn is_delivery_provisional(&self) -> bool {
        self.outputs.iter().filter(|lanes| lanes.output().plan.acknowledges_early).any(|lanes| {
            let state = &lanes.output().state;
            // Open windows pass to a successor.
            !lanes.is_finished()
                || self.has_successor()
                || state.orders.is_abandoned()
                || state.counters.failed.is_raised()
        })
    }
}
