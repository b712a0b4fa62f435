//! What follows from a record's keys alone: which are repeats and which are well known.
//!
//! Logs repeat their keys, so the answer for a recent list of keys is reused instead of hashing each key again.

use crate::buffer::Buffer;
use crate::json::{Layout, MAX_LAYOUTS};
use crate::keys::{KeyMatch, KeyTable, UsualKeys};
use crate::tape::{Field, Kind, Role};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::hash::BuildHasher;
use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};

const REMEMBERED_SHAPES: usize = 4;

/// The places on the tape of the fields whose keys suggest one role, best first. A value may still not fit
/// the role, and a place may lie past the tape's end.
#[derive(Clone, Copy, Default)]
pub struct Places {
    len: u32,
    places: [u32; 4],
}

impl Places {
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.len).map(|index| self.places[index as usize % 4] as usize)
    }

    #[inline]
    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        let all = core::mem::take(self);
        for place in all.iter().filter(|&place| is_kept(place)) {
            self.places[self.len as usize % 4] = place as u32;
            self.len += 1;
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Candidates {
    pub time: Places,
    pub level: Places,
    pub message: Places,
    pub trace_id: Places,
    pub span_id: Places,
    /// At some depth there is a key that an output may add itself or a destination may reserve: `@timestamp`,
    /// `log.iostream`, or any that starts with an underscore.
    pub has_reserved_key: bool,
    /// [`JOURNAL_MESSAGE`] may be an array.
    pub may_have_message_bytes: bool,
}

/// The journal writes this field as an array of bytes if it has a control character.
pub const JOURNAL_MESSAGE: &str = "MESSAGE";

#[derive(Clone, Default)]
struct Roles {
    /// The places on the tape of the repeated keys, in order.
    shadowed: Vec<u32>,
    candidates: Candidates,
    /// The fields that have further keys, and the length of the tape that they were found on. That is 0 until they are
    /// asked for.
    further: (Vec<KeyMatch>, usize),
}

/// Enough of a key to compare it in one step, unless it is longer than 16 bytes.
#[derive(Clone, Copy, PartialEq)]
struct KeyHead {
    first_bytes: u128,
    len: u32,
    descendants: u32,
}

impl KeyHead {
    #[inline(always)]
    fn of(padded: &[u8], field: &Field) -> Self {
        const MASKS: [u128; 17] = {
            let mut masks = [u128::MAX; 17];
            let mut len = 0;
            while len < 16 {
                masks[len] = (1 << (8 * len)) - 1;
                len += 1;
            }
            masks
        };
        let bytes = padded[field.key.start as usize..].first_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes));
        let len = field.key.len();
        Self { first_bytes: bytes & MASKS[len.min(16)], len: len as u32, descendants: field.descendants }
    }
}

#[derive(Default)]
struct Shape {
    keys: Vec<KeyHead>,
    long_keys: Vec<u8>,
    /// Fields with something inside them: an object and an array with the same keys differ in what is shadowed.
    containers: Vec<(u32, Kind)>,
    roles: Roles,
}

impl Shape {
    /// Whether `tape` has this shape's keys, or the first ones of them.
    fn starts_with(&self, text: &Buffer, tape: &[Field]) -> bool {
        let mut long_keys = &self.long_keys[..];
        tape.len() <= self.keys.len()
            // Records that differ mostly do so near their ends.
            && tape.last().is_none_or(|last| KeyHead::of(text.padded(), last) == self.keys[tape.len() - 1])
            && tape.iter().zip(&self.keys).all(|(field, head)| {
                KeyHead::of(text.padded(), field) == *head
                    && (head.len <= 16 || long_keys.split_off(..head.len as usize) == Some(text.at(field.key)))
            })
            && (self.containers.iter())
                .map_while(|&(index, kind)| Some(tape.get(index as usize)?.kind == kind))
                .all(|is_same| is_same)
    }
}

#[derive(Default)]
pub struct Shapes {
    keys: UsualKeys,
    /// The last that was used comes first.
    recent: [Box<Shape>; REMEMBERED_SHAPES],
    /// The roles in each layout that the scanner knows, by its slot.
    of_layouts: Vec<(Option<Layout>, Roles)>,
    seen: HashTable<u32>,
    hasher: DefaultHashBuilder,
    path: Vec<u8>,
}

impl Shapes {
    pub fn new(keys: UsualKeys) -> Self {
        Self { keys, ..Self::default() }
    }

    /// Marks the repeated keys of `tape` as shadowed, and finds its well-known keys.
    /// `layout` is the scanner's, if the tape is just as the scanner left it.
    #[inline(always)]
    pub fn resolve(&mut self, text: &Buffer, tape: &mut [Field], layout: Option<Layout>) -> &Candidates {
        let slot = layout.map_or(MAX_LAYOUTS, Layout::slot);
        let roles = if self.of_layouts.get(slot).is_some_and(|(known, _)| *known == layout) {
            &self.of_layouts[slot].1
        } else {
            self.by_keys(text, tape, layout)
        };
        for &index in &roles.shadowed {
            let Some(field) = tape.get_mut(index as usize) else { break };
            field.role = Role::Shadowed;
        }
        &roles.candidates
    }

    /// The fields that have one of `table`'s keys, best first. It follows [`Self::resolve`], with the same arguments.
    #[inline]
    pub fn further(&mut self, text: &Buffer, tape: &[Field], layout: Option<Layout>, table: &KeyTable) -> &[KeyMatch] {
        let (matches, len) = match layout {
            Some(layout) => &mut self.of_layouts[layout.slot()].1.further,
            None => &mut self.recent[0].roles.further,
        };
        if *len != tape.len() {
            table.find(text, tape, &mut self.path, matches);
            *len = tape.len();
        }
        matches
    }

    #[inline(never)]
    fn by_keys(&mut self, text: &Buffer, tape: &[Field], layout: Option<Layout>) -> &Roles {
        let found = self.recent.iter().position(|shape| shape.starts_with(text, tape));
        (0..found.unwrap_or(REMEMBERED_SHAPES - 1)).rev().for_each(|index| self.recent.swap(index, index + 1));
        if found.is_none() {
            self.learn(text, tape);
        }
        if let Some(slot) = layout.map(Layout::slot) {
            self.of_layouts.resize(self.of_layouts.len().max(slot + 1), Default::default());
            self.of_layouts[slot] = (layout, self.recent[0].roles.clone());
        }
        &self.recent[0].roles
    }

    fn learn(&mut self, text: &Buffer, tape: &[Field]) {
        let shape = &mut self.recent[0];
        shape.keys.clear();
        shape.long_keys.clear();
        shape.containers.clear();
        shape.roles.shadowed.clear();
        shape.roles.further.0.clear();
        shape.roles.further.1 = 0;
        shape.roles.candidates.may_have_message_bytes = false;
        for (index, field) in tape.iter().enumerate() {
            shape.keys.push(KeyHead::of(text.padded(), field));
            if field.key.len() > 16 {
                shape.long_keys.extend_from_slice(text.at(field.key));
            }
            if field.descendants > 0 {
                shape.containers.push((index as u32, field.kind));
                shape.roles.candidates.may_have_message_bytes |=
                    field.kind == Kind::Array && text.at(field.key) == JOURNAL_MESSAGE.as_bytes();
            }
        }
        self.learn_object(text, tape, 0, tape.len());
        let Candidates { time, level, message, trace_id, span_id, has_reserved_key, .. } =
            &mut self.recent[0].roles.candidates;
        let bytes = &text[..];
        let may_be_reserved = |field: &&Field| matches!(bytes.get(field.key.start as usize), Some(b'_' | b'@' | b'l'));
        let mut keys = tape.iter().filter(may_be_reserved).map(|field| text.at(field.key));
        *has_reserved_key = keys.any(|key| matches!(key, [b'_', ..] | b"@timestamp" | b"log.iostream"));
        let well_known = [
            (time, self.keys.time),
            (level, self.keys.level),
            (message, self.keys.message),
            (trace_id, &["trace_id"]),
            (span_id, &["span_id"]),
        ];
        for (places, names) in well_known {
            let place = |name: &[u8]| {
                self.seen.find(self.hasher.hash_one(name), |&index| text.at(tape[index as usize].key) == name)
            };
            places.len = 0;
            for (slot, &found) in places.places.iter_mut().zip(names.iter().filter_map(|name| place(name.as_bytes()))) {
                (*slot, places.len) = (found, places.len + 1);
            }
        }
        for (index, field) in tape.iter().enumerate().filter(|(_, field)| field.kind == Kind::Object) {
            self.learn_object(text, tape, index + 1, index + 1 + field.descendants as usize);
        }
        self.recent[0].roles.shadowed.sort_unstable();
    }

    fn learn_object(&mut self, text: &Buffer, tape: &[Field], start: usize, end: usize) {
        // Clearing takes time in proportion to capacity, which one huge object must not impose on all later ones.
        if self.seen.capacity() > 8 * (end - start) + 1024 {
            self.seen = HashTable::new();
        }
        self.seen.clear();
        let shape = &mut self.recent[0];
        let key_of = |index: &u32| text.at(tape[*index as usize].key);
        let mut index = start as u32;
        while (index as usize) < end {
            let key = key_of(&index);
            let hash = self.hasher.hash_one(key);
            match self.seen.entry(hash, |other| key_of(other) == key, |other| self.hasher.hash_one(key_of(other))) {
                Entry::Occupied(_) => shape.roles.shadowed.push(index),
                Entry::Vacant(slot) => drop(slot.insert(index)),
            }
            index += 1 + tape[index as usize].descendants;
        }
    }
}
