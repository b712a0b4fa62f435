//! Scalar functions. Each is one entry in one of the tables here.
//!
//! Operators are entries too, under names that hold a space, so that no query can call them.

mod arrays;
mod calendar;
mod general;
#[cfg_attr(not(feature = "geo"), path = "geo_absent.rs")]
pub(super) mod geo;
mod levels;
mod logs;
mod maths;
mod network;
mod patterns;
mod text;
mod time;
mod time_formats;
pub(super) mod zones;

pub(super) use calendar::unit_length;
pub(super) use levels::level_of;
pub(super) use time::interval;

use super::value::{Type, Value, write_array};
use crate::record::parser::ParserPlan;
use crate::record::times::Times;
use jiff::tz::TimeZone;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::classify::Backend;

/// No function makes a longer text, whatever a log holds.
const MAX_TEXT: usize = 16 << 20;

/// Computes one row's result. `None` is NULL. `scratch` is empty, and can hold the result's text.
pub(super) trait Routine: Send + Sync {
    fn call<'a>(&mut self, arguments: &[Value<'a>], scratch: &'a mut String) -> Option<Value<'a>>;
    /// Makes a copy for another thread. Compiled patterns are shared.
    fn duplicate(&self) -> Box<dyn Routine>;
}

impl<F> Routine for F
where
    F: for<'a> FnMut(&[Value<'a>], &'a mut String) -> Option<Value<'a>> + Clone + Send + Sync + 'static,
{
    #[inline]
    fn call<'a>(&mut self, arguments: &[Value<'a>], scratch: &'a mut String) -> Option<Value<'a>> {
        self(arguments, scratch)
    }

    fn duplicate(&self) -> Box<dyn Routine> {
        Box::new(self.clone())
    }
}

/// Room for a routine to work in. Each copy of the routine starts with an empty one.
#[derive(Default)]
pub(super) struct Scratch(Buffer);

impl Scratch {
    pub(super) fn cleared(&mut self) -> &mut Buffer {
        self.0.clear();
        &mut self.0
    }

    /// Gives the JSON array of `elements`.
    fn array<'a, 'e>(
        &mut self,
        elements: impl IntoIterator<Item = Value<'e>>,
        out: &'a mut String,
    ) -> Option<Value<'a>> {
        write_array(self.cleared(), elements);
        out.push_str(str::from_utf8(&self.0).ok().filter(|json| json.len() <= MAX_TEXT)?);
        Some(Value::Json(out))
    }
}

impl Clone for Scratch {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// What functions may use besides their arguments.
pub(super) struct Resources {
    pub(super) times: Times,
    pub(super) backend: Backend,
    pub(super) geo: Vec<geo::Database>,
    /// The names of the fields that `-e` makes.
    pub(super) extracted: Vec<String>,
    pub(super) parser: ParserPlan,
    /// See [`QuerySettings::never_ends`](super::QuerySettings::never_ends).
    pub(super) never_ends: bool,
}

/// A call as it is known at the start.
pub(super) struct Setup<'a> {
    /// For each argument, its value if it is a constant.
    pub(super) constants: Vec<Option<Value<'a>>>,
    pub(super) types: Vec<Type>,
    /// The zone that `AT TIME ZONE` has given to one of the arguments.
    pub(super) zone: Option<TimeZone>,
    pub(super) resources: &'a Resources,
}

impl Setup<'_> {
    /// The zone whose calendar the call uses.
    fn calendar(&self) -> TimeZone {
        self.zone.clone().unwrap_or(TimeZone::UTC)
    }

    /// An argument that must be written out. One that is left out is empty.
    pub(super) fn literal(&self, argument: usize) -> Result<&str, BadArgument> {
        let Some(constant) = self.constants.get(argument) else { return Ok("") };
        constant.and_then(Value::text).ok_or_else(|| BadArgument(argument, "this must be text in single quotes".into()))
    }
}

/// Which argument, and why.
pub(super) struct BadArgument(pub(super) usize, pub(super) String);

pub(super) type Prepared = Result<Box<dyn Routine>, BadArgument>;
type Plain = for<'a> fn(&[Value<'a>], &'a mut String) -> Option<Value<'a>>;

pub(super) fn routine(
    body: impl for<'a> FnMut(&[Value<'a>], &'a mut String) -> Option<Value<'a>> + Clone + Send + Sync + 'static,
) -> Prepared {
    Ok(Box::new(body))
}

#[derive(Clone, Copy)]
enum Body {
    Plain(Plain),
    /// Checks and compiles the constant arguments, once.
    Prepared(fn(&Setup<'_>) -> Prepared),
}

#[derive(Clone, Copy)]
pub(super) struct Function {
    /// Its name, then its other names.
    pub(super) names: &'static [&'static str],
    /// Arguments are converted to these types first.
    pub(super) parameters: &'static [Type],
    pub(super) fewest: usize,
    /// The last parameter repeats if this is more than there are.
    pub(super) most: usize,
    /// It is `None` if the function gives one of its arguments.
    returns: Option<Type>,
    body: Body,
}

const fn entry(names: &'static [&'static str], parameters: &'static [Type], returns: Type, body: Body) -> Function {
    Function { names, parameters, fewest: parameters.len(), most: parameters.len(), returns: Some(returns), body }
}

pub(super) const fn plain(
    names: &'static [&'static str],
    parameters: &'static [Type],
    returns: Type,
    body: Plain,
) -> Function {
    entry(names, parameters, returns, Body::Plain(body))
}

pub(super) const fn prepared(
    names: &'static [&'static str],
    parameters: &'static [Type],
    returns: Type,
    prepare: fn(&Setup<'_>) -> Prepared,
) -> Function {
    entry(names, parameters, returns, Body::Prepared(prepare))
}

impl Function {
    /// The last `count` parameters may be left out.
    const fn optional(self, count: usize) -> Self {
        Self { fewest: self.fewest - count, ..self }
    }

    pub(super) const fn variadic(self) -> Self {
        Self { most: usize::MAX, ..self }
    }

    const fn gives_an_argument(self) -> Self {
        Self { returns: None, ..self }
    }

    pub(super) fn all() -> impl Iterator<Item = &'static Self> {
        [
            general::TABLE,
            text::TABLE,
            patterns::TABLE,
            maths::TABLE,
            time::TABLE,
            calendar::TABLE,
            time_formats::TABLE,
            zones::TABLE,
            arrays::TABLE,
            network::TABLE,
            levels::TABLE,
            logs::TABLE,
            super::redaction::TABLE,
        ]
        .into_iter()
        .flatten()
    }

    pub(super) fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|function| function.names.contains(&name))
    }

    pub(super) fn prepare(&self, setup: &Setup<'_>) -> Prepared {
        match self.body {
            Body::Plain(body) => Ok(Box::new(body)),
            Body::Prepared(prepare) => prepare(setup),
        }
    }

    pub(super) fn result_type(&self, arguments: &[Type]) -> Type {
        self.returns.unwrap_or_else(|| arguments.iter().copied().fold(Type::Null, Type::either))
    }
}

/// Gives the text that `parts` make together.
fn joined<'a, 'p>(scratch: &'a mut String, parts: impl IntoIterator<Item = &'p str>) -> Option<Value<'a>> {
    for part in parts {
        (scratch.len() + part.len() <= MAX_TEXT).then(|| scratch.push_str(part))?;
    }
    Some(Value::Text(scratch))
}
