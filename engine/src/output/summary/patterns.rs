//! `--patterns`: messages grouped into templates. Scanners count each mask, and [`templates`] merges those at the end.

use super::masks::{Masks, Messages};
use super::rows::{Cell, Row};
use super::screen::{Piece, Screen, grouped};
use super::{Tally, templates};
use crate::base::error::Error;
use crate::config::Format;
use crate::output::kind::Needs;
use crate::output::layouts::painter::level_style;
use crate::record::parser::Depth;
use crate::record::view::View;
use anstyle::AnsiColor;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::level::Level;
use lograil_kernel::mask::{mask, push_route};
use lograil_kernel::parse::colour;
use lograil_kernel::tape::{Kind, Role, member, with_role};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A template with no more masks than this may stand for a few states, such as `paid` and `refused`. Then a new one of
/// them is news, where a new name among many is none.
const MOST_STATES: usize = 8;

#[derive(Clone)]
pub(super) struct Patterns {
    new_since: Option<i64>,
    masks: Masks,
    mask: Vec<u8>,
    stripped: Vec<u8>,
}

type Pattern = (Vec<u8>, Messages);

/// The sum of the messages of each different mask.
fn summed<'a>(masks: impl IntoIterator<Item = (&'a [u8], &'a Messages)>) -> BTreeMap<&'a [u8], Messages> {
    let mut sums = BTreeMap::<_, Messages>::new();
    masks.into_iter().for_each(|(mask, messages)| sums.entry(mask).or_default().merge(messages));
    sums
}

impl Patterns {
    pub(super) fn new(new_since: Option<i64>) -> Self {
        Self { new_since, masks: Masks::default(), mask: Vec::new(), stripped: Vec::new() }
    }

    /// Each template with its masks.
    fn templates(&self) -> BTreeMap<Vec<u8>, Vec<(&[u8], &Messages)>> {
        // `order <*> failed` must not disappear among `order <*> paid` and `order <*> sent`.
        let (requests, others): (Vec<_>, Vec<_>) = self.masks.iter().partition(|(_, messages)| messages.is_request);
        let (loud, calm): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|(_, messages)| messages.level >= Some(Level::Warn));
        let mut found = BTreeMap::<_, Vec<_>>::new();
        requests.into_iter().for_each(|request| found.entry(request.0.to_vec()).or_default().push(request));
        for group in [loud, calm] {
            let masks: Vec<&[u8]> = group.iter().map(|(mask, _)| *mask).collect();
            templates::of(&masks)
                .into_iter()
                .zip(group)
                .for_each(|(template, mask)| found.entry(template).or_default().push(mask));
        }
        found
    }

    /// The patterns to show, the most frequent first, and the sum of all messages.
    fn found(&self) -> (Vec<Pattern>, Messages) {
        let (mut found, mut all) = (Vec::new(), Messages::default());
        self.masks.iter().for_each(|(_, messages)| all.merge(messages));
        let length =
            all.timeline.range.zip(self.new_since).map_or(0, |((_, last), since)| last.saturating_sub(since).max(0));
        let is_new = |messages: &Messages| messages.ages.is_new(&all.ages, length);
        for (template, masks) in self.templates() {
            let mut sum = Messages::default();
            masks.iter().for_each(|(_, messages)| sum.merge(messages));
            if self.new_since.is_none() || is_new(&sum) {
                found.push((template, sum));
            } else if masks.len() <= MOST_STATES {
                let news = summed(masks).into_iter().filter(|(_, messages)| is_new(messages));
                found.extend(news.map(|(mask, messages)| (mask.to_vec(), messages)));
            }
        }
        found.sort_by_key(|(_, messages)| Reverse(messages.count));
        (found, all)
    }

    /// What a person must know to read the result rightly.
    fn remarks(&self, found: &[Pattern], all: &Messages) -> impl Iterator<Item = &'static str> {
        let of_result = match () {
            () if all.count == 0 => Some("There are no records."),
            () if self.new_since.is_none() => None,
            () if all.ages.recent() == 0 => Some("No record is from that time or later."),
            () if all.ages.before() == 0 => Some("No record is from before that time, so all of these count as new."),
            () => found.is_empty().then_some("No pattern is new, or has jumped."),
        };
        let has_cut = found.iter().any(|(_, messages)| messages.is_cut);
        of_result.into_iter().chain(has_cut.then_some("… marks a pattern that was cut, since there were too many."))
    }
}

/// Writes the method, the route and the status of an access log's record. The mask of its line would have lost the last
/// two, and kept the client's browser.
fn mask_request(View { row, parsed, .. }: &View<'_>, out: &mut Vec<u8>) -> Option<()> {
    parsed.format.filter(|format| matches!(format, Format::Access | Format::Haproxy | Format::Envoy))?;
    let [method, path, status] = ["method", "path", "status"]
        .map(|key| member(row.text, row.fields, key.as_bytes()).map(|found| row.text.at(found.field.value)));
    method?.clone_into(out);
    out.push(b' ');
    push_route(path?, out);
    out.push(b' ');
    out.extend_from_slice(status?);
    Some(())
}

/// Spells a size with three digits at most.
fn size(bytes: u64) -> String {
    let units = ["B", "kB", "MB", "GB", "TB"]
        .into_iter()
        .zip(0..)
        .map(|(unit, power)| (unit, bytes as f64 / 1000_f64.powi(power)));
    let (unit, amount) = units.reduce(|best, next| if best.1 < 999.5 { best } else { next }).unwrap_or(("B", 0.0));
    format!("{amount:.*} {unit}", usize::from(amount < 9.95 && unit != "B"))
}

impl Tally for Patterns {
    fn needs(&self) -> Needs {
        Needs { own_times: self.new_since.is_some(), ..super::needs(Depth::Meaning) }
    }

    fn add(&mut self, view @ View { row, record, .. }: &View<'_>, wall: i64) {
        let message = with_role(row.fields, Role::Message).filter(|message| message.field.kind == Kind::Text);
        let span = message.map_or(record.text, |message| message.field.value);
        let written = row.text.at(span);
        let is_request = mask_request(view, &mut self.mask).is_some();
        if !is_request {
            let stripped =
                row.text.has_any(span, &[colour::ESCAPE]).then(|| colour::strip_into(written, &mut self.stripped));
            mask(stripped.flatten().unwrap_or(written), &mut self.mask);
        }
        self.masks.add(&mut self.mask, written, |messages| {
            messages.is_request |= is_request;
            messages.bytes += record.text.len() as u64 + 1;
            messages.level = messages.level.max(row.level);
            if let Some(since) = self.new_since {
                messages.ages.add(since.saturating_sub(row.time.unwrap_or(wall)));
            }
            if let Some(time) = row.time {
                messages.timeline.cover(time, time);
                messages.timeline.count(time, 1);
            }
        });
    }

    fn merge(&mut self, other: &Self) {
        self.masks.merge(&other.masks);
    }

    fn rows(&self, _: &Screen) -> Result<Vec<Row>, Error> {
        let row = |(template, messages): Pattern| {
            let range = messages.timeline.range;
            let mut row = vec![
                ("pattern", Cell::text(spelled(template, &messages))),
                ("count", Cell::count(messages.count)),
                ("bytes", Cell::count(messages.bytes)),
                ("level", messages.level.map_or(Cell::Null, |level| Cell::text(level.name()))),
                ("first", Cell::time(range.map(|(first, _)| first))),
                ("last", Cell::time(range.map(|(_, last)| last))),
                ("example", Cell::text(&messages.example)),
            ];
            row.extend(self.new_since.map(|_| ("before", Cell::count(messages.ages.before()))));
            row
        };
        Ok(self.found().0.into_iter().map(row).collect())
    }

    fn draw(&self, screen: &Screen, out: &mut Buffer) -> Result<(), Error> {
        let (found, all) = self.found();
        let rows = found.iter().map(|(template, messages)| {
            let second = match (self.new_since, messages.ages.before()) {
                (None, _) => size(messages.bytes),
                (Some(_), 0) => "new".to_owned(),
                (Some(_), before) => grouped(before),
            };
            [
                Piece::number(grouped(messages.count)),
                Piece::number(second),
                messages.level.map_or(Piece::default(), |level| Piece::text(level.name()).styled(level_style(level))),
                Piece::text(messages.timeline.sparkline(&all.timeline)).styled(AnsiColor::Cyan.on_default()),
                Piece::text(spelled(template.clone(), messages)),
            ]
        });
        if !found.is_empty() {
            let second = if self.new_since.is_some() { "before" } else { "bytes" };
            screen.table(out, ["count", second, "level", "over time", "pattern"], rows.collect());
        }
        self.remarks(&found, &all).for_each(|remark| screen.line(out, [Piece::text(remark)]));
        Ok(())
    }
}

fn spelled(mut template: Vec<u8>, messages: &Messages) -> Vec<u8> {
    template.extend_from_slice(if messages.is_cut { " …".as_bytes() } else { b"" });
    template
}
