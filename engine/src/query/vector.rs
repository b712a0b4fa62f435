//! A column of values, in Arrow arrays.

use super::value::{Tag, Value};
use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, BooleanArray, Decimal128Array, Int64Array, StringViewArray, UInt8Array, UInt32Array};
use std::fmt::Write;

/// One of length 1 stands for the same value in every row.
#[derive(Clone, Debug)]
pub(super) enum Vector {
    Truths(BooleanArray),
    Texts(StringViewArray),
    /// These serve only for comparing. See [`Value::rank`].
    Ranks(Decimal128Array),
    /// Each row's tag tells which of the other arrays has its value. `words` is empty if no row needs it.
    Mixed {
        tags: UInt8Array,
        spellings: StringViewArray,
        words: Int64Array,
    },
}

impl Vector {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Truths(truths) => truths.len(),
            Self::Texts(texts) => texts.len(),
            Self::Ranks(ranks) => ranks.len(),
            Self::Mixed { tags, .. } => tags.len(),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, row: usize) -> Value<'_> {
        let within = |len: usize| if len == 1 { 0 } else { row };
        match self {
            Self::Mixed { tags, spellings, words } => {
                let row = within(tags.len());
                Value::unpack(Tag(tags.value(row)), || words.value(row), || spellings.value(row))
            }
            Self::Texts(texts) if texts.is_valid(within(texts.len())) => Value::Text(texts.value(within(texts.len()))),
            Self::Truths(truths) if truths.is_valid(within(truths.len())) => {
                Value::Bool(truths.value(within(truths.len())))
            }
            _ => Value::Null,
        }
    }

    pub(super) fn values(&self) -> impl Iterator<Item = Value<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// Gives the values as truths, in an array of exactly `rows` rows.
    pub(super) fn truths(&self, rows: usize) -> BooleanArray {
        match self {
            Self::Truths(truths) if truths.len() == rows => truths.clone(),
            _ => (0..rows).map(|row| self.get(row).truth()).collect(),
        }
    }

    /// Each value as it is spelled. Fields need no copying for this.
    pub(super) fn texts(&self) -> StringViewArray {
        match self {
            Self::Texts(texts) => texts.clone(),
            Self::Mixed { spellings, words, .. } if words.is_empty() => spellings.clone(),
            _ => {
                let (mut texts, mut spelling) = (StringViewBuilder::with_capacity(self.len()), String::new());
                for value in self.values() {
                    spelling.clear();
                    let _ = write!(spelling, "{value}");
                    texts.append_option(value.present().map(|_| &spelling));
                }
                texts.finish()
            }
        }
    }

    /// A null index gives a null. `len` is the number of rows that this vector stands for.
    pub(super) fn take(&self, rows: &UInt32Array, len: usize) -> Self {
        if self.len() < len {
            return self.clone();
        }
        let take = |array: &dyn Array| arrow_select::take::take(array, rows, None).expect("the rows exist");
        match self {
            Self::Truths(truths) => Self::Truths(take(truths).as_boolean().clone()),
            Self::Texts(texts) => Self::Texts(take(texts).as_string_view().clone()),
            Self::Ranks(ranks) => Self::Ranks(take(ranks).as_primitive().clone()),
            Self::Mixed { tags, spellings, words } => Self::Mixed {
                tags: UInt8Array::from_iter_values(
                    rows.iter().map(|row| row.map_or(0, |row| tags.value(row as usize))),
                ),
                spellings: take(spellings).as_string_view().clone(),
                words: if words.is_empty() { words.clone() } else { take(words).as_primitive().clone() },
            },
        }
    }

    /// Copies the text, so that the vector keeps no chunk alive.
    pub(super) fn detach(&mut self) {
        if let Self::Texts(texts) | Self::Mixed { spellings: texts, .. } = self {
            *texts = texts.gc();
        }
    }

    /// Gives back the room that was left over when it was built.
    pub(super) fn shrink_to_fit(&mut self) {
        if let Self::Mixed { tags, spellings, words } = self {
            tags.shrink_to_fit();
            spellings.shrink_to_fit();
            words.shrink_to_fit();
        }
    }

    pub(super) fn longest_text(&self) -> usize {
        match self {
            Self::Texts(texts) | Self::Mixed { spellings: texts, .. } => texts.lengths().max().unwrap_or(0) as usize,
            Self::Truths(_) | Self::Ranks(_) => 0,
        }
    }

    /// How many bytes it takes, once it is detached from its chunk.
    pub(super) fn memory(&self) -> usize {
        match self {
            Self::Truths(truths) => truths.get_array_memory_size(),
            Self::Texts(texts) => texts.get_array_memory_size(),
            Self::Ranks(ranks) => ranks.get_array_memory_size(),
            Self::Mixed { tags, spellings, words } => {
                tags.get_array_memory_size() + spellings.get_array_memory_size() + words.get_array_memory_size()
            }
        }
    }
}

impl<'a> FromIterator<Value<'a>> for Vector {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        let values = values.into_iter();
        let mut builder = Builder::with_capacity(values.size_hint().0);
        values.for_each(|value| builder.push(value));
        builder.finish()
    }
}

pub(super) struct Builder {
    tags: Vec<u8>,
    spellings: StringViewBuilder,
    words: Vec<i64>,
}

impl Builder {
    pub(super) fn with_capacity(rows: usize) -> Self {
        Self {
            tags: Vec::with_capacity(rows),
            spellings: StringViewBuilder::with_capacity(rows),
            words: Vec::with_capacity(rows),
        }
    }

    #[inline]
    pub(super) fn push(&mut self, value: Value<'_>) {
        let (tag, word, spelling) = value.pack();
        self.tags.push(tag.0);
        self.words.push(word);
        self.spellings.append_option(spelling);
    }

    pub(super) fn finish(mut self) -> Vector {
        let words = if self.tags.iter().any(|&tag| tag >= Tag::INT.0) { self.words } else { Vec::new() };
        Vector::Mixed { tags: self.tags.into(), spellings: self.spellings.finish(), words: words.into() }
    }
}
