//! Loki's reply to a push, and which entries it refuses for their times.

use super::streams::{entries, time_of};
use super::{MAX_AGE, MAX_AHEAD};
use crate::base::clock::{SECOND, unix_nanoseconds};
use crate::output::http_endpoint::Reply;
use crate::output::verdict::{Item, Reason, Verdict};
use std::time::SystemTime;

/// Ingestion is blocked for the tenant, and the records were dropped.
const BLOCKED: u16 = 260;

pub(super) fn judge(reply: &Reply<'_>) -> Verdict {
    match reply.status.as_u16() {
        BLOCKED => reply.failure(&reply.body),
        200..300 if reply.body.trim_ascii().is_empty() => Verdict::Delivered,
        200..300 => reply.foreign("Loki's empty one"),
        400 => untimely_entries(reply).unwrap_or_else(|| reply.failure(&reply.body)),
        _ => reply.failure(&reply.body),
    }
}

/// If the reply is about times, finds the entries that it means. A backlog may hold millions of them, which is too many
/// to find by halving.
fn untimely_entries(reply: &Reply<'_>) -> Option<Verdict> {
    let (message, now) = (String::from_utf8_lossy(&reply.body), unix_nanoseconds(SystemTime::now()));
    let oldest_acceptable = times_after(&message, "oldest acceptable timestamp is: ").max();
    let sent: Vec<_> = entries(reply.request.plain).map(|(labels, entry)| (labels, time_of(entry))).collect();
    let acceptable = if message.contains("timestamp too old") {
        oldest_acceptable.unwrap_or(now - MAX_AGE)..i64::MAX
    } else if message.contains("timestamp too new") {
        // Loki names an entry's time to the second, and an earlier one in that second may have passed.
        let named = times_after(&message, "timestamp too new: ").min();
        i64::MIN..named.map_or(now + MAX_AHEAD, |named| named.saturating_add(SECOND))
    } else if message.contains("too far behind") || message.contains("out of order") {
        // That limit holds for one stream alone.
        let is_one_stream = sent.iter().all(|(labels, _)| *labels == sent[0].0);
        oldest_acceptable.filter(|_| is_one_stream).unwrap_or(i64::MIN)..i64::MAX
    } else {
        return None;
    };
    let server_message = reply.remote.quote(message.lines().next().unwrap_or_default());
    let reason = Reason { summary: format!("HTTP {} for an entry's time", reply.status), server_message };
    let is_at_fault = |time: &i64| sent.len() == 1 || !acceptable.contains(time);
    // Loki has stored the others, unless they have a fault that it did not name. Sending them again tells, and
    // stores nothing twice.
    let judge = |(_, time): &(_, i64)| if is_at_fault(time) { Item::Rejected(reason.clone()) } else { Item::Unjudged };
    sent.iter().any(|(_, time)| is_at_fault(time)).then(|| Verdict::Itemised(sent.iter().map(judge).collect()))
}

/// The RFC 3339 times that follow `words` in a message.
fn times_after<'a>(message: &'a str, words: &'a str) -> impl Iterator<Item = i64> + 'a {
    message.split(words).skip(1).filter_map(|rest| {
        let stamp = rest.split(|character: char| !character.is_ascii_alphanumeric() && !"+-:.".contains(character));
        stamp.into_iter().next()?.parse::<jiff::Timestamp>().ok()?.as_nanosecond().try_into().ok()
    })
}
