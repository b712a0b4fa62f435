//! Taking a finished request apart, when a destination refuses some of it.

use super::render::Spelling;
use super::{json, loki};
use crate::source::net::otlp::as_json;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::MAX_DEPTH;
use lograil_kernel::otlp;
use std::io;

impl Spelling {
    /// A body with only these of the records of `body`. Their indices rise.
    pub(crate) fn select(&self, body: &[u8], indices: &[usize]) -> Buffer {
        fn pick<T>(items: impl Iterator<Item = T>, is_wanted: impl Fn(usize) -> bool) -> impl Iterator<Item = T> {
            items.enumerate().filter_map(move |(index, item)| is_wanted(index).then_some(item))
        }
        let is_wanted = |index| indices.binary_search(&index).is_ok();
        match self {
            Self::Otlp { .. } => otlp::request(pick(otlp::records(body), is_wanted)),
            Self::Loki(_) => loki::streams::request(pick(loki::streams::entries(body), is_wanted)),
            _ => {
                let mut selected = Buffer::default();
                pick(json::lines(body), |line| is_wanted(line / self.lines_per_record()))
                    .for_each(|line| selected.extend(line));
                selected
            }
        }
    }

    /// Each record of a request, for keeping it as rejected.
    pub(crate) fn records_as_json(&self, body: &[u8]) -> io::Result<Vec<String>> {
        Ok(match self {
            Self::Otlp { .. } => {
                let mut records = Vec::new();
                let keep = |record: &[u8], _| {
                    records.push(String::from_utf8_lossy(record).into_owned());
                    Ok(())
                };
                as_json(body, 0, MAX_DEPTH as u32, keep).map_err(|refusal| io::Error::other(refusal.reason))?;
                records
            }
            Self::Loki(_) => loki::streams::records_as_json(body).map(|record| record.to_string()).collect(),
            _ => {
                let documents = json::lines(body).skip(self.lines_per_record() - 1).step_by(self.lines_per_record());
                documents.map(|line| String::from_utf8_lossy(line.trim_ascii_end()).into_owned()).collect()
            }
        })
    }

    fn lines_per_record(&self) -> usize {
        if matches!(self, Self::Bulk(_)) { 2 } else { 1 }
    }
}
