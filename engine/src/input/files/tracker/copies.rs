//! Finding a generation under a name that no rule knows, by its inode or by its contents.

use super::Tracker;
use super::reconcile::{COPY_SLACK, DISTINCTIVE_BYTES};
use crate::base::acknowledgements::SourceId;
use crate::base::clock::{SECOND, Tick};
use crate::base::fs::{FileId, FileMeta, LogFile};
use crate::input::files::discover::{Sighting, Survey, live_log_of};
use crate::input::files::generation::{Generation, Presence};
use crate::input::files::identity::{FileContent, Growth};
use crate::input::files::paths::entries_below;
use crate::input::files::rotation;
use crate::input::files::scheme::{Scheme, has_stem};
use lograil_kernel::ledger::GenerationId;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

/// A copy is older than its original's last write by no more than it took to make.
const LONGEST_COPY: i64 = 60 * SECOND;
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
        let (family, log) = (generation.family, live_log_of(path, |live| self.live_paths.get(live).copied()));
        if !self.plan.follows_rotation() || generation.ignored || log.is_some_and(|(log, _)| log == family) {
            return false;
        }
        let Some(source) = self.sources.get(&family) else { return false };
        let live = source.live_file();
        let Some(scheme) = Scheme::new(live, path, since).filter(|_| *path != **live && *path != *source.path) else {
            return false;
        };
        if self.schemes_of(family).iter().any(|known| known.explains(path, since)) {
            return false;
        }
        let mut schemes = self.take_schemes(family);
        match schemes.iter_mut().find(|known| known.is_like(&scheme)) {
            Some(known) => known.merge(scheme),
            None => schemes.push(scheme),
        }
        schemes.retain_mut(|known| {
            known.found.retain(|path| self.fs.stat(path).is_ok());
            !known.found.is_empty()
        });
        self.put_schemes(family, schemes);
        true
    }

    fn home_of(&self, source: SourceId) -> &Path {
        self.sources[&source].live_file().parent().unwrap_or(Path::new("/"))
    }

    pub(super) fn schemes_of(&self, source: SourceId) -> &[Scheme] {
        let at_home = self.schemes.get(self.home_of(source));
        at_home.and_then(|by_source| by_source.get(&source)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn take_schemes(&mut self, source: SourceId) -> Vec<Scheme> {
        let Entry::Occupied(mut at_home) = self.schemes.entry(self.home_of(source).to_owned()) else {
            return Vec::new();
        };
        let schemes = at_home.get_mut().remove(&source).unwrap_or_default();
        if at_home.get().is_empty() {
            at_home.remove();
        }
        schemes
    }

    pub(super) fn put_schemes(&mut self, source: SourceId, schemes: Vec<Scheme>) {
        if !schemes.is_empty() {
            self.schemes.entry(self.home_of(source).to_owned()).or_default().insert(source, schemes);
        }
    }

    /// The sources that are rotated to names like `path`, or into directories like it.
    pub(super) fn sources_with_scheme_for<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = SourceId> {
        let name = path.file_name().unwrap_or_default();
        let fits = move |scheme: &Scheme| {
            (scheme.may_name(name) && scheme.has_shape_of(path))
                || (path.parent() == Some(&scheme.home) && scheme.leads_into(name))
        };
        let nearby = path.ancestors().skip(1).take(2).filter_map(|home| self.schemes.get(home)).flatten();
        nearby.filter(move |(_, schemes)| schemes.iter().any(fits)).map(|(source, _)| *source)
    }

    /// Looks for copies of the generations that are in no file, or in one that has just lost its name, and for the
    /// originals of compressed files that have just come. Gives the families for which it has found a new scheme.
    pub(super) fn find_schemes(
        &mut self,
        generations: &[GenerationId],
        newcomers: &[&Sighting],
        sightings: &[Sighting],
        survey: &mut Survey<'_>,
        now: Tick,
    ) -> Vec<SourceId> {
        let mut pairs: Vec<(GenerationId, Arc<Path>, FileMeta)> = Vec::new();
        let is_sought = |known: &&Generation| {
            self.aging.is_sought(known, now) && !known.ignored && !known.sealed && !known.content.fingerprint.is_empty()
        };
        let sought: Vec<&Generation> = generations.iter().map(|id| &*self.generations[id]).filter(is_sought).collect();
        let is_archive = |sighting: &&Sighting| sighting.age.is_none() && rotation::names_an_archive(&sighting.path);
        let archives: Vec<&Sighting> = newcomers.iter().copied().filter(is_archive).collect();
        if !self.plan.follows_rotation() || (sought.is_empty() && (archives.is_empty() || !self.has_scanned)) {
            return Vec::new();
        }
        let is_taken =
            |file| self.by_file.get(&file).is_some_and(|id| self.generations[id].presence == Presence::Named);
        let sighted: HashMap<&Path, &Sighting> = sightings.iter().map(|seen| (&*seen.path, seen)).collect();
        let mut examined: HashMap<FileId, Option<Examined>> = HashMap::new();
        let mut holds = |known: &Generation, path: &Path, meta: FileMeta| {
            let pattern = sighted.get(path).and_then(|sighting| sighting.pattern);
            let examined = examined.entry(meta.id).or_insert_with(|| self.examine_stranger(path, meta));
            examined.as_ref().is_some_and(|examined| self.is_copy_of(known, path, meta, pattern, examined))
        };
        let mut strangers: HashMap<&Path, Vec<(Arc<Path>, FileMeta)>> = HashMap::new();
        for known in sought {
            let Some(source) = self.sources.get(&known.family) else { continue };
            let live = source.live_file();
            let Some(home) = live.parent() else { continue };
            let strangers = strangers.entry(home).or_insert_with(|| {
                let around = survey.files_around(home, |path| self.by_path.contains_key(path));
                around.values().filter(|(_, meta)| !is_taken(meta.id)).cloned().collect()
            });
            // A file under the log's own name is judged by stricter rules.
            let mut recent =
                strangers.iter().filter(|(path, meta)| meta.modified >= known.modified - LONGEST_COPY && path != live);
            let found = recent.find(|(path, meta)| holds(known, path, *meta));
            pairs.extend(found.map(|(path, meta)| (known.id, path.clone(), *meta)));
        }
        // Some writers compress the live file itself, and delete it only afterwards.
        let is_live = |known: &&Generation| known.live && !known.content.coding.is_compressed();
        for archive in archives.into_iter().filter(|_| self.has_scanned) {
            let homes = archive.path.ancestors().skip(1).take(2);
            let near = homes.flat_map(|home| {
                entries_below(&self.by_path, home).filter(move |(path, _)| path.parent() == Some(home))
            });

            let mut candidates = near.map(|(_, id)| id).map(|id| &*self.generations[id]).filter(is_live);
            let original = candidates.find(|known| holds(known, &archive.path, archive.meta));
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
        content.update(&file, meta, Growth::Over, || self.plan.patterns.reading_of(path).byte_order).ok()?;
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
