//! ORDER BY. Rows that tie keep their order.

use super::frame::Frame;
use super::plan::SortKey;
use super::stages::FRAME_ROWS;
use super::value::{Place, Value};
use super::vector::Vector;
use std::ops::Range;

#[derive(Clone)]
struct Row {
    key: Range<usize>,
    frame: u32,
    row: u32,
}

#[derive(Clone, Default)]
pub(super) struct Ordering {
    /// Each row's keys, as bytes that sort as they do.
    keys: Vec<u8>,
    rows: Vec<Row>,
    frames: Vec<Frame>,
    frame_memory: usize,
}

impl Ordering {
    /// `frame` must be detached. Only the `top` first rows need to be kept. Tells how many rows that dropped.
    pub(super) fn add(&mut self, frame: Frame, keys: &[SortKey], vectors: &[Vector], top: Option<usize>) -> usize {
        for row in 0..frame.len() {
            let start = self.keys.len();
            keys.iter().zip(vectors).for_each(|(key, vector)| write_key(&mut self.keys, *key, vector.get(row)));
            self.rows.push(Row { key: start..self.keys.len(), frame: self.frames.len() as u32, row: row as u32 });
        }
        self.frame_memory += frame.memory();
        self.frames.push(frame);
        let Some(top) = top.filter(|&top| self.rows.len() > 2 * top) else { return 0 };
        let dropped = self.rows.len() - top;
        self.keep_first(top);
        dropped
    }

    fn order(&self) -> impl Fn(&Row, &Row) -> std::cmp::Ordering {
        |one, other| {
            let by_key = self.keys[one.key.clone()].cmp(&self.keys[other.key.clone()]);
            by_key.then(one.key.start.cmp(&other.key.start))
        }
    }

    fn keep_first(&mut self, count: usize) {
        let mut rows = std::mem::take(&mut self.rows);
        rows.select_nth_unstable_by(count, self.order());
        rows.truncate(count);
        rows.sort_unstable_by_key(|row| row.key.start);
        let (frame, mut keys) = (self.gather(&rows), Vec::new());
        for (row, place) in rows.iter_mut().zip(0..) {
            keys.extend_from_slice(&self.keys[row.key.clone()]);
            *row = Row { key: keys.len() - row.key.len()..keys.len(), frame: 0, row: place };
        }
        *self = Self { keys, rows, frame_memory: frame.memory(), frames: vec![frame] };
    }

    fn gather(&self, rows: &[Row]) -> Frame {
        Frame::gather(&self.frames, rows.iter().map(|row| (row.frame as usize, row.row as usize)))
    }

    pub(super) fn memory(&self) -> usize {
        self.keys.len() + size_of_val(&self.rows[..]) + self.frame_memory
    }

    pub(super) fn into_frames(mut self) -> impl Iterator<Item = Frame> {
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_unstable_by(self.order());
        (0..rows.len())
            .step_by(FRAME_ROWS)
            .map(move |first| self.gather(&rows[first..rows.len().min(first + FRAME_ROWS)]))
    }
}

fn write_key(out: &mut Vec<u8>, key: SortKey, value: Value<'_>) {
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
