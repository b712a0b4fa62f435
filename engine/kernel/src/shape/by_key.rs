//! What is known of each key by itself, for logs in which whole lists of keys seldom repeat.

use super::{Candidates, JOURNAL_MESSAGE, WELL_KNOWN_KEYS, first_bytes, is_reserved, well_known};
use crate::buffer::Buffer;
use crate::keys::{KeyTable, UsualKeys};
use crate::tape::{Field, Kind};
use alloc::boxed::Box;
use alloc::vec::Vec;

const SLOT_BITS: u32 = 9;
/// Another hash may part two keys that share a slot. It also loses what is known, so it is tried only this seldom.
const RECORDS_FOR_EACH_HASH: u32 = 256;

// What a key is.
/// It has not been found absent from the table of further keys.
const MAY_BE_FURTHER: u8 = 1;
const WELL_KNOWN: u8 = 2;
const RESERVED: u8 = 4;
const OF_JOURNAL: u8 = 8;
/// It has been found there.
const FURTHER: u8 = 16;
/// This is said of an object, one of whose members has something inside it.
const HAS_INSIDE: u8 = 32;

#[derive(Clone, Copy, Default)]
struct Slot {
    first_bytes: u128,
    /// The number of the last object that had a key in this slot.
    object: u64,
    /// One more than the key's length, so that an empty slot matches no key.
    len: u32,
    facts: u8,
    /// A well-known key's role and its rank in that.
    place: (u8, u8),
}

pub(super) struct KnownKeys {
    slots: Box<[Slot; 1 << SLOT_BITS]>,
    multiplier: u64,
    records_with_multiplier: u32,
    objects: u64,
}

impl Default for KnownKeys {
    fn default() -> Self {
        let slots = Box::new([Slot::default(); _]);
        Self { slots, multiplier: 0x9E37_79B9_7F4A_7C15, records_with_multiplier: 0, objects: 0 }
    }
}

/// What the keys of a record come to.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) candidates: Candidates,
    /// A bit for each place on the tape whose key may be a further one.
    pub(super) may_be_further: u64,
}

impl KnownKeys {
    #[inline(always)]
    fn slot(&mut self, first_bytes: u128, len: usize) -> &mut Slot {
        let mixed = (first_bytes as u64).wrapping_add((first_bytes >> 64) as u64).wrapping_add(len as u64);
        &mut self.slots[(mixed.wrapping_mul(self.multiplier) >> (64 - SLOT_BITS)) as usize]
    }

    /// Tells whether it has filled `survey`. It gives up on a record that may have a key twice, or has many.
    #[inline(never)]
    pub(super) fn survey(&mut self, text: &Buffer, tape: &[Field], usual: &UsualKeys, survey: &mut Survey) -> bool {
        if tape.len() > u64::BITS as usize {
            return false;
        }
        self.records_with_multiplier = self.records_with_multiplier.saturating_add(1);
        let mut found = [[None; WELL_KNOWN_KEYS]; 5];
        let outer = self.object(text, tape, usual, |(role, rank), place| {
            found[usize::from(role)][usize::from(rank)] = Some(place as u8);
        });
        let Some((outer_facts, may_be_further)) = outer else { return self.note_clash() };
        let mut facts = outer_facts;
        if facts & HAS_INSIDE != 0 {
            for (place, field) in tape.iter().enumerate().filter(|(_, field)| field.kind == Kind::Object) {
                let inside = &tape[place + 1..][..field.descendants as usize];
                let Some((of_inside, _)) = self.object(text, inside, usual, |_, _| {}) else {
                    return self.note_clash();
                };
                facts |= of_inside;
            }
            if facts & OF_JOURNAL != 0 {
                return false;
            }
        }
        *survey = Survey { may_be_further, ..Survey::default() };
        survey.candidates.has_reserved_key = facts & RESERVED != 0;
        if outer_facts & WELL_KNOWN != 0 {
            for (places, found) in survey.candidates.by_role().into_iter().zip(found) {
                found.into_iter().flatten().for_each(|place| places.push(place.into()));
            }
        }
        true
    }

    /// Gives the facts of all the members' keys, and a bit for each that may be a further one. `None` if two share a slot.
    #[inline(always)]
    fn object(
        &mut self,
        text: &Buffer,
        fields: &[Field],
        usual: &UsualKeys,
        mut take_well_known: impl FnMut((u8, u8), usize),
    ) -> Option<(u8, u64)> {
        self.objects += 1;
        let (object, mut place, mut facts, mut may_be_further) = (self.objects, 0, 0, 0);
        while let Some(field) = fields.get(place) {
            let (first_bytes, len) = (first_bytes(text.padded(), field), field.key.len());
            let slot = self.slot(first_bytes, len);
            if core::mem::replace(&mut slot.object, object) == object {
                return None;
            }
            if (slot.first_bytes, slot.len) != (first_bytes, len as u32 + 1) {
                core::hint::cold_path();
                *slot = Slot { first_bytes, object, ..describe(text.at(field.key), usual) };
            }
            may_be_further |= u64::from(slot.facts & MAY_BE_FURTHER) << place;
            if slot.facts & (WELL_KNOWN | RESERVED | OF_JOURNAL) != 0 || field.descendants > 0 {
                // Most members are none of these, and their loop should have the registers.
                core::hint::cold_path();
                if slot.facts & WELL_KNOWN != 0 {
                    take_well_known(slot.place, place);
                }
                facts |= slot.facts | if field.descendants > 0 { HAS_INSIDE } else { 0 };
                place += field.descendants as usize;
            }
            place += 1;
        }
        Some((facts, may_be_further))
    }

    #[cold]
    fn note_clash(&mut self) -> bool {
        if self.records_with_multiplier >= RECORDS_FOR_EACH_HASH {
            (self.multiplier, self.records_with_multiplier) = (self.multiplier.wrapping_mul(0xD134_2543_DE82_EF95), 0);
        }
        false
    }

    /// Gives those of `places` whose keys are in `table`, and remembers which are not.
    pub(super) fn keep_further(
        &mut self,
        text: &Buffer,
        tape: &[Field],
        places: u64,
        table: &KeyTable,
        scratch: &mut Vec<u8>,
    ) -> u64 {
        let (mut kept, mut left) = (places, places);
        while left != 0 {
            let (place, field) = (left.trailing_zeros(), &tape[left.trailing_zeros() as usize]);
            left &= left - 1;
            let slot = self.slot(first_bytes(text.padded(), field), field.key.len());
            let is_known =
                (slot.first_bytes, slot.len) == (first_bytes(text.padded(), field), field.key.len() as u32 + 1);
            if slot.facts & FURTHER == 0 && !table.has(text.at(field.key), scratch) {
                kept &= !(1 << place);
                // A slot stands for all longer keys that start alike.
                slot.facts &= if is_known && field.key.len() <= size_of::<u128>() { !MAY_BE_FURTHER } else { !0 };
            } else if is_known {
                slot.facts |= FURTHER;
            }
        }
        kept
    }
}

/// All of this follows from a key's length and its first 16 bytes.
#[inline(never)]
fn describe(key: &[u8], usual: &UsualKeys) -> Slot {
    let rank = |names: &[&str]| names.iter().position(|name| name.as_bytes() == key);
    let place = well_known(usual).into_iter().zip(0..).find_map(|(names, role)| Some((role, rank(names)? as u8)));
    let facts =
        [(place.is_some(), WELL_KNOWN), (is_reserved(key), RESERVED), (key == JOURNAL_MESSAGE.as_bytes(), OF_JOURNAL)];
    let facts = facts.into_iter().filter(|(holds, _)| *holds).fold(MAY_BE_FURTHER, |facts, (_, fact)| facts | fact);
    Slot { len: key.len() as u32 + 1, facts, place: place.unwrap_or_default(), ..Slot::default() }
}
