//! The common and combined access logs of web servers.

use super::REDACTED;
use super::reader::Reader;
use crate::buffer::{Buffer, Span};
use crate::tape::{Field, Kind};
use alloc::vec::Vec;

/// How far into a line its time may start. A list of proxies and a user's name come before it.
const LONGEST_HEAD: usize = 512;

/// Reads `client ident user [time] "request" status bytes "referer" "agent"`. Gives the rest of the line.
pub fn parse(text: &mut Buffer, line: Span, tape: &mut Vec<Field>) -> Option<Span> {
    let mut reader = Reader::new(text, line, tape);
    let head = reader.take(head_len(reader.text, line)?);
    add_head(&mut reader, head)?;
    reader.bracketed_timestamp()?;
    let request = reader.quoted()?;
    reader.add_request(request);
    let status = reader.word().filter(|&status| status.len() == 3 || reader.text.at(status) == REDACTED)?;
    reader.add_number("status", status)?;
    let bytes = reader.word()?;
    reader.add_number("bytes", bytes)?;
    if let Some(referer) = reader.quoted() {
        reader.add_text("referer", referer);
    }
    if let Some(agent) = reader.quoted() {
        reader.add_text("agent", agent);
        // The format that nginx is installed with has this after the combined one.
        if let Some(proxies) =
            reader.optional(|reader| reader.quoted().filter(|&list| is_addresses(reader.text.at(list))))
        {
            reader.add_text("forwarded_for", proxies);
        }
    }
    Some(reader.rest)
}

/// The length of what stands before the time. Django's server writes nothing there.
#[inline(always)]
fn head_len(text: &Buffer, line: Span) -> Option<usize> {
    let start = line.part(0..line.len().min(LONGEST_HEAD));
    let bracket = Some(text.len_before(start, b"[")).filter(|&len| len < start.len())?;
    matches!(text.at(line)[..bracket], [] | [.., b' ']).then_some(bracket)
}

/// Reads `client ident user `, with a virtual host before it if there is one.
#[inline(always)]
fn add_head(reader: &mut Reader<'_>, head: Span) -> Option<()> {
    if head.is_empty() {
        return Some(());
    }
    // Most lines with a bracket are of no access log, and few of them have a quote right after it closes.
    let time_len = reader.text.len_before(reader.rest, b"]");
    reader.peek()[time_len..].strip_prefix(b"] \"")?;
    let mut words = Reader::new(reader.text, head, reader.tape);
    let mut client = address_list(&mut words)?;
    let mut ident = words.word()?;
    if ident.len() > 1 && is_addresses(words.text.at(ident)) {
        words.add("vhost", client, Kind::Text);
        words.rest.start = ident.start;
        client = address_list(&mut words)?;
        ident = words.word()?;
    }
    // Anything may be a user's name, but a sentence before a time in brackets has no dash in this place.
    let user = words.rest.part(0..words.rest.len().checked_sub(1)?);
    if words.text.at(ident) != b"-" && !is_addresses(words.text.at(client)) {
        return None;
    }
    words.add_text("client", client);
    words.add_text("ident", ident);
    if words.text.at(user) != b"\"\"" {
        words.add_text("user", user);
    }
    Some(())
}

/// Takes one address, or several with commas between them, as a server behind proxies logs them.
#[inline(always)]
fn address_list(words: &mut Reader<'_>) -> Option<Span> {
    let mut list = words.word()?;
    while words.text.at(list).ends_with(b",") {
        list.end = words.word()?.end;
    }
    Some(list)
}

fn is_addresses(text: &[u8]) -> bool {
    text.starts_with(REDACTED)
        || (text.iter().any(|byte| b".:".contains(byte))
            && text.iter().all(|byte| byte.is_ascii_hexdigit() || b".:, ".contains(byte)))
}
