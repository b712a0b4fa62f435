//! A query, planned once: its steps, which of them scanners can do, and what each needs.

use super::accumulator::Aggregate;
use super::bind::{Binding, FirstPart, bind};
use super::budget::Budget;
use super::functions::{Resources, geo};
use super::graph::{BuiltIn, Graph, Id, Op};
use super::hints::Hints;
use super::join::Join;
use super::redaction::RemovedKeys;
use super::value::{Collation, Type};
use super::windows::Windowing;
use super::{Outline, OutputQuery, Pace, QuerySettings, pushdown};
use crate::base::error::Error;
use crate::base::notice::Notice;
use crate::config::Pipeline;
use crate::record::filter::Patterns;
use crate::record::parser::{Depth, Vocabulary};
use std::sync::Arc;

/// A part of a select list.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Item {
    /// A column that `yields` is left out of a record that has a field of its name. Others take that field's place.
    Column { name: String, id: Id, yields: bool },
    /// The record's own fields.
    Fields(Edits),
}

/// What `EXCEPT` and `REPLACE` do to a record's fields. A nested path is a replacement of its outermost key.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Edits {
    pub(super) except: Vec<String>,
    pub(super) replace: Vec<Replacement>,
    /// The innermost key of each path. Their old values must not go out in any other field either.
    pub(super) removed_keys: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Replacement {
    pub(super) key: String,
    pub(super) id: Id,
    /// A record that lacks the key gets it.
    pub(super) adds: bool,
}

impl Edits {
    pub(super) fn replacement(&self, key: &[u8]) -> Option<Id> {
        self.replace.iter().find(|replacement| replacement.key.as_bytes() == key).map(|replacement| replacement.id)
    }

    pub(super) fn leaves_out(&self, key: &[u8]) -> bool {
        self.except.iter().any(|name| name.as_bytes() == key)
    }
}

impl Item {
    pub(super) fn name(&self) -> Option<&str> {
        if let Self::Column { name, .. } = self { Some(name) } else { None }
    }

    pub(super) fn id(&self) -> Option<Id> {
        if let Self::Column { id, .. } = self { Some(*id) } else { None }
    }

    pub(super) fn edits(&self) -> Option<&Edits> {
        if let Self::Fields(edits) = self { Some(edits) } else { None }
    }

    /// The expressions that it is made from. A record's fields travel as its text, `raw`.
    pub(super) fn ids(&self, raw: Id) -> Vec<Id> {
        match self {
            Self::Column { id, .. } => vec![*id],
            Self::Fields(edits) => edits.replace.iter().map(|replacement| replacement.id).chain([raw]).collect(),
        }
    }
}

pub(super) struct AggregateCall {
    pub(super) aggregate: Aggregate,
    pub(super) input: Id,
    pub(super) duplicates: Duplicates,
    pub(super) collation: Collation,
    pub(super) slot: Id,
}

pub(super) struct Grouping {
    pub(super) keys: Vec<Id>,
    pub(super) calls: Vec<AggregateCall>,
}

impl Grouping {
    pub(super) fn inputs(&self) -> impl Iterator<Item = Id> {
        self.keys.iter().copied().chain(self.calls.iter().map(|call| call.input))
    }

    pub(super) fn results(&self) -> Vec<Id> {
        self.keys.iter().copied().chain(self.calls.iter().map(|call| call.slot)).collect()
    }
}

#[derive(Clone, Copy)]
pub(super) struct SortKey {
    pub(super) id: Id,
    pub(super) descending: bool,
    pub(super) nulls_first: bool,
    pub(super) collation: Collation,
}

pub(super) enum Action {
    Filter(Id),
    Join(Arc<Join>),
    Aggregate(Arc<Grouping>),
    Distinct(Vec<Id>),
    /// Only the `top` first rows will be used.
    Sort {
        keys: Vec<SortKey>,
        top: Option<usize>,
    },
    Limit {
        skip: usize,
        take: usize,
    },
}

pub(super) struct Step {
    pub(super) action: Action,
    /// The vectors that later steps need.
    pub(super) keep: Vec<Id>,
}

/// What the last aggregation among `actions` makes available.
pub(super) fn given_after(actions: &[Action]) -> Vec<Id> {
    let results =
        |action: &Action| if let Action::Aggregate(grouping) = action { Some(grouping.results()) } else { None };
    actions.iter().rev().find_map(results).unwrap_or_default()
}

pub(crate) struct Query {
    pub(crate) outline: Outline,
    /// The pipeline's query, if that edits records and this is an output's own. Then this one reads the very records
    /// that the other writes, so it has no way to a value that was removed.
    pub(super) earlier: Option<Arc<Self>>,
    pub(super) graph: Arc<Graph>,
    /// The fields and built-in columns that are built from records.
    pub(super) scanned: Vec<Id>,
    pub(super) steps: Vec<Step>,
    /// Steps before this one need no state, and scanners do them.
    pub(super) first_stateful: usize,
    pub(super) items: Vec<Item>,
    pub(super) raw: Id,
    pub(super) removed_keys: Option<RemovedKeys>,
    /// The built-in columns whose first values must not come back as those of its rows.
    pub(super) redefined: Vec<&'static str>,
    /// Its windows. They are sent one by one only if its pace is [`Pace::ByWindow`].
    pub(super) windowing: Option<Windowing>,
    pub(super) candidates: Option<Patterns>,
    pub(super) hints: Hints,
    pub(super) settings: QuerySettings,
    pub(super) budget: Arc<Budget>,
}

impl Query {
    /// Gives `None` if the query changes nothing.
    pub(crate) fn new(
        pipeline: &Pipeline,
        own: OutputQuery<'_>,
        settings: QuerySettings,
    ) -> Result<Option<Arc<Self>>, Error> {
        let budget = Arc::new(Budget::new(settings.memory));
        let binding = bind(pipeline, own, FirstPart::Pipeline, &resources(pipeline, &settings)?, &budget)?;
        if binding.items == [Item::Fields(Edits::default())] && binding.actions.is_empty() {
            return Ok(None);
        }
        let is_unfinished = binding.is_unfinished;
        let query = Self::of(binding, None, settings, budget.clone())?;
        if !is_unfinished {
            return Ok(Some(query));
        }
        if query.outline.pace > Pace::RowByRow {
            let reason = "an output's query can't follow one that both edits * and has ORDER BY, LIMIT or DISTINCT; \
                          move that clause to the output's query";
            return Err(Error::invalid(if own.sql.is_some() { "output_sql" } else { "output_conditions" }, reason));
        }
        let settings = QuerySettings { parser: query.settings.parser.for_json(Vocabulary::Whole), ..query.settings };
        let binding = bind(pipeline, own, FirstPart::Output, &resources(pipeline, &settings)?, &budget)?;
        Self::of(binding, Some(query), settings, budget).map(Some)
    }

    fn of(
        binding: Binding,
        earlier: Option<Arc<Self>>,
        settings: QuerySettings,
        budget: Arc<Budget>,
    ) -> Result<Arc<Self>, Error> {
        let Binding { graph, actions, items, raw, optional_fields, redefined, .. } = binding;
        let is_unchanged = earlier.is_none() && items == [Item::Fields(Edits::default())];
        let removed: Vec<&str> =
            items.iter().filter_map(Item::edits).flat_map(|edits| &edits.removed_keys).map(String::as_str).collect();
        let removed_keys = (!removed.is_empty()).then(|| RemovedKeys::new(&removed)).transpose();
        let removed_keys = removed_keys.map_err(|reason| Error::invalid("sql", reason))?;
        let only_selects = is_unchanged && actions.iter().all(|action| matches!(action, Action::Filter(_)));
        let results = items.iter().flat_map(|item| item.ids(raw)).filter(|_| !only_selects).collect();
        let (steps, scanned) = with_needs(&graph, actions, results);
        let graph = Arc::new(graph);
        let is_stateless = |step: &&Step| matches!(step.action, Action::Filter(_) | Action::Join(_));
        let first_stateful = steps.iter().take_while(is_stateless).count();
        let windowing = Windowing::of(&graph, &steps[first_stateful..], &settings);
        let is_by_window = windowing.is_some() && settings.follows;
        let uses = |built_in| scanned.iter().any(|&id| graph[id].op == Op::BuiltIn(built_in));
        let has = |is_kind: fn(&Action) -> bool| steps.iter().any(|step| is_kind(&step.action));
        let listed = items.iter().map(|item| Some((item.name()?.to_owned(), graph[item.id()?].ty == Type::Time)));
        let mut outline = Outline {
            pace: match () {
                () if is_by_window => Pace::ByWindow,
                () if has(|action| matches!(action, Action::Aggregate(_) | Action::Sort { .. })) => Pace::AtTheEnd,
                () if first_stateful < steps.len() => Pace::InOrder,
                () if only_selects => Pace::Selection,
                () => Pace::RowByRow,
            },
            has_windows: windowing.is_some(),
            reshapes: !is_unchanged,
            aggregates: has(|action| matches!(action, Action::Aggregate(_))),
            columns: listed.collect(),
            depth: match () {
                () if [BuiltIn::Time, BuiltIn::Level, BuiltIn::Message].into_iter().any(uses) => Depth::Meaning,
                () if scanned.iter().any(|&id| matches!(graph[id].op, Op::Field(_))) => Depth::Fields,
                () => Depth::Text,
            },
            needs_time: uses(BuiltIn::Time),
        };
        if let Some(earlier) = &earlier {
            outline.depth = outline.depth.max(earlier.outline.depth);
            outline.needs_time |= earlier.outline.needs_time;
        }
        let query = Self {
            outline,
            earlier,
            redefined,
            // Every record moves a window's clock, so then none may be skipped.
            candidates: pushdown::candidates(&graph, &steps, &settings.parser).filter(|_| !is_by_window),
            hints: Hints::new(&graph, &scanned, &optional_fields),
            graph,
            scanned,
            steps,
            first_stateful,
            items,
            raw,
            removed_keys,
            windowing,
            settings,
            budget,
        };
        query.joins().try_for_each(|(join, keep)| join.prepare(&query, keep))?;
        Ok(Arc::new(query))
    }

    /// Each join, with the vectors that the steps after it need.
    pub(super) fn joins(&self) -> impl Iterator<Item = (&Join, &[Id])> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Join(join) => Some((&**join, &step.keep[..])),
            _ => None,
        })
    }

    /// The most rows that its joins can make of one record, which is 1 with no join.
    pub(super) fn fan_out(&self) -> usize {
        self.joins().fold(1, |rows, (join, _)| rows.saturating_mul(join.fan_out()))
    }

    /// How many bytes of records to take at a time, so that the rows which its joins make of them fit in its memory. It
    /// changes when a table is read again, and asking never blocks.
    pub(crate) fn longest_chunk(&self) -> usize {
        /// A row takes about this many times the bytes of a very short record, and a few chunks are on their way at once.
        const GROWTH: usize = 80;
        match self.fan_out().saturating_mul(self.earlier.as_ref().map_or(1, |earlier| earlier.fan_out())) {
            0 | 1 => usize::MAX,
            fan_out => self.settings.memory / fan_out.saturating_mul(GROWTH),
        }
    }

    /// What to tell the user at the end of a run.
    pub(crate) fn take_hints(&self) -> Vec<Notice> {
        self.all_hints().flat_map(Hints::take_notices).collect()
    }

    pub(crate) fn has_hints(&self) -> bool {
        self.all_hints().any(Hints::has_notices)
    }

    fn all_hints(&self) -> impl Iterator<Item = &Hints> {
        self.earlier.iter().map(|earlier| &earlier.hints).chain([&self.hints])
    }

    /// The vectors of a frame that comes to this step.
    pub(super) fn needs_before(&self, step: usize) -> &[Id] {
        step.checked_sub(1).map_or(&self.scanned, |before| &self.steps[before].keep)
    }
}

fn resources(pipeline: &Pipeline, settings: &QuerySettings) -> Result<Resources, Error> {
    let geo = pipeline.geo.iter().map(|path| geo::open(path)).collect::<Result<_, _>>();
    let geo = geo.map_err(|reason| Error::invalid("geo", reason))?;
    let (parser, mut times) = (&settings.parser, settings.parser.times().clone());
    times.set_written(settings.started);
    let extracted = parser.extracted_names().to_vec();
    Ok(Resources { times, backend: parser.backend, geo, extracted, parser: parser.clone() })
}

/// Works backwards from the results. Also gives what the first step needs.
fn with_needs(graph: &Graph, mut actions: Vec<Action>, results: Vec<Id>) -> (Vec<Step>, Vec<Id>) {
    let (mut steps, mut needs) = (Vec::new(), graph.needs(results, &given_after(&actions)));
    while let Some(action) = actions.pop() {
        let later = needs.iter().copied();
        let used: Vec<Id> = match &action {
            Action::Filter(condition) => later.chain([*condition]).collect(),
            Action::Join(join) => later.chain(join.inputs()).collect(),
            Action::Aggregate(grouping) => grouping.inputs().collect(),
            Action::Distinct(keys) => later.chain(keys.iter().copied()).collect(),
            Action::Sort { keys, .. } => later.chain(keys.iter().map(|key| key.id)).collect(),
            Action::Limit { .. } => later.collect(),
        };
        let mut before = graph.needs(used, &given_after(&actions));
        before.retain(|id| !matches!(&action, Action::Join(join) if join.fills(*id)));
        steps.push(Step { action, keep: std::mem::replace(&mut needs, before) });
    }
    steps.reverse();
    (steps, needs)
}

/// Whether an aggregate takes a value each time that it comes, or only once as with `DISTINCT`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Duplicates {
    Counted,
    Ignored,
}
