//! Parsing the chosen records of a chunk in order, giving each a time, and keeping to the time window.

use super::chunk::{Fallback, Record};
use super::glance::{Signs, TimeSigns};
use super::learned::AnnexId;
use super::origin::Origin;
use super::parser::{Depth, Parsed, Parser};
use crate::base::notice::{Notice, Notifier};
use lograil_kernel::buffer::{Buffer, Span};
use std::ops::{Range, RangeInclusive};

#[derive(Clone)]
pub(crate) struct Walk<'w> {
    pub(crate) depth: Depth,
    /// If records with no time take an earlier one's: an index, and the time of the record before it.
    pub(crate) inherited: Option<(usize, Option<i64>)>,
    /// There is none if times leave no record out. That is the usual case, and it costs each record one test.
    pub(crate) sieve: Option<Sieve<'w>>,
    /// Times decide which records come out, in what order or with what values, so a lack of them is reported.
    pub(crate) answer_needs_time: bool,
    /// When the chunk was read.
    pub(crate) wall: i64,
    pub(crate) origin: &'w Origin,
    pub(crate) notifier: &'w Notifier,
}

/// Leaves records out by their times.
#[derive(Clone)]
pub(crate) struct Sieve<'w> {
    window: Option<&'w Range<i64>>,
    /// Records whose own time is before this are left out. An inherited time may differ from one reading to the next.
    delivered_before: Option<i64>,
    /// The index that follows the last record which was outside the window.
    after_outsider: Option<usize>,
}

impl<'w> Sieve<'w> {
    pub(crate) fn new(window: Option<&'w Range<i64>>, delivered_before: Option<i64>) -> Option<Self> {
        (window.is_some() || delivered_before.is_some()).then_some(Self {
            window,
            delivered_before,
            after_outsider: None,
        })
    }

    /// Whether a record can be left out without being parsed.
    #[inline(never)]
    fn passes_over(&mut self, parser: &mut Parser, text: &Buffer, record: &Record, index: usize) -> bool {
        let is_outside = self.after_outsider == Some(index)
            && record.unlisted_before.is_empty()
            && self.window.is_some_and(|window| parser.is_plainly_outside(text, record, window));
        self.after_outsider = is_outside.then_some(index + 1);
        is_outside
    }

    #[inline(never)]
    fn keeps(&mut self, index: usize, time: i64, own_time: Option<i64>) -> bool {
        let is_outside = self.window.is_some_and(|window| !window.contains(&time));
        self.after_outsider = is_outside.then_some(index + 1);
        let was_delivered = own_time.zip(self.delivered_before).is_some_and(|(time, until)| time < until);
        !is_outside && !was_delivered
    }
}

impl Walk<'_> {
    /// Gives `None` if the record is outside the window, or was delivered before. Indices must rise from call to call.
    #[inline(always)]
    pub(crate) fn parse(
        &mut self,
        parser: &mut Parser,
        text: &mut Buffer,
        records: &[Record],
        index: usize,
    ) -> Option<Parsed> {
        let record = &records[index];
        if self.sieve.as_mut().is_some_and(|sieve| sieve.passes_over(parser, text, record, index)) {
            return None;
        }
        let mut parsed = parser.parse_inline(text, record, self.depth);
        let own_time = parsed.time;
        if own_time.is_none() {
            if let Some((first, time_before)) = self.inherited {
                parsed.time = inherit(parser, text, &records[first..=index], self.depth).or(time_before);
            }
            if parsed.time.is_none() && self.answer_needs_time {
                report_no_time(self.origin, self.notifier, text, record);
            }
        }
        if let Some(inherited) = &mut self.inherited {
            *inherited = (index + 1, parsed.time);
        }
        let time = parsed.time.unwrap_or(self.wall);
        self.sieve.as_mut().is_none_or(|sieve| sieve.keeps(index, time, own_time)).then_some(parsed)
    }
}

#[cold]
fn report_no_time(origin: &Origin, notifier: &Notifier, text: &Buffer, record: &Record) {
    if !record.is_blank(text) && origin.reported_no_times.raise() {
        notifier.tell(Notice::NoTimes { path: origin.name() });
    }
}

/// The last time before the last of `records`. The parser is left as it was, on that last one.
#[inline(never)]
fn inherit(parser: &mut Parser, text: &mut Buffer, records: &[Record], depth: Depth) -> Option<i64> {
    let (record, passed_over) = records.split_last()?;
    if passed_over.is_empty() && record.unlisted_before.is_empty() {
        return None;
    }
    let mut search = TimeSearch::new(parser, text, Direction::Backwards, Expectation::NoTime);
    let time = search.in_lines(record.unlisted_before).or_else(|| search.in_records(passed_over));
    if search.has_parsed {
        parser.parse(text, record, depth);
    }
    time
}

/// The first time among `records` and the whole lines that follow them, `unlisted`.
pub(crate) fn first_time(parser: &mut Parser, text: &mut Buffer, records: &[Record], unlisted: Span) -> Option<i64> {
    let mut search = TimeSearch::new(parser, text, Direction::Forwards, Expectation::Time);
    search.in_records(records).or_else(|| search.in_lines(unlisted))
}

/// The last time among `records` and the whole lines that follow them, `unlisted`.
pub(crate) fn last_time(parser: &mut Parser, text: &mut Buffer, records: &[Record], unlisted: Span) -> Option<i64> {
    let mut search = TimeSearch::new(parser, text, Direction::Backwards, Expectation::Time);
    search.in_lines(unlisted).or_else(|| search.in_records(records))
}

/// The sizes of the blocks in which lines are searched, and of those of records. Each block is twice the one before,
/// so a time that is near is found with little searching.
const BLOCK_BYTES: RangeInclusive<usize> = 128..=8192;
const BLOCK_RECORDS: RangeInclusive<usize> = 2..=128;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Forwards,
    Backwards,
}

/// What the next lines of a search are likely to have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expectation {
    /// So it is quickest to parse them.
    Time,
    /// So only those that show a sign of a time are parsed.
    NoTime,
}

/// Looks for the nearest line that has a time. In a file that has none, this must not cost a parse of each line.
struct TimeSearch<'a> {
    parser: &'a mut Parser,
    text: &'a mut Buffer,
    direction: Direction,
    expectation: Expectation,
    /// The parser's tape was overwritten.
    has_parsed: bool,
}

impl<'a> TimeSearch<'a> {
    fn new(parser: &'a mut Parser, text: &'a mut Buffer, direction: Direction, expectation: Expectation) -> Self {
        Self { parser, text, direction, expectation, has_parsed: false }
    }

    /// `lines` are whole lines, each with its newline.
    fn in_lines(&mut self, mut lines: Span) -> Option<i64> {
        let mut block_bytes = *BLOCK_BYTES.start();
        while !lines.is_empty() {
            let mut block = self.take_lines(&mut lines, block_bytes);
            let signs = self.signs_of(block);
            while signs != Signs::NONE && !block.is_empty() {
                let line = self.take_lines(&mut block, 1);
                let record = Record::of_line(self.text, line.part(0..line.len() - 1));
                if let Some(time) = self.time_of(&record, signs) {
                    return Some(time);
                }
            }
            self.expectation = Expectation::NoTime;
            block_bytes = (2 * block_bytes).min(*BLOCK_BYTES.end());
        }
        None
    }

    /// Going backwards, this takes in the lines that were never listed before each record.
    fn in_records(&mut self, mut records: &[Record]) -> Option<i64> {
        let mut block_records = *BLOCK_RECORDS.start();
        while !records.is_empty() {
            let count = block_records.min(records.len());
            let block = match self.direction {
                Direction::Forwards => records.split_off(..count)?,
                Direction::Backwards => records.split_off(records.len() - count..)?,
            };
            let signs = plain_lines(self.text, block).map_or(Signs::ALL, |lines| self.signs_of(lines));
            let time = match self.direction {
                _ if signs == Signs::NONE => None,
                Direction::Forwards => block.iter().find_map(|record| self.time_of(record, signs)),
                Direction::Backwards => (block.iter().rev())
                    .find_map(|record| self.time_of(record, signs).or_else(|| self.in_lines(record.unlisted_before))),
            };
            if time.is_some() {
                return time;
            }
            self.expectation = Expectation::NoTime;
            block_records = (2 * block_records).min(*BLOCK_RECORDS.end());
        }
        None
    }

    /// Takes off `lines` the nearest ones, as few as have `least_bytes` together.
    fn take_lines(&self, lines: &mut Span, least_bytes: usize) -> Span {
        let (whole, text) = (*lines, self.text.at(*lines));
        let (len, least) = (text.len(), least_bytes.min(text.len()));
        let (taken, left) = match self.direction {
            Direction::Forwards => {
                let cut = memchr::memchr(b'\n', &text[least - 1..]).map_or(len, |newline| least + newline);
                (0..cut, cut..len)
            }
            Direction::Backwards => {
                let cut = memchr::memrchr(b'\n', &text[..len - least]).map_or(0, |newline| newline + 1);
                (cut..len, 0..cut)
            }
        };
        *lines = whole.part(left);
        whole.part(taken)
    }

    fn time_signs(&self) -> Option<&TimeSigns> {
        self.parser.time_signs().filter(|_| self.expectation == Expectation::NoTime)
    }

    fn signs_of(&self, lines: Span) -> Signs {
        self.time_signs().map_or(Signs::ALL, |signs| signs.of_lines(self.text.at(lines)))
    }

    fn time_of(&mut self, record: &Record, signs: Signs) -> Option<i64> {
        let is_ruled_out = is_bare(record)
            && self.time_signs().is_some_and(|search| !search.may_have_time(self.text.at(record.text), signs));
        if is_ruled_out {
            return None;
        }
        self.has_parsed = true;
        self.parser.time_of(self.text, record)
    }
}

/// Whether a record's own text is all that could give it a time.
fn is_bare(record: &Record) -> bool {
    matches!(record.time, Fallback::None) && record.annex == AnnexId::NONE
}

/// The text of `records`, if they are lines that follow each other and have no time from a wrapper.
fn plain_lines(text: &Buffer, records: &[Record]) -> Option<Span> {
    let is_plain = |record: &Record| is_bare(record) && record.unlisted_before.is_empty();
    let are_neighbours = |pair: &[Record]| {
        matches!(text.get(pair[0].text.end as usize..pair[1].text.start as usize), Some(b"\n" | b"\r\n"))
    };
    let lines = Span { start: records.first()?.text.start, end: records.last()?.text.end };
    (records.iter().all(is_plain) && records.windows(2).all(are_neighbours)).then_some(lines)
}

#[cfg(test)]
mod tests {
    use super::super::dialect::Dialect;
    use super::super::extraction::Extractor;
    use super::super::parser::ParserPlan;
    use super::*;
    use crate::base::regex::Case;
    use crate::config::{Format, InputOptions};
    use lograil_kernel::classify::Backend;

    const TIMELESS: [&str; 7] = [
        r#"{"n":1,"m":"hello"}"#,
        "load=5 attempts=2",
        "plain words [in brackets]",
        "",
        "  at a.b(C.java:12)",
        "7",
        "x\r",
    ];

    /// Each has a time under some settings, or nearly has one.
    const OTHERS: [&str; 41] = [
        r#"{"a":1,"ts":1769853600}"#,
        r#" {"@timestamp" : "2026-01-31T10:00:00Z"}"#,
        r#"{"t\u0073":1769853600}"#,
        r#"{"ti\u006De":1.7e9}"#,
        r#"{"time":12}"#,
        r#"{"when":"2026-01-31T10:00:00Z"}"#,
        r#"{"cut":"[2026-01-31 10:00:00] and"#,
        r#"{"time":"20260131"}"#,
        "ts=1769853600 a=1",
        "a=1\t@timestamp=1769853600",
        "\0\0time=1769853600",
        "\0\x001769853600 after a hole",
        "1769853600 started",
        "[1769853600.25] started\r",
        "9999999999 is an id",
        "<13>1 1769853600 host app - - - hello",
        "<13>Jan  2 15:04:05 host app: hello",
        "Jan  2 15:04:05 host app: hello",
        "2026-01-31T10:00:00Z",
        "I0102 5:04:05.000000 hello",
        "INFO 2026-01-31 10:00:00 hello",
        r#"1.2.3.4 - - [02/Jan/2026:15:04:05 +0000] "GET /""#,
        "took 10:00:00",
        "on 31.01.2026 10:00 it began",
        "on 31.01.2026 10: 5 it began",
        "on 20260131 it began",
        "began at 1769853600",
        r#"{"T":{"$date":"2026-01-31T10:00:00Z"}}"#,
        r#"{"instant":{"epochSecond":1769853600}}"#,
        r#"{"created":1769853600.5,"levelname":"INFO"}"#,
        r#"{"Date":"2026-01-31","Time":"10:00"}"#,
        r#"{"t\x73":1769853600,}"#,
        "\x1b[2m1769\x1b[0m853600 coloured",
        "260131 100000 compact",
        "20260131T100000Z compact",
        "31/01/2026 10:00:00 numeric",
        "web-1  | 1769853600 behind a prefix",
        r#"web-1 app {"t":1769853600,"msg":"a"}"#,
        "type=SYSCALL msg=audit(1769853600.123:45): a=1",
        "CEF:0|V|P|1|2|n|3|rt=1769853600000",
        "71:M 31 Jan 2026 10:00:00.874 * saved",
    ];

    fn parsers() -> Vec<Parser> {
        let formats = [Format::Auto, Format::Json, Format::Logfmt, Format::Syslog, Format::Raw];
        let settings = [
            (None, None),
            (Some("%d.%m.%Y %H:%M"), None),
            (Some("%Y%m%d"), None),
            (None, Some(r"at (?<ts>\d+)")),
            (None, Some(r"at (?<count>\d+)")),
        ];
        let parser = |format, (time_format, pattern): (Option<&str>, Option<&str>)| {
            let extractor = pattern.map(|pattern| Extractor::new(&[pattern.to_owned()], Case::Sensitive).unwrap());
            let (time_zone, time_format) = (Some("UTC".to_owned()), time_format.map(str::to_owned));
            let options = InputOptions { format: Some(format), time_zone, time_format, ..InputOptions::default() };
            let mut parser =
                ParserPlan::new(vec![Dialect::new(&options).unwrap()], Backend::fastest(), extractor).parser();
            parser.times().set_written(1_769_853_600_000_000_000);
            parser
        };
        formats.into_iter().flat_map(|format| settings.map(|setting| parser(format, setting))).collect()
    }

    /// The text of the lines, their span, and a record for each.
    fn chunk(lines: &[&str]) -> (Buffer, Span, Vec<Record>) {
        let (mut text, mut records) = (Buffer::default(), Vec::new());
        for line in lines {
            let line = text.append(line.as_bytes());
            text.push(b'\n');
            records.push(Record::of_line(&text, line));
        }
        let whole = Span::new(0, text.len());
        (text, whole, records)
    }

    #[test]
    fn a_search_finds_the_time_that_parsing_each_line_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for mut parser in parsers() {
            for other in OTHERS.repeat(8) {
                let mut lines: Vec<&str> = (0..random.usize(..80)).map(|_| random.choice(TIMELESS).unwrap()).collect();
                lines.insert(random.usize(..=lines.len()), other);
                let (mut text, whole, records) = chunk(&lines);
                parser.forget_text();
                let first = records.iter().find_map(|record| parser.time_of(&mut text, record));
                let last = records.iter().rev().find_map(|record| parser.time_of(&mut text, record));
                for (records, unlisted) in [(&records[..], Span::default()), (&[][..], whole)] {
                    assert_eq!(first_time(&mut parser, &mut text, records, unlisted), first, "{lines:?}");
                    assert_eq!(last_time(&mut parser, &mut text, records, unlisted), last, "{lines:?}");
                }
            }
        }
    }

    #[test]
    fn lines_with_no_sign_of_a_time_are_not_parsed() {
        let lines = [&TIMELESS[..], &[r#"{"when":"2026-01-31T10:00:00Z"}"#]].concat().repeat(100);
        let ((mut text, whole, records), mut parser) = (chunk(&lines), parsers().remove(0));
        let mut search = TimeSearch::new(&mut parser, &mut text, Direction::Backwards, Expectation::NoTime);
        assert_eq!(search.in_lines(whole).or(search.in_records(&records)), None);
        assert!(!search.has_parsed);
    }
}
