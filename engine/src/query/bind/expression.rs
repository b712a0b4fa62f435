//! From sqlparser's expressions to nodes of the graph.

use super::Binder;
use super::intervals::calendar_span;
use super::refusal::{Bound, refuse, refuse_at, unsupported};
use super::scope::Scope;
use crate::base::regex::Case;
use crate::query::graph::{Comparison, Id, Op};
use crate::query::value::{Type, Value};
use lograil_kernel::number;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CeilFloorKind, DataType, DateTimeField, Expr, Spanned, Subscript, TrimWhereField,
    UnaryOperator,
};
use sqlparser::tokenizer::Location;

/// Binding and evaluating both recurse.
const MAX_DEPTH: usize = 200;

/// The operands of a chain of one operator, in order.
pub(super) fn chain<'a>(expression: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let (mut pending, mut operands) = (vec![expression], Vec::new());
    while let Some(next) = pending.pop() {
        match next {
            Expr::BinaryOp { left, op, right } if op == operator => pending.extend([&**right, &**left]),
            Expr::Nested(inner) => pending.push(inner),
            _ => operands.push(next),
        }
    }
    operands
}

/// Where an expression starts, without a walk over all of a long chain.
pub(super) fn start(mut expression: &Expr) -> Location {
    while let Expr::BinaryOp { left, .. } = expression {
        expression = left;
    }
    expression.span().start
}

impl Binder<'_> {
    pub(super) fn condition(&mut self, scope: &Scope, expression: &Expr) -> Bound<Id> {
        let id = self.expression(scope, expression)?;
        self.convert(id, Type::Bool, start(expression))
    }

    pub(super) fn expression(&mut self, scope: &Scope, expression: &Expr) -> Bound<Id> {
        self.depth += 1;
        let id = (self.depth <= MAX_DEPTH).then(|| self.by_kind(scope, expression)).transpose()?;
        self.depth -= 1;
        let too_deep =
            || refuse_at(start(expression), format!("an expression may be at most {MAX_DEPTH} operations deep"));
        id.filter(|&id| self.graph[id].depth <= 4 * MAX_DEPTH).map_or_else(too_deep, Ok)
    }

    pub(super) fn all<'e>(&mut self, scope: &Scope, expressions: impl IntoIterator<Item = &'e Expr>) -> Bound<Vec<Id>> {
        expressions.into_iter().map(|expression| self.expression(scope, expression)).collect()
    }

    pub(super) fn call_on<'e>(
        &mut self,
        scope: &Scope,
        name: &str,
        arguments: impl IntoIterator<Item = &'e Expr>,
        at: Location,
    ) -> Bound<Id> {
        let arguments = self.all(scope, arguments)?;
        self.call(name, &arguments, at)
    }

    fn by_kind(&mut self, scope: &Scope, whole: &Expr) -> Bound<Id> {
        let at = start(whole);
        match whole {
            Expr::Identifier(name) => self.name(scope, std::slice::from_ref(name)),
            Expr::CompoundIdentifier(parts) => self.name(scope, parts),
            Expr::CompoundFieldAccess { root, access_chain } => self.access(scope, root, access_chain),
            Expr::Nested(inner) => self.expression(scope, inner),
            Expr::Value(literal) => self.literal(&literal.value, at),
            Expr::TypedString(typed) => {
                let text = self.literal(&typed.value.value, at)?;
                self.cast(text, &typed.data_type, at)
            }
            Expr::Interval(written) => self.interval(scope, written, at),
            Expr::Function(function) => self.function(scope, function),
            Expr::Subquery(query) => self.subquery_value(scope, query),
            Expr::Array(array) => self.call_on(scope, "make_array", &array.elem, at),
            Expr::AtTimeZone { timestamp, time_zone } => {
                let (time, zone) = (self.unread_time(scope, timestamp)?, self.expression(scope, time_zone)?);
                self.at_time_zone(time, zone, start(time_zone))
            }
            Expr::Cast { expr, data_type, format: None, .. } => {
                let id = self.expression(scope, expr)?;
                self.cast(id, data_type, at)
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                let (id, minus_one) = (self.expression(scope, expr)?, self.graph.add_constant(Value::Int(-1)));
                match self.graph[id].ty {
                    Type::Interval => self.call("interval * number", &[id, minus_one], at),
                    _ => self.call("- a", &[id], at),
                }
            }
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => self.call_on(scope, "as number", [&**expr], at),
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let operands = chain(whole, op).into_iter().map(|operand| self.condition(scope, operand));
                let operands = operands.collect::<Bound<Vec<_>>>()?;
                Ok(self.connect(if *op == BinaryOperator::And { Op::And } else { Op::Or }, &operands))
            }
            Expr::BinaryOp { left, op: op @ (BinaryOperator::Plus | BinaryOperator::Minus), right }
                if let Some(span) = calendar_span(right) =>
            {
                self.moved_by(scope, left, op, &span, start(right))
            }
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if let Expr::Tuple(parts) = &**left => {
                self.is_among_rows(scope, parts, std::slice::from_ref(right), at)
            }
            // sqlparser reads `a ->> 'b' || 'c'` as the key `bc`, which nobody means.
            Expr::BinaryOp { op: op @ (BinaryOperator::Arrow | BinaryOperator::LongArrow), right, .. }
                if matches!(**right, Expr::BinaryOp { .. } | Expr::Cast { .. }) =>
            {
                refuse_at(at, format!("put parentheses around this {op} and its key"))
            }
            Expr::BinaryOp { left, op, right } => {
                let operands = self.all(scope, [&**left, right])?;
                self.binary(op, operands[0], operands[1], start(right))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let (operand, mut parts) = (self.all(scope, operand.as_deref())?, Vec::new());
                for branch in conditions {
                    let (tested, at) = (self.expression(scope, &branch.condition)?, start(&branch.condition));
                    parts.push(match operand.first() {
                        Some(&operand) => self.compare(Comparison::Equal, operand, tested, at)?,
                        None => self.convert(tested, Type::Bool, at)?,
                    });
                    parts.push(self.expression(scope, &branch.result)?);
                }
                parts.extend(self.all(scope, else_result.as_deref())?);
                Ok(self.case(&parts))
            }
            Expr::Extract { field, expr, .. } => {
                let (part, time) =
                    (self.graph.add_constant(Value::Text(&field.to_string())), self.expression(scope, expr)?);
                self.function_of("date_part", &[(part, at), (time, at)], at)
            }
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call_on(scope, "ceil", [&**expr], at)
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call_on(scope, "floor", [&**expr], at)
            }
            Expr::Position { expr, r#in } => self.call_on(scope, "strpos", [&**r#in, expr], at),
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call_on(scope, "substr", [&**expr, from].into_iter().chain(substring_for.as_deref()), at)
            }
            Expr::Trim { expr, trim_where, trim_what, trim_characters }
                if trim_characters.iter().flatten().count() < 2 =>
            {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let set = trim_what.as_deref().or(trim_characters.iter().flatten().next());
                self.call_on(scope, name, [&**expr].into_iter().chain(set), at)
            }
            _ => self.predicate(scope, whole, at).map(|(negated, id)| if negated { self.not(id) } else { id }),
        }
    }

    /// The forms that come with and without NOT. Tells whether the result is to be negated.
    fn predicate(&mut self, scope: &Scope, whole: &Expr, at: Location) -> Bound<(bool, Id)> {
        Ok(match whole {
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => (true, self.condition(scope, expr)?),
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                let id = self.expression(scope, inner)?;
                (matches!(whole, Expr::IsNotNull(_)), self.graph.add(Op::IsNull, &[id], Type::Bool))
            }
            Expr::IsUnknown(inner) | Expr::IsNotUnknown(inner) => {
                let id = self.condition(scope, inner)?;
                (matches!(whole, Expr::IsNotUnknown(_)), self.graph.add(Op::IsNull, &[id], Type::Bool))
            }
            Expr::IsTrue(inner) | Expr::IsNotTrue(inner) | Expr::IsFalse(inner) | Expr::IsNotFalse(inner) => {
                let id = self.condition(scope, inner)?;
                let id = if matches!(whole, Expr::IsFalse(_) | Expr::IsNotFalse(_)) { self.not(id) } else { id };
                (
                    matches!(whole, Expr::IsNotTrue(_) | Expr::IsNotFalse(_)),
                    self.graph.add(Op::IsTrue, &[id], Type::Bool),
                )
            }
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                let operands = self.all(scope, [&**left, right])?;
                (matches!(whole, Expr::IsDistinctFrom(..)), self.is_same(operands[0], operands[1], at)?)
            }
            Expr::In { expr, target, negated, .. } => (*negated, self.is_in(scope, expr, target, at)?),
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
                (false, self.equals_any(scope, left, right, at)?)
            }
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => {
                (true, self.equals_any(scope, left, right, at)?)
            }
            Expr::Exists { subquery, negated } => (*negated, self.exists(scope, subquery)?),
            Expr::RLike { negated, expr, pattern, .. } => {
                (*negated, self.call_on(scope, "regexp_like", [&**expr, pattern], start(pattern))?)
            }
            Expr::Between { expr, negated, low, high } => {
                let ids = self.all(scope, [&**low, expr, high])?;
                let bounds = [
                    self.compare(Comparison::AtMost, ids[0], ids[1], start(low))?,
                    self.compare(Comparison::AtMost, ids[1], ids[2], start(high))?,
                ];
                (*negated, self.graph.add(Op::And, &bounds, Type::Bool))
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                if let Some(escape) = escape_char.as_deref().filter(|escape| escape.to_string() != r"'\'") {
                    return refuse(escape, "the only escape character is the backslash");
                }
                let ids = self.all(scope, [&**expr, pattern])?;
                let case = if matches!(whole, Expr::ILike { .. }) { Case::Ignored } else { Case::Sensitive };
                (*negated, self.like(ids[0], ids[1], case, start(pattern))?)
            }
            _ => return unsupported(whole),
        })
    }

    /// The operand of `AT TIME ZONE`. A cast to TIMESTAMP is left out, so that text with no zone is read in that one.
    fn unread_time(&mut self, scope: &Scope, operand: &Expr) -> Bound<Id> {
        match operand {
            Expr::Nested(inner) => self.unread_time(scope, inner),
            Expr::Cast { expr, data_type: DataType::Timestamp(..), format: None, .. } => self.expression(scope, expr),
            Expr::TypedString(typed) if matches!(typed.data_type, DataType::Timestamp(..)) => {
                // Binding the whole refuses a literal that is no time.
                self.expression(scope, operand)?;
                self.literal(&typed.value.value, start(operand))
            }
            _ => self.expression(scope, operand),
        }
    }

    fn access(&mut self, scope: &Scope, root: &Expr, accesses: &[AccessExpr]) -> Bound<Id> {
        let key = |access: &AccessExpr| match access {
            AccessExpr::Dot(Expr::Identifier(key)) => Some(key.clone()),
            _ => None,
        };
        // The first name may be that of a table.
        let (outer, used) = match super::call::bare_name(root) {
            Some(first) => {
                let parts: Vec<_> = [first.clone()].into_iter().chain(accesses.iter().map_while(key)).collect();
                (self.name(scope, &parts)?, parts.len() - 1)
            }
            None => (self.expression(scope, root)?, 0),
        };
        accesses[used..].iter().try_fold(outer, |outer, access| {
            let subscript = match (key(access), access) {
                (Some(key), _) => self.graph.add_constant(Value::Text(&key.value)),
                (_, AccessExpr::Subscript(Subscript::Index { index })) => self.expression(scope, index)?,
                (_, AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None })) => {
                    let [first, last] = [(lower_bound, 1), (upper_bound, -1)].map(|(bound, usual)| match bound {
                        Some(bound) => self.expression(scope, bound),
                        None => Ok(self.graph.add_constant(Value::Int(usual))),
                    });
                    return self.call("a [b:c]", &[outer, first?, last?], start(root));
                }
                _ => return refuse(access, "expected a key or an index here"),
            };
            self.subscript(outer, subscript, access.span().start)
        })
    }

    fn literal(&mut self, literal: &ast::Value, at: Location) -> Bound<Id> {
        Ok(self.graph.add_constant(match literal {
            ast::Value::Null => Value::Null,
            ast::Value::Boolean(truth) => Value::Bool(*truth),
            ast::Value::SingleQuotedString(text) | ast::Value::EscapedStringLiteral(text) => Value::Text(text),
            ast::Value::Number(digits, _) => match Value::Text(digits).number().map(Value::from_number) {
                Some(Some(number)) => number,
                Some(None) if number::kind(digits.as_bytes()).is_some() => Value::Digits(digits),
                _ => return refuse_at(at, "this number is too large"),
            },
            _ => return refuse_at(at, "this kind of value is not supported"),
        }))
    }
}
