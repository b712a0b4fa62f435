//! What a subquery in an expression has given.

use super::keys::KeySet;
use super::value::{Datum, Value};
use super::vector::Vector;
use lograil_kernel::buffer::Buffer;

pub(super) enum Answer {
    Value(Datum),
    Members(MemberSet),
}

impl Answer {
    /// Gives the value, or whether each row of the only input is among the members.
    pub(super) fn apply(&self, inputs: &[Vector]) -> Vector {
        match self {
            Self::Value(datum) => [datum.value()].into_iter().collect(),
            Self::Members(members) => {
                let mut key = Buffer::default();
                Vector::Truths(inputs[0].values().map(|value| members.contains(value, &mut key)).collect())
            }
        }
    }

    pub(super) fn memory(&self) -> usize {
        match self {
            Self::Value(datum) => datum.memory(),
            Self::Members(members) => members.memory(),
        }
    }
}

#[derive(Default)]
pub(super) struct MemberSet {
    keys: KeySet,
    has_null: bool,
}

impl MemberSet {
    pub(super) fn insert(&mut self, value: Value<'_>, key: &mut Buffer) {
        if value == Value::Null {
            self.has_null = true;
            return;
        }
        key.clear();
        value.write_key(key);
        self.keys.insert(key);
    }

    /// A NULL on either side might be any value, so it makes a miss unknown.
    fn contains(&self, value: Value<'_>, key: &mut Buffer) -> Option<bool> {
        if self.keys.len() == 0 && !self.has_null {
            return Some(false);
        }
        key.clear();
        value.present()?.write_key(key);
        let is_found = self.keys.find(key).is_some();
        (is_found || !self.has_null).then_some(is_found)
    }

    pub(super) fn memory(&self) -> usize {
        self.keys.memory()
    }
}
