//! OTLP logs in Protocol Buffers, written straight from the tape.
//!
//! A request is a plain concatenation of groups, so batches can be joined by copying their bytes.

mod check;
mod record;
mod short;

pub use check::{ObservedTimes, OrdinaryScope, all_ordinary_scopes};
pub use record::{add_count_to_resource, any_value, id, id_bytes, record, text_attribute};

use crate::buffer::Buffer;
use crate::protobuf::{self, Nested, Value, repeated, single};

// Field numbers, named after the message that holds them.
const REQUEST_GROUP: u8 = 1;
const GROUP_RESOURCE: u8 = 1;
const GROUP_SCOPE_LOGS: u8 = 2;
const RESOURCE_ATTRIBUTE: u8 = 1;
const SCOPE_LOGS_SCOPE: u8 = 1;
const SCOPE_LOGS_RECORD: u8 = 2;
/// The field has this number both in a resource's group and in a scope's.
const SCHEMA_URL: u8 = 3;

/// Encodes a `Resource` with these attributes.
pub fn resource<'a>(attributes: impl IntoIterator<Item = (&'a str, &'a str)>) -> Buffer {
    let mut out = Buffer::default();
    for (key, value) in attributes {
        text_attribute(&mut out, RESOURCE_ATTRIBUTE, key, value);
    }
    out
}

/// What the records of a group share, encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Heading<'a> {
    pub resource: &'a [u8],
    pub resource_schema: &'a [u8],
    pub scope: &'a [u8],
    pub scope_schema: &'a [u8],
}

impl<'a> Heading<'a> {
    /// The heading of records that have lograil as their scope.
    pub fn of(resource: &'a [u8]) -> Self {
        Self { resource, resource_schema: &[], scope: b"\x0A\x07lograil", scope_schema: &[] }
    }

    pub fn parts(self) -> [&'a [u8]; 4] {
        [self.resource, self.resource_schema, self.scope, self.scope_schema]
    }
}

/// A `ResourceLogs` that is being written. Records go between `begin` and `end`.
#[must_use]
pub struct Group {
    group: Nested<4>,
    scope_logs: Nested<4>,
}

impl Group {
    pub fn begin(out: &mut Buffer, heading: Heading<'_>) -> Self {
        let schema = |out: &mut Buffer, url: &[u8]| {
            if !url.is_empty() {
                protobuf::bytes(out, SCHEMA_URL, url);
            }
        };
        let group = Nested::begin(out, REQUEST_GROUP);
        protobuf::bytes(out, GROUP_RESOURCE, heading.resource);
        schema(out, heading.resource_schema);
        let scope_logs = Nested::begin(out, GROUP_SCOPE_LOGS);
        protobuf::bytes(out, SCOPE_LOGS_SCOPE, heading.scope);
        schema(out, heading.scope_schema);
        Self { group, scope_logs }
    }

    /// Adds a `LogRecord`.
    #[inline]
    pub fn push(&self, out: &mut Buffer, record: &[u8]) {
        protobuf::bytes(out, SCOPE_LOGS_RECORD, record);
    }

    pub fn end(self, out: &mut Buffer) {
        self.scope_logs.end(out);
        self.group.end(out);
    }
}

/// Appends the groups of an ordinary request. `add_attributes` is given each resource, and may append attributes to it.
/// With a time in `observed`, that goes to the records which do not say when they were observed.
pub fn pass_on(out: &mut Buffer, request: &[u8], observed: Option<i64>, add_attributes: impl Fn(&mut Buffer, &[u8])) {
    for group in repeated(request, REQUEST_GROUP) {
        let copy = Nested::<4>::begin(out, REQUEST_GROUP);
        let (resource, resource_copy) = (single(group, GROUP_RESOURCE), Nested::<2>::begin(out, GROUP_RESOURCE));
        out.extend(resource);
        add_attributes(out, resource);
        resource_copy.end(out);
        for (number, contents) in with_lengths(group).filter(|(number, _)| *number != GROUP_RESOURCE) {
            match observed {
                Some(observed) if number == GROUP_SCOPE_LOGS => pass_scope_on(out, contents, observed),
                _ => protobuf::bytes(out, number, contents),
            }
        }
        copy.end(out);
    }
}

fn pass_scope_on(out: &mut Buffer, logs: &[u8], observed: i64) {
    let copy = Nested::<4>::begin(out, GROUP_SCOPE_LOGS);
    for (number, contents) in with_lengths(logs) {
        match number {
            SCOPE_LOGS_RECORD => record::pass_on(out, contents, observed),
            _ => protobuf::bytes(out, number, contents),
        }
    }
    copy.end(out);
}

/// The fields of a message that have a length. In an ordinary group or scope, all do.
fn with_lengths(message: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    protobuf::fields(message).filter_map(|field| match field {
        (number, Value::Bytes(contents)) => Some((number.try_into().ok()?, contents)),
        (_, Value::Number(_)) => None,
    })
}

/// Gives each `LogRecord` of a request, with its heading.
pub fn records(request: &[u8]) -> impl Iterator<Item = (Heading<'_>, &[u8])> {
    repeated(request, REQUEST_GROUP).flat_map(|group| {
        let (resource, resource_schema) = (single(group, GROUP_RESOURCE), single(group, SCHEMA_URL));
        repeated(group, GROUP_SCOPE_LOGS).flat_map(move |logs| {
            let (scope, scope_schema) = (single(logs, SCOPE_LOGS_SCOPE), single(logs, SCHEMA_URL));
            let heading = Heading { resource, resource_schema, scope, scope_schema };
            repeated(logs, SCOPE_LOGS_RECORD).map(move |record| (heading, record))
        })
    })
}

/// A request that holds these of the items of [`records`].
pub fn request<'a>(records: impl Iterator<Item = (Heading<'a>, &'a [u8])>) -> Buffer {
    let mut out = Buffer::default();
    let mut records = records.peekable();
    while let Some(&(heading, _)) = records.peek() {
        let group = Group::begin(&mut out, heading);
        while let Some((_, record)) = records.next_if(|(other, _)| *other == heading) {
            group.push(&mut out, record);
        }
        group.end(&mut out);
    }
    out
}
