//! The fixed columns of CSV and tables, and each record's cells under them.

use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json;
use lograil_kernel::tape::{Kind, Member, members};
use std::collections::HashMap;
use std::sync::OnceLock;

/// A JSON object of the fields that have no column.
pub(in crate::output) const EXTRA: &str = "_extra";
pub(super) const MAX_COLUMNS: usize = 256;

/// Where the columns' names come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Basis {
    SelectList,
    Patterns,
    #[default]
    FirstRecords,
}

#[derive(Default)]
pub(crate) struct Columns {
    pub(crate) basis: Basis,
    /// The columns that are known to hold times.
    pub(in crate::output) times: Vec<usize>,
    names: OnceLock<Vec<String>>,
    /// The names differ from the ones that the basis gives: some are hidden, or they are those of an existing file's header.
    is_inherited: bool,
    hidden: Vec<String>,
    positions: OnceLock<HashMap<Vec<u8>, usize>>,
}

impl Columns {
    pub(crate) fn extracted(names: &[String]) -> Self {
        Self { basis: Basis::Patterns, names: names.to_vec().into(), ..Self::default() }
    }

    /// Takes the names of a select list, each with whether its column holds times.
    pub(crate) fn selected(columns: &[(String, bool)]) -> Self {
        let names: Vec<_> = columns.iter().map(|(name, _)| name.clone()).collect();
        let times = (0..columns.len()).filter(|&index| columns[index].1).collect();
        Self { basis: Basis::SelectList, times, names: names.into(), ..Self::default() }
    }

    pub(super) fn without(self, hidden: &[String]) -> Self {
        let Some(all) = self.names().filter(|names| names.iter().any(|name| hidden.contains(name))) else {
            return Self { hidden: hidden.to_vec(), ..self };
        };
        let shown = all.iter().enumerate().filter(|(_, name)| !hidden.contains(name));
        let shown: Vec<_> = shown.map(|(index, name)| (name.clone(), self.times.contains(&index))).collect();
        // A table with no columns could not even show how many rows it has, so then they stay, and are empty.
        let names = if shown.is_empty() { Self::extracted(all) } else { Self::selected(&shown) };
        Self { basis: self.basis, is_inherited: true, ..names }
    }

    /// Takes the columns of the file that is appended to, so that each value stays under its name. It fails if that
    /// would leave values with no place.
    pub(crate) fn under_header(&self, header: Vec<String>) -> Result<Self, String> {
        let is_inherited = self.names() != Some(&header);
        if !is_inherited {
            return Ok(Self { basis: self.basis, times: self.times.clone(), names: header.into(), ..Self::default() });
        }
        let missing = match self.names() {
            _ if header.last().is_some_and(|last| last == EXTRA) => None,
            Some(names) => names.iter().map(String::as_str).find(|name| !header.iter().any(|column| column == name)),
            None => Some(EXTRA),
        };
        match missing {
            Some(name) => {
                let place = if name == EXTRA { " at its end" } else { "" };
                Err(format!(
                    "its header has no column {name}{place}: {header:?}; move the file away, or write to another"
                ))
            }
            None => Ok(Self { basis: self.basis, names: header.into(), is_inherited, ..Self::default() }),
        }
    }

    pub(in crate::output) fn has_extra(&self) -> bool {
        let ends_in_extra = || self.names().and_then(<[String]>::last).is_some_and(|last| last == EXTRA);
        self.basis == Basis::FirstRecords || (self.is_inherited && ends_in_extra())
    }

    /// Whether the cells are the extracted values in their own order, which takes no other parsing.
    pub(in crate::output) fn are_extracted_values(&self) -> bool {
        self.basis == Basis::Patterns && !self.is_inherited
    }

    #[inline]
    pub(in crate::output) fn has_row(&self, view: &View<'_>) -> bool {
        !view.is_blank() && if self.basis == Basis::Patterns { view.parsed.extracted } else { self.names().is_some() }
    }

    /// Whether they are yet to be chosen from the first records.
    pub(crate) fn are_undecided(&self) -> bool {
        self.names.get().is_none()
    }

    pub(crate) fn names(&self) -> Option<&[String]> {
        self.names.get().map(Vec::as_slice)
    }

    /// Takes these keys, in the order in which they first appear, unless there are none or the columns are set.
    pub(crate) fn decide(&self, keys: impl Iterator<Item = String>) {
        let (mut names, mut any) = (Vec::new(), false);
        for key in keys {
            any = true;
            if names.len() < MAX_COLUMNS && key != EXTRA && !names.contains(&key) && !self.hidden.contains(&key) {
                names.push(key);
            }
        }
        if any {
            names.push(EXTRA.to_owned());
            self.names.get_or_init(|| names);
        }
    }
}

#[derive(Default)]
pub(in crate::output) struct Cells {
    /// For each column, the place on the tape of its field in the current record.
    places: Vec<Option<usize>>,
    scratch: Buffer,
}

impl Cells {
    /// Calls `write` with each column's text and kind. A missing value and a null are both empty.
    #[inline]
    pub(in crate::output) fn each(&mut self, columns: &Columns, view: &View<'_>, mut write: impl FnMut(&[u8], Kind)) {
        let (text, fields) = (view.row.text, view.row.fields);
        if columns.are_extracted_values() {
            return view.cells.iter().for_each(|cell| match *cell {
                Some((value, kind)) => write(text.at(value), kind),
                None => write(b"", Kind::Null),
            });
        }
        let Some(names) = columns.names() else { return };
        let names = &names[..names.len() - usize::from(columns.has_extra())];
        let positions =
            columns.positions.get_or_init(|| names.iter().map(|name| name.clone().into_bytes()).zip(0..).collect());
        self.places.clear();
        self.places.resize(names.len(), None);
        let mut likely = 0;
        let homeless = members(fields).filter(|member| {
            let key = text.at(member.field.key);
            let column = if names.get(likely).is_some_and(|name| name.as_bytes() == key) {
                Some(likely)
            } else {
                positions.get(key).copied()
            };
            let Some(column) = column else { return true };
            (self.places[column], likely) = (fields.element_offset(member.field), column + 1);
            false
        });
        self.scratch.clear();
        json::write::object_of(&mut self.scratch, text, homeless);
        let extra_len = if self.scratch.len() > "{}".len() { self.scratch.len() } else { 0 };
        for place in &self.places {
            match place.and_then(|place| members(&fields[place..]).next()) {
                None => write(b"", Kind::Null),
                Some(Member { field, .. }) if field.kind == Kind::Null => write(b"", Kind::Null),
                Some(member @ Member { field, .. }) if matches!(field.kind, Kind::Object | Kind::Array) => {
                    let start = self.scratch.len();
                    json::write::value(&mut self.scratch, text, member);
                    write(&self.scratch[start..], field.kind);
                }
                Some(Member { field, .. }) => write(text.at(field.value), field.kind),
            }
        }
        if columns.has_extra() {
            write(&self.scratch[..extra_len], Kind::Object);
        }
    }
}
