//! Taking a finished request apart, when its records have to go their own ways.

use super::elasticsearch::fallback;
use super::render::Spelling;
use super::verdict::Reason;
use super::{json, loki};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::otlp::{self, Heading};
use std::collections::BTreeMap;

/// The records of a request, each with what it shares with its neighbours.
pub(super) enum Records<'a> {
    Otlp(Vec<(Heading<'a>, &'a [u8])>),
    /// Each entry, after its labels.
    Loki(Vec<(&'a [u8], &'a [u8])>),
    /// Each action and its document, with their newlines.
    Bulk(Vec<(&'a [u8], &'a [u8])>),
    Lines(Vec<&'a [u8]>),
}

impl<'a> Records<'a> {
    /// Finds the first `count` records of a body before compression.
    pub(super) fn of(spelling: &Spelling, body: &'a [u8], count: usize) -> Self {
        let mut lines = json::lines(body);
        match spelling {
            Spelling::Otlp { .. } => Self::Otlp(otlp::records(body).take(count).collect()),
            Spelling::Loki(_) => Self::Loki(loki::streams::entries(body).take(count).collect()),
            Spelling::Bulk(_) => {
                Self::Bulk(std::iter::from_fn(|| lines.next().zip(lines.next())).take(count).collect())
            }
            Spelling::Json { .. } | Spelling::Text(_) | Spelling::Nothing => Self::Lines(lines.take(count).collect()),
        }
    }

    /// A body with only these records. Those in `clashes` go as plain text, with the reason that it gives.
    pub(super) fn select(&self, indices: &[usize], clashes: &BTreeMap<usize, Reason>) -> Buffer {
        fn pick<T: Copy>(records: &[T], indices: &[usize]) -> impl Iterator<Item = T> {
            indices.iter().filter_map(|&index| records.get(index).copied())
        }
        let mut body = Buffer::default();
        match self {
            Self::Otlp(records) => body = otlp::request(pick(records, indices)),
            Self::Loki(entries) => body = loki::streams::request(pick(entries, indices)),
            Self::Bulk(items) => {
                for (index, (action, document)) in indices.iter().zip(pick(items, indices)) {
                    body.extend(action);
                    match clashes.get(index) {
                        Some(reason) => fallback::write(&mut body, document, &reason.to_string()),
                        None => body.extend(document),
                    }
                }
            }
            Self::Lines(lines) => pick(lines, indices).for_each(|line| body.extend(line)),
        }
        body
    }
}
