//! What follows from a record's keys alone: which are repeats and which are well known.
//!
//! Logs repeat their keys, so the answer for a recent list of keys is reused instead of hashing each key again.

mod by_key;

use crate::buffer::Buffer;
use crate::json::{Layout, MAX_LAYOUTS};
use crate::keys::{KeyMatch, KeyTable, UsualKeys};
use crate::tape::{Field, Kind, Role};
use alloc::boxed::Box;
use alloc::vec::Vec;
use by_key::{KnownKeys, Survey};
use core::hash::BuildHasher;
use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};

const REMEMBERED_SHAPES: usize = 4;
/// After this many records in a row that have none of those shapes, some records are looked at key by key.
const MISSES_TO_GIVE_UP: u32 = 8;
const RECORDS_BY_KEY: u32 = 4096;
/// The most keys that one role has.
const WELL_KNOWN_KEYS: usize = 4;

/// The places on the tape of the fields whose keys suggest one role, best first. A value may still not fit
/// the role, and a place may lie past the tape's end.
#[derive(Clone, Copy, Default)]
pub struct Places {
    len: u32,
    places: [u32; WELL_KNOWN_KEYS],
}

impl Places {
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.len).map(|index| self.places[index as usize % WELL_KNOWN_KEYS] as usize)
    }

    #[inline]
    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        let all = core::mem::take(self);
        all.iter().filter(|&place| is_kept(place)).for_each(|place| self.push(place as u32));
    }

    #[inline]
    fn push(&mut self, place: u32) {
        self.places[self.len as usize % WELL_KNOWN_KEYS] = place;
        self.len += 1;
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

impl Candidates {
    /// In the order of [`well_known`].
    fn by_role(&mut self) -> [&mut Places; 5] {
        [&mut self.time, &mut self.level, &mut self.message, &mut self.trace_id, &mut self.span_id]
    }
}

fn well_known(keys: &UsualKeys) -> [&'static [&'static str]; 5] {
    [keys.time, keys.level, keys.message, &["trace_id"], &["span_id"]]
}

fn is_reserved(key: &[u8]) -> bool {
    matches!(key, [b'_', ..] | b"@timestamp" | b"log.iostream")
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
        Self { first_bytes: first_bytes(padded, field), len: field.key.len() as u32, descendants: field.descendants }
    }
}

/// Up to 16 bytes of a field's key.
#[inline(always)]
fn first_bytes(padded: &[u8], field: &Field) -> u128 {
    const MASKS: [u128; 17] = {
        let mut masks = [u128::MAX; 17];
        let mut len = 0;
        while len < 16 {
            masks[len] = (1 << (8 * len)) - 1;
            len += 1;
        }
        masks
    };
    let start = field.key.start as usize;
    let bytes =
        padded.get(start..start + 16).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u128::from_le_bytes(*bytes));
    bytes & MASKS[field.key.len().min(16)]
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
    misses_in_a_row: u32,
    /// How many more records are to be looked at key by key, and what that needs.
    left_by_key: u32,
    known_keys: Option<KnownKeys>,
    /// That of the last record, if it has no layout and was looked at key by key.
    survey: Option<Survey>,
    further_of_survey: Vec<KeyMatch>,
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
        } else if layout.is_none() && self.left_by_key > 0 && self.survey(text, tape) {
            return &self.survey.as_ref().expect("there is a survey").candidates;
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
            None if let Some((survey, known)) = self.survey.as_ref().zip(self.known_keys.as_mut()) => {
                self.further_of_survey.clear();
                if let places @ 1.. = known.keep_further(text, tape, survey.may_be_further, table, &mut self.path) {
                    table.find(text, tape, !places, &mut self.path, &mut self.further_of_survey);
                }
                return &self.further_of_survey;
            }
            None => &mut self.recent[0].roles.further,
        };
        if *len != tape.len() {
            table.find(text, tape, 0, &mut self.path, matches);
            *len = tape.len();
        }
        matches
    }

    #[inline]
    fn survey(&mut self, text: &Buffer, tape: &[Field]) -> bool {
        self.left_by_key -= 1;
        self.known_keys.get_or_insert_default().survey(text, tape, &self.keys, self.survey.get_or_insert_default())
    }

    #[inline(never)]
    fn by_keys(&mut self, text: &Buffer, tape: &[Field], layout: Option<Layout>) -> &Roles {
        let found = self.recent.iter().position(|shape| shape.starts_with(text, tape));
        (0..found.unwrap_or(REMEMBERED_SHAPES - 1)).rev().for_each(|index| self.recent.swap(index, index + 1));
        self.survey = None;
        self.misses_in_a_row = if found.is_none() { self.misses_in_a_row + 1 } else { 0 };
        if found.is_none() {
            self.learn(text, tape);
        }
        if self.misses_in_a_row == MISSES_TO_GIVE_UP {
            (self.misses_in_a_row, self.left_by_key) = (0, RECORDS_BY_KEY);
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
        let (candidates, bytes) = (&mut self.recent[0].roles.candidates, &text[..]);
        let may_be_reserved = |field: &&Field| matches!(bytes.get(field.key.start as usize), Some(b'_' | b'@' | b'l'));
        candidates.has_reserved_key = tape.iter().filter(may_be_reserved).any(|field| is_reserved(text.at(field.key)));
        for (places, names) in candidates.by_role().into_iter().zip(well_known(&self.keys)) {
            let place = |name: &[u8]| {
                self.seen.find(self.hasher.hash_one(name), |&index| text.at(tape[index as usize].key) == name)
            };
            places.len = 0;
            names.iter().filter_map(|name| place(name.as_bytes())).for_each(|&found| places.push(found));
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
