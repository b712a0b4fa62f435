//! Building Arrow columns from tapes.
//!
//! Scanning only notes where each named field's value is. A column is built later, on its own, with a place
//! for every row. So a record that lacks the field is a null, and columns can't differ in length.

use super::path::Path;
use super::value::Tag;
use super::vector::Vector;
use arrow_array::{Int64Array, StringViewArray};
use arrow_buffer::{BooleanBuffer, Buffer as ArrowBuffer, NullBuffer};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json::{self, Layout, MAX_LAYOUTS};
use lograil_kernel::tape::{Field, Kind, Member, Role, with_role};

pub(super) enum Pick {
    Field(Path),
    Message,
    Raw,
}

struct Column {
    pick: Pick,
    cells: Vec<(Tag, Span)>,
    /// By slot: a layout, and the field's place in it if it has one.
    places: [(Option<Layout>, Option<u32>); MAX_LAYOUTS],
    /// Some record has had it.
    is_seen: bool,
}

pub(super) struct ColumnBuilder {
    columns: Vec<Column>,
    scratch: Buffer,
}

impl ColumnBuilder {
    pub(super) fn new(picks: impl Iterator<Item = Pick>) -> Self {
        let column = |pick| Column { pick, cells: Vec::new(), places: [(None, None); _], is_seen: false };
        Self { columns: picks.map(column).collect(), scratch: Buffer::default() }
    }

    pub(super) fn clear(&mut self) {
        self.columns.iter_mut().for_each(|column| column.cells.clear());
    }

    /// Adds a record. `text` must keep what the tape points to until the columns are built.
    /// `layout` is the scanner's, if the tape is just as the scanner left it.
    #[inline(always)]
    pub(super) fn push(&mut self, text: &mut Buffer, record: Span, fields: &[Field], layout: Option<Layout>) {
        for column in &mut self.columns {
            let found = match &column.pick {
                Pick::Field(path) => match layout.map(|layout| &mut column.places[layout.slot()]) {
                    Some((known, place)) if *known == layout => {
                        place.map(|place| Member { field: &fields[place as usize], inside: &[] })
                    }
                    Some(slot) => {
                        let found = path.find(text, fields);
                        let place = found.and_then(|member| fields.element_offset(member.field));
                        *slot = (layout, place.map(|place| place as u32));
                        found
                    }
                    None => path.find(text, fields),
                },
                Pick::Message => with_role(fields, Role::Message),
                Pick::Raw => {
                    column.cells.push((Tag::TEXT, record));
                    continue;
                }
            };
            column.is_seen |= found.is_some();
            column.cells.push(found.map_or_else(Default::default, |member| cell(text, member, &mut self.scratch)));
        }
    }

    pub(super) fn has_seen(&self, column: usize) -> bool {
        self.columns[column].is_seen
    }

    /// No text is copied: the column points into `text`, and keeps all of it alive.
    fn shared(&self, column: usize, text: &ArrowBuffer) -> StringViewArray {
        let cells = &self.columns[column].cells;
        let present = NullBuffer::new(BooleanBuffer::collect_bool(cells.len(), |row| cells[row].0 != Tag::NULL));
        super::views::into(text, cells.iter().map(|(_, span)| *span), present)
    }

    pub(super) fn vector(&self, column: usize, text: &ArrowBuffer) -> Vector {
        Vector::Mixed {
            tags: self.columns[column].cells.iter().map(|(tag, _)| tag.0).collect::<Vec<_>>().into(),
            spellings: self.shared(column, text),
            words: Int64Array::from(Vec::<i64>::new()),
        }
    }
}

#[inline]
fn cell(text: &mut Buffer, member: Member<'_>, scratch: &mut Buffer) -> (Tag, Span) {
    let Field { kind, value, .. } = *member.field;
    if value.is_empty() && matches!(kind, Kind::Object | Kind::Array) {
        // Syslog's structured data was never spelled as JSON.
        scratch.clear();
        json::write::value(scratch, text, member);
        return (Tag::JSON, text.append(scratch));
    }
    (tag_of(kind), value)
}

#[inline]
pub(super) fn tag_of(kind: Kind) -> Tag {
    match kind {
        Kind::Null => Tag::NULL,
        Kind::False => Tag::FALSE,
        Kind::True => Tag::TRUE,
        Kind::Integer | Kind::Decimal => Tag::DIGITS,
        Kind::Text => Tag::TEXT,
        Kind::Object | Kind::Array => Tag::JSON,
    }
}

/// Whether the strings of a column point into the chunk, or have a buffer of their own.
#[cfg(feature = "internals")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnStrings {
    /// They are views of the chunk.
    Shared,
    /// They outlive the chunk.
    Copied,
}

/// For the benchmarks: builds the columns of `keys`, and tells how many rows they have in all.
#[cfg(feature = "internals")]
pub fn build_columns(
    keys: &[&str],
    text: &mut Buffer,
    shared: &ArrowBuffer,
    tapes: &[Vec<Field>],
    strings: ColumnStrings,
) -> usize {
    let mut builder = ColumnBuilder::new(keys.iter().map(|key| Pick::Field(Path::of(key))));
    tapes.iter().for_each(|fields| builder.push(text, Span::default(), fields, None));
    let mut vectors: Vec<_> = (0..keys.len()).map(|column| builder.vector(column, shared)).collect();
    vectors.iter_mut().filter(|_| strings == ColumnStrings::Copied).for_each(Vector::detach);
    vectors.iter().map(Vector::len).sum()
}

#[cfg(test)]
mod tests {
    use super::super::path::Access;
    use super::*;
    use lograil_kernel::classify::Backend;
    use lograil_kernel::json::Scanner;
    use lograil_kernel::shape::Shapes;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    fn build(lines: &[String], mut builder: ColumnBuilder) -> (ColumnBuilder, ArrowBuffer) {
        let mut text = Buffer::default();
        let records: Vec<Span> = lines.iter().map(|line| text.append(line.as_bytes())).collect();
        let (mut scanner, mut shapes, mut tape) = (Scanner::new(Backend::fastest()), Shapes::default(), Vec::new());
        for record in records {
            assert!(scanner.scan(&mut text, record, &mut tape));
            shapes.resolve(&text, &mut tape, scanner.layout());
            builder.push(&mut text, record, &tape, scanner.layout());
        }
        (builder, ArrowBuffer::from(&text[..]))
    }

    #[test]
    fn shared_columns_point_into_the_chunk_and_detached_ones_do_not() {
        let lines = [r#"{"m":"longer than twelve bytes","m":"repeat"}"#, "{}", r#"{"m":"an \"escaped\" long string"}"#]
            .map(String::from);
        let (builder, text) = build(&lines, ColumnBuilder::new([Pick::Field(Path::of("m"))].into_iter()));
        let mut detached = builder.vector(0, &text);
        detached.detach();
        for (vector, is_shared) in [(builder.vector(0, &text), true), (detached, false)] {
            let Vector::Mixed { spellings: column, .. } = vector else { panic!("a field may have any type") };
            assert_eq!(
                column.iter().collect::<Vec<_>>(),
                [Some("longer than twelve bytes"), None, Some("an \"escaped\" long string")]
            );
            assert_eq!(text.as_ptr_range().contains(&column.value(0).as_ptr()), is_shared);
        }
    }

    fn value() -> impl Strategy<Value = Value> {
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            (-1000..1000).prop_map(|number| json!(f64::from(number) + 0.5)),
            any::<i32>().prop_map(|number| number.to_string().into()),
            "[a-z\"\\\\é]{0,20}".prop_map(Value::from),
        ];
        prop_oneof![3 => scalar.clone(), 1 => scalar.prop_map(|inner| json!({ "b": inner }))]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn shifting_keys_and_mixed_types_give_what_serde_json_sees(records in prop::collection::vec(prop::collection::vec(("[a-d]", value()), 0..5), 0..12)) {
            let records: Vec<Value> = records.into_iter().map(Value::from_iter).collect();
            let paths = [Path::of("b"), Path { key: "a".into(), inward: vec![Access::Key("b".into())] }];
            let lines: Vec<_> = records.iter().map(Value::to_string).collect();
            let (builder, text) = build(&lines, ColumnBuilder::new(paths.into_iter().map(Pick::Field)));
            for (column, pointer) in ["/b", "/a/b"].into_iter().enumerate() {
                let vector = builder.vector(column, &text);
                prop_assert_eq!(vector.len(), records.len());
                for (value, record) in vector.values().zip(&records) {
                    let mut written = Buffer::default();
                    value.write_json(&mut written);
                    prop_assert_eq!(&serde_json::from_slice::<Value>(&written).unwrap(), record.pointer(pointer).unwrap_or(&Value::Null));
                }
            }
        }
    }
}
