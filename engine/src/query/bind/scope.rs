//! What the names in a clause stand for.

use super::Binder;
use super::refusal::{Bound, refuse_at};
use crate::query::graph::{BuiltIn, Id, Op};
use crate::query::path::{Access, Path};
use crate::query::plan::{Edits, Item};
use crate::query::table::is_same_name;
use crate::query::value::{Type, Value};
use sqlparser::ast::{Cte, Ident, NamedWindowDefinition};
use std::rc::Rc;

/// The columns of a table or a subquery.
#[derive(Clone, Default)]
pub(super) struct Relation {
    pub(super) name: String,
    pub(super) items: Vec<Item>,
}

impl Relation {
    /// The records as they were read.
    pub(super) fn records() -> Self {
        Self { name: "logs".to_owned(), items: vec![Item::Fields(Edits::default())] }
    }

    /// Whether a record's own fields are among its columns.
    pub(super) fn has_fields(&self) -> bool {
        self.items.iter().any(|item| item.edits().is_some())
    }

    /// Whether it has a record's own fields, and may leave one out or give it another value.
    pub(super) fn edits_records(&self) -> bool {
        let edits = |item: &Item| match item {
            Item::Column { yields, .. } => !yields,
            Item::Fields(edits) => *edits != Edits::default(),
        };
        self.has_fields() && self.items.iter().any(edits)
    }

    pub(super) fn column(&self, wanted: &str) -> Option<Id> {
        self.items.iter().find_map(|item| match item {
            Item::Column { name, id, .. } => (name == wanted).then_some(*id),
            Item::Fields(edits) => edits.replacement(wanted.as_bytes()),
        })
    }

    /// Whether the name may be one of a record's own keys.
    pub(super) fn is_open_to(&self, name: &str) -> bool {
        let has_key = |item: &Item| item.edits().is_some_and(|edits| !edits.leaves_out(name.as_bytes()));
        self.column(name).is_none() && self.items.iter().any(has_key)
    }
}

#[derive(Clone, Default)]
pub(super) struct Scope {
    /// The one in FROM, then the joined ones.
    pub(super) relations: Vec<Relation>,
    /// Names from the select list, for HAVING, QUALIFY and ORDER BY.
    pub(super) aliases: Relation,
    pub(super) matching: Matching,
    /// It is `None` in ON and LIMIT, where nothing may stand that needs a step or a branch of its own.
    pub(super) definitions: Option<Rc<Definitions>>,
}

/// What `WITH` and `WINDOW` have named.
pub(super) struct Definitions {
    pub(super) tables: Vec<Rc<Cte>>,
    pub(super) windows: Vec<NamedWindowDefinition>,
}

impl Definitions {
    pub(super) fn shared(tables: &[Rc<Cte>], windows: &[NamedWindowDefinition]) -> Option<Rc<Self>> {
        Some(Rc::new(Self { tables: tables.to_vec(), windows: windows.to_vec() }))
    }
}

/// How a name finds the column of a joined table. A record's own fields are always matched exactly.
#[derive(Clone, Copy, Default)]
pub(super) enum Matching {
    /// Letter case is ignored if no column is spelled as the name is.
    #[default]
    AnyCase,
    Exact,
}

impl Binder<'_> {
    /// Binds `name`, `table.name` or `name.key.key`.
    pub(super) fn name(&mut self, scope: &Scope, parts: &[Ident]) -> Bound<Id> {
        let qualifier = scope.relations.iter().position(|relation| parts.len() > 1 && relation.name == parts[0].value);
        // It would otherwise be taken for a way into a field, and quietly be NULL.
        if qualifier.is_none() && parts.len() > 1 && self.outer_tables.contains(&parts[0].value) {
            let reason = "a subquery can't use the rows of the query around it; use IN, or OVER (PARTITION BY ...)";
            return refuse_at(parts[0].span.start, reason);
        }
        let (relations, parts) =
            qualifier.map_or((&scope.relations[..], parts), |at| (&scope.relations[at..=at], &parts[1..]));
        let alias =
            scope.aliases.column(&parts[0].value).filter(|_| qualifier.is_none() && !self.clauses.in_aggregate_call);
        let alias = alias.filter(|&alias| !self.gives_way_to_field(alias, relations, &parts[0]));
        let outer = match (alias, scope.matching) {
            (Some(alias), _) => alias,
            (None, Matching::AnyCase) => self.column_in_any_case(relations, &parts[0])?,
            (None, Matching::Exact) => self.column(relations, &parts[0])?,
        };
        // A `_level` that the query has defined compares by severity too.
        let is_redefined_level = parts[0].value == "_level" && matches!(self.graph[outer].ty, Type::Any | Type::Text);
        let outer = if is_redefined_level && parts.len() == 1 {
            self.call("as level", &[outer], parts[0].span.start)?
        } else {
            outer
        };
        parts[1..].iter().try_fold(outer, |outer, key| {
            let key_id = self.graph.add_constant(Value::Text(&key.value));
            self.subscript(outer, key_id, key.span.start)
        })
    }

    /// Where a field would win over an alias, as in DuckDB, the only sign that there is one is that the alias is made
    /// from it, as in `round(f) AS f`.
    fn gives_way_to_field(&mut self, alias: Id, relations: &[Relation], name: &Ident) -> bool {
        let may_give_way = self.clauses.precedes_select_list && !self.clauses.has_group_by;
        may_give_way && self.column(relations, name).is_ok_and(|field| self.graph.uses_any(alias, &[field]))
    }

    /// The tables' columns that are `name` in another letter case. There are none if a column has it exactly.
    pub(super) fn other_spellings(&self, relations: &[Relation], name: &str) -> Vec<String> {
        if relations.iter().any(|relation| relation.column(name).is_some()) {
            return Vec::new();
        }
        let items = relations.iter().flat_map(|relation| &relation.items);
        let similar =
            items.filter_map(|item| item.name().zip(item.id())).filter(|(other, _)| is_same_name(other, name));
        similar.filter(|(_, id)| self.table_columns.contains(id)).map(|(other, _)| other.to_owned()).collect()
    }

    fn column_in_any_case(&mut self, relations: &[Relation], ident: &Ident) -> Bound<Id> {
        let spellings = self.other_spellings(relations, &ident.value);
        if spellings.is_empty() {
            return self.column(relations, ident);
        }
        let mut found = Vec::new();
        for relation in relations {
            let mut own = spellings.iter().filter(|spelling| relation.column(spelling).is_some());
            let Some(first) = own.next() else { continue };
            if let Some(second) = own.find(|other| *other != first) {
                return refuse_at(ident.span.start, format!("{ident} may be {first} or {second}; write one of those"));
            }
            found.extend(relation.column(first));
        }
        self.field_or_columns(relations, ident, found)
    }

    pub(super) fn column(&mut self, relations: &[Relation], ident: &Ident) -> Bound<Id> {
        let found = relations.iter().filter_map(|relation| relation.column(&ident.value)).collect();
        self.field_or_columns(relations, ident, found)
    }

    /// A name that several relations may have takes the first value that is not NULL: the record's, then those `found`.
    fn field_or_columns(&mut self, relations: &[Relation], ident: &Ident, mut found: Vec<Id>) -> Bound<Id> {
        let name = ident.value.as_str();
        if relations.iter().any(|relation| relation.is_open_to(name)) {
            let own = match BuiltIn::all().find(|(known, ..)| *known == name) {
                Some((_, built_in, ty)) => self.graph.add(Op::BuiltIn(built_in), &[], ty),
                None => self.graph.add(Op::Field(Path::of(name)), &[], Type::Any),
            };
            self.optional_fields.extend(Some(own).filter(|_| !found.is_empty()));
            found.insert(0, self.as_edited(relations, ident, own)?);
        }
        let id = match found[..] {
            [] => {
                let items = relations.iter().flat_map(|relation| &relation.items);
                let known: Vec<&str> = items.filter_map(Item::name).collect();
                let advice = match &known[..] {
                    _ if relations.is_empty() => "; a query reads its columns FROM logs".to_owned(),
                    [] => String::new(),
                    known => format!("; there is {}", known.join(", ")),
                };
                return refuse_at(ident.span.start, format!("there is no column {name} here{advice}"));
            }
            [only] => only,
            _ => self.call("coalesce", &found, ident.span.start)?,
        };
        self.without_removed_values(relations, ident, id)
    }

    /// Binds `outer[subscript]`. A fixed way into a record is followed on the tape, while the record is scanned.
    pub(super) fn subscript(&mut self, outer: Id, subscript: Id, at: sqlparser::tokenizer::Location) -> Bound<Id> {
        let access = match self.graph.constant(subscript) {
            Some(Value::Text(key)) => Some(Access::Key(key.to_owned())),
            Some(Value::Int(index)) => Some(Access::Index(index.max(i32::MIN.into()))),
            _ => None,
        };
        match (&self.graph[outer].op, access, self.graph[outer].ty) {
            (Op::Field(path), Some(access), _) if !self.has_aggregated() => {
                let mut path = path.clone();
                path.inward.push(access);
                Ok(self.graph.add(Op::Field(path), &[], Type::Any))
            }
            (.., Type::Any | Type::Null) => self.call("a [b]", &[outer, subscript], at),
            (.., ty) => refuse_at(at, format!("{} has no parts; json(text, path) reads JSON in text", ty.described())),
        }
    }
}
