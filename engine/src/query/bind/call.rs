//! Calls of scalar and aggregate functions.

use super::Binder;
use super::expression::start;
use super::refusal::{Bound, refuse, refuse_any, refuse_at};
use super::scope::Scope;
use crate::query::accumulator::{AGGREGATES, Aggregate};
use crate::query::functions::Function;
use crate::query::graph::{Comparison, Id, Op};
use crate::query::plan::{AggregateCall, Duplicates};
use crate::query::value::{Collation, Type, Value};
use sqlparser::ast::{
    self, DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, OrderBySort, Spanned,
};
use sqlparser::tokenizer::Location;

/// The name, if the expression is only that. sqlparser takes a few words, such as `user`, for calls.
pub(super) fn bare_name(expression: &Expr) -> Option<&Ident> {
    match expression {
        Expr::Identifier(name) => Some(name),
        Expr::Function(function) => bare_word(function),
        _ => None,
    }
}

fn bare_word(function: &ast::Function) -> Option<&Ident> {
    let name = function.name.0.first()?.as_ident().filter(|_| function.args == FunctionArguments::None)?;
    (!name.value.eq_ignore_ascii_case("current_timestamp")).then_some(name)
}

fn no_such_function(name: &str) -> String {
    let aggregates = AGGREGATES.iter().flat_map(|(names, _)| *names);
    let known = Function::all().flat_map(|function| function.names).chain(aggregates);
    match known.map(|known| (strsim::damerau_levenshtein(name, known), known)).min() {
        Some((distance, near)) if distance <= name.len() / 3 => {
            format!("there is no function {name}; did you mean {near}?")
        }
        _ => format!("there is no function {name}"),
    }
}

impl Binder<'_> {
    pub(super) fn function(&mut self, scope: &Scope, call: &ast::Function) -> Bound<Id> {
        if let Some(name) = bare_word(call) {
            return self.name(scope, std::slice::from_ref(name));
        }
        let (name, at) = (call.name.to_string().to_lowercase(), call.name.span().start);
        let (written, is_distinct, has_clauses) = match &call.args {
            FunctionArguments::List(list) => (
                &list.args[..],
                list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
                !list.clauses.is_empty(),
            ),
            FunctionArguments::None => (&[][..], false, false),
            FunctionArguments::Subquery(query) => return refuse(&**query, "a subquery can stand only in FROM or WITH"),
        };
        let is_odd = has_clauses || call.null_treatment.is_some() || call.parameters != FunctionArguments::None;
        refuse_any(at, &[(call.over.is_some(), "a window function"), (is_odd, "this form of call")])?;
        let mut arguments = Vec::new();
        for argument in written {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => arguments.push(expression),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard)
                    if name == "count" && written.len() == 1 && !is_distinct => {}
                _ => return refuse_at(at, format!("{name} takes only plain expressions")),
            }
        }
        if let Some((_, aggregate)) = AGGREGATES.iter().find(|(names, _)| names.contains(&name.as_str())) {
            let duplicates =
                if is_distinct || name == "approx_distinct" { Duplicates::Ignored } else { Duplicates::Counted };
            return self.aggregate(scope, call, *aggregate, &arguments, duplicates);
        }
        if is_distinct || call.filter.is_some() || !call.within_group.is_empty() {
            return refuse_at(at, format!("{name} is no aggregate, so it takes no DISTINCT, FILTER or WITHIN GROUP"));
        }
        let arguments = arguments.into_iter().map(|argument| Ok((self.expression(scope, argument)?, start(argument))));
        let arguments = arguments.collect::<Bound<Vec<_>>>()?;
        self.function_of(&name, &arguments, at)
    }

    pub(super) fn function_of(&mut self, name: &str, arguments: &[(Id, Location)], at: Location) -> Bound<Id> {
        let has_type = |id: Id, ty| self.graph[id].ty == ty;
        let (fewest, most) = match (name, arguments, Function::named(name)) {
            ("now" | "current_timestamp", [], _) => return Ok(self.graph.add(Op::Now, &[], Type::Time)),
            ("nullif", &[(value, _), (other, at)], _) => {
                let (equal, null) =
                    (self.compare(Comparison::Equal, value, other, at)?, self.graph.add_constant(Value::Null));
                return Ok(self.case(&[equal, null, value]));
            }
            ("date_part", &[(part, _), (length, _)], _)
                if has_type(length, Type::Interval)
                    && self
                        .graph
                        .constant(part)
                        .and_then(Value::text)
                        .is_some_and(|part| part.eq_ignore_ascii_case("epoch")) =>
            {
                return self.call("seconds in", &[length], at);
            }
            ("int" | "float", &[(id, at)], _) if has_type(id, Type::Time) || has_type(id, Type::Interval) => {
                return refuse_at(at, "a time is no number; use to_unixtime(time) or date_part('epoch', ...)");
            }
            ("greatest" | "least", _, Some(function))
                if self.are_levels(&arguments.iter().map(|(id, _)| *id).collect::<Vec<_>>()) =>
            {
                let severities = arguments.iter().map(|&(id, at)| Ok((self.severity(id, at)?, at)));
                let severities = severities.collect::<Bound<Vec<_>>>()?;
                let extreme = self.apply(function, &severities)?;
                return self.call("level with severity", &[extreme], at);
            }
            ("now" | "current_timestamp", ..) => (0, 0),
            ("nullif", ..) => (2, 2),
            (.., Some(function)) if (function.fewest..=function.most).contains(&arguments.len()) => {
                return self.apply(function, arguments);
            }
            (.., Some(function)) => (function.fewest, function.most),
            (.., None) => return refuse_at(at, no_such_function(name)),
        };
        let count = match most {
            usize::MAX => format!("at least {fewest}"),
            _ if most == fewest => most.to_string(),
            _ => format!("{fewest} or {most}"),
        };
        refuse_at(at, format!("{name} takes {count} argument{}", if most == 1 { "" } else { "s" }))
    }

    fn aggregate(
        &mut self,
        scope: &Scope,
        call: &ast::Function,
        mut aggregate: Aggregate,
        written: &[&Expr],
        duplicates: Duplicates,
    ) -> Bound<Id> {
        let at = call.name.span().start;
        if self.in_aggregate_call || self.aggregate_calls.is_none() {
            return refuse_at(
                at,
                "an aggregate can stand only in the select list, HAVING or ORDER BY, and not inside another",
            );
        }
        let ordering = call.within_group.first();
        let written: Vec<&Expr> =
            call.within_group.iter().map(|order| &order.expr).chain(written.iter().copied()).collect();
        self.in_aggregate_call = true;
        let arguments = written.iter().map(|argument| self.expression(scope, argument)).collect::<Bound<Vec<_>>>()?;
        let filter = call.filter.as_ref().map(|filter| self.condition(scope, filter)).transpose()?;
        self.in_aggregate_call = false;
        let mut input = match (&mut aggregate, &arguments[..]) {
            (Aggregate::Percentile(fraction @ None), &[input, wanted]) => {
                let wanted =
                    self.graph.constant(wanted).and_then(Value::float).filter(|wanted| (0.0..=1.0).contains(wanted));
                let Some(wanted) = wanted else { return refuse(written[1], "expected a number from 0 to 1 here") };
                let is_descending = ordering.is_some_and(|order| order.options.sort == Some(OrderBySort::Desc));
                *fraction = Some(if is_descending { 1.0 - wanted } else { wanted });
                input
            }
            (Aggregate::Percentile(None), _) => return refuse_at(at, format!("write {}(value, 0.95)", call.name)),
            (Aggregate::Count, []) => self.graph.add_constant(Value::Bool(true)),
            (_, &[input]) if ordering.is_none() => input,
            _ => return refuse_at(at, format!("{} takes 1 argument", call.name)),
        };
        input = self.convert(input, aggregate.parameter(), written.first().map_or(at, |first| start(first)))?;
        if let Some(filter) = filter {
            input = self.case(&[filter, input]);
        }
        if matches!(aggregate, Aggregate::Extreme(_)) && self.are_levels(&[input]) {
            let severity = self.severity(input, at)?;
            let extreme = self.aggregate_slot(aggregate, severity, duplicates);
            return self.call("level with severity", &[extreme], at);
        }
        Ok(self.aggregate_slot(aggregate, input, duplicates))
    }

    /// Equal calls share one.
    fn aggregate_slot(&mut self, aggregate: Aggregate, input: Id, duplicates: Duplicates) -> Id {
        let (input_type, calls) = (self.graph[input].ty, self.aggregate_calls.get_or_insert_default());
        let is_same =
            |call: &&AggregateCall| (call.aggregate, call.input, call.duplicates) == (aggregate, input, duplicates);
        if let Some(same) = calls.iter().find(is_same) {
            return same.slot;
        }
        let slot = self.graph.add_slot(aggregate.result_type(input_type));
        calls.push(AggregateCall {
            aggregate,
            input,
            duplicates,
            collation: if input_type == Type::Text { Collation::AsText } else { Collation::ByValue },
            slot,
        });
        slot
    }
}
