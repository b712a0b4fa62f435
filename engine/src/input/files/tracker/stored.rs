//! A tracker's sources to and from a checkpoint.

use super::Tracker;
use crate::base::clock::Now;
use crate::base::fs::FileId;
use crate::input::files::generation::{Generation, Presence};
use crate::input::files::labels::Labels;
use crate::record::origin::Origin;
use crate::state::checkpoint::snapshot::{StoredFileId, StoredGeneration, StoredSource};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

impl Tracker {
    /// Takes over the stored sources that the patterns cover, and gives back the others that still exist.
    pub(crate) fn restore(&mut self, stored: Vec<StoredSource>, horizon: i64, now: Now) -> Vec<StoredSource> {
        self.horizon = horizon;
        let paths: Vec<PathBuf> = stored.iter().map(|source| source.path.0.clone()).collect();
        let labels = Labels::among(paths.iter().map(PathBuf::as_path));
        let mut dormant = Vec::new();
        for source in stored {
            let covering = |path: &Path| self.plan.patterns.iter().position(|pattern| pattern.covers(path));
            let Some(pattern) = covering(&source.path.0) else {
                if source.generations.iter().any(|generation| self.fs.stat(&generation.path.0).is_ok()) {
                    dormant.push(source);
                }
                continue;
            };
            let id = self.add_source(source.path.0, pattern);
            self.set_target(id, source.target.map(|target| target.0));
            for stored in source.generations {
                let label = labels.of(&stored.name.0);
                let origin = Arc::new(Origin::of_path(stored.name.0, label, id.serial));
                let StoredFileId { device, inode, born } = stored.file;
                let generation = Generation {
                    presence: stored.gone_at.map_or(Presence::Named, |wall| Presence::Gone { wall }),
                    content: stored.content.into(),
                    modified: stored.modified,
                    changed: now.tick_at(stored.modified),
                    length: stored.length,
                    observed: stored.observed,
                    live: stored.live,
                    ignored: stored.ignored,
                    unseen: stored.gone_at.is_none(),
                    ..Generation::new(stored.id, id, origin, stored.path.0, FileId { device, inode, born })
                };
                self.source_mut(id).generations.push(stored.id);
                self.generations.insert(stored.id, generation);
            }
        }
        dormant
    }

    /// The sources to store. `complete` adds each generation's progress.
    pub(crate) fn store(&self, mut complete: impl FnMut(&Generation, &mut StoredGeneration)) -> Vec<StoredSource> {
        let mut store = |generation: &Generation| {
            let FileId { device, inode, born } = generation.file;
            let mut stored = StoredGeneration {
                id: generation.id,
                name: generation.origin.name().into(),
                path: generation.path.clone().into(),
                file: StoredFileId { device, inode, born },
                content: (&generation.content).into(),
                modified: generation.modified,
                length: generation.length.filter(|_| generation.damage.is_none()),
                // What a short copy lacks has been reported, and must not be again.
                observed: generation.length.filter(|_| generation.is_reachable()).unwrap_or(generation.observed),
                live: generation.live,
                ignored: generation.ignored,
                gone_at: if let Presence::Gone { wall } = generation.presence { Some(wall) } else { None },
                progress: BTreeMap::new(),
            };
            complete(generation, &mut stored);
            stored
        };
        let sources = self.sources.values().map(|source| StoredSource {
            path: source.path.clone().into(),
            target: source.target.clone().map(Into::into),
            generations: self
                .generations_of(source)
                .filter(|known| known.content.checksums.size > 0)
                .map(&mut store)
                .collect(),
        });
        sources.collect()
    }
}
