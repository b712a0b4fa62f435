//! Predicting everything between a record's values from the records before it.
//!
//! The layouts that were seen form a tree of steps, which forks where one has another key or type than the rest.
//! Each step holds the bytes between two values, so one comparison checks a comma, a key, its quotes and its colon.
//!
//! # An example
//!
//! After `{"a":"x","n":1}` and `{"a":"y","ok":true}`, the tree is:
//!
//! ```text
//! {"a":"  text ─┬─ ","n":   number ── }
//!               └─ ","ok":  word   ── }
//! ```
//!
//! `{"a":"z","ok":false}` fails the comparison with `","n":`, and takes the fork. `{"a":"z","b":2}` fits neither branch,
//! so the grammar goes on from its second field, and the tree learns a third.

use super::grammar::{Input, bare_value};
use crate::buffer::Span;
use crate::number;
use crate::tape::{Field, Kind};
use alloc::vec::Vec;
use wide::u8x16;

/// No more are learned until the tree is started afresh.
pub const MAX_LAYOUTS: usize = 64;
const MAX_STEPS: usize = 2048;
const MAX_FORKS: usize = 8;
/// After this many records that were not predicted, the log has perhaps changed.
const MISSES_TO_FORGET: usize = 4096;

/// With a full tree, this many more misses than hits show that the log has too many layouts, as optional keys make. The
/// tree then costs more than it saves, and is left empty for a number of records.
const MISSES_TO_REST: usize = 32;
const RECORDS_OF_REST: usize = 16_384;

const STEP_BYTES: usize = 16;
const NO_STEP: u16 = u16::MAX;
/// The descendants of a container whose end was not reached.
const UNCLOSED: u32 = u32::MAX;
const BLANK: Field = Field::new(Span { start: 0, end: 0 }, Span { start: 0, end: 0 }, Kind::Null);

/// Records with the same one have the same keys and the same nesting. No number is used twice by a scanner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout(core::num::NonZeroU64);

impl Layout {
    /// Below [`MAX_LAYOUTS`], and different for all that a scanner knows at one time.
    #[inline]
    pub fn slot(self) -> usize {
        self.0.get() as usize % MAX_LAYOUTS
    }
}

/// What follows a step's bytes.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    Text,
    /// A number, `true`, `false` or `null`.
    Bare,
    MoreBytes,
    Object,
    Array,
    /// The end of the container whose place on the tape is the step's first number.
    Close,
    /// The end of the layout whose ordinal is the step's first number.
    End,
}

/// Bytes such as `,"level":"`. If they come again, so does the key.
#[derive(Clone, Copy)]
struct LayoutStep {
    bytes: u8x16,
    /// A bit for each place after the step's bytes.
    ignored: u16,
    len: u8,
    then: Then,
    /// The step to try instead of this one. The one to take after it is the next in the list.
    fork: u16,
    /// In a step that leads to a value, these tell how far before that value its key starts and ends.
    numbers: [u32; 2],
}

impl LayoutStep {
    fn new(lead: &[u8], then: Then, numbers: [u32; 2]) -> Self {
        let (mut bytes, ignored) = ([0; STEP_BYTES], (u32::MAX << lead.len()) as u16);
        bytes[..lead.len()].copy_from_slice(lead);
        Self { bytes: bytes.into(), ignored, len: lead.len() as u8, then, fork: NO_STEP, numbers }
    }

    fn is_like(&self, other: &Self) -> bool {
        (self.bytes, self.len, self.then) == (other.bytes, other.len, other.then)
    }

    #[inline(always)]
    fn matches(&self, text: &[u8]) -> bool {
        let equal = |bytes: &[u8; STEP_BYTES]| u8x16::from(*bytes).simd_eq(self.bytes).to_bitmask() as u16;
        text.first_chunk().is_some_and(|bytes| equal(bytes) | self.ignored == u16::MAX)
    }

    #[inline(always)]
    fn field(&self, value: Span, kind: Kind) -> Field {
        let [start, end] = self.numbers;
        Field::new(Span { start: value.start - start, end: value.start - end }, value, kind)
    }
}

pub(super) enum Predicted {
    /// The record keeps to this layout, and ends before this position.
    Whole(usize, Layout),
    /// The tape has the outermost fields before this position, and no others.
    Until(usize),
}

#[derive(Default)]
pub(super) struct Prediction {
    steps: Vec<LayoutStep>,
    most_fields: usize,
    misses: usize,
    /// By how many the misses have lately outnumbered the hits.
    excess_misses: usize,
    /// For how many more records nothing is learned.
    rest: usize,
    /// The layouts before the tree was last started afresh.
    forgotten: u64,
    /// The steps of the record that is being learned.
    path: Vec<LayoutStep>,
}

impl Prediction {
    /// Fills `tape` for as long as the record at `start` keeps to a known layout.
    #[inline(always)]
    pub(super) fn follow(&self, input: &Input<'_>, start: usize, tape: &mut Vec<Field>) -> Predicted {
        if self.steps.is_empty() {
            tape.clear();
            return Predicted::Until(start);
        }
        // A short record must not pay for a wide one before it.
        tape.resize(self.most_fields.min((input.end - start) / 2), BLANK);
        let (count, end) = walk(&self.steps, input, start, tape);
        tape.truncate(count);
        match end {
            Some((at, ordinal)) => Predicted::Whole(
                at,
                Layout(core::num::NonZeroU64::MIN.saturating_add(self.forgotten + u64::from(ordinal))),
            ),
            None => Predicted::Until(keep_whole_fields(start, tape)),
        }
    }

    #[inline]
    pub(super) fn is_resting(&self) -> bool {
        self.rest > 0
    }

    #[inline]
    pub(super) fn note_hit(&mut self) {
        self.excess_misses = self.excess_misses.saturating_sub(1);
    }

    /// Notes a record that was not predicted.
    #[inline]
    pub(super) fn note_miss(&mut self) {
        self.rest = self.rest.saturating_sub(1);
        self.excess_misses = if self.misses >= MAX_LAYOUTS { self.excess_misses + 1 } else { 0 };
        if self.misses == MISSES_TO_FORGET || self.excess_misses == MISSES_TO_REST {
            self.steps.clear();
            (self.misses, self.most_fields, self.forgotten) = (0, 0, self.forgotten + MAX_LAYOUTS as u64);
            self.rest = if self.excess_misses == MISSES_TO_REST { RECORDS_OF_REST } else { 0 };
        }
    }

    /// Learns that record's layout, if there is room. Its strings on the tape must still be the ones in the text.
    pub(super) fn learn(&mut self, text: &[u8], record: Span, tape: &[Field]) {
        if self.is_resting() {
            return;
        }
        if self.misses < MAX_LAYOUTS {
            let mut tracer = Tracer { text, tape, at: record.start, path: &mut self.path };
            tracer.path.clear();
            tracer.fields(0..tape.len());
            let end = record.start + text[record.range()].trim_ascii_end().len() as u32;
            tracer.lead(end, Then::End, [self.misses as u32, 0]);
            self.graft();
            self.most_fields = self.most_fields.max(tape.len().min(MAX_STEPS));
        }
        self.misses += 1;
    }

    /// Adds the path from where it leaves the tree.
    fn graft(&mut self) {
        let (mut index, mut forks, mut rest) = (0, 0, &self.path[..]);
        while let Some((known, (step, after))) = self.steps.get(index).zip(rest.split_first()) {
            if known.is_like(step) {
                (index, forks, rest) = (index + 1, 0, after);
            } else if known.fork != NO_STEP {
                (index, forks) = (known.fork.into(), forks + 1);
            } else if forks < MAX_FORKS && self.steps.len() < MAX_STEPS {
                self.steps[index].fork = self.steps.len() as u16;
                break;
            } else {
                return;
            }
        }
        // A path that is cut short is the last, so the step after it never comes to be.
        self.steps.extend_from_slice(&rest[..rest.len().min(MAX_STEPS - self.steps.len())]);
    }
}

/// Gives the number of fields and, at a layout's end, the position and its ordinal.
#[inline(always)]
fn walk(steps: &[LayoutStep], input: &Input<'_>, at: usize, fields: &mut [Field]) -> (usize, Option<(usize, u32)>) {
    let (mut at, mut count) = usual_values(steps, input, at, fields);
    let mut index = count;
    while let Some(step) = steps.get(index) {
        let start = at + usize::from(step.len);
        if !input.text.get(at..).is_some_and(|rest| step.matches(rest)) {
            index = step.fork.into();
            continue;
        }
        let field = match step.then {
            Then::End => return (count, Some((start, step.numbers[0]))),
            Then::Text | Then::Bare => {
                let (end, taken) = usual_values(&steps[index..], input, at, &mut fields[count..]);
                if taken > 0 {
                    (at, index, count) = (end, index + taken, count + taken);
                    continue;
                }
                let Some((len, kind)) = bare_value(input.text, start).filter(|_| step.then == Then::Bare) else {
                    index = step.fork.into();
                    continue;
                };
                at = start + len;
                step.field(Span::new(start, at), kind)
            }
            Then::Object | Then::Array => {
                let kind = if step.then == Then::Object { Kind::Object } else { Kind::Array };
                at = start;
                Field { descendants: UNCLOSED, ..step.field(Span::new(at - 1, at), kind) }
            }
            Then::Close | Then::MoreBytes => {
                if let (Then::Close, place) = (step.then, step.numbers[0]) {
                    let field = &mut fields[place as usize];
                    (field.value.end, field.descendants) = (start as u32, count as u32 - place - 1);
                }
                (at, index) = (start, index + 1);
                continue;
            }
        };
        let Some(slot) = fields.get_mut(count) else { break };
        (*slot, index, count) = (field, index + 1, count + 1);
    }
    (count, None)
}

/// Takes steps for as long as they match and give strings or short numbers. Gives the position, and how many.
/// It is a function of its own so that it has the registers to itself.
#[inline(never)]
fn usual_values(steps: &[LayoutStep], input: &Input<'_>, at: usize, fields: &mut [Field]) -> (usize, usize) {
    let Input { text, quotes, .. } = *input;
    let (mut at, mut left) = (at as u32, steps);
    for field in fields {
        let Some((step, after)) = left.split_first() else { break };
        let Some(window) = text.get(at as usize..at as usize + STEP_BYTES + number::WINDOW) else { break };
        if !step.matches(window) {
            break;
        }
        let start = at + u32::from(step.len);
        if step.then == Then::Text {
            let Some(end) = quotes.next(start) else { break };
            (*field, at) = (step.field(Span { start, end }, Kind::Text), end + 1);
        } else if step.then == Then::Bare
            && let Some((len, kind)) =
                window[usize::from(step.len) % STEP_BYTES..].first_chunk().and_then(number::scan_short)
        {
            at = start + len;
            *field = step.field(Span { start, end: at }, kind);
        } else {
            break;
        }
        left = after;
    }
    (at as usize, steps.len() - left.len())
}

/// Drops a container that was left half way. Gives the position after what remains.
fn keep_whole_fields(mut at: usize, tape: &mut Vec<Field>) -> usize {
    let mut index = 0;
    while let Some(field) = tape.get(index).filter(|field| field.descendants != UNCLOSED) {
        at = field.value.end as usize + usize::from(field.kind == Kind::Text);
        index += 1 + field.descendants as usize;
    }
    tape.truncate(index);
    at
}

/// Turns a scanned record into steps.
struct Tracer<'a> {
    text: &'a [u8],
    tape: &'a [Field],
    at: u32,
    path: &'a mut Vec<LayoutStep>,
}

impl Tracer<'_> {
    fn fields(&mut self, mut places: core::ops::Range<usize>) {
        while let Some(place) = places.next().filter(|_| self.path.len() < MAX_STEPS) {
            let Field { key, value, descendants, kind, .. } = self.tape[place];
            let (after, then) = match kind {
                Kind::Object => (value.start + 1, Then::Object),
                Kind::Array => (value.start + 1, Then::Array),
                Kind::Text => (value.start, Then::Text),
                _ => (value.start, Then::Bare),
            };
            self.lead(
                after,
                then,
                if key.is_empty() { [0, 0] } else { [value.start - key.start, value.start - key.end] },
            );
            if let Then::Object | Then::Array = then {
                places.start += descendants as usize;
                self.fields(place + 1..places.start);
                self.lead(value.end, Then::Close, [place as u32, 0]);
            }
            self.at = value.end + u32::from(kind == Kind::Text);
        }
    }

    /// The last step is never full, so that one which is full can't match where the other was meant.
    fn lead(&mut self, end: u32, then: Then, numbers: [u32; 2]) {
        let (full, rest) = self.text[self.at as usize..end as usize].as_chunks::<STEP_BYTES>();
        let more = full.iter().map(|bytes| LayoutStep::new(bytes, Then::MoreBytes, [0, 0]));
        let room = MAX_STEPS - self.path.len();
        self.path.extend(more.chain([LayoutStep::new(rest, then, numbers)]).take(room));
        self.at = end;
    }
}
