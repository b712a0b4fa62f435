//! Writing a record's fields under other keys, where its own would clash.

use super::json;
use hashbrown::HashSet;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use lograil_kernel::tape::{Field, Kind, Member, Role, members};
use std::borrow::Cow;

/// Added to a key whose own name is taken.
const DISPLACED: &[u8] = b"_original";

/// What becomes of the dots in keys, which Elasticsearch takes for nesting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dots {
    Kept,
    /// Each becomes an underscore.
    Replaced,
}

/// Writes a document whose keys or types have to change. A new key that is taken gets a number.
#[derive(Clone, Copy)]
pub(crate) struct Renaming<'a> {
    pub(crate) text: &'a Buffer,
    pub(crate) dots: Dots,
    /// Tells the outermost keys that a record may not have.
    pub(crate) is_reserved: &'a dyn Fn(&[u8]) -> bool,
    /// For a syslog message, its time in RFC 3339. The first document fixes each field's type, so `timestamp` must
    /// always be a date, however the sender wrote it, and `pid` always a string, since some are no numbers.
    pub(crate) syslog_time: Option<&'a Buffer>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nesting {
    Outermost,
    Inner,
}

impl Renaming<'_> {
    pub(crate) fn write(&self, out: &mut Buffer, fields: &[Field]) {
        self.object(out, fields, Nesting::Outermost);
    }

    fn object(&self, out: &mut Buffer, fields: &[Field], nesting: Nesting) {
        let is_outermost = nesting == Nesting::Outermost;
        let mut taken: Option<HashSet<Cow<'_, [u8]>>> = None;
        let mut number = 0;
        let syslog_time = self.syslog_time.filter(|_| is_outermost);
        out.extend(b"{}");
        for member in members(fields) {
            let key = self.text.at(member.field.key);
            let renamed = match key {
                json::TIME_KEY if is_outermost && (self.is_reserved)(key) && member.field.role == Role::Time => {
                    continue;
                }
                b"timestamp" if syslog_time.is_some() && member.field.role != Role::Time => {
                    Some([key, DISPLACED].concat())
                }
                _ if is_outermost && (self.is_reserved)(key) => Some([&without_dots(key), DISPLACED].concat()),
                _ if self.dots == Dots::Replaced && key.contains(&b'.') => Some(without_dots(key)),
                _ => None,
            };
            json::reopen(out);
            if let Some(mut name) = renamed {
                let taken = taken.get_or_insert_with(|| {
                    let keys = members(fields).map(|member| self.text.at(member.field.key));
                    keys.chain([json::META_KEY]).map(Cow::Borrowed).collect()
                });
                let len = name.len();
                // No number is tried twice, so many equal names don't take quadratic time.
                number = taken.len().max(number);
                while taken.contains(&name[..]) {
                    name.truncate(len);
                    name.extend(format!("_{number}").bytes());
                    number += 1;
                }
                write::string(out, &name);
                taken.insert(name.into());
            } else {
                write::string(out, key);
            }
            out.push(b':');
            match (key, syslog_time) {
                (b"timestamp", Some(time)) if member.field.role == Role::Time => out.extend(time),
                (b"pid", Some(_)) => write::string(out, self.text.at(member.field.value)),
                _ => self.value(out, member),
            }
            out.push(b'}');
        }
    }

    fn value(&self, out: &mut Buffer, member: Member<'_>) {
        match member.field.kind {
            Kind::Object if self.dots == Dots::Replaced => self.object(out, member.inside, Nesting::Inner),
            Kind::Array if self.dots == Dots::Replaced && !member.inside.is_empty() => {
                for (index, element) in members(member.inside).enumerate() {
                    out.push(if index == 0 { b'[' } else { b',' });
                    self.value(out, element);
                }
                out.push(b']');
            }
            _ => write::value(out, self.text, member),
        }
    }
}

fn without_dots(key: &[u8]) -> Vec<u8> {
    key.iter().map(|&byte| if byte == b'.' { b'_' } else { byte }).collect()
}
