//! `INTERVAL`. As a value it has a fixed length. One with months or years can only move a time.

use super::Binder;
use super::expression::start;
use super::refusal::{Bound, refuse_at};
use super::scope::Scope;
use crate::query::functions::interval;
use crate::query::graph::Id;
use crate::query::value::Value;
use sqlparser::ast::{self, BinaryOperator, Expr};
use sqlparser::tokenizer::Location;

/// The text of an interval whose length is written out, such as `5 minutes`.
fn spelling(written: &ast::Interval) -> Option<String> {
    let is_literal = matches!(*written.value, Expr::Value(_) | Expr::UnaryOp { .. }) && written.last_field.is_none();
    let unit = written.leading_field.as_ref().map_or(String::new(), |unit| format!(" {unit}"));
    is_literal.then(|| format!("{}{unit}", written.value.to_string().trim_matches('\'')))
}

/// The text of an interval that has no fixed length.
pub(super) fn calendar_span(expression: &Expr) -> Option<String> {
    let Expr::Interval(written) = expression else { return None };
    spelling(written).filter(|text| interval(text).is_none())
}

impl Binder<'_> {
    pub(super) fn interval(&mut self, scope: &Scope, written: &ast::Interval, at: Location) -> Bound<Id> {
        if let Some(length) = spelling(written).and_then(|text| interval(&text)) {
            return Ok(self.graph.add_constant(Value::Interval(length)));
        }
        // The count may be an expression, as in `INTERVAL (duration) SECOND`.
        let unit = written.leading_field.as_ref().and_then(|unit| interval(&format!("1 {unit}")));
        let (Expr::Nested(count), Some(unit), None) = (&*written.value, unit, &written.last_field) else {
            let reason = "expected a fixed length, as in INTERVAL '5 minutes'; months and years can only be added to \
                          a time or subtracted from it";
            return refuse_at(at, reason);
        };
        let (unit, count) = (self.graph.add_constant(Value::Interval(unit)), self.expression(scope, count)?);
        self.call("interval * number", &[unit, count], at)
    }

    /// Binds `time + span` or `time - span`. `at` is the place of the span.
    pub(super) fn moved_by(
        &mut self,
        scope: &Scope,
        time: &Expr,
        operator: &BinaryOperator,
        span: &str,
        at: Location,
    ) -> Bound<Id> {
        let name = if *operator == BinaryOperator::Plus { "time + months" } else { "time - months" };
        let arguments =
            [(self.expression(scope, time)?, start(time)), (self.graph.add_constant(Value::Text(span)), at)];
        self.function_of(name, &arguments, at)
    }
}
