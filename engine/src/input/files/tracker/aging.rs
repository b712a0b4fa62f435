//! What becomes of a generation that has lost its name: it is closed, given up, and at last forgotten.

use super::{RECHECK, Tracker};
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{Now, SECOND, Tick, earliest};
use crate::base::fs::is_absent;
use crate::input::files::generation::{Generation, Presence};
use lograil_kernel::ledger::GenerationId;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const MISSING_GRACE: i64 = SECOND;
/// How long a writer may be silent on a file that has lost its name before the file is closed.
pub(super) const DELETED_GRACE: i64 = 10 * SECOND;
const MOVED_GRACE: i64 = 60 * SECOND;
const FORGET_AFTER: i64 = 3600 * SECOND;
/// A log has no file between its rename and its creation.
const VACANCY_GRACE: i64 = 60 * SECOND;
const GONE_PER_SOURCE: usize = 8;
/// How long a file that has lost its name, and is still open, is looked for. A rotation can hide it for a moment.
const SEARCH_WHILE_OPEN: i64 = 2 * SECOND;
/// It is also looked for by this many scans, however long ago it was written and however far apart they are.
const SCANS_WHILE_OPEN: u32 = 8;

#[derive(Default)]
pub(super) struct Aging {
    /// The generations that are unlinked or missing.
    nameless: BTreeMap<GenerationId, Nameless>,
    missing: BTreeSet<GenerationId>,
    /// When they are next looked after.
    due: Option<Tick>,
    /// No missing generation is looked for after this time.
    give_up_at: Option<Tick>,
    /// The generations that are gone, each after the time at which it is forgotten.
    to_forget: BTreeSet<(Tick, GenerationId)>,
    /// Since when each source has had no file at all.
    vacant: BTreeMap<SourceId, Tick>,
}

#[derive(Default)]
struct Nameless {
    /// How many scans have looked for it in its present state.
    searches: u32,
    /// Its directory is gone, so there is nowhere to look. If that comes back, an event or the audit will tell.
    is_homeless: bool,
    /// Up to where every output has it, once the coordinator has said so.
    delivered_to: Option<u64>,
}

impl Aging {
    pub(super) fn note_presence(&mut self, id: GenerationId, presence: Presence, now: Tick) {
        self.missing.remove(&id);
        if matches!(presence, Presence::Named | Presence::Gone { .. }) {
            self.nameless.remove(&id);
            return;
        }
        self.nameless.entry(id).or_default().searches = 0;
        self.missing.extend(matches!(presence, Presence::Missing { .. }).then_some(id));
        self.due = self.due.or(Some(now + RECHECK));
    }

    pub(super) fn note_delivery(&mut self, id: GenerationId, offset: u64) {
        self.nameless.entry(id).and_modify(|nameless| nameless.delivered_to = Some(offset));
    }

    pub(super) fn give_up_at(&mut self, deadline: Tick) {
        self.give_up_at = Some(deadline);
        self.due = self.due.map(|due| due.min(deadline));
    }

    pub(super) fn is_searching(&self) -> bool {
        !self.missing.is_empty()
    }

    pub(super) fn is_due(&self, now: Tick) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    pub(super) fn deadline(&self) -> Option<Tick> {
        earliest(self.due, self.to_forget.first().map(|(due, _)| *due))
    }

    /// Whether scans are to look for a copy of a generation.
    pub(super) fn is_sought(&self, generation: &Generation, now: Tick) -> bool {
        match (generation.presence, self.nameless.get(&generation.id)) {
            (Presence::Missing { .. }, _) => true,
            (Presence::Unlinked { .. }, Some(nameless)) => {
                nameless.searches < SCANS_WHILE_OPEN || now < generation.changed + SEARCH_WHILE_OPEN
            }
            _ => false,
        }
    }
}

impl Tracker {
    /// Comes before the scan of a round of aging. No event tells of a file that has no name.
    pub(super) fn look_after_nameless(&mut self, now: Now) {
        for id in self.aging.nameless.keys().copied().collect::<Vec<_>>() {
            let generation = self.generations[&id].clone();
            let Nameless { is_homeless, searches, .. } = self.aging.nameless[&id];
            if self.aging.is_sought(&generation, now.tick) && (!is_homeless || searches == 0) {
                self.request_scan(generation.source, now.tick);
            } else if generation.is_reachable() {
                let meta = self.handle(id).and_then(|file| file.meta().ok());
                let seen = meta.map(|meta| (meta.size, meta.modified, Presence::Unlinked { deleted: meta.deleted }));
                if seen != Some((generation.content.checksums.size, generation.modified, generation.presence)) {
                    self.refresh(id, now);
                }
            }
        }
    }

    /// The nameless ones among `generations`. A scan that begins now is a search for each of them.
    pub(super) fn nameless_among(&self, generations: &[GenerationId]) -> Vec<(GenerationId, Presence)> {
        let nameless = generations.iter().filter(|id| self.aging.nameless.contains_key(id));
        nameless.map(|id| (*id, self.generations[id].presence)).collect()
    }

    /// Takes what [`Self::nameless_among`] gave before a scan that is now complete.
    pub(super) fn count_searches(&mut self, sought: Vec<(GenerationId, Presence)>) {
        for (id, _) in sought.into_iter().filter(|(id, presence)| self.generations[id].presence == *presence) {
            let is_homeless = self.is_homeless(self.generations[&id].family);
            self.aging.nameless.entry(id).and_modify(|nameless| {
                nameless.searches = nameless.searches.saturating_add(1);
                nameless.is_homeless = is_homeless;
            });
        }
    }

    fn is_homeless(&self, source: SourceId) -> bool {
        let home = self.sources.get(&source).and_then(|source| source.live_file().parent());
        home.is_some_and(|home| self.fs.stat(home).is_err_and(|error| is_absent(&error)))
    }

    /// Closes the nameless files that are done with, and gives up on the missing ones. It follows the round's scan.
    pub(super) fn age(&mut self, now: Now) {
        let is_over = |id: &GenerationId| {
            let generation = &self.generations[id];
            let Presence::Missing { since } = generation.presence else { return false };
            // However late it is, a generation is given up only after a scan has looked for it.
            now.tick >= self.aging.give_up_at.unwrap_or(Tick::MAX).min(since + MISSING_GRACE)
                && self.aging.nameless[id].searches > 0
                && !self.unsteady.contains(&generation.family)
        };
        for id in self.aging.missing.iter().copied().filter(is_over).collect::<Vec<_>>() {
            self.set_presence(id, Presence::Gone { wall: now.wall }, now);
            self.schedule_forgetting(id, now);
        }
        self.close_unlinked(now);
        let next = self.aging.give_up_at.filter(|_| self.aging.is_searching()).map(|end| end.max(now.tick + 1));
        self.aging.due = earliest(Some(now.tick + RECHECK), next).filter(|_| !self.aging.nameless.is_empty());
    }

    fn close_unlinked(&mut self, now: Now) {
        let unlinked = self.aging.nameless.iter().filter_map(|(id, nameless)| {
            let generation = &self.generations[id];
            let Presence::Unlinked { deleted } = generation.presence else { return None };
            let left = generation.length.unwrap_or(u64::MAX).saturating_sub(nameless.delivered_to?);
            // A compressed file counts whole.
            let backlog = (left > 0).then_some(left.min(generation.content.checksums.size));
            Some((*id, backlog, generation.changed, deleted))
        });
        // Files that are still wanted go first, so that none gives way to one that is delivered.
        let mut by_claim: Vec<_> = unlinked.collect();
        by_claim.sort_by_key(|&(_, backlog, changed, _)| (backlog.is_none(), Reverse(changed)));
        let (mut held_bytes, mut held_files) = (0u64, 0);
        for (id, backlog, changed, deleted) in by_claim {
            let is_quiet = now.tick >= changed + if deleted { DELETED_GRACE } else { MOVED_GRACE };
            let bytes = backlog.filter(|_| deleted).unwrap_or(0);
            let is_over_cap =
                held_bytes.saturating_add(bytes) > self.plan.max_deleted || held_files >= self.plan.max_open / 2;
            if is_over_cap || (is_quiet && backlog.is_none()) {
                let generation = self.generation_mut(id);
                generation.sealed = deleted && backlog.is_none() && generation.length.is_some();
                self.lose_sight(id, now);
            } else {
                held_bytes += bytes;
                held_files += 1;
            }
        }
    }

    /// A generation that is gone is remembered in case it comes back, as it does when a volume is mounted late. One
    /// that was seen to be deleted can come back only as a copy, beside a log that goes on.
    pub(super) fn schedule_forgetting(&mut self, id: GenerationId, now: Now) {
        let generation = &self.generations[&id];
        let Presence::Gone { wall } = generation.presence else { return };
        let source = &self.sources[&generation.source];
        let memory = match generation.sealed {
            _ if generation.observed == 0 => 0,
            true if self.is_homeless(generation.family) => 0,
            true if !self.generations_of(source).any(Generation::is_reachable) => VACANCY_GRACE,
            _ => FORGET_AFTER,
        };
        let gone: Vec<_> = self.generations_of(source).filter(|known| known.is_gone()).map(|known| known.id).collect();
        self.aging.to_forget.extend(gone.into_iter().rev().skip(GONE_PER_SOURCE).map(|oldest| (now.tick, oldest)));
        self.aging.to_forget.insert((now.tick_at(wall) + memory, id));
    }

    /// This must come right after news was taken, so that every loss is known before its generation is forgotten.
    pub(super) fn forget(&mut self, now: Now) {
        while let Some(&(_, id)) = self.aging.to_forget.first().filter(|(due, _)| *due <= now.tick) {
            self.aging.to_forget.pop_first();
            let Some(generation) = self.generations.get(&id).filter(|known| known.is_gone()).cloned() else { continue };
            self.generations.remove(&id);
            self.unseen.remove(&id);
            self.guests.remove(&(generation.family, id));
            generation.origin.shared_path().into_iter().for_each(|name| self.labels.remove(name));
            self.source_mut(generation.source).generations.retain(|other| *other != id);
            self.touched.insert(generation.source);
            self.review_vacancy(generation.source, now);
            if generation.family != generation.source {
                self.review_vacancy(generation.family, now);
            }
        }
    }

    /// Forgets a source that has had no file for a while, or whose directory is gone too.
    pub(super) fn review_vacancy(&mut self, id: SourceId, now: Now) {
        let source = &self.sources[&id];
        // A generation is given up only by scans of its family, so that must outlast it.
        if !source.generations.is_empty() || self.guests_of(id).next().is_some() || self.fs.stat(&source.path).is_ok() {
            self.aging.vacant.remove(&id);
            return;
        }
        let is_homeless = self.is_homeless(id);
        let since = *self.aging.vacant.entry(id).or_insert(now.tick);
        if now.tick < since + VACANCY_GRACE && !is_homeless {
            return self.request_scan(id, since + VACANCY_GRACE);
        }
        self.take_schemes(id);
        self.aging.vacant.remove(&id);
        self.unsteady.remove(&id);
        for twin in self.twins.remove(&id).into_iter().flatten() {
            self.twins.entry(twin).and_modify(|twins| twins.retain(|other| *other != id));
        }
        self.touched.insert(id);
        let source = self.sources.remove(&id).expect("a known source");
        for path in std::iter::once(&source.path).chain(&source.target) {
            self.release_live_path(path, id);
            // The directories that are gone were watched for, on its behalf.
            let gone = path.ancestors().skip(1).take_while(|above| is_homeless && self.fs.stat(above).is_err());
            self.changed_paths.extend(gone.last().map(Into::into));
        }
    }
}
