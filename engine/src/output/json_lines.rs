//! The splitter of the kinds whose bodies are JSON lines.

use super::layouts::json;
use super::splitter::{FoundRecord, Splitter, json_text};
use super::verdict::Reason;
use crate::record::parser::Parser;
use crate::state::rejected::KeptRequest;
use lograil_kernel::buffer::Buffer;
use std::io;

/// The file of rejected records knows the form of this kind's records by this name.
const KEPT_FORM: &str = "lines";

pub(super) struct LineSplitter;

impl Splitter for LineSplitter {
    fn find(&self, body: &[u8], count: usize) -> Vec<FoundRecord> {
        json::lines(body).take(count).map(|line| FoundRecord::new(body, line, &[])).collect()
    }

    fn join(&self, body: &[u8], records: &[(FoundRecord, Option<&Reason>)]) -> Buffer {
        let mut joined = Buffer::default();
        records.iter().for_each(|(record, _)| joined.extend(record.own(body)));
        joined
    }

    fn keep(&self, body: &[u8], record: FoundRecord) -> io::Result<KeptRequest> {
        Ok(KeptRequest::new(KEPT_FORM, json_text(record.own(body))))
    }

    fn restore(&self, kept: &KeptRequest, _: &mut Parser, body: &mut Buffer) -> bool {
        let fits = kept.may_be(KEPT_FORM);
        if fits {
            body.extend(kept.record.as_bytes());
            body.push(b'\n');
        }
        fits
    }

    fn divide_restored(&self, _: &[u8]) -> Vec<Vec<usize>> {
        Vec::new()
    }
}
