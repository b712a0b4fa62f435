//! The parts of a call, and calls of scalar functions.

use super::Binder;
use super::aggregate::{AGGREGATES, Signature};
use super::expression::start;
use super::over::ANALYTICS;
use super::refusal::{Bound, refuse, refuse_any, refuse_at};
use super::scope::Scope;
use super::shorthands::SHORTHANDS;
use crate::query::aggregates::{Duplicates, Nulls};
use crate::query::functions::Function;
use crate::query::graph::Id;
use sqlparser::ast::{
    self, DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident,
    NullTreatment, OrderByExpr, Spanned, WindowType,
};
use sqlparser::tokenizer::Location;
use std::ops::RangeInclusive;

/// Functions that other databases have, and what to write here.
const EQUIVALENTS: &[(&[&str], &str)] = &[
    (&["md5", "sha1"], "use sha256(x) or hash(x)"),
    (&["date_sub"], "use date_diff(unit, from, to), or subtract an INTERVAL"),
    (&["width_bucket"], "use floor(x / width) * width"),
    (&["age"], "subtract one time from the other"),
    (&["format", "printf"], "use concat(...) and round(x, places)"),
    (&["json_type", "jsonb_typeof", "json_typeof"], "use typeof(x)"),
    (&["json_object_keys", "jsonb_object_keys"], "use unnest(json_keys(x))"),
    (&["json_array_elements", "jsonb_array_elements", "explode"], "use unnest(x)"),
];

/// A call as it is written.
pub(super) struct Call<'a> {
    /// It is in lower case.
    pub(super) name: String,
    pub(super) at: Location,
    pub(super) arguments: Vec<&'a Expr>,
    pub(super) duplicates: Duplicates,
    /// The `ORDER BY` after its arguments.
    pub(super) order: &'a [OrderByExpr],
    pub(super) within_group: &'a [OrderByExpr],
    pub(super) filter: Option<&'a Expr>,
    /// It is set by `IGNORE NULLS` or `RESPECT NULLS`.
    pub(super) nulls: Option<Nulls>,
    pub(super) over: Option<&'a WindowType>,
}

impl<'a> Call<'a> {
    fn of(written: &'a ast::Function) -> Bound<Self> {
        let nulls = |treatment| if treatment == NullTreatment::IgnoreNulls { Nulls::Skipped } else { Nulls::Kept };
        let mut call = Self {
            name: written.name.to_string().to_lowercase(),
            at: written.name.span().start,
            arguments: Vec::new(),
            duplicates: Duplicates::Counted,
            order: &[],
            within_group: &written.within_group,
            filter: written.filter.as_deref(),
            nulls: written.null_treatment.map(nulls),
            over: written.over.as_ref(),
        };
        refuse_any(call.at, &[(written.parameters != FunctionArguments::None, "this form of call")])?;
        let list = match &written.args {
            FunctionArguments::List(list) => list,
            FunctionArguments::None => return Ok(call),
            FunctionArguments::Subquery(query) => return refuse(&**query, "put this subquery in its own parentheses"),
        };
        if list.duplicate_treatment == Some(DuplicateTreatment::Distinct) {
            call.duplicates = Duplicates::Ignored;
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(order) => call.order = order,
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => call.nulls = Some(nulls(*treatment)),
                _ => return refuse_at(call.at, "this form of call is not supported"),
            }
        }
        let may_have_star = call.name == "count" && list.args.len() == 1 && call.duplicates == Duplicates::Counted;
        for argument in &list.args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => call.arguments.push(expression),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if may_have_star => {}
                _ => return refuse_at(call.at, format!("{} takes only plain expressions", call.name)),
            }
        }
        Ok(call)
    }

    pub(super) fn refuse_parts_of_aggregate(&self) -> Bound<()> {
        let is_ordered = !self.order.is_empty() || !self.within_group.is_empty();
        if self.duplicates == Duplicates::Ignored || self.filter.is_some() || is_ordered {
            let reason = "is no aggregate, so it takes no DISTINCT, FILTER, ORDER BY or WITHIN GROUP";
            return refuse_at(self.at, format!("{} {reason}", self.name));
        }
        Ok(())
    }
}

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
    let is_call = ["current_timestamp", "current_date"].iter().any(|call| name.value.eq_ignore_ascii_case(call));
    (!is_call).then_some(name)
}

/// The entry of a table in which each has several names.
pub(super) fn named<'t, T>(table: &'t [(&[&str], T)], name: &str) -> Option<&'t T> {
    table.iter().find(|(names, _)| names.contains(&name)).map(|(_, entry)| entry)
}

/// Every name that a query can call.
fn known_names() -> impl Iterator<Item = &'static str> {
    let scalars = Function::all().map(|function| function.names).chain(SHORTHANDS.iter().map(|entry| entry.0));
    let others = AGGREGATES.iter().map(|entry| entry.0).chain(ANALYTICS.iter().map(|entry| entry.0));
    scalars.chain(others).flatten().copied().filter(|name| !name.contains(' ')).chain(["random", "unnest"])
}

fn no_such_function(name: &str) -> String {
    let nearest = known_names().map(|known| (strsim::damerau_levenshtein(name, known), known)).min();
    match (named(EQUIVALENTS, name), nearest) {
        (Some(advice), _) => format!("there is no function {name}; {advice}"),
        (_, Some((distance, near))) if distance <= name.len() / 3 => {
            format!("there is no function {name}; did you mean {near}?")
        }
        _ => format!("there is no function {name}"),
    }
}

pub(super) fn check_count(name: &str, given: usize, allowed: RangeInclusive<usize>, at: Location) -> Bound<()> {
    let count = match (*allowed.start(), *allowed.end()) {
        _ if allowed.contains(&given) => return Ok(()),
        (fewest, usize::MAX) => format!("at least {fewest}"),
        (fewest, most) if most == fewest => most.to_string(),
        (fewest, most) if most == fewest + 1 => format!("{fewest} or {most}"),
        (fewest, most) => format!("{fewest} to {most}"),
    };
    refuse_at(at, format!("{name} takes {count} argument{}", if *allowed.end() == 1 { "" } else { "s" }))
}

impl Binder<'_> {
    pub(super) fn function(&mut self, scope: &Scope, written: &ast::Function) -> Bound<Id> {
        if let Some(name) = bare_word(written) {
            return self.name(scope, std::slice::from_ref(name));
        }
        let call = Call::of(written)?;
        let (name, at) = (call.name.as_str(), call.at);
        let aggregate: Option<&Signature> = named(AGGREGATES, name);
        match (named(ANALYTICS, name), aggregate, call.over) {
            (Some(form), _, Some(over)) => return self.analytic(scope, &call, *form, over),
            (_, Some(signature), _) => return self.aggregate(scope, &call, signature),
            (Some(_), None, None) => return refuse_at(at, format!("{name} needs OVER, as in OVER (ORDER BY _time)")),
            (None, None, _) => {}
        }
        if !known_names().any(|known| known == name) {
            return refuse_at(at, no_such_function(name));
        }
        call.refuse_parts_of_aggregate()?;
        if call.over.is_some() || call.nulls.is_some() {
            return refuse_at(at, format!("{name} is no window function, so it takes no OVER or IGNORE NULLS"));
        }
        let arguments = call.arguments.iter().map(|argument| Ok((self.expression(scope, argument)?, start(argument))));
        let arguments = arguments.collect::<Bound<Vec<_>>>()?;
        match name {
            "random" => check_count(name, arguments.len(), 0..=0, at).and_then(|()| self.random(scope, at)),
            "unnest" => check_count(name, arguments.len(), 1..=1, at).and_then(|()| self.unnest(arguments[0].0, at)),
            _ => self.function_of(name, &arguments, at),
        }
    }

    pub(super) fn function_of(&mut self, name: &str, arguments: &[(Id, Location)], at: Location) -> Bound<Id> {
        let function = Function::named(name);
        let allowed = match (function, named(SHORTHANDS, name)) {
            (_, Some(allowed)) => allowed.clone(),
            (Some(function), None) => function.fewest..=function.most,
            (None, None) => return refuse_at(at, no_such_function(name)),
        };
        check_count(name, arguments.len(), allowed, at)?;
        match self.rewritten(name, arguments, at)? {
            Some(id) => Ok(id),
            None => self.apply(function.expect("a call that is not rewritten has a function"), arguments),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_sql_manual_lists_every_function() {
        let manual = include_str!("../../../../docs/sql.md");
        let is_listed = |name: &str| ['`', '('].iter().any(|after| manual.contains(&format!("`{name}{after}")));
        let missing: Vec<_> = super::known_names().filter(|name| !is_listed(name)).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
