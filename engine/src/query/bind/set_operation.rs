//! `UNION`, `INTERSECT` and `EXCEPT`. The left side goes on in the chain at hand, and the right side is a branch.

use super::Binder;
use super::refusal::{Bound, refuse_at};
use super::scope::Relation;
use crate::query::aggregates::{Aggregate, AggregateCall, Duplicates, Nulls};
use crate::query::chain::Purpose;
use crate::query::graph::{Id, Op};
use crate::query::plan::{Action, Assignment, Grouping, Item};
use crate::query::value::{Collation, Type, Value};
use sqlparser::ast::{Cte, SetExpr, SetOperator, SetQuantifier, Spanned};
use sqlparser::tokenizer::Location;
use std::cmp::Ordering;
use std::rc::Rc;
use std::sync::Arc;

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        sides: [&SetExpr; 2],
        (operator, quantifier): (SetOperator, SetQuantifier),
        visible: &[Rc<Cte>],
    ) -> Bound<Relation> {
        let at = sides[1].span().start;
        match quantifier {
            SetQuantifier::Distinct | SetQuantifier::None => {}
            SetQuantifier::All if operator == SetOperator::Union => {}
            _ => return refuse_at(at, format!("{operator} {quantifier} is not supported")),
        }
        self.require_end(&operator.to_string(), at)?;
        let is_right = self.graph.add_slot(Type::Bool);
        let result = self.both_sides(sides, is_right, visible, at)?;
        let selected = self.ids_of(&result);
        match operator {
            SetOperator::Union if quantifier == SetQuantifier::All => {}
            SetOperator::Union => self.actions.push(Action::Distinct(selected)),
            _ if result.has_fields() => return refuse_at(at, format!("{operator} needs a list of columns, not *")),
            _ => self.keep_by_sides(operator, selected, is_right),
        }
        Ok(result)
    }

    /// Gives the rows of one side and then those of the other. The slot `is_right` tells them apart.
    fn both_sides(
        &mut self,
        [left, right]: [&SetExpr; 2],
        is_right: Id,
        visible: &[Rc<Cte>],
        at: Location,
    ) -> Bound<Relation> {
        let mut result = self.body(left, None, visible)?;
        let [mut of_left, mut of_right] = [false, true]
            .map(|side| vec![Assignment { slot: is_right, value: self.graph.add_constant(Value::Bool(side)) }]);
        let (branch, ()) = self.branch(at, |binder| {
            let other = binder.body(right, None, visible)?;
            check_alike(&result, &other, at)?;
            for pair in result.items.iter_mut().zip(&other.items) {
                let (Item::Column { id, .. }, Item::Column { id: other_id, .. }) = pair else { continue };
                let slot = binder.graph.add_slot_like(&[*id, *other_id]);
                of_left.push(Assignment { slot, value: *id });
                of_right.push(Assignment { slot, value: *other_id });
                *id = slot;
            }
            binder.actions.push(Action::Assign(of_right));
            Ok((Purpose::Rows, ()))
        })?;
        self.actions.extend([Action::Assign(of_left), Action::Union { branch }]);
        Ok(result)
    }

    /// Groups equal rows. `INTERSECT` keeps the groups that both sides have, and `EXCEPT` those that only the left has.
    fn keep_by_sides(&mut self, operator: SetOperator, keys: Vec<Id>, is_right: Id) {
        let calls = [Ordering::Less, Ordering::Greater].map(|wanted| AggregateCall {
            aggregate: Aggregate::Extreme(wanted),
            input: is_right,
            duplicates: Duplicates::Counted,
            collation: Collation::ByValue,
            nulls: Nulls::Skipped,
            filter: None,
            order: Vec::new(),
        });
        let slots @ [is_only_right, has_right] = [(); 2].map(|()| self.graph.add_slot(Type::Bool));
        let condition = if operator == SetOperator::Intersect {
            let has_left = self.not(is_only_right);
            self.graph.add(Op::And, &[has_left, has_right], Type::Bool)
        } else {
            self.not(has_right)
        };
        let grouping = Grouping { keys, calls: calls.into(), slots: slots.into() };
        self.actions.extend([Action::Aggregate(Arc::new(grouping)), Action::Filter(condition)]);
    }
}

/// The rows of both sides are written as the left one says. So if they have a record's own fields, both sides must
/// remove and replace the same ones, or a field that only the right side removes would come back.
fn check_alike(left: &Relation, right: &Relation, at: Location) -> Bound<()> {
    let is_alike = |pair: (&Item, &Item)| match pair {
        (Item::Column { name, yields, .. }, Item::Column { name: other_name, yields: other_yields, .. }) => {
            (name, yields) == (other_name, other_yields)
        }
        (one, other) => one == other,
    };
    let is_as_long = left.items.len() == right.items.len();
    if (left.has_fields() || right.has_fields()) && !(is_as_long && left.items.iter().zip(&right.items).all(is_alike)) {
        return refuse_at(at, "with *, both sides need the same EXCEPT, REPLACE and names of columns");
    }
    if !is_as_long {
        let (left, right) = (left.items.len(), right.items.len());
        return refuse_at(at, format!("both sides need as many columns, and these have {left} and {right}"));
    }
    Ok(())
}
