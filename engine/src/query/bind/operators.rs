//! Choosing what an operator does from the types of its operands.

use super::Binder;
use super::refusal::{Bound, refuse_at};
use crate::base::regex::Case;
use crate::query::functions::{BadArgument, Function, Setup};
use crate::query::graph::{Comparison, Id, Op};
use crate::query::value::{Type, Value};
use sqlparser::ast::BinaryOperator;
use sqlparser::tokenizer::Location;

impl Binder<'_> {
    pub(super) fn convert(&mut self, id: Id, wanted: Type, at: Location) -> Bound<Id> {
        let ty = self.graph[id].ty;
        if !ty.serves_as(wanted) {
            return refuse_at(at, format!("expected {} here, found {}", wanted.described(), ty.described()));
        }
        let converted = match wanted {
            _ if ty == wanted => id,
            Type::Text if self.graph[id].zone.is_some() => self.call("time with offset", &[id], at)?,
            Type::Text => self.graph.add(Op::AsText, &[id], Type::Text),
            Type::Bool => self.call("as boolean", &[id], at)?,
            Type::Time => self.call("to_timestamp", &[id], at)?,
            Type::Interval => self.call("as interval", &[id], at)?,
            Type::Number if self.graph.constant(id).is_some() => self.call("as number", &[id], at)?,
            Type::Null | Type::Any | Type::Level | Type::Number => id,
        };
        match (self.graph.constant(id), self.graph.constant(converted)) {
            (Some(Value::Text(text)), Some(Value::Null)) => {
                refuse_at(at, format!("'{text}' is not {}", wanted.described()))
            }
            _ => Ok(converted),
        }
    }

    pub(super) fn call(&mut self, name: &str, arguments: &[Id], at: Location) -> Bound<Id> {
        let function = Function::named(name).expect("the binder's own calls name functions that exist");
        self.apply(function, &arguments.iter().map(|&id| (id, at)).collect::<Vec<_>>())
    }

    pub(super) fn apply(&mut self, function: &'static Function, arguments: &[(Id, Location)]) -> Bound<Id> {
        let parameters = function.parameters.iter().chain(function.parameters.last().into_iter().cycle());
        let inputs = arguments.iter().zip(parameters).map(|(&(id, at), &wanted)| self.convert(id, wanted, at));
        let inputs = inputs.collect::<Bound<Vec<Id>>>()?;
        let setup = Setup {
            constants: inputs.iter().map(|&id| self.graph.constant(id)).collect(),
            types: inputs.iter().map(|&id| self.graph[id].ty).collect(),
            zone: self.graph.zone_among(&inputs),
            resources: self.resources,
        };
        let ty = function.result_type(&setup.types);
        match function.prepare(&setup) {
            Ok(routine) => Ok(self.graph.add_with(Op::Call(function.names[0]), &inputs, ty, Some(routine))),
            Err(BadArgument(argument, reason)) => refuse_at(arguments[argument].1, reason),
        }
    }

    pub(super) fn not(&mut self, id: Id) -> Id {
        self.graph.add(Op::Not, &[id], Type::Bool)
    }

    /// The type in which two operands are compared: the more particular of theirs.
    fn common_type(&self, left: Id, right: Id) -> Type {
        let (left, right) = (self.graph[left].ty, self.graph[right].ty);
        if left as u8 >= right as u8 { left } else { right }
    }

    /// Both operands in a form whose keys are equal if they are.
    pub(super) fn comparable(&mut self, operands: [Id; 2], at: Location) -> Bound<[Id; 2]> {
        if self.are_levels(&operands) {
            return self.level_names(operands, at);
        }
        let ty = self.common_type(operands[0], operands[1]);
        let [left, right] = operands.map(|id| {
            let converted = self.convert(id, ty, at)?;
            if ty == Type::Number && self.graph[converted].ty != ty {
                self.call("as number", &[converted], at)
            } else {
                Ok(converted)
            }
        });
        Ok([left?, right?])
    }

    pub(super) fn compare(&mut self, how: Comparison, left: Id, right: Id, at: Location) -> Bound<Id> {
        let [left, right] = match how {
            _ if !self.are_levels(&[left, right]) => [left, right],
            Comparison::Equal | Comparison::Unequal => self.level_names([left, right], at)?,
            Comparison::Less | Comparison::AtMost => [self.severity(left, at)?, self.severity(right, at)?],
        };
        let ty = self.common_type(left, right);
        let (one, other) = (self.graph[left].ty, self.graph[right].ty);
        if !one.serves_as(ty) || !other.serves_as(ty) {
            return refuse_at(at, format!("{} can't be compared with {}", one.described(), other.described()));
        }
        let mut operands = match ty {
            Type::Any | Type::Null => {
                [self.call("order of", &[left, right], at)?, self.graph.add_constant(Value::Int(0))]
            }
            _ => [self.convert(left, ty, at)?, self.convert(right, ty, at)?],
        };
        if ty == Type::Number {
            // A field's `true` has a rank, and is no number.
            operands = operands.map(|id| self.graph.add(Op::Rank { only_numbers: true }, &[id], ty));
        } else if ty != Type::Text {
            operands = operands.map(|id| self.graph.add(Op::Rank { only_numbers: false }, &[id], ty));
        }
        Ok(self.graph.add(Op::Compare(how), &operands, Type::Bool))
    }

    pub(super) fn is_same(&mut self, left: Id, right: Id, at: Location) -> Bound<Id> {
        let equal = self.compare(Comparison::Equal, left, right, at)?;
        let nulls = [left, right].map(|id| self.graph.add(Op::IsNull, &[id], Type::Bool));
        let either = [self.graph.add(Op::IsTrue, &[equal], Type::Bool), self.graph.add(Op::And, &nulls, Type::Bool)];
        Ok(self.graph.add(Op::Or, &either, Type::Bool))
    }

    /// Conditions and results in turn, then the result for when no condition holds.
    pub(super) fn case(&mut self, parts: &[Id]) -> Id {
        let results = parts.chunks(2).filter_map(|branch| branch.last());
        let ty = results.map(|&id| self.graph[id].ty).fold(Type::Null, Type::either);
        let setup = Setup { constants: Vec::new(), types: Vec::new(), zone: None, resources: self.resources };
        let routine = Function::named("case when").and_then(|function| function.prepare(&setup).ok());
        self.graph.add_with(Op::Call("case when"), parts, ty, routine)
    }

    pub(super) fn like(&mut self, text: Id, pattern: Id, case: Case, at: Location) -> Bound<Id> {
        let (text, pattern) = (self.convert(text, Type::Text, at)?, self.convert(pattern, Type::Text, at)?);
        // For all but the simplest patterns, Arrow would compile a regex for each batch.
        let is_simple =
            |pattern: &str| case == Case::Sensitive && !pattern.trim_matches('%').contains(['%', '_', '\\']);
        match self
            .graph
            .constant(pattern)
            .and_then(Value::text)
            .filter(|pattern| !is_simple(pattern))
            .map(like_as_regex)
        {
            Some(regex) => {
                let regex = self.graph.add_constant(Value::Text(&regex));
                self.matches(text, regex, case, at)
            }
            None => Ok(self.graph.add(Op::Like { case }, &[text, pattern], Type::Bool)),
        }
    }

    fn matches(&mut self, text: Id, regex: Id, case: Case, at: Location) -> Bound<Id> {
        let flags = self.graph.add_constant(Value::Text(if case == Case::Ignored { "i" } else { "" }));
        self.call("regexp_like", &[text, regex, flags], at)
    }

    /// `at` is the place of the right operand.
    pub(super) fn binary(&mut self, operator: &BinaryOperator, left: Id, right: Id, at: Location) -> Bound<Id> {
        use BinaryOperator::*;
        let name = match (operator, self.graph[left].ty, self.graph[right].ty) {
            (Eq, ..) => return self.compare(Comparison::Equal, left, right, at),
            (NotEq, ..) => return self.compare(Comparison::Unequal, left, right, at),
            (Lt, ..) => return self.compare(Comparison::Less, left, right, at),
            (LtEq, ..) => return self.compare(Comparison::AtMost, left, right, at),
            (Gt, ..) => return self.compare(Comparison::Less, right, left, at),
            (GtEq, ..) => return self.compare(Comparison::AtMost, right, left, at),
            (Spaceship, ..) => return self.is_same(left, right, at),
            (PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch, ..) => {
                let case =
                    if matches!(operator, PGRegexIMatch | PGRegexNotIMatch) { Case::Ignored } else { Case::Sensitive };
                let matches = self.matches(left, right, case, at)?;
                return Ok(if matches!(operator, PGRegexNotMatch | PGRegexNotIMatch) {
                    self.not(matches)
                } else {
                    matches
                });
            }
            (PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch, ..) => {
                let case =
                    if matches!(operator, PGILikeMatch | PGNotILikeMatch) { Case::Ignored } else { Case::Sensitive };
                let (is_like, is_negated) =
                    (self.like(left, right, case, at)?, matches!(operator, PGNotLikeMatch | PGNotILikeMatch));
                return Ok(if is_negated { self.not(is_like) } else { is_like });
            }
            (Arrow, ..) => return self.json_part(left, right, at),
            (LongArrow, ..) => return self.function_of("json_extract_string", &[(left, at), (right, at)], at),
            (Plus, Type::Interval, Type::Interval) => "interval + interval",
            (Minus, Type::Interval, Type::Interval) => "interval - interval",
            (Plus, _, Type::Interval) | (Plus, Type::Time, _) => "time + interval",
            (Minus, _, Type::Interval) => "time - interval",
            (Minus, Type::Time, _) | (Minus, _, Type::Time) => "time - time",
            (Multiply, Type::Interval, _) => "interval * number",
            (Plus, Type::Interval, _) | (Multiply, _, Type::Interval) => return self.binary(operator, right, left, at),
            (Plus, ..) => "a + b",
            (Minus, ..) => "a - b",
            (Multiply, ..) => "a * b",
            (Divide, Type::Interval, _) => "interval / number",
            (Divide | DuckIntegerDivide, ..) => "a / b",
            (PGStartsWith, ..) => "starts_with",
            (BitwiseAnd, ..) => "a & b",
            (BitwiseOr, ..) => "a | b",
            (BitwiseXor, ..) => {
                return refuse_at(at, "databases disagree on what ^ means; for a power, write power(a, b)");
            }
            (Modulo, ..) => "a % b",
            (StringConcat, ..) => "a || b",
            _ => return refuse_at(at, format!("the operator {operator} is not supported")),
        };
        self.call(name, &[left, right], at)
    }
}

fn like_as_regex(pattern: &str) -> String {
    let (mut regex, mut letters) = (String::from(r"(?s)\A"), pattern.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            '\\' => regex_syntax::escape_into(letters.next().unwrap_or('\\').encode_utf8(&mut [0; 4]), &mut regex),
            _ => regex_syntax::escape_into(letter.encode_utf8(&mut [0; 4]), &mut regex),
        }
    }
    regex + r"\z"
}
