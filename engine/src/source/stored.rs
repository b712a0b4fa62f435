//! A tracker's sources to and from a checkpoint.

use super::generation::{Generation, Presence};
use super::labels::Labels;
use super::origin::Origin;
use super::tracker::Tracker;
use crate::clock::Now;
use crate::state::snapshot::{StoredGeneration, StoredSource};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

impl Tracker {
    /// Takes over the stored sources that the patterns cover, and gives back the others that still exist.
    pub(crate) fn restore(&mut self, stored: Vec<StoredSource>, now: Now) -> Vec<StoredSource> {
        let paths: Vec<PathBuf> = stored.iter().map(|source| source.path.0.clone()).collect();
        let labels = Labels::among(paths.iter().map(PathBuf::as_path));
        let mut dormant = Vec::new();
        for source in stored {
            let covering = |path: &Path| self.options.patterns.iter().position(|pattern| pattern.covers(path));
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
                let origin = Arc::new(Origin::new(Some(stored.name.0), Some(label), id.serial));
                let generation = Generation {
                    presence: stored.gone_at.map_or(Presence::Named, |wall| Presence::Gone { wall }),
                    content: stored.content,
                    modified: stored.modified,
                    changed: now.tick_at(stored.modified),
                    length: stored.length,
                    observed: stored.observed,
                    live: stored.live,
                    ignored: stored.ignored,
                    unseen: stored.gone_at.is_none(),
                    ..Generation::new(stored.id, id, origin, stored.path.0, stored.file)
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
            let mut stored = StoredGeneration {
                id: generation.id,
                name: generation.origin.name().into(),
                path: generation.path.clone().into(),
                file: generation.file,
                content: generation.content.clone(),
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
                .filter(|known| known.content.marks.size > 0)
                .map(&mut store)
                .collect(),
        });
        sources.collect()
    }
}
