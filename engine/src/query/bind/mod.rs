//! From SQL text to a graph of typed expressions and a list of steps. What can't be run is refused here.

mod call;
mod edited;
mod expression;
mod from;
mod levels;
mod lists;
mod nested_names;
mod operators;
mod refusal;
mod scope;
mod select;
mod select_list;
mod star;

use super::budget::Budget;
use super::functions::Resources;
use super::graph::{Graph, Id};
use super::plan::{Action, AggregateCall, Item};
use crate::base::error::Error;
use crate::config::Pipeline;
use crate::query::OutputQuery;
use nested_names::NestedNames;
use refusal::{Bound, refuse};
use scope::{Relation, Scope};
use sqlparser::ast::Statement;
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

const MAX_QUERY_BYTES: usize = 256 << 10;

pub(super) struct Binding {
    pub(super) graph: Graph,
    pub(super) actions: Vec<Action>,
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
    actions: Vec<Action>,
    optional_fields: Vec<Id>,
    /// The slots of the joined tables' columns, whose names match in any letter case.
    table_columns: Vec<Id>,
    /// What the table `logs` stands for: the records, and then for an output's own query the pipeline's result.
    logs: Relation,
    /// It is `None` in a clause where no aggregate may stand.
    aggregate_calls: Option<Vec<AggregateCall>>,
    in_aggregate_call: bool,
    /// The clause may use the keys of a GROUP BY that is not bound yet.
    may_use_keys: bool,
    nested_names: NestedNames,
    depth: usize,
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
            optional_fields: Vec::new(),
            table_columns: Vec::new(),
            logs: Relation::records(),
            aggregate_calls: None,
            in_aggregate_call: false,
            may_use_keys: false,
            nested_names: NestedNames::new(),
            depth: 0,
        };
        let planner =
            thread.spawn_scoped(scope, || binder.everything(parts, first)).map_err(Error::system("start a thread"))?;
        planner.join().map_err(|_| Error::Panicked("planner".to_owned()))?
    })
}

impl Binder<'_> {
    /// The output's part reads the result of the pipeline's.
    fn everything(mut self, [of_pipeline, of_output]: [Part<'_>; 2], first: FirstPart) -> Result<Binding, Error> {
        if first == FirstPart::Pipeline {
            self.logs.items = self.part(of_pipeline)?;
        }
        let is_unfinished = !of_output.is_empty() && self.logs.edits_records();
        let mut redefined = Vec::new();
        if !of_output.is_empty() && !is_unfinished {
            redefined = self.redefined_built_ins(&self.logs);
            self.logs.items = self.part(of_output)?;
        }
        let raw = self.raw();
        Ok(Binding {
            graph: self.graph,
            actions: self.actions,
            items: self.logs.items,
            raw,
            optional_fields: self.optional_fields,
            redefined,
            is_unfinished,
        })
    }

    /// The conditions come first, so the SQL sees only the rows that meet them.
    fn part(&mut self, Part { conditions, sql }: Part<'_>) -> Result<Vec<Item>, Error> {
        let scope = Scope { relations: vec![self.logs.clone()], ..Scope::default() };
        let (setting, conditions) = conditions;
        for text in conditions {
            self.filter(&scope, text).map_err(|refusal| Error::invalid(setting, refusal.explain(text)))?;
        }
        let (setting, Some(text)) = sql else { return Ok(self.logs.items.clone()) };
        let result = self.statement(text).map_err(|refusal| Error::invalid(setting, refusal.explain(text)))?;
        Ok(result.items)
    }

    fn filter(&mut self, scope: &Scope, text: &str) -> Bound<()> {
        let mut parser = Parser::new(&GenericDialect).try_with_sql(text)?;
        let expression = parser.parse_expr()?;
        if parser.peek_token().token != Token::EOF {
            return Ok(parser.expected("an operator or the end", parser.peek_token())?);
        }
        let condition = self.condition(scope, &expression)?;
        self.actions.push(Action::Filter(condition));
        Ok(())
    }

    fn statement(&mut self, text: &str) -> Bound<Relation> {
        let first_place = sqlparser::tokenizer::Location::new(1, 1);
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
