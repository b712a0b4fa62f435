//! What the coordinator hears of spools, and tells of them.

use super::Coordinator;
use crate::clock::Tick;
use crate::source::SourceId;
use crate::state::spool::Spool;
use lograil_kernel::ledger::GenerationId;

impl Coordinator {
    /// With an heir, this is the last that it reads of the spool.
    pub(crate) fn sync_spool(&mut self, source: SourceId, spool: &Spool, now: Tick) {
        for lanes in &mut self.outputs {
            let stored = |segment| self.checkpoints.claim(segment, &lanes.output.name);
            lanes.lanes.entry(source).or_default().sync_spool(spool, self.has_heir, stored, now);
            lanes.wake(source);
        }
    }

    /// Up to where every output has a segment.
    pub(crate) fn delivered(&self, source: SourceId, segment: GenerationId) -> u64 {
        let positions =
            self.outputs.iter().map(|lanes| lanes.lanes.get(&source).map(|lane| lane.standing(segment, u64::MAX).0));
        positions.min().flatten().unwrap_or(0)
    }
}
