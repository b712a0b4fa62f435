//! Choosing a file's columns from its first records.

use super::cells::{BUILT_IN, Cell, TIME_COLUMN, cells};
use crate::output::layouts::column_types::{Column, ColumnType, has_place_for};
use crate::output::layouts::columnar::{TypeSurvey, extra_name};
use crate::output::layouts::columns::{Basis, Columns, EXTRA, MAX_COLUMNS};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use hashbrown::HashMap;
use std::sync::Arc;

/// The fields in this much of a file's first records get columns. It is well within the first row group, so the choice
/// does not depend on where that ends.
const SURVEYED_BYTES: usize = 4 << 20;

/// Gives the columns that these rows call for. One that has had only nulls gets the type `unknown`, or is left out.
pub(super) fn survey(rows: &[u8], columns: &Columns, unknown: Option<ColumnType>) -> Vec<Column> {
    let named = columns.names().unwrap_or_default().iter();
    let mut candidates: Vec<_> = named.map(|name| (name.as_bytes(), TypeSurvey::default())).collect();
    let mut places: HashMap<_, _> = candidates.iter().map(|(name, _)| *name).zip(0..).collect();
    let mut surveyed = 0;
    for cell in cells(rows) {
        let Cell::Field { name, text, kind } = cell else { continue };
        if !places.contains_key(name) && candidates.len() < 2 * MAX_COLUMNS {
            places.insert(name, candidates.len());
            candidates.push((name, TypeSurvey::default()));
        }
        places.get(name).into_iter().for_each(|&place| candidates[place].1.add(text, kind));
        surveyed += 1 + name.len() + text.len();
        if surveyed >= SURVEYED_BYTES {
            break;
        }
    }
    let mut chosen = Vec::new();
    for (place, (name, types)) in candidates.iter().enumerate() {
        let Ok(name) = str::from_utf8(name) else { continue };
        let kind = if columns.times.contains(&place) { Some(ColumnType::Time) } else { types.kind().or(unknown) };
        if columns.basis == Basis::SelectList || (!is_reserved(name) && has_place_for(&chosen, name)) {
            chosen.extend(kind.map(|kind| Column { name: name.to_owned(), kind }));
        }
    }
    chosen
}

fn is_reserved(name: &str) -> bool {
    ["", TIME_COLUMN, EXTRA].iter().chain(&BUILT_IN).any(|reserved| reserved.eq_ignore_ascii_case(name))
}

/// The columns of one file: those of fields, `_extra`, and unless it has a select list, the built-in ones.
pub(super) struct FileSchema {
    pub(super) fields: Vec<Column>,
    pub(super) has_built_ins: bool,
    /// The unit of the fields that hold times.
    pub(super) unit: TimeUnit,
    pub(super) arrow: SchemaRef,
}

impl FileSchema {
    pub(super) fn new(mut fields: Vec<Column>, basis: Basis, unit: TimeUnit) -> Self {
        let time = |unit| DataType::Timestamp(unit, Some("UTC".into()));
        let data_type = |kind| match kind {
            ColumnType::Boolean => DataType::Boolean,
            ColumnType::Integer => DataType::Int64,
            ColumnType::Float => DataType::Float64,
            ColumnType::Text => DataType::Utf8,
            ColumnType::Time => time(unit),
        };
        let has_built_ins = basis != Basis::SelectList;
        // An earlier run with a select list may have given the archive one of these names.
        fields.retain(|field| !has_built_ins || !is_reserved(&field.name));
        let mut all: Vec<_> = fields.iter().map(|field| Field::new(&field.name, data_type(field.kind), true)).collect();
        all.push(Field::new(extra_name(fields.iter().map(|field| field.name.as_str())), DataType::Utf8, true));
        if has_built_ins {
            all.push(Field::new(TIME_COLUMN, time(TimeUnit::Microsecond), true));
            all.extend(BUILT_IN.map(|name| Field::new(name, DataType::Utf8, true)));
        }
        Self { fields, has_built_ins, unit, arrow: Arc::new(Schema::new(all)) }
    }
}
