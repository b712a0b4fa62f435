//! Arithmetic. A result that is no 64-bit integer or finite double is NULL.

use super::{Function, plain};
use crate::query::value::Type::Number as Numeric;
use crate::query::value::{Number, Value};

const ONE: &[super::Type] = &[Numeric];
const TWO: &[super::Type] = &[Numeric, Numeric];

pub(super) const TABLE: &[Function] = &[
    plain(&["a + b"], TWO, Numeric, |args, _| binary(args, i128::checked_add, |a, b| a + b)),
    plain(&["a - b"], TWO, Numeric, |args, _| binary(args, i128::checked_sub, |a, b| a - b)),
    plain(&["a * b"], TWO, Numeric, |args, _| binary(args, i128::checked_mul, |a, b| a * b)),
    plain(&["a / b"], TWO, Numeric, |args, _| binary(args, i128::checked_div, |a, b| a / b)),
    plain(&["mod", "a % b"], TWO, Numeric, |args, _| binary(args, i128::checked_rem, |a, b| a % b)),
    plain(&["a & b"], TWO, Numeric, |args, _| Some(Value::Int(args[0].int()? & args[1].int()?))),
    plain(&["a | b"], TWO, Numeric, |args, _| Some(Value::Int(args[0].int()? | args[1].int()?))),
    plain(&["power", "pow"], TWO, Numeric, |args, _| Value::from_float(args[0].float()?.powf(args[1].float()?))),
    plain(&["- a"], ONE, Numeric, |args, _| unary(args, i128::checked_neg, |a| -a)),
    plain(&["abs"], ONE, Numeric, |args, _| unary(args, i128::checked_abs, f64::abs)),
    plain(&["ceil", "ceiling"], ONE, Numeric, |args, _| unary(args, Some, f64::ceil)),
    plain(&["floor"], ONE, Numeric, |args, _| unary(args, Some, f64::floor)),
    plain(&["signum", "sign"], ONE, Numeric, |args, _| Some(Value::Int(args[0].rank()?.signum() as i64))),
    plain(&["round"], TWO, Numeric, |args, _| to_places(args, f64::round, 2)).optional(1),
    plain(&["trunc"], TWO, Numeric, |args, _| to_places(args, f64::trunc, i128::MAX)).optional(1),
    plain(&["sqrt"], ONE, Numeric, |args, _| Value::from_float(args[0].float()?.sqrt())),
    plain(&["exp"], ONE, Numeric, |args, _| Value::from_float(args[0].float()?.exp())),
    plain(&["ln"], ONE, Numeric, |args, _| Value::from_float(args[0].float()?.ln())),
    plain(&["log2"], ONE, Numeric, |args, _| Value::from_float(args[0].float()?.log2())),
    plain(&["log10"], ONE, Numeric, |args, _| Value::from_float(args[0].float()?.log10())),
    plain(&["log"], TWO, Numeric, |args, _| match args {
        [base, number] => Value::from_float(number.float()?.log(base.float()?)),
        _ => Value::from_float(args[0].float()?.log10()),
    })
    .optional(1),
];

#[inline]
fn unary<'a>(args: &[Value<'a>], int: fn(i128) -> Option<i128>, float: fn(f64) -> f64) -> Option<Value<'a>> {
    Value::from_number(match args[0].number()? {
        Number::Int(a) => Number::Int(int(a)?),
        Number::Float(a) => Number::Float(float(a)),
    })
}

#[inline]
fn binary<'a>(
    args: &[Value<'a>],
    int: fn(i128, i128) -> Option<i128>,
    float: fn(f64, f64) -> f64,
) -> Option<Value<'a>> {
    Value::from_number(match (args[0].number()?, args[1].number()?) {
        (Number::Int(a), Number::Int(b)) => Number::Int(int(a, b)?),
        (a, b) => Number::Float(float(a.float(), b.float())),
    })
}

/// An integer goes away from zero if what is cut off is at least the unit divided by `threshold`.
fn to_places<'a>(args: &[Value<'a>], cut: fn(f64) -> f64, threshold: i128) -> Option<Value<'a>> {
    let places = args.get(1).map_or(Some(0), |places| places.int())?.clamp(-400, 400) as i32;
    Value::from_number(match args[0].number()? {
        Number::Int(int) if places >= 0 => Number::Int(int),
        Number::Int(int) => {
            let unit = 10_i128.pow(places.unsigned_abs().min(38));
            Number::Int(int.checked_add(int.signum() * (unit / threshold))? / unit * unit)
        }
        Number::Float(float) => {
            let scale = 10_f64.powi(places);
            Number::Float(if (float * scale).is_finite() { cut(float * scale) / scale } else { float })
        }
    })
}
