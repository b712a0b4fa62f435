//! Casts, by the name of their type.

use super::Binder;
use super::refusal::{Bound, refuse_at};
use crate::query::graph::Id;
use crate::query::value::{Type, Value};
use sqlparser::ast::{DataType, ExactNumberInfo};
use sqlparser::tokenizer::Location;

impl Binder<'_> {
    pub(super) fn cast(&mut self, id: Id, target: &DataType, at: Location) -> Bound<Id> {
        let name = target.to_string();
        let mut narrow = |low: i64, high: i64| {
            let bounds = [low, high].map(|bound| self.graph.add_constant(Value::Int(bound)));
            self.call("int within", &[id, bounds[0], bounds[1]], at)
        };
        match name.split('(').next().unwrap_or_default() {
            "TINYINT" => narrow(i8::MIN.into(), i8::MAX.into()),
            "SMALLINT" | "INT2" => narrow(i16::MIN.into(), i16::MAX.into()),
            "INT" | "INTEGER" | "INT4" => narrow(i32::MIN.into(), i32::MAX.into()),
            "UINTEGER" => narrow(0, u32::MAX.into()),
            "UBIGINT" => narrow(0, i64::MAX),
            "BIGINT" | "INT8" | "INT64" | "LONG" => self.function_of("int", &[(id, at)], at),
            "DOUBLE" | "DOUBLE PRECISION" | "FLOAT" | "FLOAT4" | "FLOAT8" | "FLOAT64" | "REAL" => {
                self.call("float", &[id], at)
            }
            "DECIMAL" | "NUMERIC" => {
                let number = self.function_of("float", &[(id, at)], at)?;
                let places = match target {
                    DataType::Decimal(digits) | DataType::Numeric(digits) => match *digits {
                        ExactNumberInfo::PrecisionAndScale(_, places) => places,
                        ExactNumberInfo::Precision(_) => 0,
                        ExactNumberInfo::None => return Ok(number),
                    },
                    _ => return Ok(number),
                };
                let places = self.graph.add_constant(Value::Int(places));
                self.call("round", &[number, places], at)
            }
            "JSON" | "JSONB" => {
                let whole = self.graph.add_constant(Value::Text("$"));
                self.call("json", &[id, whole], at)
            }
            "TEXT" | "VARCHAR" | "CHAR" | "STRING" => self.convert(id, Type::Text, at),
            "BOOL" | "BOOLEAN" => self.call("as boolean", &[id], at),
            "INTERVAL" => self.convert(id, Type::Interval, at),
            "TIMESTAMP" | "TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE" | "DATETIME" => {
                self.call("to_timestamp", &[id], at)
            }
            "DATE" => self.date_of(&[(id, at)], at),
            "TIME" => refuse_at(at, "there is no type TIME; use strftime(time, '%H:%M:%S')"),
            other if other.eq_ignore_ascii_case("inet") || other.eq_ignore_ascii_case("cidr") => {
                refuse_at(at, format!("there is no type {name}; use cidr_match(address, '10.0.0.0/8')"))
            }
            _ => refuse_at(at, format!("there is no type {name}; cast to BIGINT, DOUBLE, TEXT, BOOLEAN or TIMESTAMP")),
        }
    }
}
