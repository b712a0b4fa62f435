//! `IN`, `ANY` and `ALL`, by what stands on their right.

use super::Binder;
use super::refusal::{Bound, refuse, refuse_at};
use super::scope::Scope;
use crate::query::graph::{Comparison, Id, Op};
use crate::query::value::Type;
use sqlparser::ast::{Expr, InTarget};
use sqlparser::tokenizer::Location;

impl Binder<'_> {
    pub(super) fn is_in(&mut self, scope: &Scope, value: &Expr, target: &InTarget, at: Location) -> Bound<Id> {
        match (value, target) {
            (Expr::Tuple(parts), InTarget::List(rows)) if !rows.is_empty() => {
                self.is_among_rows(scope, parts, rows, at)
            }
            (Expr::Tuple(_), InTarget::Subquery(_)) => {
                refuse_at(at, "IN with a subquery compares one value; for the top rows of each group, use QUALIFY")
            }
            (_, InTarget::List(list)) if !list.is_empty() => {
                let (value, list) = (self.expression(scope, value)?, self.all(scope, list)?);
                self.is_among(value, &list, at)
            }
            (_, InTarget::Subquery(query)) => {
                let value = self.expression(scope, value)?;
                self.is_in_subquery(scope, value, query)
            }
            _ => refuse_at(at, "IN takes a list or a subquery; for an array, write list_contains(array, value)"),
        }
    }

    /// Binds `value = ANY (values)`, whose negation is `value <> ALL (values)`.
    pub(super) fn equals_any(&mut self, scope: &Scope, value: &Expr, values: &Expr, at: Location) -> Bound<Id> {
        let value = self.expression(scope, value)?;
        match values {
            Expr::Subquery(query) => self.is_in_subquery(scope, value, query),
            Expr::Array(list) if !list.elem.is_empty() => {
                let list = self.all(scope, &list.elem)?;
                self.is_among(value, &list, at)
            }
            _ => {
                let array = self.expression(scope, values)?;
                self.call("array_contains", &[array, value], at)
            }
        }
    }

    /// Binds `(a, b) IN ((1, 2), (3, 4))`.
    pub(super) fn is_among_rows(&mut self, scope: &Scope, parts: &[Expr], rows: &[Expr], at: Location) -> Bound<Id> {
        let (parts, mut matches) = (self.all(scope, parts)?, Vec::new());
        for row in rows {
            let members = match row {
                Expr::Tuple(members) if members.len() == parts.len() => self.all(scope, members)?,
                _ => return refuse(row, format!("expected {} values in parentheses here", parts.len())),
            };
            let equals =
                parts.iter().zip(members).map(|(&part, member)| self.compare(Comparison::Equal, part, member, at));
            let equals = equals.collect::<Bound<Vec<_>>>()?;
            matches.push(self.graph.add(Op::And, &equals, Type::Bool));
        }
        Ok(self.graph.add(Op::Or, &matches, Type::Bool))
    }
}
