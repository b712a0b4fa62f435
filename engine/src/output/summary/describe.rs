//! `--describe`: what a log is, and what each of its fields holds.

use super::Tally;
use super::rows::{Cell, Row};
use super::screen::{Piece, Screen, counted, grouped, span};
use super::sketches::{Distinct, Frequent, rarity};
use crate::base::clock::SECOND;
use crate::base::error::Error;
use crate::config::Format;
use crate::output::kind::Needs;
use crate::output::layouts::painter::level_style;
use crate::record::parser::Depth;
use crate::record::view::View;
use anstyle::{AnsiColor, Style};
use hashbrown::HashMap;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::level::Level;
use lograil_kernel::number;
use lograil_kernel::tape::{Field, Kind, members};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Of more fields than this, the first by [`rank`] are described.
const MOST_FIELDS: usize = 1000;
/// More fields than this share the memory that these would have. It is a power of two.
const FIELDS_WITH_FULL_ROOM: usize = 64;
const TOP_VALUES: usize = 5;
/// A value is told from others by all of its text, and shown up to this many bytes.
const LONGEST_VALUE: usize = 200;
/// The names of a value's types, in the order of [`type_of`].
const TYPES: [&str; 6] = ["string", "number", "boolean", "null", "object", "array"];

fn type_of(kind: Kind) -> usize {
    match kind {
        Kind::Text => 0,
        Kind::Integer | Kind::Decimal => 1,
        Kind::True | Kind::False => 2,
        Kind::Null => 3,
        Kind::Object => 4,
        Kind::Array => 5,
    }
}

#[derive(Clone, Default)]
pub(super) struct Description {
    records: u64,
    /// How many records each format has. Plain text has none.
    formats: Vec<(Option<Format>, u64)>,
    levels: [u64; Level::ALL.len()],
    /// The first and the last time, and how many records have one.
    times: Option<(i64, i64, u64)>,
    fields: Vec<FieldTally>,
    places: HashMap<Box<[u8]>, usize>,
    /// The first path by [`rank`] that there was no room for.
    left_out: Option<Box<[u8]>>,
    /// The places of the fields that the last record had, in order, since the next is likely to have the same.
    expected: Vec<usize>,
    path: Vec<u8>,
}

#[derive(Clone)]
struct FieldTally {
    path: Box<[u8]>,
    /// How few fields have ever come before it in a record. Fields are listed in this order.
    position: usize,
    types: [u64; TYPES.len()],
    distinct: Distinct,
    frequent: Frequent,
    numbers: Extremes<f64>,
    texts: Extremes<()>,
}

/// The least and the greatest of some values, each with what it is compared by first and its spelling.
#[derive(Clone)]
struct Extremes<T>(Option<[(T, Vec<u8>); 2]>);

impl<T: PartialOrd + Copy> Extremes<T> {
    #[inline]
    fn add(&mut self, value: T, spelling: &[u8]) {
        let [least, greatest] = self.0.get_or_insert_with(|| [0, 1].map(|_| (value, spelling.to_vec())));
        let extreme = match (value, spelling) {
            new if new > (greatest.0, &greatest.1[..]) => greatest,
            new if new < (least.0, &least.1[..]) => least,
            _ => return,
        };
        extreme.0 = value;
        spelling.clone_into(&mut extreme.1);
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().flatten().for_each(|(value, spelling)| self.add(*value, spelling));
    }

    fn spellings(&self) -> Option<[&[u8]; 2]> {
        self.0.as_ref().map(|both| both.each_ref().map(|(_, spelling)| &spelling[..]))
    }
}

impl FieldTally {
    #[inline]
    fn add(&mut self, text: &Buffer, field: &Field, rarity: usize) {
        self.types[type_of(field.kind)] += 1;
        if matches!(field.kind, Kind::Null | Kind::Object | Kind::Array) {
            return;
        }
        let hash = xxh3_64_with_seed(text.at(field.value), type_of(field.kind) as u64);
        let shown = lograil_kernel::lines::cut(text.at(field.value), LONGEST_VALUE);
        if self.frequent.add(hash, field.kind, shown, rarity, 1) {
            return;
        }
        self.distinct.add(hash);
        match field.kind {
            Kind::Text => self.texts.add((), shown),
            Kind::Integer | Kind::Decimal => {
                number::decimal(shown).into_iter().for_each(|value| self.numbers.add(value, shown))
            }
            _ => {}
        }
    }

    fn type_names(&self) -> impl Iterator<Item = &'static str> {
        TYPES.into_iter().zip(self.types).filter(|(_, count)| *count > 0).map(|(name, _)| name)
    }

    fn count(&self) -> u64 {
        self.types.iter().sum()
    }

    /// An estimate is never more than the values that there are.
    fn distinct(&self) -> u64 {
        self.distinct.count().min(self.count())
    }

    /// Those of its numbers if it has any, and else those of its texts.
    fn extremes(&self) -> Option<(Kind, [&[u8]; 2])> {
        let numbers = self.numbers.spellings().map(|both| (Kind::Decimal, both));
        numbers.or(self.texts.spellings().map(|both| (Kind::Text, both)))
    }
}

/// Paths are kept in this order if there are too many. It favours the keys that a program has chosen over those that
/// hold ids, and does not depend on which came first.
fn rank(path: &[u8]) -> (bool, usize, &[u8]) {
    (path.iter().any(u8::is_ascii_digit), path.len(), path)
}

impl Description {
    /// The place of the field at `path`, unless there is no room for it.
    fn place_of(&mut self, path: &[u8]) -> Option<usize> {
        if let Some(&place) = self.places.get(path) {
            return Some(place);
        }
        if self.fields.len() == 2 * MOST_FIELDS {
            self.leave_out_last();
        }
        if self.left_out.as_ref().is_some_and(|left_out| rank(path) >= rank(left_out)) {
            return None;
        }
        self.places.insert(path.into(), self.fields.len());
        self.fields.push(FieldTally {
            path: path.into(),
            position: usize::MAX,
            types: [0; _],
            distinct: Distinct::default(),
            frequent: Frequent::default(),
            numbers: Extremes(None),
            texts: Extremes(None),
        });
        let count = self.fields.len();
        let halvings = count.min(MOST_FIELDS).div_ceil(FIELDS_WITH_FULL_ROOM).next_power_of_two().ilog2();
        let changed = if (count - 1).is_power_of_two() { 0 } else { count - 1 };
        for field in &mut self.fields[changed..] {
            field.distinct.shrink(halvings);
            field.frequent.shrink(halvings);
        }
        Some(count - 1)
    }

    fn leave_out_last(&mut self) {
        self.fields.sort_by(|one, other| rank(&one.path).cmp(&rank(&other.path)));
        self.left_out = self.fields.drain(MOST_FIELDS..).next().map(|field| field.path);
        self.places = self.fields.iter().map(|field| field.path.clone()).zip(0..).collect();
    }

    /// Adds the members of an object or an array whose path is in `path`. `position` counts the record's fields.
    fn add_members(
        &mut self,
        text: &Buffer,
        fields: &[Field],
        path: &mut Vec<u8>,
        position: &mut usize,
        rarity: usize,
    ) {
        let start = path.len();
        for member in members(fields) {
            path.truncate(start);
            path.extend_from_slice(lograil_kernel::lines::cut(text.at(member.field.key), LONGEST_VALUE));
            let is_right = |place: &usize| self.fields.get(*place).is_some_and(|field| *field.path == **path);
            let Some(place) = self.expected.get(*position).copied().filter(is_right).or_else(|| self.place_of(path))
            else {
                *position += 1 + member.inside.len();
                continue;
            };
            self.expected.resize(self.expected.len().max(*position + 1), 0);
            self.expected[*position] = place;
            let field = &mut self.fields[place];
            field.position = field.position.min(*position);
            field.add(text, member.field, rarity);
            let after = *position + 1 + member.inside.len();
            *position += 1;
            if matches!(member.field.kind, Kind::Object | Kind::Array) {
                path.extend_from_slice(if member.field.kind == Kind::Object { b"." } else { b"[]" });
                self.add_members(text, member.inside, path, position, rarity);
            }
            *position = after;
        }
    }

    fn add_format(&mut self, format: Option<Format>, count: u64) {
        match self.formats.iter_mut().find(|(known, _)| *known == format) {
            Some((_, sum)) => *sum += count,
            None => self.formats.push((format, count)),
        }
    }

    fn add_times(&mut self, (first, last, count): (i64, i64, u64)) {
        let known = self.times.get_or_insert((first, last, 0));
        *known = (known.0.min(first), known.1.max(last), known.2 + count);
    }

    /// The fields to show, in order, and whether any were left out. An object is shown by its members.
    fn listed(&self) -> (Vec<&FieldTally>, bool) {
        let mut fields: Vec<&FieldTally> = self.fields.iter().collect();
        fields.sort_by_key(|field| rank(&field.path));
        let has_more = self.left_out.is_some() || fields.len() > MOST_FIELDS;
        fields.truncate(MOST_FIELDS);
        fields.retain(|field| field.count() > field.types[type_of(Kind::Object)]);
        fields.sort_by_key(|field| (field.position, &field.path));
        (fields, has_more)
    }

    /// The names of the formats with their counts, the most frequent first.
    fn format_counts(&self) -> Vec<(&'static str, u64)> {
        let name =
            |format| Format::NAMES.iter().find(|(_, known)| Some(*known) == format).map_or("text", |(name, _)| name);
        let mut counts: Vec<_> = self.formats.iter().map(|&(format, count)| (name(format), count)).collect();
        counts.sort_by_key(|&(name, count)| (std::cmp::Reverse(count), name));
        counts
    }

    /// The levels that there are with their counts, the most severe first.
    fn level_counts(&self) -> impl Iterator<Item = (Level, u64)> {
        Level::ALL.into_iter().zip(self.levels).rev().filter(|(_, count)| *count > 0)
    }
}

fn value_cell(kind: Kind, spelling: &[u8]) -> Cell {
    let text = String::from_utf8_lossy(spelling).into_owned();
    // A number that was too long to keep whole may no longer be one.
    if kind == Kind::Text || spelling.len() >= LONGEST_VALUE { Cell::Text(text) } else { Cell::Bare(text) }
}

/// What one row says of a field, or of something that every record has.
struct Finding<'a> {
    field: &'a [u8],
    types: Vec<&'static str>,
    count: u64,
    distinct: Option<u64>,
    top: Vec<(Cell, u64)>,
    extremes: [Cell; 2],
    estimated: Vec<&'static str>,
}

impl Finding<'_> {
    fn of_names(field: &'static str, counts: Vec<(&'static str, u64)>) -> Self {
        Self {
            field: field.as_bytes(),
            types: vec!["string"],
            count: counts.iter().map(|(_, count)| count).sum(),
            distinct: Some(counts.len() as u64),
            top: counts.into_iter().map(|(name, count)| (Cell::text(name), count)).collect(),
            extremes: [Cell::Null, Cell::Null],
            estimated: Vec::new(),
        }
    }

    fn into_row(self) -> Row {
        let names = |names: Vec<&str>| Cell::List(names.into_iter().map(Cell::text).collect());
        let top = self
            .top
            .into_iter()
            .map(|(value, count)| Cell::Object(vec![("value", value), ("count", Cell::count(count))]));
        let [min, max] = self.extremes;
        vec![
            ("field", Cell::text(self.field)),
            ("types", names(self.types)),
            ("count", Cell::count(self.count)),
            ("distinct", self.distinct.map_or(Cell::Null, Cell::count)),
            ("top", Cell::List(top.collect())),
            ("min", min),
            ("max", max),
            ("estimated", names(self.estimated)),
        ]
    }
}

impl Tally for Description {
    fn needs(&self) -> Needs {
        // A record's offset tells it from another with the same text, so that a sample takes some of both.
        Needs { ids: true, ..super::needs(Depth::Meaning) }
    }

    fn add(&mut self, View { row, record, parsed, .. }: &View<'_>, _: i64) {
        self.records += 1;
        self.add_format(parsed.format, 1);
        row.level.into_iter().for_each(|level| self.levels[level as usize] += 1);
        row.time.into_iter().for_each(|time| self.add_times((time, time, 1)));
        let rarity = rarity(xxh3_64_with_seed(row.text.at(record.text), record.id.start.offset));
        let mut path = std::mem::take(&mut self.path);
        path.clear();
        self.add_members(row.text, row.fields, &mut path, &mut 0, rarity);
        self.path = path;
    }

    fn merge(&mut self, other: &Self) {
        self.records += other.records;
        other.formats.iter().for_each(|&(format, count)| self.add_format(format, count));
        self.levels = std::array::from_fn(|level| self.levels[level] + other.levels[level]);
        other.times.into_iter().for_each(|times| self.add_times(times));
        for more in &other.fields {
            let Some(field) = self.place_of(&more.path).map(|place| &mut self.fields[place]) else { continue };
            field.position = field.position.min(more.position);
            field.types = std::array::from_fn(|index| field.types[index] + more.types[index]);
            field.distinct.merge(&more.distinct);
            field.frequent.merge(&more.frequent);
            field.numbers.merge(&more.numbers);
            field.texts.merge(&more.texts);
        }
        let left_out = [self.left_out.take(), other.left_out.clone()].into_iter().flatten();
        self.left_out = left_out.min_by(|one, other| rank(one).cmp(&rank(other)));
    }

    fn rows(&self, _: &Screen) -> Result<Vec<Row>, Error> {
        let (fields, has_more) = self.listed();
        let mut levels: Vec<_> = self.level_counts().map(|(level, count)| (level.name(), count)).collect();
        levels.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let of_records = [
            Finding {
                estimated: Vec::from_iter(has_more.then_some("field")),
                ..Finding::of_names("_format", self.format_counts())
            },
            Finding {
                types: vec!["time"],
                count: self.times.map_or(0, |(.., count)| count),
                distinct: None,
                extremes: [self.times.map(|times| times.0), self.times.map(|times| times.1)].map(Cell::time),
                ..Finding::of_names("_time", Vec::new())
            },
            Finding::of_names("_level", levels),
        ];
        let of_fields = fields.into_iter().map(|field| {
            let top = field.frequent.top(TOP_VALUES).into_iter();
            let exact = [("distinct", field.distinct.is_exact()), ("top", field.frequent.is_exact())];
            Finding {
                field: &field.path,
                types: field.type_names().collect(),
                count: field.count(),
                distinct: Some(field.distinct()),
                top: top.map(|(value, count)| (value_cell(value.kind, &value.text), count)).collect(),
                extremes: field
                    .extremes()
                    .map_or([Cell::Null, Cell::Null], |(kind, both)| both.map(|one| value_cell(kind, one))),
                estimated: exact.into_iter().filter(|(_, is_exact)| !is_exact).map(|(name, _)| name).collect(),
            }
        });
        Ok(of_records.into_iter().chain(of_fields).map(Finding::into_row).collect())
    }

    fn draw(&self, screen: &Screen, out: &mut Buffer) -> Result<(), Error> {
        let formats: Vec<String> = match &self.format_counts()[..] {
            [(only, _)] => vec![(*only).to_owned()],
            several => several.iter().map(|(name, count)| format!("{name} {}", grouped(*count))).collect(),
        };
        let records = Piece::text(counted(self.records, "record")).styled(Style::new().bold());
        screen.line(out, [records, Piece::text(format!("  {}", formats.join(", ")))]);
        if self.records == 0 {
            return Ok(());
        }
        let times = self.times.map_or("No record has a time.".to_owned(), |(first, last, _)| {
            let length = span(last.saturating_sub(first) / SECOND * SECOND);
            format!("{} to {} ({length})", screen.time(first, "%F %T"), screen.time(last, "%F %T"))
        });
        screen.line(out, [Piece::text(times)]);
        let levels = self.level_counts().map(|(level, count)| {
            [Piece::text(level.name()).styled(level_style(level)), Piece::number(format!(" {}", grouped(count)))]
        });
        match self.level_counts().next() {
            Some(_) => screen.legend(out, levels),
            None => screen.line(out, [Piece::text("No record has a level.")]),
        }
        out.push(b'\n');
        let (fields, has_more) = self.listed();
        let rows = fields.iter().map(|field| {
            let mark = if field.distinct.is_exact() { "" } else { "~" };
            [
                Piece::text(&field.path).styled(AnsiColor::Cyan.on_default()),
                Piece::text(field.type_names().collect::<Vec<_>>().join(",")),
                Piece::number(grouped(field.count())),
                Piece::number(format!("{mark}{}", grouped(field.distinct()))),
                Piece::text(values(field, screen)),
            ]
        });
        screen.table(out, ["field", "types", "count", "distinct", "values"], rows.collect());
        if fields.iter().any(|field| !field.distinct.is_exact() || values(field, screen).contains("(~")) {
            screen.line(out, [Piece::text("~ marks an estimate.").styled(Style::new().dimmed())]);
        }
        if has_more {
            screen.line(
                out,
                [Piece::text(format!("Only {} fields are shown. There are more.", grouped(MOST_FIELDS as u64)))],
            );
        }
        Ok(())
    }
}

/// A field's most frequent values with their shares. Numbers, and texts that seldom repeat, have their range first.
fn values(field: &FieldTally, screen: &Screen) -> String {
    let mut top = field.frequent.top(TOP_VALUES);
    // Among very many values, the most frequent says nothing unless it stands out.
    top.retain(|&(_, count)| field.distinct() <= TOP_VALUES as u64 || (count > 1 && 100 * count >= field.count()));
    let mark = if field.frequent.is_exact() { "" } else { "~" };
    let shares = top.iter().map(|(value, count)| {
        let share = match 100.0 * *count as f64 / field.count() as f64 {
            ..0.5 => "<1".to_owned(),
            share => format!("{:.0}", share.min(100.0)),
        };
        format!("{} ({mark}{share}%)", screen.value(&value.text, value.kind))
    });
    let extremes = field
        .extremes()
        .filter(|(kind, [least, greatest])| least != greatest && (*kind != Kind::Text || top.is_empty()));
    let range = extremes.map(|(kind, both)| both.map(|one| screen.value(one, kind)).join(" to "));
    range.into_iter().chain(shares).collect::<Vec<_>>().join(", ")
}
