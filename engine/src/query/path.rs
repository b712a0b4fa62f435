//! The way to a value inside a record or a JSON document.

use super::columns::tag_of;
use super::value::Value;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::json::Scanner;
use lograil_kernel::tape::{self, Field, Kind, Member, members};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Access {
    Key(String),
    /// An element of an array, counted from 1, or from -1 at the end.
    Index(i64),
}

impl Access {
    pub(super) fn enter<'a>(&self, text: &Buffer, outer: Member<'a>) -> Option<Member<'a>> {
        match (self, outer.field.kind) {
            (Self::Key(key), Kind::Object) => tape::member(text, outer.inside, key.as_bytes()),
            (&Self::Index(index), Kind::Array) => {
                let place = if index < 0 { index + members(outer.inside).count() as i64 } else { index - 1 };
                members(outer.inside).nth(place.try_into().ok()?)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Path {
    pub(super) key: String,
    pub(super) inward: Vec<Access>,
}

impl Path {
    pub(super) fn of(key: &str) -> Self {
        Self { key: key.to_owned(), inward: Vec::new() }
    }

    #[inline]
    pub(super) fn find<'a>(&self, text: &Buffer, fields: &'a [Field]) -> Option<Member<'a>> {
        let key = self.key.as_bytes();
        // Many keys have the same length. Two more bytes tell nearly all apart, in the same branch.
        let ends = |key: &[u8]| (key.len(), key.first().copied(), key.last().copied());
        let is_likely = |other: &[u8]| {
            let ((len, first, last), (other_len, other_first, other_last)) = (ends(key), ends(other));
            (len == other_len) & (first == other_first) & (last == other_last)
        };
        let outer =
            members(fields).find(|member| is_likely(text.at(member.field.key)) && text.at(member.field.key) == key)?;
        self.inward.iter().try_fold(outer, |outer, access| access.enter(text, outer))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.key)?;
        self.inward.iter().try_for_each(|access| match access {
            Access::Key(key) => write!(formatter, ".{key}"),
            Access::Index(index) => write!(formatter, "[{index}]"),
        })
    }
}

/// Opens JSON that is held as text.
pub(super) struct Documents {
    backend: Backend,
    scanner: Scanner,
    text: Buffer,
    tape: Vec<Field>,
}

impl Documents {
    pub(super) fn new(backend: Backend) -> Self {
        Self { backend, scanner: Scanner::new(backend), text: Buffer::default(), tape: Vec::new() }
    }

    /// The document's value, and the text that it points into. `None` if it is not JSON.
    pub(super) fn open(&mut self, json: &str) -> Option<(&Buffer, Member<'_>)> {
        // The scanner takes only objects.
        self.text.clear();
        [b"{\"\":", json.as_bytes(), b"}"].into_iter().for_each(|part| self.text.extend(part));
        self.scanner.forget_text();
        let whole = Span::new(0, self.text.len());
        let is_json = self.scanner.scan(&mut self.text, whole, &mut self.tape);
        let value = members(&self.tape).next().filter(|value| is_json && value.inside.len() + 1 == self.tape.len())?;
        Some((&self.text, value))
    }

    /// The elements of an array, or of text that spells one. `None` for any other value.
    pub(super) fn elements<'a>(&'a mut self, array: Value<'_>) -> Option<impl Iterator<Item = Value<'a>> + use<'a>> {
        let (text, array) = self.open(array.text()?).filter(|(_, root)| root.field.kind == Kind::Array)?;
        Some(members(array.inside).map(|element| {
            let spelling = || str::from_utf8(text.at(element.field.value)).unwrap_or_default();
            Value::unpack(tag_of(element.field.kind), || 0, spelling)
        }))
    }
}

impl Clone for Documents {
    fn clone(&self) -> Self {
        Self::new(self.backend)
    }
}
