//! OTLP logs in Protocol Buffers, written straight from the tape.
//!
//! A request is a plain concatenation of groups, so batches can be joined by copying their bytes.

mod record;

pub use record::{id_bytes, record};

use crate::buffer::Buffer;
use crate::protobuf::{self, Nested, repeated, single};

// Field numbers, named after the message that holds them.
const REQUEST_GROUP: u8 = 1;
const GROUP_RESOURCE: u8 = 1;
const GROUP_SCOPE_LOGS: u8 = 2;
const RESOURCE_ATTRIBUTE: u8 = 1;
const SCOPE_LOGS_SCOPE: u8 = 1;
const SCOPE_LOGS_RECORD: u8 = 2;
const SCOPE_NAME: u8 = 1;

/// Encodes a `Resource` with these attributes.
pub fn resource<'a>(attributes: impl IntoIterator<Item = (&'a str, &'a str)>) -> Buffer {
    let mut out = Buffer::default();
    for (key, value) in attributes {
        record::text_attribute(&mut out, RESOURCE_ATTRIBUTE, key, value);
    }
    out
}

/// A `ResourceLogs` that is being written. Records go between `begin` and `end`.
#[must_use]
pub struct Group {
    group: Nested<4>,
    scope_logs: Nested<4>,
}

impl Group {
    pub fn begin(out: &mut Buffer, resource: &[u8]) -> Self {
        let group = Nested::begin(out, REQUEST_GROUP);
        protobuf::bytes(out, GROUP_RESOURCE, resource);
        let scope_logs = Nested::begin(out, GROUP_SCOPE_LOGS);
        let scope = Nested::<1>::begin(out, SCOPE_LOGS_SCOPE);
        protobuf::bytes(out, SCOPE_NAME, b"lograil");
        scope.end(out);
        Self { group, scope_logs }
    }

    pub fn end(self, out: &mut Buffer) {
        self.scope_logs.end(out);
        self.group.end(out);
    }
}

/// Each `LogRecord` of a request, with its `Resource`.
pub fn records(request: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    repeated(request, REQUEST_GROUP).flat_map(|group| {
        let resource = single(group, GROUP_RESOURCE);
        let records = repeated(group, GROUP_SCOPE_LOGS).flat_map(|logs| repeated(logs, SCOPE_LOGS_RECORD));
        records.map(move |record| (resource, record))
    })
}

/// A request that holds these of the items of [`records`].
pub fn request<'a>(records: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Buffer {
    let mut out = Buffer::default();
    let mut records = records.peekable();
    while let Some(&(resource, _)) = records.peek() {
        let group = Group::begin(&mut out, resource);
        while let Some((_, record)) = records.next_if(|(other, _)| *other == resource) {
            protobuf::bytes(&mut out, SCOPE_LOGS_RECORD, record);
        }
        group.end(&mut out);
    }
    out
}
