//! `--patterns`: messages grouped into templates. Scanners count each mask, and [`templates`] merges those at the end.

use super::rows::{Cell, Row};
use super::screen::{Piece, Screen, grouped};
use super::{Tally, templates};
use crate::base::error::Error;
use crate::output::kind::Needs;
use crate::output::layouts::painter::level_style;
use crate::record::parser::Depth;
use crate::record::view::View;
use anstyle::{AnsiColor, Style};
use hashbrown::HashMap;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::level::Level;
use lograil_kernel::mask::{VARIABLE, mask};
use lograil_kernel::parse::colour;
use lograil_kernel::tape::{Kind, Role, with_role};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The most masks to keep. One whose example is longer than a KiB counts once for each.
const MOST_WEIGHT: usize = 50_000;
/// While there are more, masks are cut to ever fewer words.
const WORD_LIMITS: [usize; 8] = [usize::MAX, 32, 16, 8, 4, 2, 1, 0];
/// A pattern has jumped if it has this many times the records that its earlier rate would give.
const JUMP: f64 = 3.0;
const SPARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARKLINE_WIDTH: usize = 12;

#[derive(Clone)]
pub(super) struct Patterns {
    new_since: Option<i64>,
    /// Each key is a mask, and then a byte with the [`size_class`] of its messages.
    masks: HashMap<Vec<u8>, Messages>,
    weight: usize,
    /// The place in [`WORD_LIMITS`] of the limit that holds.
    limit: usize,
    key: Vec<u8>,
    stripped: Vec<u8>,
}

/// The messages of one mask, or of one template.
#[derive(Clone, Default)]
struct Messages {
    count: u64,
    /// How many are from the time of `new_since` on.
    recent: u64,
    bytes: u64,
    level: Option<Level>,
    /// The shortest. Any other choice would depend on their order, or take more memory.
    example: Vec<u8>,
    timeline: Timeline,
}

/// Messages of up to a KiB are of class 0, those of up to two of class 1, and so on.
fn size_class(message: &[u8]) -> u8 {
    message.len().div_ceil(1024).next_power_of_two().ilog2() as u8
}

impl Messages {
    #[inline]
    fn offer_example(&mut self, message: &[u8]) {
        if self.count == 0 || (message.len(), message) < (self.example.len(), &self.example) {
            message.clone_into(&mut self.example);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.offer_example(&other.example);
        self.count += other.count;
        self.recent += other.recent;
        self.bytes += other.bytes;
        self.level = self.level.max(other.level);
        self.timeline.merge(&other.timeline);
    }
}

/// When some records are from, in slots whose length is a power of two nanoseconds.
#[derive(Clone, Default)]
struct Timeline {
    range: Option<(i64, i64)>,
    /// The least for which the range has no more than [`Self::MOST_SLOTS`].
    shift: u32,
    /// Each slot that has records, in order, with their count.
    slots: Vec<(i64, u64)>,
}

impl Timeline {
    const MOST_SLOTS: u64 = 64;

    #[inline]
    fn cover(&mut self, first: i64, last: i64) {
        let range = self.range.get_or_insert((first, last));
        *range = (range.0.min(first), range.1.max(last));
        while (range.1 >> self.shift).abs_diff(range.0 >> self.shift) >= Self::MOST_SLOTS {
            self.shift += 1;
            self.slots.iter_mut().for_each(|(slot, _)| *slot >>= 1);
            self.slots.dedup_by(|later, earlier| {
                earlier.1 += if later.0 == earlier.0 { later.1 } else { 0 };
                later.0 == earlier.0
            });
        }
    }

    /// Counts records at a time that is covered.
    #[inline]
    fn count(&mut self, time: i64, count: u64) {
        let slot = time >> self.shift;
        match self.slots.iter().rposition(|(other, _)| *other <= slot) {
            Some(index) if self.slots[index].0 == slot => self.slots[index].1 += count,
            before => self.slots.insert(before.map_or(0, |index| index + 1), (slot, count)),
        }
    }

    fn merge(&mut self, other: &Self) {
        other.range.into_iter().for_each(|(first, last)| self.cover(first, last));
        other.slots.iter().for_each(|&(slot, count)| self.count(slot << other.shift, count));
    }

    /// Draws it over the range of `whole`, which covers it.
    fn sparkline(&self, whole: &Self) -> String {
        let Some((first, last)) = whole.range.filter(|_| self.range.is_some()) else { return String::new() };
        let slots = (last >> whole.shift) - (first >> whole.shift) + 1;
        let column =
            |time: i64| (((time >> whole.shift) - (first >> whole.shift)) * SPARKLINE_WIDTH as i64 / slots) as usize;
        // Some columns have a slot more than others, and the slots at the ends are not full. So each shows a rate.
        let (mut counts, mut lengths) = ([0.0; SPARKLINE_WIDTH], [0.0; SPARKLINE_WIDTH]);
        self.slots.iter().for_each(|&(slot, count)| counts[column(slot << self.shift)] += count as f64);
        for start in (first >> whole.shift..=last >> whole.shift).map(|slot| slot << whole.shift) {
            lengths[column(start)] += (last.min(start + ((1 << whole.shift) - 1)) - first.max(start) + 1) as f64;
        }
        let rates: [f64; SPARKLINE_WIDTH] = std::array::from_fn(|column| counts[column] / lengths[column].max(1.0));
        let highest = rates.into_iter().fold(0.0, f64::max);
        let spark = |rate: f64| SPARKS[((rate / highest * SPARKS.len() as f64) as usize).min(SPARKS.len() - 1)];
        rates.into_iter().map(|rate| if rate > 0.0 { spark(rate) } else { ' ' }).collect()
    }
}

/// Cuts a mask to `most` words, with a variable for the rest.
fn cut(mask: &mut Vec<u8>, most: usize) {
    let end =
        most.checked_sub(1).map_or(Some(0), |more| memchr::memchr_iter(b' ', mask).nth(more).map(|space| space + 1));
    if let Some(end) = end {
        mask.truncate(end);
        mask.extend_from_slice(VARIABLE);
    }
}

impl Patterns {
    pub(super) fn new(new_since: Option<i64>) -> Self {
        Self { new_since, masks: HashMap::new(), weight: 0, limit: 0, key: Vec::new(), stripped: Vec::new() }
    }

    /// Adds messages under a key whose mask may be longer than the limit allows.
    fn add_messages(&mut self, key: &[u8], messages: &Messages) {
        let (&class, mask) = key.split_last().expect("a key ends in a size class");
        let mut key = mask.to_vec();
        cut(&mut key, WORD_LIMITS[self.limit]);
        key.push(class);
        let known = self.masks.entry(key).or_insert_with(|| {
            self.weight += 1 << class;
            Messages::default()
        });
        known.merge(messages);
    }

    /// Moves on to this limit, or to the first after it under which the masks fit. That follows from the set of all masks,
    /// so it does not matter which thread has met which.
    fn tighten(&mut self, mut limit: usize) {
        while limit > self.limit || (self.weight > MOST_WEIGHT && limit + 1 < WORD_LIMITS.len()) {
            limit = limit.max(self.limit + 1);
            (self.limit, self.weight) = (limit, 0);
            std::mem::take(&mut self.masks).iter().for_each(|(key, messages)| self.add_messages(key, messages));
        }
    }

    /// The templates to show, the most frequent first, and when all records are from.
    fn found(&self) -> (Vec<(Vec<u8>, Messages)>, Timeline) {
        let masks: Vec<&[u8]> = self.masks.keys().map(|key| &key[..key.len() - 1]).collect();
        let (mut merged, mut whole) = (BTreeMap::<Vec<u8>, Messages>::new(), Timeline::default());
        for (template, messages) in templates::of(&masks).into_iter().zip(self.masks.values()) {
            merged.entry(template).or_default().merge(messages);
            whole.merge(&messages.timeline);
        }
        let is_shown =
            |(_, messages): &(_, Messages)| self.new_since.is_none_or(|since| is_new(messages, since, &whole));
        let mut found: Vec<_> = merged.into_iter().filter(is_shown).collect();
        found.sort_by_key(|(_, messages)| Reverse(messages.count));
        (found, whole)
    }
}

/// Whether a pattern first appears at `since` or later, or jumps then.
fn is_new(messages: &Messages, since: i64, whole: &Timeline) -> bool {
    let (before, after) = ((messages.count - messages.recent) as f64, messages.recent as f64);
    let Some((first, last)) = whole.range.filter(|_| before > 0.0) else { return after > 0.0 };
    let expected = before * (last as f64 - since as f64).max(0.0) / (since as f64 - first as f64).max(1.0);
    // Rare messages come in clumps, so a jump must also be more than chance would give.
    after >= JUMP * expected && after >= expected + 4.0 * (expected + 1.0).sqrt()
}

/// Spells a size with three digits at most.
fn size(bytes: u64) -> String {
    let units = ["B", "kB", "MB", "GB", "TB"]
        .into_iter()
        .zip(0..)
        .map(|(unit, power)| (unit, bytes as f64 / 1000_f64.powi(power)));
    let (unit, amount) = units.reduce(|best, next| if best.1 < 999.5 { best } else { next }).unwrap_or(("B", 0.0));
    format!("{amount:.*} {unit}", usize::from(amount < 9.95 && unit != "B"))
}

impl Tally for Patterns {
    fn needs(&self) -> Needs {
        Needs { own_times: self.new_since.is_some(), ..super::needs(Depth::Meaning) }
    }

    fn add(&mut self, View { row, record, .. }: &View<'_>, wall: i64) {
        let message = with_role(row.fields, Role::Message).filter(|message| message.field.kind == Kind::Text);
        let span = message.map_or(record.text, |message| message.field.value);
        let written = row.text.at(span);
        let stripped =
            row.text.has_any(span, &[colour::ESCAPE]).then(|| colour::strip_into(written, &mut self.stripped));
        mask(stripped.flatten().unwrap_or(written), &mut self.key);
        if self.limit > 0 {
            cut(&mut self.key, WORD_LIMITS[self.limit]);
        }
        self.key.push(size_class(written));
        let messages = self.masks.entry_ref(&self.key[..]).or_insert_with(|| {
            self.weight += 1 << size_class(written);
            Messages::default()
        });
        messages.offer_example(written);
        messages.count += 1;
        messages.recent += u64::from(self.new_since.is_some_and(|since| row.time.unwrap_or(wall) >= since));
        messages.bytes += record.text.len() as u64 + 1;
        messages.level = messages.level.max(row.level);
        if let Some(time) = row.time {
            messages.timeline.cover(time, time);
            messages.timeline.count(time, 1);
        }
        self.tighten(self.limit);
    }

    fn merge(&mut self, other: &Self) {
        self.tighten(self.limit.max(other.limit));
        for (key, messages) in &other.masks {
            self.add_messages(key, messages);
            self.tighten(self.limit);
        }
    }

    fn rows(&self, _: &Screen) -> Result<Vec<Row>, Error> {
        let row = |(template, messages): (Vec<u8>, Messages)| {
            let range = messages.timeline.range;
            let mut row = vec![
                ("pattern", Cell::text(template)),
                ("count", Cell::count(messages.count)),
                ("bytes", Cell::count(messages.bytes)),
                ("level", messages.level.map_or(Cell::Null, |level| Cell::text(level.name()))),
                ("first", Cell::time(range.map(|(first, _)| first))),
                ("last", Cell::time(range.map(|(_, last)| last))),
                ("example", Cell::text(&messages.example)),
            ];
            row.extend(self.new_since.map(|_| ("before", Cell::count(messages.count - messages.recent))));
            row
        };
        Ok(self.found().0.into_iter().map(row).collect())
    }

    fn draw(&self, screen: &Screen, out: &mut Buffer) -> Result<(), Error> {
        let (found, whole) = self.found();
        if found.is_empty() {
            let reason =
                if self.masks.is_empty() { "There are no records." } else { "No pattern is new, or has jumped." };
            screen.line(out, [Piece::text(reason)]);
            return Ok(());
        }
        let rows = found.iter().map(|(template, messages)| {
            let second = match (self.new_since, messages.count - messages.recent) {
                (None, _) => size(messages.bytes),
                (Some(_), 0) => "new".to_owned(),
                (Some(_), before) => grouped(before),
            };
            [
                Piece::number(grouped(messages.count)),
                Piece::number(second),
                messages.level.map_or(Piece::default(), |level| Piece::text(level.name()).styled(level_style(level))),
                Piece::text(messages.timeline.sparkline(&whole)).styled(AnsiColor::Cyan.on_default()),
                Piece::text(template),
            ]
        });
        let second = if self.new_since.is_some() { "before" } else { "bytes" };
        screen.table(out, ["count", second, "level", "over time", "pattern"], rows.collect());
        if self.limit > 0 {
            let note = format!("There were too many patterns, so each was cut to {} words.", WORD_LIMITS[self.limit]);
            screen.line(out, [Piece::text(note).styled(Style::new().dimmed())]);
        }
        Ok(())
    }
}
