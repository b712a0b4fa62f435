//! The open files, kept under the process's descriptor limit.

use crate::base::fs::LogFile;
use lograil_kernel::ledger::GenerationId;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) struct Handles {
    open: BTreeMap<GenerationId, (Arc<dyn LogFile>, u64)>,
    uses: u64,
    pub(super) limit: usize,
}

impl Handles {
    pub(super) fn new(limit: usize) -> Self {
        Self { open: BTreeMap::new(), uses: 0, limit }
    }

    pub(super) fn get(&mut self, id: GenerationId) -> Option<Arc<dyn LogFile>> {
        let (file, last_use) = self.open.get_mut(&id)?;
        self.uses += 1;
        *last_use = self.uses;
        Some(file.clone())
    }

    /// Makes room if needed by closing the least recently used of the files that `can_reopen`.
    pub(super) fn insert(
        &mut self,
        id: GenerationId,
        file: Arc<dyn LogFile>,
        can_reopen: impl Fn(GenerationId) -> bool,
    ) {
        if self.open.len() >= self.limit {
            let closable = self.open.iter().filter(|(id, _)| can_reopen(**id));
            let mut by_use: Vec<_> = closable.map(|(id, (_, last_use))| (*last_use, *id)).collect();
            by_use.sort_unstable();
            for (_, id) in by_use.into_iter().take(self.limit.div_ceil(4)) {
                self.open.remove(&id);
            }
        }
        self.uses += 1;
        self.open.insert(id, (file, self.uses));
    }

    pub(super) fn close(&mut self, id: GenerationId) {
        self.open.remove(&id);
    }
}
