//! Rows that wait for the end of the input, and then go on in the order in which they came.

use super::budget::memory_of;
use super::frame::{Envelope, Frame};
use super::graph::Id;
use super::packed;
use super::passage::Rows;
use super::stages::FRAME_ROWS;
use std::collections::VecDeque;

/// A page takes no further row once it has this many bytes.
const PAGE_BYTES: usize = 256 << 10;

/// A page becomes one frame, and is then freed.
struct Page {
    /// The vectors that each row has a value of.
    ids: Vec<Id>,
    /// Row after row, packed.
    values: Vec<u8>,
    envelopes: Vec<Envelope>,
}

impl Page {
    fn is_full(&self) -> bool {
        self.values.len() >= PAGE_BYTES || self.envelopes.len() == FRAME_ROWS
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + memory_of(&self.ids) + memory_of(&self.values) + memory_of(&self.envelopes)
    }
}

#[derive(Default)]
pub(super) struct Held {
    pages: VecDeque<Page>,
    memory: usize,
}

impl Held {
    /// Copies the rows of `frame`, with those of its vectors that are in `keep`. Every frame must have the same ones.
    pub(super) fn add(&mut self, mut frame: Frame, keep: &[Id]) {
        frame.vectors.retain(|id, _| keep.contains(id));
        for (row, envelope) in frame.envelopes.into_iter().enumerate() {
            if self.pages.back().is_none_or(Page::is_full) {
                let ids = frame.vectors.keys().copied().collect();
                let page = Page { ids, values: Vec::new(), envelopes: Vec::new() };
                self.memory += page.memory();
                self.pages.push_back(page);
            }
            let page = self.pages.back_mut().expect("a page with room was just made");
            self.memory -= page.memory();
            frame.vectors.values().for_each(|vector| packed::push(&mut page.values, vector.get(row)));
            page.envelopes.push(envelope);
            if page.is_full() {
                page.values.shrink_to_fit();
                page.envelopes.shrink_to_fit();
            }
            self.memory += page.memory();
        }
    }

    /// Gives these rows and then those of `later`. No more may be added.
    pub(super) fn followed_by(mut self, mut later: Self) -> impl Rows {
        self.pages.append(&mut later.pages);
        Self { pages: self.pages, memory: self.memory + later.memory }
    }

    pub(super) fn len(&self) -> usize {
        self.pages.iter().map(|page| page.envelopes.len()).sum()
    }
}

impl Rows for Held {
    fn next_frame(&mut self) -> Option<Frame> {
        let page = self.pages.pop_front()?;
        self.memory -= page.memory();
        let mut values = &page.values[..];
        let rows = (0..page.envelopes.len()).map(|_| packed::take_row(&mut values, page.ids.len()));
        Some(Frame { vectors: packed::vectors(&page.ids, rows).into_iter().collect(), envelopes: page.envelopes })
    }

    fn memory(&self) -> usize {
        self.memory
    }
}
