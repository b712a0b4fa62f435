//! The open files, kept under the process's descriptor limit. The tracker opens them, and the scanners read them.

use crate::base::fs::{FileId, LogFile};
use crate::base::sync::lock;
use lograil_kernel::ledger::GenerationId;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

#[derive(Clone)]
struct Handle {
    file: Arc<dyn LogFile>,
    id: FileId,
    last_use: u64,
}

/// No file is closed while the lock is held, since closing may wait for a file server.
#[derive(Default)]
pub(crate) struct Handles(Mutex<OpenFiles>);

#[derive(Default)]
struct OpenFiles {
    by_generation: BTreeMap<GenerationId, Handle>,
    uses: u64,
}

impl Handles {
    /// The open file of a generation, if that is the one with this `id`.
    pub(crate) fn get(&self, generation: GenerationId, id: FileId) -> Option<Arc<dyn LogFile>> {
        let open = &mut *lock(&self.0);
        let handle = open.by_generation.get_mut(&generation).filter(|handle| handle.id == id)?;
        open.uses += 1;
        handle.last_use = open.uses;
        Some(handle.file.clone())
    }

    /// Once `limit` files are open, it first closes the least recently used of those that it `can_reopen`.
    pub(super) fn insert(
        &self,
        generation: GenerationId,
        (file, id): (Arc<dyn LogFile>, FileId),
        limit: usize,
        can_reopen: impl Fn(GenerationId) -> bool,
    ) {
        let mut closed = Vec::new();
        let mut open = lock(&self.0);
        if open.by_generation.len() >= limit {
            let closable = open.by_generation.iter().filter(|(generation, _)| can_reopen(**generation));
            let mut by_use: Vec<_> = closable.map(|(generation, handle)| (handle.last_use, *generation)).collect();
            by_use.sort_unstable();
            closed.extend(by_use.iter().take(limit.div_ceil(4)).map(|(_, oldest)| open.by_generation.remove(oldest)));
        }
        open.uses += 1;
        let handle = Handle { file, id, last_use: open.uses };
        closed.push(open.by_generation.insert(generation, handle));
        drop(open);
    }

    pub(super) fn close(&self, generation: GenerationId) {
        let closed = lock(&self.0).by_generation.remove(&generation);
        drop(closed);
    }

    /// Closes the files that are not those of the generations for which `is_wanted` holds.
    pub(super) fn retain(&self, is_wanted: impl Fn(GenerationId, FileId) -> bool) {
        let is_unwanted = |generation: &GenerationId, handle: &mut Handle| !is_wanted(*generation, handle.id);
        let closed: Vec<_> = lock(&self.0).by_generation.extract_if(.., is_unwanted).collect();
        drop(closed);
    }

    /// Takes over the files of the pipeline before a reload. A deleted one can be reached in no other way.
    pub(crate) fn inherit(&self, earlier: &Self) {
        let mut open = lock(&self.0);
        let earlier = lock(&earlier.0);
        open.by_generation.clone_from(&earlier.by_generation);
        open.uses = earlier.uses;
    }
}
