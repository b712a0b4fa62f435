//! Sharing out the descriptors of the process, so that neither files nor clients can use up those that outputs and the
//! state directory need.

use super::plan::Plan;
use crate::input::decoder::ListenerPlan;

/// These are for the standard streams, the event queue, and a program's own needs such as the diagnostics server.
const FOR_THE_PROCESS: usize = 48;
/// These are for a tracker's events, a lock, a checkpoint, rejected records, and a table or a sort.
const FOR_A_PIPELINE: usize = 8;
/// A listener has its port, and its spool's thread writes and syncs.
const FOR_A_SPOOL: usize = 3;
const MOST_OPEN_FILES: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct DescriptorShares {
    /// How many log files each pipeline may hold open.
    pub(super) files: usize,
    /// How many clients each listener may have.
    pub(super) clients: usize,
}

impl DescriptorShares {
    /// The process may have `limit` descriptors.
    pub(super) fn new<'a>(limit: usize, plans: impl Iterator<Item = &'a Plan>) -> Self {
        let (mut needed, mut with_files, mut listeners, mut scanners) = (FOR_THE_PROCESS, 0, 0, 0);
        for plan in plans {
            // Looking a host up takes one besides those of the connections.
            let for_outputs: usize =
                plan.outputs.iter().map(|output| output.window.most_in_flight + 1 + output.needs.further_files).sum();
            needed += FOR_A_PIPELINE + for_outputs + FOR_A_SPOOL * (plan.listeners().count() + plan.pullers().count());
            with_files += usize::from(!plan.patterns.is_empty());
            listeners += plan.listeners().filter(|listener| ListenerPlan::has_connections(listener)).count();
            scanners = plan.threads;
        }
        // Outputs seldom have all their requests in flight at once, so a low limit is not all theirs.
        let left = limit - (needed + 2 * scanners).min(limit / 4 * 3);
        // An embedding program has descriptors of its own, so files never take more than half.
        let for_files = if with_files == 0 { 0 } else { left / 2 };
        let files = (for_files / with_files.max(1)).clamp(4, MOST_OPEN_FILES);
        Self { files, clients: (left.saturating_sub(files * with_files) / listeners.max(1)).max(1) }
    }
}
