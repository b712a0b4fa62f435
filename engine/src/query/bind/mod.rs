//! From SQL text to a graph of typed expressions and a list of steps. What can't be run is refused here.

mod call;
mod edited;
mod expression;
mod from;
mod levels;
mod nested_names;
mod operators;
mod refusal;
mod scope;
mod select;
mod select_list;
mod star;

use super::functions::Resources;
use super::graph::{Graph, Id};
use super::plan::{Action, AggregateCall, Edits, Item};
use crate::base::error::Error;
use crate::config::Pipeline;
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
}

struct Binder<'a> {
    pipeline: &'a Pipeline,
    resources: &'a Resources,
    graph: Graph,
    actions: Vec<Action>,
    optional_fields: Vec<Id>,
    /// It is `None` in a clause where no aggregate may stand.
    aggregate_calls: Option<Vec<AggregateCall>>,
    in_aggregate_call: bool,
    nested_names: NestedNames,
    depth: usize,
}

pub(super) fn bind(pipeline: &Pipeline, resources: &Resources) -> Result<Binding, Error> {
    let len: usize = pipeline.conditions.iter().chain(&pipeline.sql).map(String::len).sum();
    if len > MAX_QUERY_BYTES {
        return Err(Error::invalid("sql", format!("a query may have at most {} KiB", MAX_QUERY_BYTES >> 10)));
    }
    // sqlparser's trees are as deep as a chain of operators is long, and it walks them by recursion.
    let thread = std::thread::Builder::new().name("planner".to_owned()).stack_size((16 << 20) + len * 2048);
    std::thread::scope(|scope| {
        let binder = Binder {
            pipeline,
            resources,
            graph: Graph::default(),
            actions: Vec::new(),
            optional_fields: Vec::new(),
            aggregate_calls: None,
            in_aggregate_call: false,
            nested_names: NestedNames::new(),
            depth: 0,
        };
        let planner = thread.spawn_scoped(scope, || binder.everything()).map_err(Error::system("start a thread"))?;
        planner.join().map_err(|_| Error::Panicked("planner".to_owned()))?
    })
}

impl Binder<'_> {
    /// The conditions come first, so the query sees only the records that meet them.
    fn everything(mut self) -> Result<Binding, Error> {
        let logs = Relation { name: "logs".to_owned(), items: vec![Item::Fields(Edits::default())] };
        let scope = Scope { relations: vec![logs.clone()], ..Scope::default() };
        for text in &self.pipeline.conditions {
            self.filter(&scope, text).map_err(|refusal| Error::invalid("conditions", refusal.explain(text)))?;
        }
        let result = match &self.pipeline.sql {
            Some(text) => self.statement(text).map_err(|refusal| Error::invalid("sql", refusal.explain(text)))?,
            None => logs,
        };
        let raw = self.raw();
        Ok(Binding {
            graph: self.graph,
            actions: self.actions,
            items: result.items,
            raw,
            optional_fields: self.optional_fields,
        })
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
