//! `--histogram`: how many records of each level there are over time.

use super::Tally;
use super::rows::{Cell, Row};
use super::screen::{Piece, Screen, counted, grouped, span};
use crate::base::clock::{MILLISECOND, SECOND, nanoseconds};
use crate::base::error::Error;
use crate::output::kind::Needs;
use crate::output::layouts::painter::level_style;
use crate::record::parser::Depth;
use crate::record::times::timestamp;
use crate::record::view::View;
use anstyle::Style;
use jiff::tz::{Offset, TimeZone};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::level::Level;
use lograil_kernel::time::{DAY, MINUTE};
use std::collections::BTreeMap;
use std::time::Duration;

const HOUR: i64 = 60 * MINUTE;
/// The interval is known only at the end, so records are counted in slots that are far finer. Each size here is a
/// multiple of the one before. Every zone is a multiple of 15 minutes from UTC.
const SLOT_SIZES: [i64; 6] = [MILLISECOND, 100 * MILLISECOND, SECOND, MINUTE, 15 * MINUTE, DAY];
const MOST_SLOTS: usize = 50_000;
/// The most bars that an interval of the user's may come to.
const MOST_BARS: usize = 200_000;
/// Each of these is a unit, and the multiples of it that make round intervals.
const ROUND_INTERVALS: [(i64, &[i64]); 5] = [
    (MILLISECOND, &[100, 200, 500]),
    (SECOND, &[1, 2, 5, 10, 15, 30]),
    (MINUTE, &[1, 2, 5, 10, 15, 30]),
    (HOUR, &[1, 2, 3, 6, 12]),
    (DAY, &[1, 2, 7, 14, 30, 90, 365, 3650, 36_500]),
];
/// The title, the legend, and a line for the prompt.
const OTHER_LINES: usize = 4;

/// There is a count for each level, and then one for the records that have none.
type Counts = [u64; Level::ALL.len() + 1];
const NO_LEVEL: usize = Level::ALL.len();
/// A bar's parts from left to right, each with a shade that tells it from the others without colour.
const PARTS: [(Option<Level>, &str); 7] = [
    (Some(Level::Fatal), "█"),
    (Some(Level::Error), "█"),
    (Some(Level::Warn), "▓"),
    (Some(Level::Info), "▒"),
    (Some(Level::Debug), "░"),
    (Some(Level::Trace), "░"),
    (None, "░"),
];

fn place_of(level: Option<Level>) -> usize {
    level.map_or(NO_LEVEL, |level| level as usize)
}

fn add_to(sum: &mut Counts, more: &Counts) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

#[derive(Clone)]
pub(super) struct Histogram {
    /// It is set if the user has chosen it. The slots then stay as they are.
    interval: Option<i64>,
    slot_size: i64,
    /// Each is known by its start, in units of their size.
    slots: BTreeMap<i64, Counts>,
}

impl Histogram {
    pub(super) fn new(interval: Option<Duration>) -> Result<Self, Error> {
        let interval = interval.map(nanoseconds);
        if interval.is_some_and(|interval| interval == 0 || interval % MILLISECOND != 0) {
            return Err(Error::invalid("histogram", "the interval must be one or more whole milliseconds"));
        }
        let greatest_divisor = |(mut one, mut other): (i64, i64)| {
            while other > 0 {
                (one, other) = (other, one % other);
            }
            one
        };
        let slot_size = interval.map_or(SLOT_SIZES[0], |interval| greatest_divisor((interval, 15 * MINUTE)));
        Ok(Self { interval, slot_size, slots: BTreeMap::new() })
    }

    /// The counts of the slot that `time` is in. There are none once an interval of the user's has too many bars.
    #[inline]
    fn slot(&mut self, time: i64) -> Option<&mut Counts> {
        let key = time.div_euclid(self.slot_size);
        if self.slots.last_key_value().is_some_and(|(last, _)| *last == key) {
            return self.slots.last_entry().map(|last| last.into_mut());
        }
        let is_full = self.slots.len() >= if self.interval.is_some() { 5 * MOST_BARS } else { MOST_SLOTS };
        if is_full && !self.slots.contains_key(&key) {
            if self.interval.is_some() {
                return None;
            }
            if let Some(&size) = SLOT_SIZES.iter().find(|&&size| size > self.slot_size) {
                self.widen_slots(size);
                return self.slot(time);
            }
        }
        Some(self.slots.entry(key).or_default())
    }

    fn widen_slots(&mut self, size: i64) {
        let factor = size / std::mem::replace(&mut self.slot_size, size);
        for (key, counts) in std::mem::take(&mut self.slots) {
            add_to(self.slots.entry(key.div_euclid(factor)).or_default(), &counts);
        }
    }

    /// The interval, and each bar with its start, the empty ones too.
    fn bars(&self, screen: &Screen) -> Result<(i64, Vec<(i64, Counts)>), Error> {
        let starts = || self.slots.keys().map(|key| key.saturating_mul(self.slot_size));
        let (Some(first), Some(last)) = (starts().next(), starts().next_back()) else {
            return Ok((SECOND, Vec::new()));
        };
        let grid = |interval| Grid { interval, zone: &screen.zone, lead: lead_at(&screen.zone, first) };
        let count = |interval| grid(interval).index(last).abs_diff(grid(interval).index(first)) as usize + 1;
        let round =
            ROUND_INTERVALS.iter().flat_map(|(unit, multiples)| multiples.iter().map(move |multiple| unit * multiple));
        let fits = |&interval: &i64| {
            interval % self.slot_size == 0 && count(interval) <= screen.rows().max(2 * OTHER_LINES) - OTHER_LINES
        };
        let interval = self.interval.or(round.clone().find(fits)).or(round.max()).unwrap_or(DAY);
        if count(interval) > MOST_BARS || self.slots.len() >= 5 * MOST_BARS {
            let reason = format!(
                "{} is too fine an interval for {} of records",
                span(interval),
                span(last.saturating_sub(first))
            );
            return Err(Error::invalid("histogram", reason));
        }
        let (grid, start) = (grid(interval), grid(interval).index(first));
        let mut bars: Vec<_> =
            (start..).take(count(interval)).map(|index| (grid.start(index), Counts::default())).collect();
        for (time, counts) in starts().zip(self.slots.values()) {
            let index = (grid.index(time) - start).clamp(0, bars.len() as i64 - 1);
            add_to(&mut bars[index as usize].1, counts);
        }
        Ok((interval, bars))
    }
}

/// Divides time into intervals that start at round times of the zone.
struct Grid<'a> {
    interval: i64,
    zone: &'a TimeZone,
    /// How far the zone is ahead of UTC at the first record. Only whole days follow a change of the clocks.
    lead: i64,
}

fn lead_at(zone: &TimeZone, time: i64) -> i64 {
    i64::from(zone.to_offset(timestamp(time)).seconds()) * SECOND
}

impl Grid<'_> {
    fn index(&self, time: i64) -> i64 {
        let lead = if self.interval % DAY == 0 { lead_at(self.zone, time) } else { self.lead };
        time.saturating_add(lead).div_euclid(self.interval)
    }

    fn start(&self, index: i64) -> i64 {
        let local = index.saturating_mul(self.interval);
        let midnight =
            || self.zone.to_timestamp(Offset::UTC.to_datetime(timestamp(local))).ok()?.as_nanosecond().try_into().ok();
        (self.interval % DAY == 0).then(midnight).flatten().unwrap_or(local.saturating_sub(self.lead))
    }
}

impl Tally for Histogram {
    fn needs(&self) -> Needs {
        Needs { own_times: true, ..super::needs(Depth::Meaning) }
    }

    fn add(&mut self, view: &View<'_>, wall: i64) {
        if let Some(counts) = self.slot(view.row.time.unwrap_or(wall)) {
            counts[place_of(view.row.level)] += 1;
        }
    }

    fn merge(&mut self, other: &Self) {
        self.widen_slots(self.slot_size.max(other.slot_size));
        for (key, more) in &other.slots {
            self.slot(key.saturating_mul(other.slot_size)).into_iter().for_each(|counts| add_to(counts, more));
        }
    }

    fn rows(&self, screen: &Screen) -> Result<Vec<Row>, Error> {
        let row = |(start, counts): (i64, Counts)| {
            let names = Level::ALL.map(Level::name).into_iter().chain(["none"]);
            let head = [("time", Cell::time(Some(start))), ("count", Cell::count(counts.iter().sum()))];
            head.into_iter().chain(names.zip(counts.map(Cell::count))).collect()
        };
        Ok(self.bars(screen)?.1.into_iter().map(row).collect())
    }

    fn draw(&self, screen: &Screen, out: &mut Buffer) -> Result<(), Error> {
        let ((interval, bars), mut totals) = (self.bars(screen)?, Counts::default());
        bars.iter().for_each(|(_, counts)| add_to(&mut totals, counts));
        let records = Piece::text(counted(totals.iter().sum(), "record")).styled(Style::new().bold());
        let (Some(&(first, _)), Some(&(last, _))) = (bars.first(), bars.last()) else {
            screen.line(out, [records]);
            return Ok(());
        };
        let is_one_day = interval < DAY && screen.time(first, "%F") == screen.time(last, "%F");
        let day = if is_one_day { screen.time(first, " on %F") } else { String::new() };
        screen.line(out, [records, Piece::text(format!("{day}, a bar for each {}", span(interval)))]);
        let clock = [(DAY, ""), (MINUTE, "%R"), (SECOND, "%T")].into_iter().find(|(unit, _)| interval % unit == 0);
        let format = format!("{} {}", if is_one_day { "" } else { "%F" }, clock.map_or("%T%.3f", |(_, format)| format));
        let longest = bars.iter().map(|(_, counts)| counts.iter().sum()).max().unwrap_or(0);
        let digits = grouped(longest).len();
        let room =
            screen.columns().saturating_sub(screen.time(first, format.trim()).len() + digits + 4).max(PARTS.len());
        let style = |level: Option<Level>| level.map_or(Style::new(), |level| level_style(level.min(Level::Error)));
        for (start, counts) in &bars {
            let time = Piece::text(screen.time(*start, format.trim())).styled(Style::new().dimmed());
            let count = Piece::number(format!("  {:>digits$} ", grouped(counts.iter().sum())));
            let parts = PARTS.iter().zip(part_lengths(counts, longest, room));
            let parts = parts.map(|((level, shade), len)| Piece::text(shade.repeat(len)).styled(style(*level)));
            screen.line(out, [time, count].into_iter().chain(parts));
        }
        let legend = PARTS.iter().filter(|(level, _)| totals[place_of(*level)] > 0).map(|&(level, shade)| {
            let text = format!(" {} {}", level.map_or("no level", Level::name), grouped(totals[place_of(level)]));
            [Piece::text(shade).styled(style(level)), Piece::number(text)]
        });
        screen.legend(out, legend);
        Ok(())
    }
}

/// How long each of [`PARTS`] is in a bar, if one of `longest` records fills the `room`. A single error must show among
/// thousands of other records, so each part that has any gets a cell, and the longest part pays for that.
fn part_lengths(counts: &Counts, longest: u64, room: usize) -> [usize; PARTS.len()] {
    let scaled = |count: u64| (u128::from(count) * room as u128).div_ceil(u128::from(longest.max(1))) as usize;
    let mut lengths = PARTS.map(|(level, _)| scaled(counts[place_of(level)]));
    while lengths.iter().sum::<usize>() > scaled(counts.iter().sum())
        && let Some(longest_part) = lengths.iter_mut().max().filter(|len| **len > 1)
    {
        *longest_part -= 1;
    }
    lengths
}
