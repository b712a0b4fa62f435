//! Building Arrow columns from tapes.
//!
//! Scanning only notes where each named field's value is. A column is built later, on its own, in the type
//! that its use asks for. So a record that lacks the field is a null, and columns can't differ in length.

use arrow_array::builder::make_view;
use arrow_array::types::ArrowPrimitiveType;
use arrow_array::{BooleanArray, Float64Array, Int64Array, PrimitiveArray, StringViewArray};
use arrow_buffer::{Buffer as ArrowBuffer, NullBuffer, NullBufferBuilder};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::number;
use lograil_kernel::tape::{self, Field, Kind, Member, members};

/// Whether text columns point into the chunk or have bytes of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// No text is copied, and the column keeps the whole chunk alive.
    Shared,
    /// For a batch that outlives its chunk.
    Detached,
}

struct Cell {
    row: u32,
    value: Span,
    kind: Kind,
}

struct Column {
    /// Keys, from the outermost object inward.
    path: Vec<String>,
    /// Which of the record's fields it was last time. The next record is likely to agree.
    likely_place: usize,
    cells: Vec<Cell>,
}

pub struct ColumnBuilder {
    columns: Vec<Column>,
    rows: usize,
}

impl ColumnBuilder {
    pub fn new(paths: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self {
            columns: paths.into_iter().map(|path| Column { path, likely_place: 0, cells: Vec::new() }).collect(),
            rows: 0,
        }
    }

    pub fn clear(&mut self) {
        self.columns.iter_mut().for_each(|column| column.cells.clear());
        self.rows = 0;
    }

    /// Adds a record whose repeated keys are marked as shadowed. `text` must keep what the tape points to.
    #[inline]
    pub fn push(&mut self, text: &Buffer, fields: &[Field]) {
        // Only on a flat tape is every field an outermost one.
        let is_flat = fields.iter().all(|field| field.descendants == 0);
        for column in &mut self.columns {
            let Some((first, deeper)) = column.path.split_first() else { continue };
            let has_key = |member: &Member<'_>| text.at(member.field.key) == first.as_bytes();
            let predicted = fields
                .get(column.likely_place..)
                .filter(|_| is_flat)
                .and_then(|rest| members(rest).next())
                .filter(has_key);
            let Some(outer) = predicted.or_else(|| members(fields).find(has_key)) else { continue };
            column.likely_place = fields.element_offset(outer.field).unwrap_or(0);
            let found = deeper.iter().try_fold(outer, |parent, key| {
                tape::member(text, parent.inside, key.as_bytes()).filter(|_| parent.field.kind == Kind::Object)
            });
            if let Some(Member { field, .. }) = found.filter(|member| member.field.kind != Kind::Null) {
                column.cells.push(Cell { row: self.rows as u32, value: field.value, kind: field.kind });
            }
        }
        self.rows += 1;
    }

    /// Each row's value, and which rows have one.
    fn gather<T: Copy + Default>(
        &self,
        column: usize,
        mut convert: impl FnMut(&Cell) -> Option<T>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let (mut values, mut validity) = (vec![T::default(); self.rows], NullBufferBuilder::new(self.rows));
        for cell in &self.columns[column].cells {
            if let Some(value) = convert(cell) {
                values[cell.row as usize] = value;
                validity.append_n_nulls(cell.row as usize - validity.len());
                validity.append_non_null();
            }
        }
        validity.append_n_nulls(self.rows - validity.len());
        (values, validity.finish())
    }

    /// Numbers, and text that spells one.
    fn numbers<T: ArrowPrimitiveType>(
        &self,
        column: usize,
        text: &[u8],
        parse: impl Fn(&[u8], Kind) -> Option<T::Native>,
    ) -> PrimitiveArray<T> {
        let (values, nulls) = self.gather(column, |cell| {
            let digits = &text[cell.value.range()];
            match cell.kind {
                Kind::Integer | Kind::Decimal => parse(digits, cell.kind),
                Kind::Text => parse(digits, number::kind(digits)?),
                _ => None,
            }
        });
        PrimitiveArray::new(values.into(), nulls)
    }

    pub fn integers(&self, column: usize, text: &[u8]) -> Int64Array {
        self.numbers(column, text, |digits, kind| if kind == Kind::Integer { number::integer(digits) } else { None })
    }

    pub fn floats(&self, column: usize, text: &[u8]) -> Float64Array {
        self.numbers(column, text, |digits, _| number::decimal(digits))
    }

    pub fn booleans(&self, column: usize) -> BooleanArray {
        let (values, nulls) = self
            .gather(column, |cell| matches!(cell.kind, Kind::True | Kind::False).then_some(cell.kind == Kind::True));
        BooleanArray::new(values.into(), nulls)
    }

    /// Strings, and any other value as it was written. `None` if the text is not UTF-8.
    pub fn texts(&self, column: usize, text: &ArrowBuffer, storage: Storage) -> Option<StringViewArray> {
        let (views, nulls) =
            self.gather(column, |cell| Some(make_view(&text[cell.value.range()], 0, cell.value.start)));
        let shared = StringViewArray::try_new(views.into(), vec![text.clone()], nulls).ok()?;
        Some(if storage == Storage::Detached { shared.gc() } else { shared })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use arrow_array::Array;
    use lograil_kernel::classify::Backend;
    use lograil_kernel::json::Scanner;
    use lograil_kernel::shape::Shapes;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    fn build(lines: &[String], paths: &[&[&str]]) -> (ColumnBuilder, ArrowBuffer) {
        let mut text = Buffer::default();
        let records: Vec<Span> = lines.iter().map(|line| text.append(line.as_bytes())).collect();
        let mut builder = ColumnBuilder::new(paths.iter().map(|path| path.iter().map(|key| key.to_string()).collect()));
        let (mut scanner, mut shapes, mut tape) = (Scanner::new(Backend::fastest()), Shapes::default(), Vec::new());
        for record in records {
            assert!(scanner.scan(&mut text, record, &mut tape));
            shapes.resolve(&text, &mut tape, scanner.key_list());
            builder.push(&text, &tape);
        }
        (builder, ArrowBuffer::from(&text[..]))
    }

    #[test]
    fn shared_columns_point_into_the_chunk_and_detached_ones_do_not() {
        let lines = [r#"{"m":"longer than twelve bytes","m":"repeat"}"#, "{}", r#"{"m":"an \"escaped\" long string"}"#]
            .map(String::from);
        let (builder, text) = build(&lines, &[&["m"]]);
        for storage in [Storage::Shared, Storage::Detached] {
            let column = builder.texts(0, &text, storage).unwrap();
            assert_eq!(
                column.iter().collect::<Vec<_>>(),
                [Some("longer than twelve bytes"), None, Some("an \"escaped\" long string")]
            );
            assert_eq!(text.as_ptr_range().contains(&column.value(0).as_ptr()), storage == Storage::Shared);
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
            let (builder, text) = build(&records.iter().map(Value::to_string).collect::<Vec<_>>(), &[&["b"], &["a", "b"]]);
            for (column, pointer) in ["/b", "/a/b"].into_iter().enumerate() {
                let (integers, floats, booleans) = (builder.integers(column, &text), builder.floats(column, &text), builder.booleans(column));
                let texts = builder.texts(column, &text, Storage::Shared).unwrap();
                prop_assert_eq!([integers.len(), floats.len(), booleans.len(), texts.len()], [records.len(); 4]);
                for (row, record) in records.iter().enumerate() {
                    let value = record.pointer(pointer).unwrap_or(&Value::Null);
                    let number = value.as_str().and_then(|text| text.parse::<i64>().ok()).map_or(value.clone(), Value::from);
                    prop_assert_eq!(integers.iter().nth(row).unwrap(), number.as_i64());
                    prop_assert_eq!(floats.iter().nth(row).unwrap(), number.as_f64());
                    prop_assert_eq!(booleans.iter().nth(row).unwrap(), value.as_bool());
                    let spelled = (!value.is_null()).then(|| value.as_str().map_or(value.to_string(), String::from));
                    prop_assert_eq!(texts.iter().nth(row).unwrap(), spelled.as_deref());
                }
            }
        }
    }
}
