//! ORDER BY. Rows that tie keep their order.

use super::budget::{make_room, memory_of};
use super::frame::{Envelope, Frame};
use super::graph::Id;
use super::packed;
use super::passage::Rows;
use super::plan::SortKey;
use super::stages::FRAME_ROWS;
use super::value::{Place, Value};
use super::vector::Vector;
use std::borrow::Borrow;

/// A page takes no further row once it has this many bytes, so a row's start fits in 16 bits.
const PAGE_BYTES: usize = 60 << 10;

/// Rows in the order in which they came.
#[derive(Default)]
struct Page {
    rows: u16,
    /// Row after row: its keys, as bytes that sort as they do, and then its packed values.
    bytes: Vec<u8>,
    /// The blank ones at the end are left out. After an aggregate, that is all of them.
    envelopes: Vec<Envelope>,
}

impl Page {
    fn is_full(&self) -> bool {
        self.bytes.len() >= PAGE_BYTES || usize::from(self.rows) == FRAME_ROWS
    }

    fn memory(&self) -> usize {
        memory_of(&self.bytes) + memory_of(&self.envelopes)
    }
}

#[derive(Clone, Copy)]
struct Row {
    page: u32,
    /// Its place among the page's rows.
    place: u16,
    /// Where it starts in the page's bytes.
    start: u16,
    key_len: u32,
}

impl Row {
    fn arrival(self) -> (u32, u16) {
        (self.page, self.place)
    }
}

#[derive(Default)]
pub(super) struct Ordering {
    /// The vectors that each row has a value of.
    ids: Vec<Id>,
    pages: Vec<Page>,
    page_memory: usize,
    rows: Vec<Row>,
    /// With a LIMIT: enough rows are known that come before any further row with this key or a greater one.
    cutoff: Option<Vec<u8>>,
}

impl Ordering {
    /// Copies the rows of `frame`, with all its vectors. `vectors` are those of `keys`. Only the `top` first rows need
    /// to be kept. Tells how many rows that dropped.
    pub(super) fn add(&mut self, frame: Frame, keys: &[SortKey], vectors: &[Vector], top: Option<usize>) -> usize {
        self.ids = frame.vectors.keys().copied().collect();
        let (undropped, mut bytes) = (self.rows.len() + frame.len(), Vec::new());
        for (row, envelope) in frame.envelopes.into_iter().enumerate() {
            bytes.clear();
            keys.iter().zip(vectors).for_each(|(key, vector)| write_sort_key(&mut bytes, *key, vector.get(row)));
            if self.cutoff.as_ref().is_some_and(|cutoff| bytes >= *cutoff) {
                continue;
            }
            let key_len = bytes.len();
            frame.vectors.values().for_each(|vector| packed::push(&mut bytes, vector.get(row)));
            self.push(&bytes, key_len, envelope);
            if let Some(top) = top.filter(|&top| self.rows.len() > 2 * top && self.pages.len() > 1) {
                self.keep_first(top);
            }
        }
        undropped - self.rows.len()
    }

    fn push(&mut self, bytes: &[u8], key_len: usize, envelope: Envelope) {
        if self.pages.last().is_none_or(Page::is_full) {
            self.pages.push(Page::default());
        }
        let number = self.pages.len() - 1;
        let page = &mut self.pages[number];
        make_room(&mut self.rows, 1);
        let (place, start) = (page.rows, page.bytes.len() as u16);
        self.rows.push(Row { page: number as u32, place, start, key_len: key_len as u32 });
        self.page_memory -= page.memory();
        page.rows += 1;
        page.bytes.extend_from_slice(bytes);
        if !envelope.is_blank() {
            page.envelopes.resize_with(place.into(), Envelope::default);
            page.envelopes.push(envelope);
        }
        if page.is_full() {
            page.bytes.shrink_to_fit();
            page.envelopes.shrink_to_fit();
        }
        self.page_memory += page.memory();
    }

    fn keep_first(&mut self, count: usize) {
        let Self { ids, mut pages, mut rows, .. } = std::mem::take(self);
        let (_, first_dropped, _) = rows.select_nth_unstable_by(count, order(&pages));
        self.cutoff = Some(parts(&pages, *first_dropped).0.to_vec());
        rows.truncate(count);
        rows.sort_unstable_by_key(|row| row.arrival());
        // Each page is freed before the next is copied, so this takes little more memory than was held.
        let mut freed = 0;
        for row in rows {
            pages[freed..row.page as usize].fill_with(Page::default);
            freed = row.page as usize;
            let (key, mut rest) = parts(&pages, row);
            let len = key.len() + packed::take_row(&mut rest, ids.len()).len();
            self.push(&pages[freed].bytes[row.start.into()..][..len], key.len(), envelope(&pages, row));
        }
        self.ids = ids;
    }

    pub(super) fn memory(&self) -> usize {
        self.page_memory + memory_of(&self.pages) + memory_of(&self.rows)
    }

    /// The rows in order. They come from all over the pages, so all are held until the last is taken.
    pub(super) fn into_rows(mut self) -> impl Rows {
        self.rows.sort_unstable_by(order(&self.pages));
        Sorted { memory: self.memory(), ordering: self, given: 0 }
    }

    /// The rows that have come so far, in order. They stay with their step, and are counted there.
    pub(super) fn rows_so_far(&mut self) -> impl Rows {
        self.rows.sort_unstable_by(order(&self.pages));
        Sorted { memory: 0, ordering: &*self, given: 0 }
    }
}

/// A row's key, and the bytes that start with its values.
#[inline]
fn parts(pages: &[Page], row: Row) -> (&[u8], &[u8]) {
    pages[row.page as usize].bytes[row.start.into()..].split_at(row.key_len as usize)
}

fn envelope(pages: &[Page], row: Row) -> Envelope {
    pages[row.page as usize].envelopes.get(usize::from(row.place)).cloned().unwrap_or_default()
}

fn order(pages: &[Page]) -> impl Fn(&Row, &Row) -> std::cmp::Ordering {
    |&one, &other| parts(pages, one).0.cmp(parts(pages, other).0).then(one.arrival().cmp(&other.arrival()))
}

struct Sorted<O> {
    ordering: O,
    given: usize,
    memory: usize,
}

impl<O: Borrow<Ordering> + Send> Rows for Sorted<O> {
    fn next_frame(&mut self) -> Option<Frame> {
        let Ordering { ids, pages, rows, .. } = self.ordering.borrow();
        let rows = rows[self.given..].chunks(FRAME_ROWS).next()?;
        self.given += rows.len();
        Some(Frame {
            envelopes: rows.iter().map(|&row| envelope(pages, row)).collect(),
            vectors: packed::vectors(ids, rows.iter().map(|&row| parts(pages, row).1)).into_iter().collect(),
        })
    }

    fn memory(&self) -> usize {
        self.memory
    }
}

/// Appends bytes that sort as the value does.
pub(super) fn write_sort_key(out: &mut Vec<u8>, key: SortKey, value: Value<'_>) {
    let start = out.len();
    match value.present().map(|value| value.place(key.collation)) {
        None => return out.push(if key.nulls_first { 0 } else { 0xFF }),
        Some(Place::Ranked(class, rank)) => {
            out.push(class);
            out.extend((rank ^ i128::MIN).to_be_bytes());
        }
        // UTF-8 has no byte 0xFF, so adding 1 frees 0 to end the text.
        Some(Place::Text(text)) => out.extend([0x80].into_iter().chain(text.bytes().map(|byte| byte + 1)).chain([0])),
    }
    if key.descending {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}
