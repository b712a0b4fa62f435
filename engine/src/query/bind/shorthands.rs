//! Calls that are bound as other expressions, or whose meaning depends on the types of their arguments.

use super::Binder;
use super::refusal::{Bound, refuse_at};
use crate::query::functions::{BadArgument, Function, zones};
use crate::query::graph::{Comparison, Id, Op};
use crate::query::value::{Type, Value};
use lograil_kernel::time::DAY;
use sqlparser::tokenizer::Location;
use std::ops::RangeInclusive;

/// The functions that are in no table of scalar functions, or take more here than there. Each comes with how many
/// arguments it takes.
pub(super) const SHORTHANDS: &[(&[&str], RangeInclusive<usize>)] = &[
    (&["now", "current_timestamp", "today", "current_date"], 0..=0),
    (&["epoch"], 1..=1),
    (&["date", "to_date", "array_length"], 1..=2),
    (&["nullif", "timezone", "json_extract", "json_extract_string"], 2..=2),
    (&["time_bucket"], 2..=3),
    (&["if", "nvl2"], 3..=3),
];

/// `time_bucket` counts from Monday, 2000-01-03.
const BUCKET_ORIGIN: i64 = 10_959 * DAY;

impl Binder<'_> {
    /// Gives `None` if the call is simply one of the function with that name. It must have a right number of arguments.
    pub(super) fn rewritten(&mut self, name: &str, arguments: &[(Id, Location)], at: Location) -> Bound<Option<Id>> {
        let ids: Vec<Id> = arguments.iter().map(|(id, _)| *id).collect();
        let has_type = |id: Id, ty| self.graph[id].ty == ty;
        let text = |id: Id| self.graph.constant(id).and_then(Value::text);
        Ok(Some(match (name, arguments) {
            ("now" | "current_timestamp", _) => self.graph.add(Op::Now, &[], Type::Time),
            ("today" | "current_date", _) => {
                let now = self.graph.add(Op::Now, &[], Type::Time);
                self.start_of_day(now, at)?
            }
            ("date" | "to_date", _) => self.date_of(arguments, at)?,
            ("strptime" | "try_strptime", &[_, (format, at)])
                if text(format).is_some_and(|text| text.starts_with("[\"")) =>
            {
                return refuse_at(
                    at,
                    "strptime takes one format; for several, write coalesce(strptime(...), strptime(...))",
                );
            }
            ("nullif", &[(value, _), (other, at)]) => {
                let (equal, null) =
                    (self.compare(Comparison::Equal, value, other, at)?, self.graph.add_constant(Value::Null));
                self.case(&[equal, null, value])
            }
            ("if", &[(condition, at), ..]) => {
                let condition = self.convert(condition, Type::Bool, at)?;
                self.case(&[condition, ids[1], ids[2]])
            }
            ("nvl2", _) => {
                let is_null = self.graph.add(Op::IsNull, &ids[..1], Type::Bool);
                self.case(&[is_null, ids[2], ids[1]])
            }
            ("epoch", &[time]) => {
                let part = self.graph.add_constant(Value::Text("epoch"));
                self.function_of("date_part", &[(part, at), time], at)?
            }
            ("date_part" | "datepart", &[(part, _), (length, _)])
                if has_type(length, Type::Interval)
                    && text(part).is_some_and(|part| part.eq_ignore_ascii_case("epoch")) =>
            {
                self.call("seconds in", &[length], at)?
            }
            ("strptime" | "try_strptime", &[_, (format, _)])
                if text(format).is_some_and(|format| !format.contains("%z") && !format.contains("%s"))
                    && let Some((zone, routine)) = zones::local(self.resources) =>
            {
                // It was read on the zone's clocks, so `hour` and `strftime` must give back what was written.
                let time = self.apply(Function::named(name).expect("it is in the table of formats"), arguments)?;
                self.graph.add_in_zone(Op::Call("in the local zone"), &[time], Type::Time, Some(routine), Some(zone))
            }
            // DuckDB takes the two in either order.
            ("strftime", &[format, time]) if text(format.0).is_some() && text(time.0).is_none() => {
                self.function_of(name, &[time, format], at)?
            }
            ("array_length", &[array, (dimension, at)]) => {
                if self.graph.constant(dimension) != Some(Value::Int(1)) {
                    return refuse_at(at, "only the first dimension of an array has a length");
                }
                self.function_of(name, &[array], at)?
            }
            ("time_bucket", _) => self.time_bucket(arguments, at)?,
            ("timezone", &[(zone, at), (time, _)]) => self.at_time_zone(time, zone, at)?,
            ("json_extract", &[(document, _), (step, at)]) => self.json_part(document, step, at)?,
            ("json_extract_string", &[(document, _), (step, at)]) => {
                let part = self.json_part(document, step, at)?;
                self.convert(part, Type::Text, at)?
            }
            ("int" | "float", &[(id, at)]) if has_type(id, Type::Time) || has_type(id, Type::Interval) => {
                return refuse_at(at, "a time is no number; use to_unixtime(time) or date_part('epoch', ...)");
            }
            ("greatest" | "least", _) if self.are_levels(&ids) => {
                let severities = arguments.iter().map(|&(id, at)| self.severity(id, at)).collect::<Bound<Vec<_>>>()?;
                let extreme = self.call(name, &severities, at)?;
                self.call("level with severity", &[extreme], at)?
            }
            _ => return Ok(None),
        }))
    }

    /// A date is a midnight of UTC. So a literal is read in UTC, or east of there it would fall on the day before.
    pub(super) fn date_of(&mut self, arguments: &[(Id, Location)], at: Location) -> Bound<Id> {
        let time = match *arguments {
            [(id, _)] if matches!(self.graph.constant(id), Some(Value::Text(_))) => {
                let (_, routine) =
                    zones::reader("+00:00", self.resources).or_else(|BadArgument(_, reason)| refuse_at(at, reason))?;
                self.graph.add_with(Op::Call("read in UTC"), &[id], Type::Time, Some(routine))
            }
            _ => self.function_of("to_timestamp", arguments, at)?,
        };
        self.start_of_day(time, at)
    }

    fn start_of_day(&mut self, time: Id, at: Location) -> Bound<Id> {
        let day = self.graph.add_constant(Value::Text("day"));
        self.call("date_trunc", &[day, time], at)
    }

    /// It becomes a `date_bin`, so its windows are sent one by one when following.
    fn time_bucket(&mut self, arguments: &[(Id, Location)], at: Location) -> Bound<Id> {
        let usual_origin = self.graph.add_constant(Value::Time(BUCKET_ORIGIN));
        let origin = match arguments.get(2) {
            None => usual_origin,
            Some(&(offset, at)) if self.graph[offset].ty == Type::Interval => {
                self.call("time + interval", &[usual_origin, offset], at)?
            }
            Some(&(origin, _)) => origin,
        };
        let name = if self.graph[arguments[1].0].zone.is_some() { "local date_bin" } else { "date_bin" };
        let function = Function::named(name).expect("both are in the table of times");
        self.apply(function, &[arguments[0], arguments[1], (origin, at)])
    }

    /// `at` is the place of the zone.
    pub(super) fn at_time_zone(&mut self, time: Id, zone: Id, at: Location) -> Bound<Id> {
        let Some(Value::Text(name)) = self.graph.constant(zone) else {
            return refuse_at(at, "expected a zone in single quotes here, such as 'Europe/Berlin' or '+02:00'");
        };
        if !self.graph[time].ty.serves_as(Type::Time) {
            return refuse_at(at, format!("only a time has a zone, and this is {}", self.graph[time].ty.described()));
        }
        let (found, routine) =
            zones::reader(name, self.resources).or_else(|BadArgument(_, reason)| refuse_at(at, reason))?;
        Ok(self.graph.add_in_zone(Op::Call("at time zone"), &[time, zone], Type::Time, Some(routine), Some(found)))
    }

    /// Binds `document -> step`. The step is a key, a place in an array counted from 0, or a path that starts with `$`.
    pub(super) fn json_part(&mut self, document: Id, step: Id, at: Location) -> Bound<Id> {
        let path = match self.graph.constant(step) {
            Some(Value::Text(path)) if path == "$" || path.starts_with("$.") || path.starts_with("$[") => path.into(),
            Some(Value::Text(key)) => format!("$[\"{key}\"]"),
            Some(Value::Int(index)) => format!("$[{index}]"),
            _ => return refuse_at(at, "expected a key or a path in single quotes here, or an index"),
        };
        let path = self.graph.add_constant(Value::Text(&path));
        self.call("json", &[document, path], at)
    }
}
