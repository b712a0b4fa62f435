//! The constants of a long `IN` list. A row is looked up among them once, however many they are.

use super::vector::Vector;
use arrow_array::BooleanArray;
use hashbrown::HashSet;
use std::hash::{Hash, Hasher};

/// A constant in the form in which `=` compares it.
pub(super) enum Member {
    Text(Box<str>),
    /// See [`Value::rank`](super::value::Value::rank).
    Rank(i128),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Members {
    pub(super) texts: HashSet<Box<str>>,
    ranks: HashSet<i128>,
}

impl Members {
    pub(super) fn insert(&mut self, member: Member) {
        match member {
            Member::Text(text) => self.texts.insert(text),
            Member::Rank(rank) => self.ranks.insert(rank),
        };
    }

    pub(super) fn len(&self) -> usize {
        self.texts.len() + self.ranks.len()
    }

    /// Whether each value is a member. That is unknown for NULL.
    pub(super) fn contain(&self, values: &Vector) -> BooleanArray {
        match values {
            Vector::Ranks(ranks) => BooleanArray::from_unary(ranks, |rank| self.ranks.contains(&rank)),
            _ => BooleanArray::from_unary(&values.texts(), |text| self.texts.contains(text)),
        }
    }
}

/// A set has no order to hash its members in. Its size is enough to tell a query's few lists apart.
impl Hash for Members {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len().hash(state);
    }
}
