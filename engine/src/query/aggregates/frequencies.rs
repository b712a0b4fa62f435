//! Counting each distinct value. Of values that are equally frequent, the one that came first wins.

use crate::query::budget::{make_room, memory_of};
use crate::query::keys::KeySet;
use crate::query::packed;
use crate::query::value::{Collation, Datum, Value, write_array};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use std::cmp::{Ordering, Reverse};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::query) enum Frequent {
    Mode,
    /// Like the mode, but of equally frequent values it is the least, or the greatest.
    ExtremeMode(Ordering),
    /// An array of up to this many values, the most frequent first.
    Top(usize),
    /// An object with the count of each value, in the order of the values.
    Histogram,
}

#[derive(Clone, Default)]
pub(in crate::query) struct Frequencies {
    keys: KeySet,
    /// Each value as it was first spelled, packed.
    values: Vec<u8>,
    /// At each key's number: where its value starts in `values`, and how often it came.
    entries: Vec<(usize, u64)>,
    /// The number of the most frequent key. A running mode asks for it after every row.
    mode: usize,
}

impl Frequencies {
    pub(super) fn add(&mut self, value: Value<'_>, count: u64, key: &mut Buffer) {
        key.clear();
        value.write_key(key);
        let (number, is_new) = self.keys.insert(key);
        if is_new {
            make_room(&mut self.entries, 1);
            self.entries.push((self.values.len(), 0));
            packed::push_sparingly(&mut self.values, value);
        }
        self.entries[number].1 += count;
        self.mode = std::cmp::min_by_key(self.mode, number, |&number| self.rank(number));
    }

    /// It is least for the most frequent key.
    fn rank(&self, number: usize) -> (Reverse<u64>, usize) {
        (Reverse(self.entries[number].1), number)
    }

    fn value(&self, number: usize) -> Value<'_> {
        packed::take_value(&mut &self.values[self.entries[number].0..])
    }

    pub(super) fn merge(&mut self, later: &Self) {
        let mut key = Buffer::default();
        for (number, &(_, count)) in later.entries.iter().enumerate() {
            self.add(later.value(number), count, &mut key);
        }
    }

    pub(super) fn memory(&self) -> usize {
        self.keys.memory() + memory_of(&self.values) + memory_of(&self.entries)
    }

    pub(super) fn result(&self, wanted: Frequent, collation: Collation) -> Datum {
        let (numbers, mut json) = (0..self.entries.len(), Buffer::default());
        match wanted {
            _ if numbers.is_empty() => return Datum::default(),
            Frequent::Mode => return self.value(self.mode).into(),
            Frequent::ExtremeMode(wanted) => {
                let modes = numbers.filter(|&number| self.entries[number].1 == self.entries[self.mode].1);
                let extreme = modes.map(|number| self.value(number)).reduce(|best, value| {
                    if value.place(collation).cmp(&best.place(collation)) == wanted { value } else { best }
                });
                return extreme.unwrap_or(Value::Null).into();
            }
            Frequent::Top(count) => {
                let mut numbers = Vec::from_iter(numbers);
                numbers.sort_unstable_by_key(|&number| self.rank(number));
                write_array(&mut json, numbers.into_iter().take(count).map(|number| self.value(number)));
            }
            Frequent::Histogram => {
                let mut numbers = Vec::from_iter(numbers);
                numbers.sort_by_key(|&number| self.value(number).place(collation));
                for number in numbers {
                    json.push(if json.is_empty() { b'{' } else { b',' });
                    write::string(&mut json, self.value(number).to_string().as_bytes());
                    json.push(b':');
                    Value::Int(self.entries[number].1 as i64).write_json(&mut json);
                }
                json.push(b'}');
            }
        }
        Datum::of_written(&json, Value::Json)
    }
}
