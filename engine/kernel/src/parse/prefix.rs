//! What tools put before each line of a program's output. Each reader adds the prefix's fields, and gives the rest of
//! the line.

use super::reader::Reader;
use crate::buffer::{Buffer, Span};
use crate::level::Level;
use crate::tape::{Field, Kind};
use crate::time;
use alloc::vec::Vec;

/// The key of a time that stands before a record. It is none of the keys under which records have their own.
pub const TIME_KEY: &str = "prefix_time";

/// Reads `[pod/web-1/app] ` of kubectl, or `web-1  | ` of Docker Compose. Nothing else starts like these.
#[inline]
pub fn of_container(text: &mut Buffer, line: Span, tape: &mut Vec<Field>) -> Option<Span> {
    let mut reader = Reader::new(text, line, tape);
    reader.optional(|reader| {
        if reader.skip(b"[pod/").is_some() {
            return kubectl(reader);
        }
        let name = compose(reader)?;
        let name = reader.text.at(name);
        let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        matches!(name[..name.len() - digits], [.., b'-' | b'_'] if digits > 0).then_some(())
    })?;
    Some(reader.rest)
}

fn kubectl(reader: &mut Reader<'_>) -> Option<()> {
    for (key, end) in [("pod", &b"/"[..]), ("container", b"] ")] {
        let name = reader.take_while(is_kubernetes_name);
        reader.skip(end)?;
        reader.add_text(key, name);
    }
    Some(())
}

#[inline]
fn compose(reader: &mut Reader<'_>) -> Option<Span> {
    reader.peek().first().filter(|byte| byte.is_ascii_alphabetic())?;
    let name = reader.take_until(b" ");
    let padding = reader.take_while(|byte| byte == b' ');
    reader.skip(b"|").filter(|()| !padding.is_empty() && Level::parse(reader.text.at(name)).is_none())?;
    reader.text.at(name).iter().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte)).then_some(())?;
    reader.skip(b" ");
    reader.add("container", name, Kind::Text);
    Some(name)
}

fn is_kubernetes_name(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit() || b".-".contains(&byte)
}

/// How much a prefix looks like the start of a sentence, and so how sure the caller must be that a record follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// A time, or a container's name and a bar.
    Little,
    /// Two or three names, as stern writes them.
    Some,
    /// Any one word with a colon, or in brackets.
    Much,
}

/// Reads a time, a name, or both in either order. Text may well start like these.
pub fn doubtful(text: &mut Buffer, line: Span, tape: &mut Vec<Field>) -> Option<(Span, Doubt)> {
    let mut reader = Reader::new(text, line, tape);
    let time_first = reader.optional(stamp);
    let named = reader.optional(|reader| compose(reader).map(|_| Doubt::Little));
    let named = named.or_else(|| reader.optional(stern)).or_else(|| reader.optional(tag));
    let timed = time_first.or_else(|| named.and_then(|_| reader.optional(stamp)));
    Some((reader.rest, named.max(timed)?))
}

fn stamp(reader: &mut Reader<'_>) -> Option<Doubt> {
    let is_bracketed = reader.skip(b"[").is_some();
    let stamp = reader.take(time::prefix(reader.peek())?.1);
    if is_bracketed {
        reader.skip(b"]")?;
    }
    reader.skip(b":");
    (!reader.take_while(|byte| byte == b' ' || byte == b'\t').is_empty()).then_some(())?;
    reader.add(TIME_KEY, stamp, Kind::Text);
    Some(Doubt::Little)
}

/// Reads `pod container `, with a namespace before them if there is one.
fn stern(reader: &mut Reader<'_>) -> Option<Doubt> {
    // Controllers end the name of each pod with a dash and a number or a hash. The pod is the first or the second word.
    let mut ahead = Reader::new(reader.text, reader.rest, reader.tape);
    ahead.take_until(b" -");
    if ahead.skip(b" ").is_some() {
        ahead.take_until(b" -");
    }
    ahead.skip(b"-")?;
    let mut name = || {
        reader.optional(|reader| {
            let name = reader.take_while(is_kubernetes_name);
            let is_name = reader.text.at(name).first().is_some_and(u8::is_ascii_lowercase);
            reader.skip(b" ").filter(|()| is_name).map(|()| name)
        })
    };
    let (namespace, pod, container) = match (name()?, name()?, name()) {
        (first, second, None) => (None, first, second),
        (first, second, Some(third)) => (Some(first), second, third),
    };
    reader.text.at(pod).contains(&b'-').then_some(())?;
    namespace.into_iter().for_each(|namespace| reader.add("namespace", namespace, Kind::Text));
    reader.add("pod", pod, Kind::Text);
    reader.add("container", container, Kind::Text);
    Some(Doubt::Some)
}

/// Reads `[name] `, `name: `, or pm2's `0|name  | `.
fn tag(reader: &mut Reader<'_>) -> Option<Doubt> {
    let word = reader.take_until(b" {\"=");
    reader.take_while(|byte| byte == b' ');
    let name = match reader.text.at(word) {
        [b'[', _, .., b']'] => word.part(1..word.len() - 1),
        [_, .., b':'] => word.part(0..word.len() - 1),
        [_, ..] => reader.skip(b"| ").map(|()| word)?,
        [] => return None,
    };
    Level::parse(reader.text.at(name)).is_none().then(|| reader.add("prefix", name, Kind::Text))?;
    Some(Doubt::Much)
}
