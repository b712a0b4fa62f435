//! From SQL text to a graph of typed expressions and a list of steps. What can't be run is refused here.

mod aggregate;
mod branch;
mod call;
mod cast;
mod clauses;
mod edited;
mod expression;
mod from;
mod grouping;
mod intervals;
mod levels;
mod lists;
mod membership;
mod nested_names;
mod operators;
mod order;
mod over;
mod refusal;
mod scope;
mod select;
mod select_list;
mod set_operation;
mod shorthands;
mod star;

use super::budget::Budget;
use super::chain::Purpose;
use super::functions::Resources;
use super::graph::{Graph, Id};
use super::plan::{Action, Item};
use super::value::Type;
use crate::base::error::Error;
use crate::config::Pipeline;
use crate::query::OutputQuery;
use clauses::Clauses;
use nested_names::NestedNames;
use refusal::{Bound, refuse};
use scope::{Definitions, Relation, Scope};
use sqlparser::ast::Statement;
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, Tokenizer};

const MAX_QUERY_BYTES: usize = 256 << 10;

pub(super) struct Binding {
    pub(super) graph: Graph,
    pub(super) actions: Vec<Action>,
    /// Each comes before those that use it.
    pub(super) branches: Vec<(Vec<Action>, Purpose)>,
    pub(super) items: Vec<Item>,
    pub(super) raw: Id,
    /// Fields that stand in for a table's column of the same name, and need not exist.
    pub(super) optional_fields: Vec<Id>,
    /// The built-in columns that the pipeline's select list has redefined, for an output's own query.
    pub(super) redefined: Vec<&'static str>,
    /// It has only the pipeline's part, which edits records. The output's part must be bound by itself.
    pub(super) is_unfinished: bool,
}

/// The first of the two parts to bind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FirstPart {
    Pipeline,
    Output,
}

struct Binder<'a> {
    pipeline: &'a Pipeline,
    resources: &'a Resources,
    budget: &'a Budget,
    graph: Graph,
    /// Those of the chain that is being bound.
    actions: Vec<Action>,
    branches: Vec<(Vec<Action>, Purpose)>,
    branches_begun: usize,
    optional_fields: Vec<Id>,
    /// The slots of the joined tables' columns, whose names match in any letter case.
    table_columns: Vec<Id>,
    /// What the table `logs` stands for: the records, and then for an output's own query the pipeline's result.
    logs: Relation,
    /// What has made `logs` of the records, in order.
    definitions: Vec<Definition<'a>>,
    /// The names of the tables in the queries around the subquery that is being bound.
    outer_tables: Vec<String>,
    clauses: Clauses,
    nested_names: NestedNames,
    depth: usize,
}

/// A text that narrows or reshapes `logs` for the texts after it.
#[derive(Clone, Copy)]
enum Definition<'a> {
    Condition(&'a str),
    Statement(&'a str),
}

/// Conditions and the SQL that follows them, each with the name of its setting.
#[derive(Clone, Copy)]
struct Part<'a> {
    conditions: (&'static str, &'a [String]),
    sql: (&'static str, Option<&'a str>),
}

impl Part<'_> {
    fn is_empty(self) -> bool {
        self.conditions.1.is_empty() && self.sql.1.is_none()
    }

    /// How many bytes of text it has, unless those are too many.
    fn checked_len(self) -> Result<usize, Error> {
        let len = self.conditions.1.iter().map(String::as_str).chain(self.sql.1).map(str::len).sum();
        if len > MAX_QUERY_BYTES {
            return Err(Error::invalid(self.sql.0, format!("a query may have at most {} KiB", MAX_QUERY_BYTES >> 10)));
        }
        Ok(len)
    }
}

pub(super) fn bind(
    pipeline: &Pipeline,
    own: OutputQuery<'_>,
    first: FirstPart,
    resources: &Resources,
    budget: &Budget,
) -> Result<Binding, Error> {
    let parts = [
        Part { conditions: ("conditions", &pipeline.conditions), sql: ("sql", pipeline.sql.as_deref()) },
        Part { conditions: ("output_conditions", own.conditions), sql: ("output_sql", own.sql) },
    ];
    let len = parts[0].checked_len()? + parts[1].checked_len()?;
    // sqlparser's trees are as deep as a chain of operators is long, and it walks them by recursion.
    let thread = std::thread::Builder::new().name("planner".to_owned()).stack_size((16 << 20) + len * 2048);
    std::thread::scope(|scope| {
        let binder = Binder {
            pipeline,
            resources,
            budget,
            graph: Graph::default(),
            actions: Vec::new(),
            branches: Vec::new(),
            branches_begun: 0,
            optional_fields: Vec::new(),
            table_columns: Vec::new(),
            logs: Relation::records(),
            definitions: Vec::new(),
            outer_tables: Vec::new(),
            clauses: Clauses::default(),
            nested_names: NestedNames::new(),
            depth: 0,
        };
        let planner =
            thread.spawn_scoped(scope, || binder.everything(parts, first)).map_err(Error::system("start a thread"))?;
        planner.join().map_err(|_| Error::Panicked("planner".to_owned()))?
    })
}

impl<'a> Binder<'a> {
    /// The output's part reads the result of the pipeline's.
    fn everything(mut self, [of_pipeline, of_output]: [Part<'a>; 2], first: FirstPart) -> Result<Binding, Error> {
        if first == FirstPart::Pipeline {
            self.part(of_pipeline)?;
        }
        let is_unfinished = !of_output.is_empty() && self.logs.edits_records();
        let mut redefined = Vec::new();
        if !of_output.is_empty() && !is_unfinished {
            redefined = self.redefined_built_ins(&self.logs);
            self.part(of_output)?;
        }
        if !self.branches.is_empty() {
            self.hold_until_the_end();
        }
        self.write_zones_out();
        let raw = self.raw();
        Ok(Binding {
            graph: self.graph,
            actions: self.actions,
            branches: self.branches,
            items: self.logs.items,
            raw,
            optional_fields: self.optional_fields,
            redefined,
            is_unfinished,
        })
    }

    /// The conditions come first, so the SQL sees only the rows that meet them.
    fn part(&mut self, Part { conditions, sql }: Part<'a>) -> Result<(), Error> {
        let ((of_conditions, conditions), (of_sql, sql)) = (conditions, sql);
        for text in conditions {
            let defined = self.define(Definition::Condition(text));
            defined.map_err(|refusal| Error::invalid(of_conditions, refusal.explain(text)))?;
        }
        let Some(text) = sql else { return Ok(()) };
        self.define(Definition::Statement(text)).map_err(|refusal| Error::invalid(of_sql, refusal.explain(text)))
    }

    fn define(&mut self, definition: Definition<'a>) -> Bound<()> {
        match definition {
            Definition::Condition(text) => self.filter(text)?,
            Definition::Statement(text) => self.logs.items = self.statement(text)?.items,
        }
        self.definitions.push(definition);
        Ok(())
    }

    /// A time is written in UTC, so one in the result that has a zone becomes text with that zone's offset.
    fn write_zones_out(&mut self) {
        let mut items = std::mem::take(&mut self.logs.items);
        let ids = items.iter_mut().flat_map(|item| match item {
            Item::Column { id, .. } => vec![id],
            Item::Fields(edits) => edits.replace.iter_mut().map(|replacement| &mut replacement.id).collect(),
        });
        for id in ids {
            if self.graph[*id].zone.is_some() {
                *id = self.convert(*id, Type::Text, Location::empty()).unwrap_or(*id);
            }
        }
        self.logs.items = items;
    }

    fn filter(&mut self, text: &str) -> Bound<()> {
        let mut parser = Parser::new(&GenericDialect).try_with_sql(text)?;
        let expression = parser.parse_expr()?;
        if parser.peek_token().token != Token::EOF {
            return Ok(parser.expected("an operator or the end", parser.peek_token())?);
        }
        self.nested_names.clear();
        let definitions = Definitions::shared(&[], &[]);
        self.keep_where(&Scope { relations: vec![self.logs.clone()], definitions, ..Scope::default() }, &expression)
    }

    fn statement(&mut self, text: &str) -> Bound<Relation> {
        let first_place = Location::new(1, 1);
        let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(ParserError::from)?;
        let (tokens, nested_names) = nested_names::take(tokens);
        self.nested_names = nested_names;
        match &Parser::new(&GenericDialect).with_tokens_with_locations(tokens).parse_statements()?[..] {
            [Statement::Query(query)] => self.query(query, &[]),
            [Statement::Query(_), second, ..] => refuse(second, "there can be only one query"),
            _ => refusal::refuse_at(first_place, "expected SELECT or WITH here"),
        }
    }

    /// What the last aggregation has made available.
    fn given(&self) -> Vec<Id> {
        super::plan::given_after(&self.actions)
    }

    fn has_aggregated(&self) -> bool {
        self.actions.iter().any(|action| matches!(action, Action::Aggregate(_)))
    }
}
