//! Finding the time of a JSON line without parsing the line, to pass quickly over what is outside a time window.

use memchr::memmem::Finder;
use std::ops::Range;

pub(super) struct Glance {
    /// Each time key in its quotes, best first.
    keys: Vec<Finder<'static>>,
}

impl Glance {
    pub(super) fn new(time_keys: &[&str]) -> Self {
        Self { keys: time_keys.iter().map(|key| Finder::new(&format!("\"{key}\"")).into_owned()).collect() }
    }

    /// Where the value of the object's best time key is, if the object is valid. `None` if that takes a parser to tell.
    #[inline]
    pub(super) fn time_value(&self, object: &[u8]) -> Option<Range<usize>> {
        let (key_start, key) = self.keys.iter().find_map(|key| {
            let is_first = object.get(1..)?.starts_with(key.needle());
            Some((if is_first { 1 } else { key.find(object)? }, key.needle()))
        })?;
        let before = &object[1..key_start];
        let is_outermost =
            before.is_empty() || (before.trim_ascii_end().ends_with(b",") && memchr::memchr(b'{', before).is_none());
        let value = object[key_start + key.len()..].strip_prefix(b":").filter(|_| is_outermost)?.trim_ascii_start();
        let start = object.len() - value.len();
        match value {
            [b'"', text @ ..] => Some(start + 1..start + 1 + memchr::memchr(b'"', text)?),
            _ => Some(start..start + value.iter().position(|byte| b",} ".contains(byte))?),
        }
    }
}
