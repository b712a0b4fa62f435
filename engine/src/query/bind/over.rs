//! Window functions, and what follows their `OVER`.

use super::Binder;
use super::call::{Call, check_count};
use super::expression::start;
use super::refusal::{Bound, refuse, refuse_at};
use super::scope::Scope;
use crate::query::aggregates::Nulls;
use crate::query::analytic::{Analysis, Analytic, AnalyticCall, Edge, Extent, Numbering, RowOfExtent};
use crate::query::graph::Id;
use crate::query::plan::SortKey;
use crate::query::value::{Collation, Type, Value};
use sqlparser::ast::{
    BinaryOperator, Expr, NamedWindowDefinition, NamedWindowExpr, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowSpec, WindowType,
};
use sqlparser::tokenizer::Location;

/// What a window function's arguments mean.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Numbering(Numbering),
    Tile,
    /// It takes a value, a distance and a default. The distance is multiplied by this.
    Neighbour(i64),
    InExtent(RowOfExtent),
    Nth,
}

/// Every aggregate takes `OVER` too.
pub(super) const ANALYTICS: &[(&[&str], Form)] = &[
    (&["row_number"], Form::Numbering(Numbering::RowNumber)),
    (&["rank"], Form::Numbering(Numbering::Rank)),
    (&["dense_rank"], Form::Numbering(Numbering::DenseRank)),
    (&["percent_rank"], Form::Numbering(Numbering::PercentRank)),
    (&["cume_dist"], Form::Numbering(Numbering::CumulativeDistribution)),
    (&["ntile"], Form::Tile),
    (&["lag"], Form::Neighbour(-1)),
    (&["lead"], Form::Neighbour(1)),
    (&["first_value"], Form::InExtent(RowOfExtent::After(0))),
    (&["last_value"], Form::InExtent(RowOfExtent::Last)),
    (&["nth_value"], Form::Nth),
];

const USUAL_EXTENT: Extent = Extent { start: Edge::Unbounded, end: Edge::Peers };

/// What follows one `OVER`.
pub(super) struct Window {
    partition: Vec<Id>,
    order: Vec<SortKey>,
    extent: Extent,
    /// The place of its call.
    at: Location,
}

fn spec_of(window: &WindowType) -> WindowSpec {
    match window {
        WindowType::WindowSpec(spec) => spec.clone(),
        WindowType::NamedWindow(name) => {
            let window_name = Some(name.clone());
            WindowSpec { window_name, partition_by: Vec::new(), order_by: Vec::new(), window_frame: None }
        }
    }
}

/// Adds what the window that it names has, which may name an earlier one in turn.
fn resolved(mut spec: WindowSpec, mut named: &[NamedWindowDefinition]) -> Bound<WindowSpec> {
    while let Some(name) = spec.window_name.take() {
        let Some(place) = named.iter().rposition(|definition| definition.0.value == name.value) else {
            return refuse_at(
                name.span.start,
                format!("there is no window {name}; define it with WINDOW {name} AS (...)"),
            );
        };
        let base = spec_of(&match named[place].1.clone() {
            NamedWindowExpr::NamedWindow(other) => WindowType::NamedWindow(other),
            NamedWindowExpr::WindowSpec(other) => WindowType::WindowSpec(other),
        });
        if !spec.partition_by.is_empty() || !(spec.order_by.is_empty() || base.order_by.is_empty()) {
            return refuse_at(name.span.start, format!("the partitions and the order of {name} can't be changed"));
        }
        let (order_by, window_frame) =
            ([base.order_by, spec.order_by].concat(), spec.window_frame.or(base.window_frame));
        spec = WindowSpec { order_by, window_frame, ..base };
        named = &named[..place];
    }
    Ok(spec)
}

/// The distance of a bound that has one, and -1 if it looks back or 1 if it looks ahead.
fn distance_of(bound: &WindowFrameBound) -> Option<(&Expr, i64)> {
    match bound {
        WindowFrameBound::Preceding(distance) => Some((distance.as_deref()?, -1)),
        WindowFrameBound::Following(distance) => Some((distance.as_deref()?, 1)),
        WindowFrameBound::CurrentRow => None,
    }
}

impl Binder<'_> {
    pub(super) fn analytic(&mut self, scope: &Scope, call: &Call<'_>, form: Form, over: &WindowType) -> Bound<Id> {
        let (mut window, arguments) = (self.window(scope, over, call.at)?, &call.arguments[..]);
        call.refuse_parts_of_aggregate()?;
        let allowed = match form {
            Form::Numbering(_) => 0..=0,
            Form::Tile | Form::InExtent(_) => 1..=1,
            Form::Nth => 2..=2,
            Form::Neighbour(_) => 1..=3,
        };
        check_count(&call.name, arguments.len(), allowed, call.at)?;
        let nulls = call.nulls.unwrap_or(Nulls::Kept);
        let function = match form {
            Form::Numbering(numbering) => Analytic::Numbering(numbering),
            Form::Tile => Analytic::Numbering(Numbering::Tile(self.count_from_one(scope, arguments[0])?)),
            Form::Neighbour(direction) => {
                let as_offset = |value: Value<'_>| if let Value::Int(rows) = value { Some(rows) } else { None };
                let rows = arguments.get(1).map(|rows| self.fixed(scope, rows, "a whole number", as_offset));
                let offset = rows.transpose()?.unwrap_or(1).saturating_mul(direction);
                let default = match arguments.get(2) {
                    Some(default) => self.expression(scope, default)?,
                    None => self.graph.add_constant(Value::Null),
                };
                Analytic::Neighbour { value: self.expression(scope, arguments[0])?, offset, default, nulls }
            }
            Form::InExtent(row) => Analytic::InExtent { value: self.expression(scope, arguments[0])?, row, nulls },
            Form::Nth => {
                let row = RowOfExtent::After(self.count_from_one(scope, arguments[1])? - 1);
                Analytic::InExtent { value: self.expression(scope, arguments[0])?, row, nulls }
            }
        };
        if !matches!(function, Analytic::InExtent { .. }) {
            window.extent = USUAL_EXTENT;
        }
        Ok(self.analytic_slot(function, &window))
    }

    pub(super) fn window(&mut self, scope: &Scope, over: &WindowType, at: Location) -> Bound<Window> {
        let may_stand_here = self.clauses.grouping.is_some() && !self.clauses.in_aggregate_call;
        let Some(definitions) = scope.definitions.as_ref().filter(|_| may_stand_here) else {
            let reason = "a window function can stand only in the select list, QUALIFY or ORDER BY, and not inside \
                          an aggregate; to filter by one, write QUALIFY instead of WHERE";
            return refuse_at(at, reason);
        };
        self.require_end("a window function", at)?;
        let spec = resolved(spec_of(over), &definitions.windows)?;
        let around = std::mem::replace(&mut self.clauses.precedes_select_list, true);
        let partition = self.all(scope, &spec.partition_by)?;
        let mut order = self.order_in_call(scope, &spec.order_by)?;
        self.clauses.precedes_select_list = around;
        let extent = spec.window_frame.as_ref().map(|frame| self.extent(scope, frame, &mut order, at)).transpose()?;
        Ok(Window { partition, order, extent: extent.unwrap_or(USUAL_EXTENT), at })
    }

    fn extent(&mut self, scope: &Scope, frame: &WindowFrame, order: &mut [SortKey], at: Location) -> Bound<Extent> {
        let (start, end) = (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow));
        if *start == WindowFrameBound::Following(None) || *end == WindowFrameBound::Preceding(None) {
            return refuse_at(at, "a frame can't start at UNBOUNDED FOLLOWING, or end at UNBOUNDED PRECEDING");
        }
        let [start, end] = [start, end].map(|bound| match (frame.units, bound, distance_of(bound)) {
            (WindowFrameUnits::Groups, ..) => refuse_at(at, "GROUPS is not supported; use ROWS or RANGE"),
            (WindowFrameUnits::Rows, WindowFrameBound::CurrentRow, _) => Ok(Edge::Rows(0)),
            (WindowFrameUnits::Range, WindowFrameBound::CurrentRow, _) => Ok(Edge::Peers),
            (.., None) => Ok(Edge::Unbounded),
            (WindowFrameUnits::Rows, _, Some((rows, direction))) => {
                Ok(Edge::Rows(self.count_from_zero(scope, rows)? * direction))
            }
            (WindowFrameUnits::Range, _, Some((distance, direction))) => {
                self.edge_by_value(scope, distance, direction, order)
            }
        });
        Ok(Extent { start: start?, end: end? })
    }

    /// The sort key becomes a time or a number, as the distance is an interval or a number.
    fn edge_by_value(&mut self, scope: &Scope, written: &Expr, direction: i64, order: &mut [SortKey]) -> Bound<Edge> {
        let ([key], at) = (order, start(written)) else {
            return refuse(written, "RANGE with a distance needs ORDER BY one time or number");
        };
        let mut distance = self.expression(scope, written)?;
        if self.graph[distance].ty == Type::Text {
            distance = self.convert(distance, Type::Interval, at)?;
        }
        key.id = match self.graph.constant(distance) {
            Some(Value::Interval(0..)) if self.graph[key.id].ty == Type::Interval => key.id,
            Some(Value::Interval(0..)) => self.convert(key.id, Type::Time, at)?,
            Some(number) if number.float().is_some_and(|float| float >= 0.0) => {
                self.convert(key.id, Type::Number, at)?
            }
            _ => return refuse(written, "expected an interval or a number of 0 or more here"),
        };
        key.collation = Collation::ByValue;
        let operator = if (direction > 0) == key.descending { BinaryOperator::Minus } else { BinaryOperator::Plus };
        self.binary(&operator, key.id, distance, at).map(Edge::Value)
    }

    /// Equal calls share one, and calls with the same partitions and order share a step.
    pub(super) fn analytic_slot(&mut self, function: Analytic, window: &Window) -> Id {
        let Window { partition, order, extent, at } = window;
        let analyses = &mut self.clauses.analyses;
        let place = analyses.iter().position(|other| other.partition == *partition && other.order == *order);
        let place = place.unwrap_or_else(|| {
            analyses.push(Analysis { partition: partition.clone(), order: order.clone(), calls: Vec::new() });
            analyses.len() - 1
        });
        if let Some(same) =
            analyses[place].calls.iter().find(|call| call.function == function && call.extent == *extent)
        {
            return same.slot;
        }
        let slot = match &function {
            Analytic::Numbering(_) => self.graph.add_slot(Type::Number),
            Analytic::Neighbour { value, default, .. } => self.graph.add_slot_like(&[*value, *default]),
            Analytic::InExtent { value, .. } => self.graph.add_slot_like(&[*value]),
            Analytic::Aggregate(call) => self.new_slot_for(call),
        };
        let call = self.clauses.analyses[place].calls.push_mut(AnalyticCall { function, extent: *extent, slot });
        let inputs = call.inputs().into_iter().chain(partition.iter().copied()).chain(order.iter().map(|key| key.id));
        self.clauses.analytic_inputs.extend(inputs.map(|id| (id, *at)));
        slot
    }
}
