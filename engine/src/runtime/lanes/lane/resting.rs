//! The lane of a quiet file, in a fraction of the memory. An output may have 100,000 of these.

use super::{Cursor, Lane, Place, StateAtRest};
use crate::input::files::generation::{Generation, Presence};
use crate::runtime::job::QuietState;
use crate::runtime::turnstile::Turnstile;
use lograil_kernel::ledger::{Bookmark, GenerationId, Ledger, Position};
use std::sync::Arc;

/// A lane with one generation, which has delivered all that it has read of that. It may have more to read.
pub(in crate::runtime) struct RestingLane {
    generation: Arc<Generation>,
    position: u64,
    state: QuietState,
    last_job: u64,
}

impl Lane {
    /// Gives all that there is to know of it, if that is so little. `is_answered` tells whether a request is.
    pub(in crate::runtime) fn to_resting(&self, is_answered: impl Fn(u64) -> bool) -> Option<RestingLane> {
        let [cursor] = &self.cursors[..] else { return None };
        let generation = cursor.file.as_ref().filter(|generation| generation.presence == Presence::Named)?;
        let is_plain =
            cursor.end == u64::MAX && !cursor.open_line && cursor.loss_reported_to == 0 && !cursor.loss_reported;
        let is_calm = !self.is_busy() && !self.is_unsteady && !self.cut_short && is_answered(self.asked);
        let has_delivered_all = self.ledger.committed(generation.id) == Some(&Bookmark::at(cursor.next));
        let state = (is_plain && is_calm && has_delivered_all).then(|| self.ordered.between_turns().to_quiet())??;
        Some(RestingLane { generation: generation.clone(), position: cursor.next, state, last_job: self.last_job })
    }
}

impl From<RestingLane> for Lane {
    fn from(RestingLane { generation, position, state, last_job }: RestingLane) -> Self {
        let mut ledger = Ledger::default();
        ledger.open(generation.id, Bookmark::at(position));
        let cursor = Cursor::new(generation.id, generation.origin.clone());
        Self {
            cursors: vec![Cursor { file: Some(generation), next: position, ..cursor }],
            ledger,
            ordered: Arc::new(Turnstile::new(state.into())),
            last_job,
            ..Self::default()
        }
    }
}

impl RestingLane {
    /// Up to where it has delivered `generation`, if that is its own.
    pub(in crate::runtime) fn position_in(&self, generation: GenerationId) -> Option<u64> {
        (self.generation.id == generation).then_some(self.position)
    }

    pub(in crate::runtime) fn place(&self) -> Place<'_> {
        let has_unread = self.position < self.generation.length.unwrap_or(u64::MAX);
        let next = has_unread.then_some(Position { generation: self.generation.id, offset: self.position });
        Place { next, last_job: self.last_job, at_rest: Some(StateAtRest::Quiet(&self.state)) }
    }
}
