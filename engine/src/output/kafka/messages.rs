//! The body of a payload for Kafka: each message's key, origin header and value, each after its length.

use crate::base::identity::Name;
use crate::net::kafka::ORIGIN_START;
use crate::output::layouts::json::add_text;
use crate::output::renderer::{Renderer, Rendering};
use crate::output::splitter::{FoundRecord, Splitter};
use crate::output::template::Template;
use crate::output::verdict::Reason;
use crate::record::origin::{Origin, PerOrigin};
use crate::record::parser::Parser;
use crate::record::selector::OriginValue;
use crate::record::view::View;
use crate::state::rejected::KeptRequest;
use lograil_kernel::buffer::Buffer;
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::Arc;

const KEPT_FORM: &str = "kafka";
const LENGTH: usize = size_of::<u32>();

#[derive(Serialize, Deserialize)]
pub(super) struct Message<T> {
    /// It is empty for a message with no key.
    pub(super) key: T,
    pub(super) origin: T,
    pub(super) value: T,
}

/// Gives each message, after all the bytes that it takes in the body.
pub(super) fn messages(mut body: &[u8]) -> impl Iterator<Item = (&[u8], Message<&[u8]>)> {
    std::iter::from_fn(move || {
        let whole = body;
        let mut part = || {
            let len = u32::from_le_bytes(*body.split_off(..LENGTH)?.first_chunk()?);
            body.split_off(..len as usize)
        };
        let message = Message { key: part()?, origin: part()?, value: part()? };
        Some((&whole[..whole.len() - body.len()], message))
    })
}

#[inline(always)]
fn write_part<T>(out: &mut Buffer, write: impl FnOnce(&mut Buffer) -> T) -> T {
    let start = out.len();
    out.extend(&[0; LENGTH]);
    let result = write(out);
    let len = (out.len() - start - LENGTH) as u32;
    out[start..start + LENGTH].copy_from_slice(&len.to_le_bytes());
    result
}

struct OfOrigin {
    /// What follows the time in the header.
    names: Buffer,
    key_values: Vec<OriginValue>,
}

pub(super) struct Messages {
    layout: Box<dyn Renderer>,
    key: Option<Template>,
    of_origin: PerOrigin<OfOrigin>,
    wall: i64,
    scratch: Buffer,
}

impl Messages {
    pub(super) fn new(layout: Box<dyn Renderer>, key: Option<Template>) -> Self {
        Self { layout, key, of_origin: PerOrigin::default(), wall: 0, scratch: Buffer::default() }
    }

    /// A record that has none of the fields gets no key, so that such records spread over all partitions.
    fn write_key(&mut self, out: &mut Buffer, view: &View<'_>) {
        let Some(Template { fields, texts }) = &self.key else { return };
        let (start, mut has_value) = (out.len(), false);
        out.extend(texts[0].as_bytes());
        for ((field, of_origin), text) in fields.iter().zip(&self.of_origin.current().key_values).zip(&texts[1..]) {
            let value = field
                .selector
                .value(view, of_origin, &mut self.scratch)
                .or(field.fallback.as_deref().map(str::as_bytes));
            has_value |= value.is_some();
            out.extend(value.unwrap_or_default());
            out.extend(text.as_bytes());
        }
        if !has_value {
            out.truncate(start);
        }
    }
}

impl Renderer for Messages {
    fn begin(&mut self, out: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.wall = wall;
        self.of_origin.change_to(origin, |attributes| {
            let mut names = Buffer::from(&b"{}"[..]);
            for name in Name::ALL {
                attributes.name(name).into_iter().for_each(|value| add_text(&mut names, name.key(), value.as_bytes()));
            }
            // There is always a host.
            names[0] = b',';
            OfOrigin { names, key_values: self.key.iter().flat_map(|key| key.of_origin(origin, attributes)).collect() }
        });
        self.layout.begin(out, origin, wall);
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        let start = out.len();
        write_part(out, |out| self.write_key(out, view));
        write_part(out, |out| {
            out.extend(ORIGIN_START);
            out.extend(itoa::Buffer::new().format(view.row.time.unwrap_or(self.wall)).as_bytes());
            out.extend(&self.of_origin.current().names);
        });
        let rendering = write_part(out, |out| {
            let value_start = out.len();
            let rendering = self.layout.record(out, view);
            out.truncate(out.len() - usize::from(out[value_start..].ends_with(b"\n")));
            rendering
        });
        if rendering != Rendering::Written {
            out.truncate(start);
        }
        rendering
    }
}

pub(super) struct MessageSplitter;

impl Splitter for MessageSplitter {
    fn find(&self, body: &[u8], count: usize) -> Vec<FoundRecord> {
        messages(body).take(count).map(|(whole, _)| FoundRecord::new(body, whole, &[])).collect()
    }

    fn join(&self, body: &[u8], records: &[(FoundRecord, Option<&Reason>)]) -> Buffer {
        let mut joined = Buffer::default();
        records.iter().for_each(|(record, _)| joined.extend(record.own(body)));
        joined
    }

    fn keep(&self, body: &[u8], record: FoundRecord) -> io::Result<KeptRequest> {
        let (_, Message { key, origin, value }) =
            messages(record.own(body)).next().ok_or(io::ErrorKind::InvalidData)?;
        let [key, origin, value] = [key, origin, value].map(String::from_utf8_lossy);
        Ok(KeptRequest::new(KEPT_FORM, serde_json::to_string(&Message { key, origin, value })?))
    }

    fn restore(&self, kept: &KeptRequest, _: &mut Parser, body: &mut Buffer) -> bool {
        let message = serde_json::from_str::<Message<String>>(&kept.record).ok().filter(|_| kept.may_be(KEPT_FORM));
        let Some(Message { key, origin, value }) = message else { return false };
        [key, origin, value].iter().for_each(|part| write_part(body, |body| body.extend(part.as_bytes())));
        true
    }

    fn divide_restored(&self, _: &[u8]) -> Vec<Vec<usize>> {
        Vec::new()
    }
}
