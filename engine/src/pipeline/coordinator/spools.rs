//! What the coordinator hears of spools, and tells of them.

use super::Coordinator;
use crate::clock::Tick;
use crate::notice::Notice;
use crate::source::SourceId;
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
    /// With an heir, this is the last that it reads of the spool.
    pub(crate) fn sync_spool(&mut self, source: SourceId, spool: &Spool, now: Tick) {
        for lanes in &mut self.outputs {
            let stored = |segment| self.checkpoints.claim(segment, &lanes.output.name);
            lanes.lanes.entry(source).or_default().sync_spool(spool, self.has_heir, stored, now);
            lanes.wake(source);
        }
    }

    /// Notes what outputs that are no longer in the pipeline had yet to take of a spool. It follows the first
    /// [`Self::sync_spool`], in which the others claim their progress.
    pub(crate) fn note_orphans(&mut self, source: SourceId, spool: &Spool) {
        for segment in &spool.segments {
            let unclaimed = self.checkpoints.unclaimed_bytes(segment).into_iter();
            self.orphans.extend(unclaimed.map(|(output, bytes)| Orphan { source, segment: segment.id, output, bytes }));
        }
    }

    /// Reports what was kept only for outputs that are gone, if the spool has now deleted it, and tells how many bytes
    /// that was. Until then, an output that comes back gets it.
    pub(crate) fn report_orphans(&mut self, source: SourceId, spool: &Spool) -> u64 {
        let is_deleted = |orphan: &mut Orphan| {
            orphan.source == source && spool.segments.iter().all(|segment| segment.id != orphan.segment)
        };
        let mut lost = BTreeMap::<String, u64>::new();
        self.orphans
            .extract_if(.., is_deleted)
            .for_each(|orphan| *lost.entry(orphan.output).or_default() += orphan.bytes);
        let total = lost.values().sum();
        for (output, bytes) in lost {
            let listener = spool.origin.source_name().into_owned();
            self.notifier.tell(Notice::SpoolOrphaned { listener, output, bytes });
        }
        total
    }

    /// Up to where every output has a segment.
    pub(crate) fn delivered(&self, source: SourceId, segment: GenerationId) -> u64 {
        let positions =
            self.outputs.iter().map(|lanes| lanes.lanes.get(&source).map(|lane| lane.standing(segment, u64::MAX).0));
        positions.min().flatten().unwrap_or(0)
    }
}
