//! Levels, which compare and sort by severity however they are spelled.

use super::{Function, plain};
use crate::query::value::Type::{Any, Number, Text};
use crate::query::value::{Type, Value};
use lograil_kernel::level::Level;

pub(super) const TABLE: &[Function] = &[
    plain(&["severity of"], &[Any], Number, |args, _| Some(Value::Int(level_of(args[0])?.severity().into()))),
    plain(&["level with severity"], &[Number], Type::Level, |args, _| {
        Some(Value::Text(Level::from_severity(args[0].int()?.try_into().ok()?)?.name()))
    }),
    plain(&["as level"], &[Text], Type::Level, |args, _| Some(args[0])),
    // What is no level stays as it is, and so equals none.
    plain(&["name of level"], &[Text], Text, |args, _| {
        Some(level_of(args[0]).map_or(args[0], |level| Value::Text(level.name())))
    }),
];

/// The level that a name, a letter or one of pino's numbers stands for.
pub(in crate::query) fn level_of(value: Value<'_>) -> Option<Level> {
    let by_name = value.text().and_then(|text| match text.trim_ascii().as_bytes() {
        [letter] => Level::from_letter(letter.to_ascii_uppercase()),
        word => Level::parse(word),
    });
    by_name.or_else(|| Level::from_number(itoa::Buffer::new().format(value.int()?).as_bytes()))
}
