//! A tracker's sources to and from a checkpoint.

use super::Tracker;
use crate::base::acknowledgements::SourceId;
use crate::base::clock::Now;
use crate::base::fs::FileId;
use crate::input::files::generation::{Generation, Presence};
use crate::input::files::news::SourceView;
use crate::state::checkpoint::snapshot::{Progress, StoredFileId, StoredGeneration, StoredSource};
use lograil_kernel::ledger::GenerationId;
use std::path::Path;
use std::sync::Arc;

impl Tracker {
    /// Takes over the stored sources that the patterns cover, and gives back the others. `keep` gets the progress in
    /// each generation that it takes. This touches no file.
    pub(crate) fn restore(
        &mut self,
        mut stored: Vec<StoredSource>,
        horizon: i64,
        mut keep: impl FnMut(GenerationId, Progress),
        now: Now,
    ) -> Vec<StoredSource> {
        self.horizon = horizon;
        let patterns = self.plan.patterns.clone();
        let dormant = stored.extract_if(.., |source| patterns.covering(&source.path.0).is_none()).collect();
        for source in &stored {
            source.generations.iter().for_each(|generation| self.labels.add(source.path_or_own(&generation.name)));
        }
        self.sources.reserve(stored.len());
        self.generations.reserve(stored.len());
        for mut source in stored {
            let pattern = patterns.covering(&source.path.0).expect("the others are dormant");
            let id = self.add_source(source.path.0.clone(), pattern);
            self.set_target(id, source.target.take().map(|target| target.0));
            for mut stored in std::mem::take(&mut source.generations) {
                let paths = [&stored.name, &stored.path].map(|path| source.path_or_own(path).clone());
                // Positions in text of another width mean nothing now, so the file is read afresh.
                if stored.content.coding().is_changed_by(self.plan.patterns.reading_of(&paths[0]).byte_order) {
                    continue;
                }
                keep(stored.id, std::mem::take(&mut stored.progress));
                self.restore_generation(id, pattern, stored, paths, now);
            }
        }
        dormant
    }

    fn restore_generation(
        &mut self,
        source: SourceId,
        pattern: usize,
        stored: StoredGeneration,
        [name, path]: [Arc<Path>; 2],
        now: Now,
    ) {
        let (id, StoredFileId { device, inode, born }) = (stored.id, stored.file);
        let origin = self.origin(&name, source);
        let is_in_place = stored.live && stored.gone_at.is_none();
        let generation = Generation {
            presence: stored.gone_at.map_or(Presence::Named, |wall| Presence::Gone { wall }),
            content: stored.content.into(),
            modified: stored.modified,
            changed: now.tick_at(stored.modified),
            length: stored.length,
            observed: stored.observed,
            live: stored.live,
            // The first scan finds out whether these hold. If they do, it has no news of the generation.
            matched: is_in_place,
            named: is_in_place && self.plan.patterns[pattern].is_named_file(),
            ignored: stored.ignored,
            ..Generation::new(id, source, origin, path, FileId { device, inode, born })
        };
        self.source_mut(source).generations.push(id);
        self.generations.insert(id, Arc::new(generation));
        self.index(id);
        self.unseen.extend(stored.gone_at.is_none().then_some(id));
        self.schedule_forgetting(id, now);
    }

    /// The stored sources that the first scan has not come across.
    pub(super) fn sources_not_found_yet(&self) -> Vec<SourceId> {
        let unseen = self.unseen.iter().map(|id| self.generations[id].source);
        let has_no_file = |id: &SourceId| !self.generations_of(&self.sources[id]).any(Generation::is_reachable);
        let mut sources: Vec<SourceId> = unseen.chain(self.sources.keys().copied().filter(has_no_file)).collect();
        sources.sort_unstable();
        sources
    }
}

impl SourceView {
    /// `progress` gives that of each generation in turn.
    pub(crate) fn store(&self, mut progress: impl FnMut(&Generation) -> Progress) -> StoredSource {
        let unless_own = |path: &Arc<Path>| (*path != self.path).then(|| path.clone().into());
        let generations = self.stored_generations().map(|generation| {
            let FileId { device, inode, born } = generation.file;
            let name: Option<&Arc<Path>> = generation.origin.shared_path();
            StoredGeneration {
                id: generation.id,
                name: unless_own(name.unwrap_or(&generation.path)),
                path: unless_own(&generation.path),
                file: StoredFileId { device, inode, born },
                content: (&generation.content).into(),
                modified: generation.modified,
                length: generation.length.filter(|_| generation.damage.is_none()),
                // What a short copy lacks has been reported, and must not be again.
                observed: generation.length.filter(|_| generation.is_reachable()).unwrap_or(generation.observed),
                live: generation.live,
                ignored: generation.ignored,
                gone_at: if let Presence::Gone { wall } = generation.presence { Some(wall) } else { None },
                progress: progress(generation),
            }
        });
        let (path, target) = (self.path.clone().into(), self.target.clone().map(Into::into));
        StoredSource { path, target, generations: generations.collect() }
    }

    /// An empty file could not be known again.
    pub(crate) fn stored_generations(&self) -> impl Iterator<Item = &Generation> {
        self.generations.iter().map(|generation| &**generation).filter(|known| known.content.checksums.size > 0)
    }
}
