//! A query's expressions. Equal ones are one node, so each is computed once for a batch.

use super::evaluate;
use super::functions::Routine;
use super::members::Members;
use super::path::Path;
use super::value::{Datum, Type, Value};
use super::vector::Vector;
use crate::base::regex::Case;
use crate::record::attributes::OriginColumn;
use jiff::tz::TimeZone;
use std::collections::{BTreeSet, HashMap};
use std::ops::Index;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum BuiltIn {
    Raw,
    Source,
    Time,
    Level,
    Message,
    Stream,
    Origin(OriginColumn),
}

impl BuiltIn {
    const OF_RECORDS: [(&str, Self, Type); 6] = [
        ("_raw", Self::Raw, Type::Text),
        ("_source", Self::Source, Type::Text),
        ("_time", Self::Time, Type::Time),
        ("_level", Self::Level, Type::Level),
        ("_message", Self::Message, Type::Any),
        ("_stream", Self::Stream, Type::Text),
    ];

    pub(super) fn all() -> impl Iterator<Item = (&'static str, Self, Type)> {
        let of_origins = OriginColumn::ALL.map(|(name, column)| {
            let ty = match column {
                OriginColumn::Name(_) | OriginColumn::Workload | OriginColumn::Image => Type::Text,
                OriginColumn::Restarts | OriginColumn::Labels | OriginColumn::Annotations => Type::Any,
            };
            (name, Self::Origin(column), ty)
        });
        Self::OF_RECORDS.into_iter().chain(of_origins)
    }

    pub(super) fn name(self) -> &'static str {
        Self::all().find(|(_, built_in, _)| *built_in == self).map_or("", |(name, ..)| name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Constant(Datum),
    Now,
    Field(Path),
    BuiltIn(BuiltIn),
    /// Filled in by a step of the plan: a table's column or an aggregate, for example. The number keeps slots apart.
    Slot(usize),
    /// It has other values each time that it is computed, so it is only ever assigned to a slot. The number keeps calls
    /// apart.
    Random(usize),
    /// The answer of the branch with this number: its value, or whether the input is among its values.
    Subquery(usize),
    Call(&'static str),
    AsText,
    Rank {
        only_numbers: bool,
    },
    /// It compares two texts, or two ranks.
    Compare(Comparison),
    /// Whether a text or a rank is one of many constants.
    Among(Arc<Members>),
    Like {
        case: Case,
    },
    And,
    Or,
    Not,
    IsNull,
    IsTrue,
}

pub(super) struct Node {
    pub(super) op: Op,
    pub(super) inputs: Vec<Id>,
    pub(super) ty: Type,
    pub(super) routine: Option<Box<dyn Routine>>,
    pub(super) depth: usize,
    /// It can't be computed before the end of the input.
    pub(super) uses_subquery: bool,
    /// The zone whose calendar its times are read in, if `AT TIME ZONE` has given one.
    pub(super) zone: Option<TimeZone>,
}

#[derive(Default)]
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    ids: HashMap<(Op, Vec<Id>), Id>,
}

impl Graph {
    pub(super) fn add(&mut self, op: Op, inputs: &[Id], ty: Type) -> Id {
        self.add_with(op, inputs, ty, None)
    }

    /// A time that is computed from other times keeps their zone.
    pub(super) fn add_with(&mut self, op: Op, inputs: &[Id], ty: Type, routine: Option<Box<dyn Routine>>) -> Id {
        let zone = self.zone_among(inputs).filter(|_| ty == Type::Time);
        self.add_in_zone(op, inputs, ty, routine, zone)
    }

    /// What depends only on constants is computed here and now, unless it has a zone, which a constant can't keep.
    pub(super) fn add_in_zone(
        &mut self,
        op: Op,
        inputs: &[Id],
        ty: Type,
        mut routine: Option<Box<dyn Routine>>,
        zone: Option<TimeZone>,
    ) -> Id {
        let key = (op, inputs.to_vec());
        if let Some(&id) = self.ids.get(&key) {
            return id;
        }
        if !inputs.is_empty()
            && zone.is_none()
            && !matches!(key.0, Op::Rank { .. } | Op::Subquery(_))
            && inputs.iter().all(|&input| self.constant(input).is_some())
        {
            let vectors: Vec<Vector> = inputs.iter().map(|&input| self.constant(input).into_iter().collect()).collect();
            let result = evaluate::apply(&key.0, routine.as_mut(), &vectors);
            return self.add_constant(result.get(0));
        }
        let (id, depth) = (Id(self.nodes.len()), 1 + inputs.iter().map(|&input| self[input].depth).max().unwrap_or(0));
        let uses_subquery = matches!(key.0, Op::Subquery(_)) || inputs.iter().any(|&input| self[input].uses_subquery);
        self.nodes.push(Node { op: key.0.clone(), inputs: key.1.clone(), ty, routine, depth, uses_subquery, zone });
        self.ids.insert(key, id);
        id
    }

    pub(super) fn zone_among(&self, ids: &[Id]) -> Option<TimeZone> {
        ids.iter().find_map(|&id| self[id].zone.clone())
    }

    pub(super) fn add_slot(&mut self, ty: Type) -> Id {
        self.add(Op::Slot(self.nodes.len()), &[], ty)
    }

    /// A slot whose value is always one that some of `sources` has had.
    pub(super) fn add_slot_like(&mut self, sources: &[Id]) -> Id {
        self.add_like(Op::Slot(self.nodes.len()), sources)
    }

    /// Like [`Self::add_slot_like`], for any node that has no inputs.
    pub(super) fn add_like(&mut self, op: Op, sources: &[Id]) -> Id {
        let ty = sources.iter().map(|&id| self[id].ty).fold(Type::Null, Type::either);
        let zone = self.zone_among(sources).filter(|_| ty == Type::Time);
        self.add_in_zone(op, &[], ty, None, zone)
    }

    /// Whether computing `id` takes any of these slots.
    pub(super) fn uses_any(&self, id: Id, slots: &[Id]) -> bool {
        !slots.is_empty() && self.needs([id], &[]).iter().any(|id| slots.contains(id))
    }

    pub(super) fn add_constant(&mut self, value: Value<'_>) -> Id {
        let ty = match value {
            Value::Null => Type::Null,
            Value::Bool(_) => Type::Bool,
            Value::Int(_) | Value::Float(_) | Value::Digits(_) => Type::Number,
            Value::Text(_) => Type::Text,
            Value::Json(_) => Type::Any,
            Value::Time(_) => Type::Time,
            Value::Interval(_) => Type::Interval,
        };
        self.add(Op::Constant(value.into()), &[], ty)
    }

    pub(super) fn constant(&self, id: Id) -> Option<Value<'_>> {
        match &self[id].op {
            Op::Constant(datum) => Some(datum.value()),
            _ => None,
        }
    }

    /// The vectors that a frame must have for `roots` to be computed, if it has those of `given` in any case.
    pub(super) fn needs(&self, roots: impl IntoIterator<Item = Id>, given: &[Id]) -> Vec<Id> {
        let (mut pending, mut visited) = (Vec::from_iter(roots), BTreeSet::new());
        while let Some(id) = pending.pop() {
            if visited.insert(id) && !given.contains(&id) {
                pending.extend(&self[id].inputs);
            }
        }
        let is_needed =
            |id: &Id| given.contains(id) || matches!(self[*id].op, Op::Field(_) | Op::BuiltIn(_) | Op::Slot(_));
        visited.into_iter().filter(is_needed).collect()
    }
}

impl Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.0]
    }
}
