//! Keeping the value of one row: the first or the last, in the order of the call's sort keys and then of the rows.

use crate::query::budget::memory_of;
use crate::query::value::{Datum, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::query) enum Picked {
    First,
    Last,
}

#[derive(Clone)]
pub(in crate::query) struct Pick {
    wanted: Picked,
    /// It is `None` until a row has come.
    value: Option<Datum>,
    sort_key: Vec<u8>,
}

impl Pick {
    pub(super) fn new(wanted: Picked) -> Self {
        Self { wanted, value: None, sort_key: Vec::new() }
    }

    /// Whether a later row with this sort key takes the place of the one that is held.
    fn yields_to(&self, sort_key: &[u8]) -> bool {
        match self.wanted {
            _ if self.value.is_none() => true,
            Picked::First => sort_key < &self.sort_key[..],
            Picked::Last => sort_key >= &self.sort_key[..],
        }
    }

    pub(super) fn add(&mut self, value: Value<'_>, sort_key: &[u8]) {
        if self.yields_to(sort_key) {
            self.value = Some(value.into());
            sort_key.clone_into(&mut self.sort_key);
        }
    }

    pub(super) fn merge(&mut self, later: Self) {
        if later.value.is_some() && self.yields_to(&later.sort_key) {
            *self = later;
        }
    }

    pub(super) fn memory(&self) -> usize {
        self.value.as_ref().map_or(0, Datum::memory) + memory_of(&self.sort_key)
    }

    pub(super) fn result(&self) -> Datum {
        self.value.clone().unwrap_or_default()
    }
}
