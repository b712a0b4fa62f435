//! Conditions and conversions.

use super::{Function, Prepared, Setup, plain, prepared, routine};
use crate::query::value::Type::{Any, Bool, Number};
use crate::query::value::{Collation, Type, Value};
use std::cmp::Ordering;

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
