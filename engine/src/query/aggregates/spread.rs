//! Variance and standard deviation, from exact sums. So neither the order of the rows nor a large mean costs precision.

use crate::query::exact_sum::{ExactSum, nearest_double};
use crate::query::value::Number;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::query) enum Measure {
    Variance,
    Deviation,
}

/// What the rows are taken to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::query) enum Basis {
    Sample,
    Population,
}

#[derive(Clone, Default)]
pub(in crate::query) struct Moments {
    values: ExactSum,
    squares: ExactSum,
}

impl Moments {
    pub(super) fn add(&mut self, number: Number) {
        // Both sums must take the very same number, and the square of a longer integer would not fit.
        let number = match number {
            Number::Int(int) if i64::try_from(int).is_err() => Number::Float(number.float()),
            _ => number,
        };
        self.values.add(number);
        self.squares.add_square(number);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.values.merge(&other.values);
        self.squares.merge(&other.squares);
    }

    pub(super) fn memory(&self) -> usize {
        self.values.memory() + self.squares.memory()
    }

    /// The variance is `(n Σx² - (Σx)²) / (n d)`, where `d` is `n - 1` for a sample and `n` for a population.
    pub(super) fn result(&self, measure: Measure, basis: Basis) -> Option<f64> {
        let count = self.values.count;
        let degrees = count.checked_sub(u64::from(basis == Basis::Sample)).filter(|&degrees| degrees > 0)?;
        let ((sum, sum_exponent), (squares, squares_exponent)) = (self.values.exactly(), self.squares.exactly());
        let exponent = squares_exponent.min(2 * sum_exponent);
        let first_term = (squares * count) << (squares_exponent - exponent);
        let second_term = (&sum * &sum) << (2 * sum_exponent - exponent);
        let variance = nearest_double(&(first_term - second_term), exponent) / (count as f64 * degrees as f64);
        Some(if measure == Measure::Deviation { variance.sqrt() } else { variance })
    }
}
