//! What is known of each different mask, in bounded memory.
//!
//! If there are too many, masks are cut to ever fewer words. Only the families that have very many are, so one noisy
//! message leaves most others whole. Each such step follows from the set of all masks, and so it does not matter which
//! thread has met which.

use super::novelty::Ages;
use super::timeline::Timeline;
use hashbrown::HashMap;
use lograil_kernel::level::Level;
use lograil_kernel::mask::VARIABLE;

/// No mask is cut while all of them have this [`weight`] or less.
const MOST_WEIGHT: usize = 50_000;
const MOST_WEIGHT_OF_A_FAMILY: usize = 4096;
const FAMILIES: usize = 32;
const WORD_LIMITS: [usize; 8] = [usize::MAX, 32, 16, 8, 4, 2, 1, 0];

/// The messages of one mask, or of one template.
#[derive(Clone, Default)]
pub(super) struct Messages {
    pub(super) count: u64,
    pub(super) bytes: u64,
    pub(super) level: Option<Level>,
    /// The shortest. Any other choice would depend on their order, or take more memory.
    pub(super) example: Vec<u8>,
    pub(super) timeline: Timeline,
    /// It is filled only for `--new-since`.
    pub(super) ages: Ages,
    /// The mask is of a request's method, route and status, none of which is to be merged away.
    pub(super) is_request: bool,
    /// Their mask was cut to fewer words.
    pub(super) is_cut: bool,
}

impl Messages {
    #[inline]
    fn offer_example(&mut self, message: &[u8]) {
        if self.count == 0 || (message.len(), message) < (self.example.len(), &self.example) {
            message.clone_into(&mut self.example);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.offer_example(&other.example);
        self.count += other.count;
        self.bytes += other.bytes;
        self.level = self.level.max(other.level);
        self.timeline.merge(&other.timeline);
        self.ages.merge(&other.ages);
        self.is_request |= other.is_request;
        self.is_cut |= other.is_cut;
    }
}

/// The masks that have the same number of words.
#[derive(Clone, Default)]
struct Family {
    /// Each key is a mask, and then a byte with the [`size_class`] of its messages.
    masks: HashMap<Vec<u8>, Messages>,
    weight: usize,
    /// The place in [`WORD_LIMITS`] of the limit that holds.
    limit: usize,
}

/// Messages of up to a KiB are of class 0, those of up to two of class 1, and so on.
fn size_class(message: &[u8]) -> u8 {
    message.len().div_ceil(1024).next_power_of_two().ilog2() as u8
}

/// Roughly the KiB that a mask takes, with its example and while templates are made.
fn weight(mask: &[u8], class: u8) -> usize {
    (1 << class) + mask.len() / 48
}

impl Family {
    /// The messages of `mask`, which is cut and used as the key.
    #[inline]
    fn entry(&mut self, mask: &mut Vec<u8>, class: u8) -> &mut Messages {
        let end = match WORD_LIMITS[self.limit] {
            usize::MAX => None,
            0 => Some(0),
            most => memchr::memchr_iter(b' ', mask).nth(most - 1).map(|space| space + 1),
        };
        let is_cut = end.is_some_and(|end| mask[end..] != *VARIABLE);
        if let Some(end) = end {
            mask.truncate(end);
            mask.extend_from_slice(VARIABLE);
        }
        let weight = weight(mask, class);
        mask.push(class);
        let messages = self.masks.entry_ref(&mask[..]).or_insert_with(|| {
            self.weight += weight;
            Messages::default()
        });
        messages.is_cut |= is_cut;
        messages
    }

    fn add_all(&mut self, masks: &HashMap<Vec<u8>, Messages>) {
        for (key, messages) in masks {
            let (&class, mask) = key.split_last().expect("a key ends in a size class");
            self.entry(&mut mask.to_vec(), class).merge(messages);
        }
    }

    fn rise_to(&mut self, limit: usize) {
        if limit > self.limit {
            let before = std::mem::replace(self, Self { limit, ..Self::default() });
            self.add_all(&before.masks);
        }
    }

    fn shrink(&mut self) {
        while self.weight > MOST_WEIGHT_OF_A_FAMILY && self.limit + 1 < WORD_LIMITS.len() {
            self.rise_to(self.limit + 1);
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Masks {
    families: [Family; FAMILIES],
    has_overflowed: bool,
}

impl Masks {
    /// Counts a message under its mask, which is used up, and lets `fill` note the rest.
    #[inline]
    pub(super) fn add(&mut self, mask: &mut Vec<u8>, message: &[u8], fill: impl FnOnce(&mut Messages)) {
        let family = &mut self.families[memchr::memchr_iter(b' ', mask).count() % FAMILIES];
        let messages = family.entry(mask, size_class(message));
        messages.offer_example(message);
        messages.count += 1;
        fill(messages);
        if messages.count == 1 {
            self.make_room();
        }
    }

    fn make_room(&mut self) {
        self.has_overflowed |= self.families.iter().map(|family| family.weight).sum::<usize>() > MOST_WEIGHT;
        if self.has_overflowed {
            self.families.iter_mut().for_each(Family::shrink);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.has_overflowed |= other.has_overflowed;
        for (family, more) in self.families.iter_mut().zip(&other.families) {
            family.rise_to(more.limit);
            family.add_all(&more.masks);
        }
        self.make_room();
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], &Messages)> {
        let all = self.families.iter().flat_map(|family| &family.masks);
        all.map(|(key, messages)| (&key[..key.len() - 1], messages))
    }
}
