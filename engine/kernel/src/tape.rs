//! A record's fields as a flat list of spans. Every parser fills this form and every encoder reads it.

use crate::buffer::{Buffer, Span};
use crate::level::Level;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    False,
    True,
    /// A JSON number with no fraction or exponent, of any size.
    Integer,
    Decimal,
    /// UTF-8 with its escapes resolved.
    Text,
    Object,
    Array,
}

/// What a field means to the record that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Attribute,
    Time,
    Level,
    Message,
    TraceId,
    SpanId,
    /// An earlier field has the same key.
    Shadowed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// It is empty for an array's element.
    pub key: Span,
    pub value: Span,
    /// How many of the fields after this one are inside it.
    pub descendants: u32,
    pub kind: Kind,
    pub role: Role,
}

impl Field {
    #[inline]
    pub const fn new(key: Span, value: Span, kind: Kind) -> Self {
        Self { key, value, descendants: 0, kind, role: Role::Attribute }
    }
}

/// A field and everything inside it.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub field: &'a Field,
    pub inside: &'a [Field],
}

/// The outermost fields of `tape`, without the shadowed ones.
#[inline]
pub fn members(mut tape: &[Field]) -> impl Iterator<Item = Member<'_>> {
    core::iter::from_fn(move || {
        loop {
            let (field, rest) = tape.split_first()?;
            let (inside, rest) = rest.split_at_checked(field.descendants as usize)?;
            tape = rest;
            if field.role != Role::Shadowed {
                return Some(Member { field, inside });
            }
        }
    })
}

/// The outermost field of `tape` with this key.
pub fn member<'a>(text: &Buffer, tape: &'a [Field], key: &[u8]) -> Option<Member<'a>> {
    members(tape).find(|member| text.at(member.field.key) == key)
}

/// The field that has this role, at any depth.
#[inline]
pub fn with_role(tape: &[Field], role: Role) -> Option<Member<'_>> {
    members(&tape[tape.iter().position(|field| field.role == role)?..]).next()
}

/// Which output of a container a record came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn name(self) -> &'static str {
        ["stdout", "stderr"][self as usize]
    }
}

/// One parsed record, as encoders see it.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub text: &'a Buffer,
    pub fields: &'a [Field],
    /// Nanoseconds since the Unix epoch, from the log itself.
    pub time: Option<i64>,
    pub level: Option<Level>,
    pub stream: Option<Stream>,
}
