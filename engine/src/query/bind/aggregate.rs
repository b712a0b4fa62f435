//! Calls of aggregate functions, in a grouping or with `OVER`.

use super::Binder;
use super::call::{Call, check_count};
use super::expression::start;
use super::over::Window;
use super::refusal::{Bound, refuse, refuse_at};
use super::scope::Scope;
use crate::query::aggregates::{Aggregate, AggregateCall, Basis, Duplicates, Frequent, Listed, Measure, Nulls, Picked};
use crate::query::analytic::Analytic;
use crate::query::graph::{Id, Op};
use crate::query::plan::SortKey;
use crate::query::value::{Collation, Type, Value};
use sqlparser::ast::{Expr, OrderByExpr, OrderByOptions, OrderBySort};
use sqlparser::tokenizer::Location;
use std::cmp::Ordering;
use std::ops::RangeInclusive;

/// What an aggregate's arguments mean.
pub(super) enum Signature {
    /// It takes a value, and skips NULL.
    Plain(Aggregate),
    /// It takes a value, and NULL is one too.
    WithNulls(Aggregate),
    CountDistinct,
    CountIf,
    /// It gives the least or the greatest of some truths.
    Truth(Ordering),
    /// It takes a value and a fraction, or a list of fractions.
    Quantile(fn(f64) -> Aggregate),
    /// It gives its first argument from the row in which the second is least, or greatest.
    AtExtreme(Ordering),
    /// It takes a text and a separator.
    Joined,
    /// It takes a value, and how many to give.
    MostFrequent,
}

pub(super) const AGGREGATES: &[(&[&str], Signature)] = &[
    (&["count"], Signature::Plain(Aggregate::Count)),
    (&["approx_distinct", "approx_count_distinct"], Signature::CountDistinct),
    (&["count_if", "countif"], Signature::CountIf),
    (&["sum"], Signature::Plain(Aggregate::Sum)),
    (&["avg", "mean"], Signature::Plain(Aggregate::Average)),
    (&["min"], Signature::Plain(Aggregate::Extreme(Ordering::Less))),
    (&["max"], Signature::Plain(Aggregate::Extreme(Ordering::Greater))),
    (&["bool_and", "every"], Signature::Truth(Ordering::Less)),
    (&["bool_or"], Signature::Truth(Ordering::Greater)),
    (&["median"], Signature::Plain(Aggregate::Quantile(0.5))),
    (&["quantile_cont", "percentile_cont"], Signature::Quantile(Aggregate::Quantile)),
    (&["quantile_disc", "percentile_disc", "quantile"], Signature::Quantile(|at| Aggregate::Listed(Listed::At(at)))),
    (&["approx_median"], Signature::Plain(Aggregate::Estimate(0.5))),
    (&["approx_percentile_cont", "approx_percentile", "approx_quantile"], Signature::Quantile(Aggregate::Estimate)),
    (&["stddev", "stddev_samp"], Signature::Plain(Aggregate::Spread(Measure::Deviation, Basis::Sample))),
    (&["stddev_pop"], Signature::Plain(Aggregate::Spread(Measure::Deviation, Basis::Population))),
    (&["variance", "var", "var_samp"], Signature::Plain(Aggregate::Spread(Measure::Variance, Basis::Sample))),
    (&["var_pop"], Signature::Plain(Aggregate::Spread(Measure::Variance, Basis::Population))),
    (&["mode"], Signature::Plain(Aggregate::Frequent(Frequent::Mode))),
    (&["histogram"], Signature::Plain(Aggregate::Frequent(Frequent::Histogram))),
    (&["approx_top_k"], Signature::MostFrequent),
    (&["any_value"], Signature::Plain(Aggregate::Picked(Picked::First))),
    (&["first", "first_value"], Signature::WithNulls(Aggregate::Picked(Picked::First))),
    (&["last", "last_value"], Signature::WithNulls(Aggregate::Picked(Picked::Last))),
    (&["arg_min", "min_by", "argmin"], Signature::AtExtreme(Ordering::Less)),
    (&["arg_max", "max_by", "argmax"], Signature::AtExtreme(Ordering::Greater)),
    (&["string_agg", "group_concat", "listagg"], Signature::Joined),
    (&["array_agg", "list", "json_agg"], Signature::WithNulls(Aggregate::Listed(Listed::Array))),
];

impl Signature {
    fn arguments(&self) -> RangeInclusive<usize> {
        match self {
            Self::Plain(Aggregate::Count) => 0..=1,
            Self::Plain(_) | Self::WithNulls(_) | Self::CountDistinct | Self::CountIf | Self::Truth(_) => 1..=1,
            Self::Quantile(_) | Self::AtExtreme(_) | Self::MostFrequent => 2..=2,
            Self::Joined => 1..=2,
        }
    }

    /// Whether `WITHIN GROUP` gives its value. For the others, it gives their order.
    fn takes_value_within_group(&self) -> bool {
        matches!(self, Self::Quantile(_) | Self::Plain(Aggregate::Frequent(Frequent::Mode)))
    }
}

/// What the arguments and clauses of a call are bound to.
struct Operands {
    value: Id,
    value_at: Location,
    duplicates: Duplicates,
    nulls: Nulls,
    filter: Option<Id>,
    order: Vec<SortKey>,
}

impl Binder<'_> {
    pub(super) fn aggregate(&mut self, scope: &Scope, call: &Call<'_>, signature: &Signature) -> Bound<Id> {
        let window = call.over.map(|over| self.window(scope, over, call.at)).transpose()?;
        if window.is_none() && (self.clauses.in_aggregate_call || self.clauses.grouping.is_none()) {
            let reason = "an aggregate can stand only in the select list, HAVING or ORDER BY, and not inside another";
            return refuse_at(call.at, reason);
        }
        let (listed, order) = match call.within_group {
            listed @ [_, ..] if signature.takes_value_within_group() => (listed, call.order),
            order @ [_, ..] => (&[][..], order),
            [] => (&[][..], call.order),
        };
        let written: Vec<&Expr> = listed.iter().map(|key| &key.expr).chain(call.arguments.iter().copied()).collect();
        match (signature, written.len()) {
            (Signature::Quantile(_), 0 | 1) => return refuse_at(call.at, format!("write {}(value, 0.95)", call.name)),
            (Signature::Plain(Aggregate::Count), 2..) => {
                return refuse_at(call.at, "count takes 1 argument; for pairs, write count(DISTINCT (a, b))");
            }
            (_, given) => check_count(&call.name, given, signature.arguments(), call.at)?,
        }
        // With OVER, the arguments are computed after any grouping, and may hold aggregates of that.
        self.clauses.in_aggregate_call = window.is_none();
        let mut operands = self.operands(scope, call, signature, written.first().copied(), order)?;
        let aggregates = self.aggregates_of(scope, signature, &written, listed.first(), &mut operands)?;
        self.clauses.in_aggregate_call = false;
        let results =
            aggregates.into_iter().map(|aggregate| self.result_of(aggregate, call, &operands, window.as_ref()));
        let results = results.collect::<Bound<Vec<_>>>()?;
        let has_list = matches!((signature, written.get(1)), (Signature::Quantile(_), Some(Expr::Array(_))));
        if !has_list {
            return Ok(results[0]);
        }
        let (is_empty, null) =
            (self.graph.add(Op::IsNull, &results[..1], Type::Bool), self.graph.add_constant(Value::Null));
        let array = self.call("make_array", &results, call.at)?;
        Ok(self.case(&[is_empty, null, array]))
    }

    fn operands(
        &mut self,
        scope: &Scope,
        call: &Call<'_>,
        signature: &Signature,
        value: Option<&Expr>,
        order: &[OrderByExpr],
    ) -> Bound<Operands> {
        let value_at = value.map_or(call.at, start);
        let value = match (value, signature) {
            (None, _) => self.graph.add_constant(Value::Bool(true)),
            (Some(Expr::Tuple(parts)), Signature::Plain(Aggregate::Count) | Signature::CountDistinct) => {
                self.call_on(scope, "key of", parts, value_at)?
            }
            (Some(value), Signature::CountIf | Signature::Truth(_)) => self.condition(scope, value)?,
            (Some(value), _) => self.expression(scope, value)?,
        };
        let usual_nulls = if matches!(signature, Signature::WithNulls(_)) { Nulls::Kept } else { Nulls::Skipped };
        Ok(Operands {
            value,
            value_at,
            duplicates: call.duplicates,
            nulls: call.nulls.filter(|_| usual_nulls == Nulls::Kept).unwrap_or(usual_nulls),
            filter: call.filter.map(|filter| self.condition(scope, filter)).transpose()?,
            order: self.order_in_call(scope, order)?,
        })
    }

    /// Binds the second argument. Only a list of fractions gives several aggregates.
    fn aggregates_of(
        &mut self,
        scope: &Scope,
        signature: &Signature,
        written: &[&Expr],
        within_group: Option<&OrderByExpr>,
        operands: &mut Operands,
    ) -> Bound<Vec<Aggregate>> {
        let aggregate = match signature {
            Signature::Plain(Aggregate::Frequent(Frequent::Mode)) if let Some(key) = within_group => {
                let is_descending = key.options.sort == Some(OrderBySort::Desc);
                Aggregate::Frequent(Frequent::ExtremeMode(if is_descending {
                    Ordering::Greater
                } else {
                    Ordering::Less
                }))
            }
            Signature::Plain(aggregate) | Signature::WithNulls(aggregate) => aggregate.clone(),
            Signature::Truth(wanted) => Aggregate::Extreme(*wanted),
            Signature::CountDistinct => {
                operands.duplicates = Duplicates::Ignored;
                Aggregate::Count
            }
            Signature::CountIf => {
                operands.value = self.call("int", &[operands.value], operands.value_at)?;
                Aggregate::Sum
            }
            Signature::Quantile(make) => return self.quantiles(scope, *make, written[1], within_group, operands),
            Signature::AtExtreme(wanted) => {
                let (key, at) = (self.expression(scope, written[1])?, start(written[1]));
                let sort = Some(if *wanted == Ordering::Less { OrderBySort::Asc } else { OrderBySort::Desc });
                let keys = self.keys_to_sort_by(key, &OrderByOptions { sort, nulls_first: Some(false) }, at)?;
                operands.order.splice(..0, keys);
                let is_null = self.graph.add(Op::IsNull, &[key], Type::Bool);
                let conditions: Vec<Id> = operands.filter.into_iter().chain([self.not(is_null)]).collect();
                operands.filter = Some(self.graph.add(Op::And, &conditions, Type::Bool));
                Aggregate::Picked(Picked::First)
            }
            Signature::Joined => {
                let as_text = |value: Value<'_>| value.text().map(str::to_owned);
                let separator = written.get(1).map(|text| self.fixed(scope, text, "text in single quotes", as_text));
                Aggregate::Listed(Listed::Joined(separator.transpose()?.unwrap_or_else(|| ",".to_owned())))
            }
            Signature::MostFrequent => Aggregate::Frequent(Frequent::Top(self.count_from_one(scope, written[1])?)),
        };
        Ok(vec![aggregate])
    }

    fn quantiles(
        &mut self,
        scope: &Scope,
        make: fn(f64) -> Aggregate,
        fractions: &Expr,
        within_group: Option<&OrderByExpr>,
        operands: &mut Operands,
    ) -> Bound<Vec<Aggregate>> {
        let options = within_group.map(|key| key.options.clone()).unwrap_or_default();
        let fractions = match fractions {
            Expr::Array(list) if !list.elem.is_empty() => &list.elem[..],
            only => std::slice::from_ref(only),
        };
        let mut aggregates = Vec::new();
        for written in fractions {
            let as_fraction = |value: Value<'_>| value.float().filter(|float| (0.0..=1.0).contains(float));
            let fraction = self.fixed(scope, written, "a number from 0 to 1", as_fraction)?;
            aggregates.push(match make(fraction) {
                ordered if ordered.is_ordered() => {
                    operands.order = self.keys_to_sort_by(operands.value, &options, operands.value_at)?;
                    ordered
                }
                _ if options.sort == Some(OrderBySort::Desc) => make(1.0 - fraction),
                ascending => ascending,
            });
        }
        Ok(aggregates)
    }

    /// Levels are aggregated as their severities, intervals as their nanoseconds, and truths as 0 and 1.
    fn result_of(
        &mut self,
        aggregate: Aggregate,
        call: &Call<'_>,
        operands: &Operands,
        window: Option<&Window>,
    ) -> Bound<Id> {
        let (value, at) = (operands.value, operands.value_at);
        if !aggregate.is_ordered() && !operands.order.is_empty() {
            return refuse_at(call.at, format!("{} does not depend on the order of its rows", call.name));
        }
        if matches!(aggregate, Aggregate::Frequent(_)) && operands.duplicates == Duplicates::Ignored {
            return refuse_at(call.at, format!("{} counts repeated values, so it takes no DISTINCT", call.name));
        }
        let (parameter, is_variance) =
            (aggregate.parameter(), matches!(aggregate, Aggregate::Spread(Measure::Variance, _)));
        let (input, way_back) = if matches!(aggregate, Aggregate::Extreme(_)) && self.are_levels(&[value]) {
            (self.severity(value, at)?, Some("level with severity"))
        } else if parameter == Type::Number && self.graph[value].ty == Type::Interval && !is_variance {
            (self.call("nanoseconds in", &[value], at)?, Some("interval of nanoseconds"))
        } else if matches!(aggregate, Aggregate::Sum | Aggregate::Average) && self.graph[value].ty == Type::Bool {
            (self.call("int", &[value], at)?, None)
        } else {
            (self.convert(value, parameter, at)?, None)
        };
        let (input, filter) = match operands.filter {
            Some(filter) if !aggregate.is_ordered() => (self.case(&[filter, input]), None),
            filter => (input, filter),
        };
        let collation = if self.graph[input].ty == Type::Text { Collation::AsText } else { Collation::ByValue };
        let (duplicates, nulls, order) = (operands.duplicates, operands.nulls, operands.order.clone());
        let bound = AggregateCall { aggregate, input, duplicates, collation, nulls, filter, order };
        let slot = match window {
            Some(window) => self.analytic_slot(Analytic::Aggregate(bound), window),
            None => self.slot_in_grouping(bound),
        };
        way_back.map_or(Ok(slot), |name| self.call(name, &[slot], at))
    }

    /// Equal calls share one.
    fn slot_in_grouping(&mut self, call: AggregateCall) -> Id {
        let mut grouping = self.clauses.grouping.take().expect("an aggregate may stand here");
        let slot = match grouping.calls.iter().position(|other| *other == call) {
            Some(same) => grouping.slots[same],
            None => {
                let slot = self.new_slot_for(&call);
                grouping.calls.push(call);
                *grouping.slots.push_mut(slot)
            }
        };
        self.clauses.grouping = Some(grouping);
        slot
    }

    pub(super) fn new_slot_for(&mut self, call: &AggregateCall) -> Id {
        match call.aggregate.result_type() {
            Some(ty) => self.graph.add_slot(ty),
            None => self.graph.add_slot_like(&[call.input]),
        }
    }

    /// An argument that must be a constant which `read` takes. `expected` says what that is.
    pub(super) fn fixed<T>(
        &mut self,
        scope: &Scope,
        written: &Expr,
        expected: &str,
        read: impl FnOnce(Value<'_>) -> Option<T>,
    ) -> Bound<T> {
        let id = self.expression(scope, written)?;
        self.graph.constant(id).and_then(read).map_or_else(|| refuse(written, format!("expected {expected} here")), Ok)
    }

    pub(super) fn count_from_one(&mut self, scope: &Scope, written: &Expr) -> Bound<usize> {
        let as_count =
            |value: Value<'_>| if let Value::Int(count @ 1..) = value { count.try_into().ok() } else { None };
        self.fixed(scope, written, "a whole number of 1 or more", as_count)
    }

    pub(super) fn count_from_zero(&mut self, scope: &Scope, written: &Expr) -> Bound<i64> {
        let as_count = |value: Value<'_>| if let Value::Int(count @ 0..) = value { Some(count) } else { None };
        self.fixed(scope, written, "a whole number of 0 or more", as_count)
    }
}
