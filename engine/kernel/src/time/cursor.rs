//! The parts that stamps are made of: numbers, names, times of day and zones.

use super::{Abbreviation, MINUTE, NamedZone, SECOND};

const NOON: i64 = 12 * 60 * MINUTE;
const ONE_PM: i64 = 13 * 60 * MINUTE;
/// The nanoseconds in one unit of a fraction with this many digits.
const FRACTION_SCALE: [i64; 10] = [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];

pub(super) struct Cursor<'a> {
    pub(super) text: &'a [u8],
    pub(super) at: usize,
    seconds: Seconds,
}

/// Whether a clock must have seconds. In a line it must, since hours and minutes alone may be a ratio or a port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Seconds {
    Required,
    Optional,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(super) fn new(text: &'a [u8], seconds: Seconds) -> Self {
        Self { text, at: 0, seconds }
    }

    #[inline(always)]
    pub(super) fn byte(&mut self, allowed: &[u8]) -> Option<u8> {
        let byte = *self.text.get(self.at).filter(|byte| allowed.iter().any(|other| other == *byte))?;
        self.at += 1;
        Some(byte)
    }

    #[inline(always)]
    pub(super) fn digits<const COUNT: usize>(&mut self) -> Option<u32> {
        let digits: &[u8; COUNT] = self.text.get(self.at..)?.first_chunk()?;
        if !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        self.at += COUNT;
        Some(digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
    }

    #[inline(always)]
    pub(super) fn one_or_two_digits(&mut self) -> Option<u32> {
        self.digits::<2>().or_else(|| self.digits::<1>())
    }

    /// Reads one of `names`, whole or as its first three letters, in any case. Gives its place among them, from 1.
    #[inline(always)]
    fn name(&mut self, names: &[&str]) -> Option<u32> {
        let rest = &self.text[self.at..];
        let short = rest.first_chunk::<3>()?.map(|letter| letter | 0x20);
        let index = names.iter().position(|name| name.as_bytes()[..3] == short)?;
        let word = &rest[..rest.iter().take_while(|byte| byte.is_ascii_alphabetic()).count()];
        let is_name = word.len() >= 3 && names[index].as_bytes().get(..word.len())?.eq_ignore_ascii_case(word);
        self.at += word.len();
        is_name.then_some(index as u32 + 1)
    }

    pub(super) fn month(&mut self) -> Option<u32> {
        self.name(&[
            "january",
            "february",
            "march",
            "april",
            "may",
            "june",
            "july",
            "august",
            "september",
            "october",
            "november",
            "december",
        ])
    }

    pub(super) fn weekday(&mut self) -> Option<u32> {
        self.name(&["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"])
    }

    /// Passes over what stands between a date and its time, such as a space, `, ` or ` - `.
    #[inline(always)]
    pub(super) fn gap_before_clock(&mut self) -> Option<()> {
        let len = self.text[self.at..].iter().take(3).take_while(|byte| b" \t,-_:".contains(byte)).count();
        self.at += len;
        (len > 0).then_some(())
    }

    /// Runs `read`, and goes back to where it started if that fails.
    #[inline(always)]
    pub(super) fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.at;
        let value = read(self);
        if value.is_none() {
            self.at = start;
        }
        value
    }

    #[inline(always)]
    pub(super) fn fraction(&mut self, marks: &[u8]) -> i64 {
        let nanoseconds = self.optional(|cursor| {
            cursor.byte(marks)?;
            let (mut value, mut count) = (0, 0);
            while let Some(digit) = cursor.digits::<1>() {
                if count < 9 {
                    (value, count) = (value * 10 + i64::from(digit), count + 1);
                }
            }
            (count > 0).then(|| value * FRACTION_SCALE[count])
        });
        nanoseconds.unwrap_or(0)
    }

    #[inline(always)]
    pub(super) fn time_of_day(&mut self) -> Option<i64> {
        let hour = self.one_or_two_digits().filter(|&hour| hour < 24)?;
        self.byte(b":")?;
        let minute = self.digits::<2>().filter(|&minute| minute < 60)?;
        if self.byte(b":").is_none() {
            return (self.seconds == Seconds::Optional).then_some(i64::from(hour * 60 + minute) * MINUTE);
        }
        let second = self.digits::<2>().filter(|&second| second <= 60)?;
        Some(i64::from(hour * 3600 + minute * 60 + second) * SECOND + self.fraction(b".,"))
    }

    /// Reads two digits each for the hour, the minute and the second, with `gap` between them.
    fn whole_seconds(&mut self, gap: &[u8]) -> Option<i64> {
        let hour = self.digits::<2>().filter(|&hour| hour < 24 && self.literal(gap))?;
        let minute = self.digits::<2>().filter(|&minute| minute < 60 && self.literal(gap))?;
        let second = self.digits::<2>().filter(|&second| second <= 60)?;
        Some(i64::from(hour * 3600 + minute * 60 + second) * SECOND)
    }

    /// Reads `150405`, `150405.000` or `150405000`.
    pub(super) fn compact_clock(&mut self) -> Option<i64> {
        let seconds = self.whole_seconds(b"")?;
        let fraction = self.digits::<3>().map_or_else(|| self.fraction(b".,"), |count| i64::from(count) * 1_000_000);
        (!self.text.get(self.at).is_some_and(u8::is_ascii_digit)).then_some(seconds + fraction)
    }

    /// Reads `15.04.05.000000`, as IBM's programs write it.
    pub(super) fn dotted_clock(&mut self) -> Option<i64> {
        let seconds = self.whole_seconds(b".")?;
        self.byte(b".")?;
        Some(seconds + i64::from(self.digits::<6>()?) * 1_000)
    }

    /// A time of day, with its AM or PM if it has one.
    #[inline(always)]
    pub(super) fn clock(&mut self) -> Option<i64> {
        // WebSphere and others put a colon before the milliseconds, or the microseconds.
        let nanoseconds = |cursor: &mut Self| {
            let milliseconds = cursor.byte(b":").and_then(|_| cursor.digits::<3>())?;
            let microseconds = milliseconds * 1_000 + cursor.digits::<3>().unwrap_or(0);
            cursor.ends_word().then_some(i64::from(microseconds) * 1_000)
        };
        let time = self.time_of_day()? + self.optional(nanoseconds).unwrap_or(0);
        let is_afternoon = self.optional(|cursor| {
            // Java 20 and later write a narrow no-break space.
            let _ =
                cursor.literal(b" ") || cursor.literal("\u{202F}".as_bytes()) || cursor.literal("\u{A0}".as_bytes());
            let half = cursor.byte(b"APap")?;
            let is_whole = cursor.byte(b"Mm").is_some() || cursor.literal(b".m.") || cursor.literal(b".M.");
            (is_whole && cursor.ends_word()).then_some(half.eq_ignore_ascii_case(&b'P'))
        });
        Some(match (is_afternoon, time) {
            (Some(true), ..NOON) => time + NOON,
            (Some(false), NOON..ONE_PM) => time - NOON,
            _ => time,
        })
    }

    #[inline(always)]
    fn literal(&mut self, wanted: &[u8]) -> bool {
        let is_there = self.text[self.at..].starts_with(wanted);
        self.at += if is_there { wanted.len() } else { 0 };
        is_there
    }

    fn ends_word(&self) -> bool {
        match self.text[self.at..] {
            [b'.', next, ..] => !next.is_ascii_alphanumeric(),
            [next, ..] => !next.is_ascii_alphanumeric() && !b"_-/=%".contains(&next),
            [] => true,
        }
    }

    #[inline(always)]
    pub(super) fn zone(&mut self) -> Option<NamedZone> {
        self.optional(|cursor| {
            let is_spaced = cursor.byte(b" ").is_some();
            let zone = match cursor.text.get(cursor.at)? {
                b'Z' | b'z' if !is_spaced => return cursor.byte(b"Zz").map(|_| NamedZone::Lead(0)),
                b'+' | b'-' => cursor.offset(if is_spaced { Gap::Space } else { Gap::None })?,
                b'A'..=b'Z' => cursor.zone_name()?,
                b'(' => cursor.byte(b"(").and_then(|_| cursor.zone_name()).filter(|_| cursor.literal(b")"))?,
                _ => return None,
            };
            (!cursor.text.get(cursor.at).is_some_and(u8::is_ascii_alphanumeric)).then_some(zone)
        })
    }

    /// Reads `+08:00`, `+0800` or `+08`.
    #[inline(always)]
    fn offset(&mut self, gap: Gap) -> Option<NamedZone> {
        let (sign, hours) = (self.byte(b"+-")?, self.digits::<2>().filter(|&hours| hours < 24)?);
        let Some(minutes) = self.offset_minutes() else {
            // After a space a number may start the message, as in "-12 left" or "+10.5".
            let is_a_count = match self.text[self.at..] {
                [b' ', b'a'..=b'z', ..] => sign == b'-' && hours >= 10,
                [b'.' | b',', b'0'..=b'9', ..] => true,
                _ => !self.ends_word(),
            };
            let is_in_a_list = self.text.get(self.at) == Some(&b'-');
            return (hours <= 14 && !is_in_a_list && (gap == Gap::None || !is_a_count)).then(|| lead(sign, hours, 0));
        };
        // Go's default format names the zone after giving its offset, or repeats the hours if it has no name.
        self.optional(|cursor| {
            cursor.byte(b" ")?;
            let repeats = |cursor: &mut Self| (cursor.byte(&[sign]).and(cursor.digits::<2>())? == hours).then_some(());
            cursor.optional(repeats).or_else(|| cursor.zone_name().map(drop)).filter(|()| cursor.ends_word())
        });
        Some(lead(sign, hours, minutes))
    }

    #[inline(always)]
    fn offset_minutes(&mut self) -> Option<u32> {
        self.optional(|cursor| {
            cursor.byte(b":");
            cursor.digits::<2>().filter(|&minutes| minutes < 60)
        })
    }

    /// Reads `UTC`, `GMT+08:00`, `UTC-5` or `CET`.
    fn zone_name(&mut self) -> Option<NamedZone> {
        if self.literal(b"UTC") || self.literal(b"GMT") {
            let offset = self.optional(|cursor| {
                let (sign, hours) = (cursor.byte(b"+-")?, cursor.one_or_two_digits().filter(|&hours| hours < 24)?);
                Some(lead(sign, hours, cursor.offset_minutes().unwrap_or(0)))
            });
            return offset.or(Some(NamedZone::Lead(0)));
        }
        let rest = &self.text[self.at..];
        let word = &rest[..rest.iter().take(5).take_while(|byte| byte.is_ascii_alphabetic()).count()];
        self.at += word.len();
        Abbreviation::find(word).filter(|_| self.ends_word()).map(NamedZone::Abbreviated)
    }
}

fn lead(sign: u8, hours: u32, minutes: u32) -> NamedZone {
    NamedZone::Lead((hours * 60 + minutes) as i16 * if sign == b'-' { -1 } else { 1 })
}

/// What stands between a time and its zone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gap {
    None,
    Space,
}
