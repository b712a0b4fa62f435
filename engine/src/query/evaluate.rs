//! Computing expressions over a frame.

use super::answer::Answer;
use super::frame::Frame;
use super::functions::Routine;
use super::graph::{Comparison, Graph, Id, Op};
use super::repeats::Repeats;
use super::value::{Number, Value};
use super::vector::{Builder, Vector};
use crate::base::regex::Case;
use arrow_arith::boolean::{and_kleene, not, or_kleene};
use arrow_array::{Array, BooleanArray, Datum, StringViewArray};
use arrow_ord::cmp;
use arrow_schema::ArrowError;
use arrow_string::like::{ilike, like};
use std::collections::BTreeMap;
use std::sync::Arc;

const WELL_TYPED: &str = "the binder gives kernels operands of one type";

/// One thread's way to compute a graph's nodes.
pub(super) struct Evaluator {
    pub(super) graph: Arc<Graph>,
    /// There is an entry for each node, at that node's index.
    routines: Vec<Option<Box<dyn Routine>>>,
    /// The value of `now()`.
    pub(super) now: i64,
    /// Those of the subqueries that are finished, by the numbers of their branches.
    pub(super) answers: BTreeMap<usize, Arc<Answer>>,
}

impl Evaluator {
    pub(super) fn new(graph: &Arc<Graph>, now: i64) -> Self {
        let routines =
            graph.nodes.iter().map(|node| node.routine.as_ref().map(|routine| routine.duplicate())).collect();
        Self { graph: graph.clone(), routines, now, answers: BTreeMap::new() }
    }

    /// The frame must have a row, and the vectors that the graph says `id` needs. It keeps the result.
    pub(super) fn evaluate(&mut self, id: Id, frame: &mut Frame) -> Vector {
        if let Some(known) = frame.vectors.get(&id) {
            return known.clone();
        }
        let graph = self.graph.clone();
        let vector = match &graph[id].op {
            Op::Constant(datum) => [datum.value()].into_iter().collect(),
            Op::Now => [Value::Time(self.now)].into_iter().collect(),
            Op::Random(_) => (0..frame.len()).map(|_| Value::Float(fastrand::f64())).collect(),
            Op::Subquery(branch) => {
                let inputs = self.evaluate_all(graph[id].inputs.iter().copied(), frame);
                self.answers.get(branch).expect("rows are held until their subqueries are finished").apply(&inputs)
            }
            op => {
                let inputs = self.evaluate_all(graph[id].inputs.iter().copied(), frame);
                apply(op, self.routines[id.0].as_mut(), &inputs)
            }
        };
        frame.vectors.insert(id, vector.clone());
        vector
    }

    pub(super) fn evaluate_all(&mut self, ids: impl IntoIterator<Item = Id>, frame: &mut Frame) -> Vec<Vector> {
        ids.into_iter().map(|id| self.evaluate(id, frame)).collect()
    }

    pub(super) fn rows_where(&mut self, condition: Id, frame: &mut Frame) -> Vec<u32> {
        let truths = self.evaluate(condition, frame).truths(frame.len());
        is_true(&truths).values().set_indices_u32().collect()
    }
}

pub(super) fn apply(op: &Op, routine: Option<&mut Box<dyn Routine>>, inputs: &[Vector]) -> Vector {
    let rows = inputs.iter().map(Vector::len).max().unwrap_or(1);
    let connect = |kernel: fn(&BooleanArray, &BooleanArray) -> Result<BooleanArray, ArrowError>| {
        let operands = inputs[1..].iter().map(|input| input.truths(rows));
        operands.fold(inputs[0].truths(rows), |all, next| kernel(&all, &next).expect(WELL_TYPED))
    };
    Vector::Truths(match (op, inputs, routine) {
        (Op::Call(_), _, Some(routine)) => return call(&mut **routine, inputs, rows),
        (Op::AsText, [input], _) => return Vector::Texts(input.texts()),
        (&Op::Rank { only_numbers }, [input], _) => {
            let rank = |value: Value<'_>| if only_numbers { value.number().map(Number::rank) } else { value.rank() };
            let mut repeats = Repeats::of(inputs);
            return Vector::Ranks((0..rows).map(|row| repeats.get_or(row, || rank(input.get(row)))).collect());
        }
        (Op::Compare(how), [Vector::Ranks(left), Vector::Ranks(right)], _) => compare(*how, left, right),
        (Op::Compare(how), [left, right], _) => compare(*how, &left.texts(), &right.texts()),
        (Op::Among(members), [input], _) => members.contain(input),
        (Op::Like { case }, [text, pattern], _) => match_like(&text.texts(), &pattern.texts(), *case),
        (Op::And, ..) => connect(and_kleene),
        (Op::Or, ..) => connect(or_kleene),
        (Op::Not, [input], _) => not(&input.truths(rows)).expect(WELL_TYPED),
        (Op::IsTrue, [input], _) => is_true(&input.truths(rows)),
        (Op::IsNull, [input], _) => input.values().map(|value| value.present().is_none()).collect(),
        _ => unreachable!("{op:?} is scanned or filled in, never computed"),
    })
}

fn is_true(truths: &BooleanArray) -> BooleanArray {
    truths.nulls().map_or_else(|| truths.values().clone(), |valid| truths.values() & valid.inner()).into()
}

fn call(routine: &mut dyn Routine, inputs: &[Vector], rows: usize) -> Vector {
    let (mut results, mut arguments, mut scratch) = (Builder::with_capacity(rows), Vec::new(), String::new());
    for row in 0..rows {
        arguments.clear();
        arguments.extend(inputs.iter().map(|input| input.get(row)));
        scratch.clear();
        results.push(routine.call(&arguments, &mut scratch).unwrap_or(Value::Null));
    }
    results.finish()
}

/// Tells a kernel that an array of one stands for every row.
struct Operand<'a>(&'a dyn Array);

impl Datum for Operand<'_> {
    fn get(&self) -> (&dyn Array, bool) {
        (self.0, self.0.len() == 1)
    }
}

fn compare(how: Comparison, left: &dyn Array, right: &dyn Array) -> BooleanArray {
    let kernel = match how {
        Comparison::Equal => cmp::eq,
        Comparison::Unequal => cmp::neq,
        Comparison::Less => cmp::lt,
        Comparison::AtMost => cmp::lt_eq,
    };
    kernel(&Operand(left), &Operand(right)).expect(WELL_TYPED)
}

fn match_like(texts: &StringViewArray, patterns: &StringViewArray, case: Case) -> BooleanArray {
    let kernel = if case == Case::Ignored { ilike } else { like };
    kernel(&Operand(texts), &Operand(patterns)).unwrap_or_else(|_| {
        // A pattern from a log can be too large to compile, which must not spoil the other rows.
        let alone = |array: &StringViewArray, row: usize| array.slice(row.min(array.len() - 1), 1);
        let rows = 0..texts.len().max(patterns.len());
        rows.map(|row| kernel(&alone(texts, row), &alone(patterns, row)).ok()?.iter().next()?).collect()
    })
}
