//! The stored bookmarks that no lane has taken over.

use crate::state::checkpoint::snapshot::{Progress, StoredBookmark};
use lograil_kernel::ledger::GenerationId;
use std::collections::HashMap;

/// At a start it has a bookmark for every file, and nearly all of those are a position alone. They are kept in one table
/// with no allocations of their own, which would stay behind as holes among those that last.
#[derive(Default)]
pub(super) struct Unclaimed {
    /// A key has the place of its output in this list.
    outputs: Vec<String>,
    bookmarks: HashMap<(GenerationId, usize), Kept>,
}

enum Kept {
    Position(u64),
    Whole(Box<StoredBookmark>),
}

impl Kept {
    fn bookmark(&self) -> StoredBookmark {
        match self {
            &Self::Position(position) => StoredBookmark { position, delivered: Vec::new(), sorted: Vec::new() },
            Self::Whole(bookmark) => (**bookmark).clone(),
        }
    }
}

impl Unclaimed {
    pub(super) fn insert(&mut self, generation: GenerationId, progress: Progress) {
        for (name, bookmark) in progress.0 {
            let output = self.place_of(&name).unwrap_or(self.outputs.len());
            self.outputs.extend((output == self.outputs.len()).then_some(name));
            let is_plain = bookmark.delivered.is_empty() && bookmark.sorted.is_empty();
            let kept = if is_plain { Kept::Position(bookmark.position) } else { Kept::Whole(Box::new(bookmark)) };
            self.bookmarks.insert((generation, output), kept);
        }
    }

    fn place_of(&self, output: &str) -> Option<usize> {
        self.outputs.iter().position(|name| name == output)
    }

    /// Each bookmark in a generation, after the name of its output.
    pub(super) fn of(&self, generation: GenerationId) -> impl Iterator<Item = (&str, StoredBookmark)> {
        let outputs = self.outputs.iter().enumerate();
        outputs.filter_map(move |(output, name)| {
            Some((name.as_str(), self.bookmarks.get(&(generation, output))?.bookmark()))
        })
    }

    pub(super) fn take(&mut self, generation: GenerationId, output: &str) -> Option<StoredBookmark> {
        self.bookmarks.remove(&(generation, self.place_of(output)?)).map(|kept| kept.bookmark())
    }

    pub(super) fn forget(&mut self, generation: GenerationId) {
        (0..self.outputs.len()).for_each(|output| _ = self.bookmarks.remove(&(generation, output)));
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.bookmarks.shrink_to_fit();
    }
}
