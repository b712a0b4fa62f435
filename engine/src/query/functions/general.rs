//! Conditions and conversions.

use super::{Function, Prepared, Scratch, Setup, plain, prepared, routine};
use crate::query::value::Type::{Any, Bool, Number, Text};
use crate::query::value::{self, Collation, Type, Value};
use std::cmp::Ordering;
use std::fmt::Write;

pub(super) const TABLE: &[Function] = &[
    plain(&["coalesce", "ifnull", "nvl"], &[Any], Any, |args, _| args.iter().find_map(|value| value.present()))
        .variadic()
        .gives_an_argument(),
    prepared(&["greatest"], &[Any], Any, |setup| extreme(setup, Ordering::Greater)).variadic().gives_an_argument(),
    prepared(&["least"], &[Any], Any, |setup| extreme(setup, Ordering::Less)).variadic().gives_an_argument(),
    plain(&["int"], &[Any], Number, |args, _| args[0].truth().map(i64::from).or_else(|| args[0].int()).map(Value::Int)),
    plain(&["float"], &[Any], Number, |args, _| {
        Value::from_float(args[0].truth().map(f64::from).or_else(|| args[0].float())?)
    }),
    plain(&["typeof"], &[Any], Text, |args, _| Some(Value::Text(type_name(args[0])))),
    // A text that is the same for two rows only if each of its values is in the same group.
    prepared(&["key of"], &[Any], Text, |_| {
        let mut key = Scratch::default();
        routine(move |args, out| {
            let key = key.cleared();
            args.iter().for_each(|value| value.write_key(key));
            write!(out, "{}", key.escape_ascii()).ok().map(|()| Value::Text(out))
        })
    })
    .variadic(),
    // Conditions and results in turn, then the result for when no condition holds.
    plain(&["case when"], &[Any], Any, |args, _| {
        let (branches, otherwise) = args.as_chunks();
        let chosen = branches.iter().find(|[condition, _]| condition.truth() == Some(true));
        chosen.map(|[_, result]| result).or(otherwise.first()).copied()
    })
    .variadic(),
    plain(&["order of"], &[Any, Any], Number, |args, _| Some(Value::Int(args[0].compare(args[1])? as i64))),
    plain(&["int within"], &[Any, Number, Number], Number, |args, _| {
        let int = args[0].truth().map(i64::from).or_else(|| args[0].int())?;
        (args[1].int()?..=args[2].int()?).contains(&int).then_some(Value::Int(int))
    }),
    plain(&["as number"], &[Any], Number, |args, _| match args[0] {
        Value::Digits(_) => Some(args[0]),
        other => Value::from_number(other.number()?),
    }),
    plain(&["as boolean"], &[Any], Bool, |args, _| {
        let is = |words: [&str; 5]| {
            args[0].text().is_some_and(|text| words.iter().any(|word| text.eq_ignore_ascii_case(word)))
        };
        match args[0] {
            Value::Bool(_) => Some(args[0]),
            _ if is(["true", "t", "yes", "y", "on"]) => Some(Value::Bool(true)),
            _ if is(["false", "f", "no", "n", "off"]) => Some(Value::Bool(false)),
            other => Some(Value::Bool(other.float()? != 0.0)),
        }
    }),
];

/// The name of the type that DuckDB would give the value.
fn type_name(value: Value<'_>) -> &'static str {
    match (value, value.number()) {
        (Value::Null, _) => "NULL",
        (Value::Bool(_), _) => "BOOLEAN",
        (Value::Text(_), _) => "VARCHAR",
        (Value::Json(_), _) => "JSON",
        (Value::Time(_), _) => "TIMESTAMP",
        (Value::Interval(_), _) => "INTERVAL",
        (_, Some(value::Number::Int(int))) if i64::try_from(int).is_ok() => "BIGINT",
        (_, Some(value::Number::Int(_))) => "HUGEINT",
        (Value::Int(_) | Value::Float(_) | Value::Digits(_), _) => "DOUBLE",
    }
}

fn extreme(setup: &Setup<'_>, wanted: Ordering) -> Prepared {
    let is_text = setup.types.iter().all(|ty| matches!(ty, Type::Text | Type::Null));
    let collation = if is_text { Collation::AsText } else { Collation::ByValue };
    routine(move |args, _| {
        let present = args.iter().filter_map(|value| value.present());
        present.reduce(
            |best, value| if value.place(collation).cmp(&best.place(collation)) == wanted { value } else { best },
        )
    })
}
