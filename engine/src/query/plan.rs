//! A query, planned once: its steps, which of them scanners can do, and what each needs.

use super::aggregates::AggregateCall;
use super::analytic::Analysis;
use super::bind::{Binding, FirstPart, bind};
use super::budget::Budget;
use super::chain::{Branch, Chain};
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

#[derive(Default)]
pub(super) struct Grouping {
    pub(super) keys: Vec<Id>,
    pub(super) calls: Vec<AggregateCall>,
    /// There is one for the result of each call.
    pub(super) slots: Vec<Id>,
}

impl Grouping {
    pub(super) fn inputs(&self) -> impl Iterator<Item = Id> {
        self.keys.iter().copied().chain(self.calls.iter().flat_map(AggregateCall::inputs))
    }

    pub(super) fn results(&self) -> Vec<Id> {
        [&self.keys[..], &self.slots].concat()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SortKey {
    pub(super) id: Id,
    pub(super) descending: bool,
    pub(super) nulls_first: bool,
    pub(super) collation: Collation,
}

#[derive(Clone, Copy)]
pub(super) struct Assignment {
    pub(super) slot: Id,
    pub(super) value: Id,
}

pub(super) enum Action {
    Filter(Id),
    Join(Arc<Join>),
    /// Computes values once, and keeps them in slots.
    Assign(Vec<Assignment>),
    /// Makes a row for each element of an array, with that element in the slot.
    Unnest {
        array: Id,
        slot: Id,
    },
    /// Keeps the rows until the end of the input, when the subqueries have their answers.
    Hold,
    /// Passes on its own rows, and then those of the branch with this number.
    Union {
        branch: usize,
    },
    Analyse(Arc<Analysis>),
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

impl Action {
    /// The expressions that it computes.
    pub(super) fn inputs(&self) -> Vec<Id> {
        match self {
            Self::Filter(id) | Self::Unnest { array: id, .. } => vec![*id],
            Self::Join(join) => join.inputs().collect(),
            Self::Assign(assignments) => assignments.iter().map(|assignment| assignment.value).collect(),
            Self::Analyse(analysis) => analysis.inputs().collect(),
            Self::Aggregate(grouping) => grouping.inputs().collect(),
            Self::Distinct(keys) => keys.clone(),
            Self::Sort { keys, .. } => keys.iter().map(|key| key.id).collect(),
            Self::Hold | Self::Union { .. } | Self::Limit { .. } => Vec::new(),
        }
    }

    /// Whether it adds this slot to the rows that it passes on.
    pub(super) fn fills(&self, id: Id) -> bool {
        match self {
            Self::Join(join) => join.fills(id),
            Self::Assign(assignments) => assignments.iter().any(|assignment| assignment.slot == id),
            Self::Unnest { slot, .. } => *slot == id,
            Self::Analyse(analysis) => analysis.calls.iter().any(|call| call.slot == id),
            _ => false,
        }
    }

    pub(super) fn is_stateless(&self) -> bool {
        matches!(self, Self::Filter(_) | Self::Join(_) | Self::Assign(_) | Self::Unnest { .. })
    }

    /// Whether it lets no row pass until no more come.
    pub(super) fn holds_rows(&self) -> bool {
        matches!(self, Self::Aggregate(_) | Self::Sort { .. } | Self::Hold | Self::Union { .. } | Self::Analyse(_))
    }
}

/// What the last aggregation among `actions` makes available. The rows of a later union need not have that.
pub(super) fn given_after(actions: &[Action]) -> Vec<Id> {
    let results = |action: &Action| match action {
        Action::Aggregate(grouping) => Some(grouping.results()),
        Action::Union { .. } => Some(Vec::new()),
        _ => None,
    };
    actions.iter().rev().find_map(results).unwrap_or_default()
}

pub(crate) struct Query {
    pub(crate) outline: Outline,
    /// The pipeline's query, if that edits records and this is an output's own. Then this one reads the very records
    /// that the other writes, so it has no way to a value that was removed.
    pub(super) earlier: Option<Arc<Self>>,
    pub(super) graph: Arc<Graph>,
    /// The fields and built-in columns that are built from records, for all the chains.
    pub(super) scanned: Vec<Id>,
    pub(super) main: Arc<Chain>,
    pub(super) branches: Vec<Branch>,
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
            let reason = "an output's query can't follow one that both edits * and has ORDER BY, LIMIT, DISTINCT, OVER, \
                          UNION or a subquery; move that clause to the output's query";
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
        let Binding { graph, actions, branches, items, raw, optional_fields, redefined, .. } = binding;
        let is_unchanged = earlier.is_none() && items == [Item::Fields(Edits::default())];
        let removed: Vec<&str> =
            items.iter().filter_map(Item::edits).flat_map(|edits| &edits.removed_keys).map(String::as_str).collect();
        let removed_keys = (!removed.is_empty()).then(|| RemovedKeys::new(&removed)).transpose();
        let removed_keys = removed_keys.map_err(|reason| Error::invalid("sql", reason))?;
        let only_selects =
            is_unchanged && actions.iter().all(|action| matches!(action, Action::Filter(_) | Action::Assign(_)));
        let results = items.iter().flat_map(|item| item.ids(raw)).filter(|_| !only_selects).collect();
        let main = Arc::new(Chain::new(&graph, actions, results));
        let branches = Branch::plan_all(&graph, &main, branches);
        let chains = branches.iter().map(|branch| &branch.chain).chain([&main]);
        let scanned = graph.needs(chains.flat_map(|chain| &chain.scanned).copied(), &[]);
        let graph = Arc::new(graph);
        let windowing =
            Windowing::of(&graph, &main.steps[main.first_stateful..], &settings).filter(|_| branches.is_empty());
        let is_by_window = windowing.is_some() && settings.follows;
        let uses = |built_in| scanned.iter().any(|&id| graph[id].op == Op::BuiltIn(built_in));
        let listed = items.iter().map(|item| Some((item.name()?.to_owned(), graph[item.id()?].ty == Type::Time)));
        let mut outline = Outline {
            pace: match () {
                () if is_by_window => Pace::ByWindow,
                () if main.has(Action::holds_rows) => Pace::AtTheEnd,
                () if main.first_stateful < main.steps.len() => Pace::InOrder,
                () if only_selects => Pace::Selection,
                () => Pace::RowByRow,
            },
            has_windows: windowing.is_some(),
            reshapes: !is_unchanged,
            aggregates: main.has(|action| matches!(action, Action::Aggregate(_))),
            columns: listed.collect(),
            depth: match () {
                () if [BuiltIn::Time, BuiltIn::Level, BuiltIn::Message].into_iter().any(uses) => Depth::Meaning,
                () if scanned.iter().any(|&id| matches!(graph[id].op, Op::Field(_))) => Depth::Values,
                () => Depth::Text,
            },
            needs_time: uses(BuiltIn::Time),
            needs_senders: scanned.iter().any(|&id| matches!(graph[id].op, Op::BuiltIn(BuiltIn::Origin(_)))),
        };
        if let Some(earlier) = &earlier {
            outline.depth = outline.depth.max(earlier.outline.depth);
            outline.needs_time |= earlier.outline.needs_time;
            outline.needs_senders |= earlier.outline.needs_senders;
        }
        let query = Self {
            outline,
            earlier,
            redefined,
            // Every record moves a window's clock, and a branch has filters of its own, so then none may be skipped.
            candidates: pushdown::candidates(&graph, &main.steps, &settings.parser)
                .filter(|_| !is_by_window && branches.is_empty()),
            hints: Hints::new(&graph, &scanned, &optional_fields),
            graph,
            scanned,
            main,
            branches,
            items,
            raw,
            removed_keys,
            windowing,
            settings,
            budget,
        };
        query.chains().flat_map(Chain::joins).try_for_each(|(join, keep)| join.prepare(&query, keep))?;
        Ok(Arc::new(query))
    }

    fn chains(&self) -> impl Iterator<Item = &Chain> {
        self.branches.iter().map(|branch| &*branch.chain).chain([&*self.main])
    }

    fn fan_out(&self) -> usize {
        self.chains().map(Chain::fan_out).max().unwrap_or(1)
    }

    /// Whether its result so far can be shown while more input comes.
    pub(super) fn has_drafts(&self) -> bool {
        self.branches.is_empty() && !self.main.has(|action| matches!(action, Action::Analyse(_)))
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
}

fn resources(pipeline: &Pipeline, settings: &QuerySettings) -> Result<Resources, Error> {
    let geo = pipeline.geo.iter().map(|path| geo::open(path)).collect::<Result<_, _>>();
    let geo = geo.map_err(|reason| Error::invalid("geo", reason))?;
    let (parser, mut times) = (&settings.parser, settings.parser.times().clone());
    times.set_written(settings.started);
    let extracted = parser.extracted_names().to_vec();
    Ok(Resources {
        times,
        backend: parser.backend,
        geo,
        extracted,
        parser: parser.clone(),
        never_ends: settings.never_ends,
    })
}
