//! Finding a generation under a name that no rule knows, by its inode or by its contents.

use super::Tracker;
use super::reconcile::{COPY_SLACK, DISTINCTIVE_BYTES};
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{SECOND, Tick};
use crate::base::fs::{FileId, FileMeta, LogFile};
use crate::input::files::discover::{Sighting, Survey, live_log_of};
use crate::input::files::generation::{Generation, Presence};
use crate::input::files::identity::{FileContent, Growth};
use crate::input::files::rotation;
use crate::input::files::scheme::{Scheme, has_stem};
use lograil_kernel::ledger::GenerationId;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A copy is older than its original's last write by no more than it took to make.
const LONGEST_COPY: i64 = 60 * SECOND;
/// How long a file that has lost its name, and is still open, is looked for. A rotation can hide it for a moment.
const SEARCH_WHILE_OPEN: i64 = 2 * SECOND;
/// It is also looked for by this many scans, however long ago it was written and however far apart they are.
const SCANS_WHILE_OPEN: u64 = 8;
/// Less than this may well be the start of any log.
const SHORTEST_CUT_COPY: u64 = 64;

/// A file that no generation is known to be in, with what it holds.
struct Examined {
    file: Arc<dyn LogFile>,
    content: FileContent,
}

impl Tracker {
    /// Notes that a generation is in the file at `path`. Tells whether that is a new way to name its family's files.
    pub(super) fn note_scheme(&mut self, id: GenerationId, path: &Path, modified: i64) -> bool {
        let generation = &self.generations[&id];
        let since = generation.modified.min(modified);
        if !self.plan.follows_rotation()
            || generation.ignored
            || live_log_of(path, &self.live_paths)
                .is_some_and(|(live, _)| self.sources.get(&generation.family).is_some_and(|family| family.path == live))
        {
            return false;
        }
        let Some(source) = self.sources.get_mut(&generation.family) else { return false };
        let live = source.target.as_ref().unwrap_or(&source.path);
        let Some(scheme) = Scheme::new(live, path, since).filter(|_| path != live && path != source.path) else {
            return false;
        };
        let is_known = |known: &Scheme| known.explains(path, since);
        if source.schemes.iter().any(is_known) {
            return false;
        }
        self.with_schemes.insert(generation.family);
        match source.schemes.iter_mut().find(|known| known.is_like(&scheme)) {
            Some(known) => known.merge(scheme),
            None => source.schemes.push(scheme),
        }
        source.schemes.retain_mut(|known| {
            known.found.retain(|path| self.fs.stat(path).is_ok());
            !known.found.is_empty()
        });
        true
    }

    /// Each scheme, with the path of the log that it is of.
    pub(super) fn schemes(&self) -> Vec<(Scheme, PathBuf)> {
        let sources = self.sources_with_schemes();
        sources.flat_map(|source| source.schemes.iter().map(|scheme| (scheme.clone(), source.path.clone()))).collect()
    }

    /// Looks for copies of the generations that are in no file, or in one that has just lost its name, and for the
    /// originals of compressed files that have just come. Gives the families for which it has found a new scheme.
    pub(super) fn find_schemes(
        &mut self,

        newcomers: &[&Sighting],
        sightings: &[Sighting],
        survey: &mut Survey<'_>,
        now: Tick,
    ) -> Vec<SourceId> {
        let mut pairs: Vec<(GenerationId, PathBuf, FileMeta)> = Vec::new();
        let is_sought = |known: &&Generation| {
            let is_lost = match known.presence {
                Presence::Missing { .. } => true,
                Presence::Unlinked { .. } => {
                    self.scans < known.unlinked_in_scan + SCANS_WHILE_OPEN || now < known.changed + SEARCH_WHILE_OPEN
                }
                Presence::Named | Presence::Gone { .. } => false,
            };
            is_lost && !known.ignored && !known.sealed && !known.content.fingerprint.is_empty()
        };
        let sought: Vec<&Generation> = self.generations.values().filter(is_sought).collect();
        let is_archive = |sighting: &&Sighting| sighting.age.is_none() && rotation::names_an_archive(&sighting.path);
        let archives: Vec<&Sighting> = newcomers.iter().copied().filter(is_archive).collect();
        if !self.plan.follows_rotation() || (sought.is_empty() && (archives.is_empty() || self.scans == 0)) {
            return Vec::new();
        }
        let named = self.generations.values().filter(|known| known.presence == Presence::Named);
        let taken: HashSet<FileId> = named.map(|known| known.file).collect();
        let sighted: HashMap<&Path, &Sighting> = sightings.iter().map(|seen| (seen.path.as_path(), seen)).collect();
        let mut examined: HashMap<FileId, Option<Examined>> = HashMap::new();
        let mut holds = |known: &Generation, path: &Path, meta: FileMeta| {
            let pattern = sighted.get(path).and_then(|sighting| sighting.pattern);
            let examined = examined.entry(meta.id).or_insert_with(|| self.examine_stranger(path, meta));
            examined.as_ref().is_some_and(|examined| self.is_copy_of(known, path, meta, pattern, examined))
        };
        let mut strangers: HashMap<&Path, Vec<(PathBuf, FileMeta)>> = HashMap::new();
        for known in sought {
            let Some(source) = self.sources.get(&known.family) else { continue };
            let live = source.target.as_ref().unwrap_or(&source.path);
            let Some(home) = live.parent() else { continue };
            let strangers = strangers.entry(home).or_insert_with(|| {
                survey.files_around(home).values().filter(|(_, meta)| !taken.contains(&meta.id)).cloned().collect()
            });
            // A file under the log's own name is judged by stricter rules.
            let mut recent =
                strangers.iter().filter(|(path, meta)| meta.modified >= known.modified - LONGEST_COPY && path != live);
            let found = recent.find(|(path, meta)| holds(known, path, *meta));
            pairs.extend(found.map(|(path, meta)| (known.id, path.clone(), *meta)));
        }
        // Some writers compress the live file itself, and delete it only afterwards.
        let mut live: HashMap<&Path, Vec<&Generation>> = HashMap::new();
        let is_live = |known: &&Generation| known.live && known.is_reachable() && !known.content.coding.is_compressed();
        for known in self.generations.values().filter(is_live).filter(|_| self.scans > 0 && !archives.is_empty()) {
            known.path.parent().into_iter().for_each(|home| live.entry(home).or_default().push(known));
        }
        for archive in archives {
            let mut near = archive.path.ancestors().skip(1).take(2).filter_map(|home| live.get(home)).flatten();
            let original = near.find(|known| holds(known, &archive.path, archive.meta));
            pairs.extend(original.map(|known| (known.id, archive.path.clone(), archive.meta)));
        }
        pairs.retain(|(id, path, meta)| self.note_scheme(*id, path, meta.modified));
        pairs.into_iter().map(|(id, ..)| self.generations[&id].family).collect()
    }

    fn examine_stranger(&self, path: &Path, meta: FileMeta) -> Option<Examined> {
        if self.plan.own_files.iter().any(|own| own.has_id(meta.id)) {
            return None;
        }
        let (file, mut content) = (self.fs.open(path).ok()?, FileContent::default());
        content.update(&file, meta, Growth::Over).ok()?;
        Some(Examined { file, content })
    }

    /// Two logs may start alike, and taking one for the other would skip its start. So likeness alone is not enough.
    /// `pattern` is the one that matches `path`, if any does.
    fn is_copy_of(
        &self,
        known: &Generation,
        path: &Path,
        meta: FileMeta,
        pattern: Option<usize>,
        found: &Examined,
    ) -> bool {
        let Examined { file, content } = found;
        if !known.content.fingerprint.resembles(&content.fingerprint) {
            return false;
        }
        let stem = known.origin.path().and_then(|path| path.file_stem()).unwrap_or_default().to_string_lossy();
        let has_stem = has_stem(path.file_name().unwrap_or_default(), &stem);
        let is_distinctive = known.observed >= DISTINCTIVE_BYTES;
        // A copy is made after its original's last writes, which another log that starts alike seldom is.
        let is_later = meta.id.born == 0 || meta.id.born >= known.modified - LONGEST_COPY;
        let was_truncated = known.file == FileId::default();
        let is_plausible = match (content.coding.is_compressed(), pattern.is_some()) {
            // Device numbers may change at a reboot.
            _ if (known.file.inode, known.file.born) == (meta.id.inode, meta.id.born) => true,
            (true, false) => true,
            (true, true) => is_distinctive || has_stem,
            (false, false) => is_later && (is_distinctive || has_stem || was_truncated),
            // A file that an input matches is read in any case. At worst, that repeats its lines.
            (false, true) => is_later && was_truncated && (is_distinctive || has_stem),
        };
        // A copy lacks what was written between its making and the truncation.
        let is_cut_short = was_truncated
            && content.checksums.size >= SHORTEST_CUT_COPY
            && content.is_shorter_than(&known.content)
            && meta.modified <= known.modified + COPY_SLACK;
        is_plausible && (is_cut_short || known.content.is_prefix_of(file, content.coding))
    }
}
