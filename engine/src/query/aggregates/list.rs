//! Keeping every value, in the order of the call's sort keys and then of the rows.

use super::Duplicates;
use crate::query::budget::{allocated, make_room, memory_of};
use crate::query::keys::KeySet;
use crate::query::packed;
use crate::query::value::{Datum, Value, write_array};
use lograil_kernel::buffer::Buffer;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::query) enum Listed {
    Array,
    /// The texts, with this between them.
    Joined(String),
    /// The first value up to which the list has this fraction of its values.
    At(f64),
}

#[derive(Clone, Copy)]
struct Entry {
    /// Where its sort key starts in the list's bytes. It is greater for a later row.
    start: usize,
    /// Where its sort key ends, and its packed value starts.
    value_start: usize,
}

#[derive(Clone)]
pub(in crate::query) struct List {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// With `DISTINCT`, the keys of the values so far.
    seen: Option<Box<KeySet>>,
}

impl List {
    pub(super) fn new(duplicates: Duplicates) -> Self {
        Self { bytes: Vec::new(), entries: Vec::new(), seen: (duplicates == Duplicates::Ignored).then(Box::default) }
    }

    pub(super) fn add(&mut self, value: Value<'_>, sort_key: &[u8], key: &mut Buffer) {
        if let Some(seen) = &mut self.seen {
            key.clear();
            value.write_key(key);
            if !seen.insert(key).1 {
                return;
            }
        }
        make_room(&mut self.entries, 1);
        self.entries.push(Entry { start: self.bytes.len(), value_start: self.bytes.len() + sort_key.len() });
        make_room(&mut self.bytes, sort_key.len());
        self.bytes.extend_from_slice(sort_key);
        packed::push_sparingly(&mut self.bytes, value);
    }

    fn value(&self, entry: &Entry) -> Value<'_> {
        packed::take_value(&mut &self.bytes[entry.value_start..])
    }

    pub(super) fn merge(&mut self, later: &Self) {
        let mut key = Buffer::default();
        for entry in &later.entries {
            self.add(later.value(entry), &later.bytes[entry.start..entry.value_start], &mut key);
        }
    }

    /// Its result is made while it is still held, and is copied into a column, so room for both is counted too.
    pub(super) fn memory(&self) -> usize {
        let seen = self.seen.as_ref().map_or(0, |seen| allocated(size_of::<KeySet>()) + seen.memory());
        memory_of(&self.bytes) + 2 * self.bytes.len() + memory_of(&self.entries) + seen
    }

    pub(super) fn result(&mut self, wanted: &Listed) -> Datum {
        let bytes = &self.bytes;
        self.entries.sort_unstable_by_key(|entry| (&bytes[entry.start..entry.value_start], entry.start));
        let (values, mut text) = (self.entries.iter().map(|entry| self.value(entry)), Buffer::default());
        match wanted {
            _ if self.entries.is_empty() => Datum::default(),
            Listed::Array => {
                write_array(&mut text, values);
                Datum::of_written(&text, Value::Json)
            }
            Listed::Joined(separator) => {
                let parts = values.filter_map(Value::text).flat_map(|part| [separator, part]).skip(1);
                parts.for_each(|part| text.extend(part.as_bytes()));
                Datum::of_written(&text, Value::Text)
            }
            Listed::At(fraction) => {
                // Counting from the end keeps 0.07 of 100, which is a little over 7 as a double, at the seventh value.
                let count = self.entries.len();
                let after = (count as f64 - count as f64 * fraction) as usize;
                self.value(&self.entries[count.saturating_sub(after + 1)]).into()
            }
        }
    }
}
