//! A sum with no rounding until its end, so the order of adding can't change it.

use super::budget::memory_of;
use super::value::{Datum, Number, Value, decompose};
use num_bigint::{BigInt, Sign};

/// Each bin takes the terms whose lowest bit is within this many places of its own.
const BIN_BITS: i32 = 32;

#[derive(Clone, Default)]
pub(super) struct ExactSum {
    pub(super) count: u64,
    small_integers: i128,
    /// Each holds a multiple of two to the power of its number times `BIN_BITS`. It has room for 2^42 terms.
    bins: Vec<(i32, i128)>,
    has_fraction: bool,
}

impl ExactSum {
    #[inline]
    pub(super) fn add(&mut self, number: Number) {
        self.count += 1;
        match number {
            Number::Int(int) if i64::try_from(int).is_ok() => self.small_integers += int,
            Number::Int(int) => {
                self.add_to_bin(0, int & i128::from(u64::MAX));
                self.add_to_bin(64 / BIN_BITS, int >> 64);
            }
            Number::Float(float) => {
                let (mantissa, exponent) = decompose(float);
                let term = i128::from(mantissa) << exponent.rem_euclid(BIN_BITS);
                self.add_to_bin(exponent.div_euclid(BIN_BITS), if float < 0.0 { -term } else { term });
                self.has_fraction = true;
            }
        }
    }

    /// Adds the exact square of a double, or of an integer of up to 64 bits.
    pub(super) fn add_square(&mut self, number: Number) {
        /// A square has up to 128 bits, and is added in pieces that are no longer than the mantissa of a double.
        const PIECE_BITS: i32 = 48;
        let (mantissa, exponent) = match number {
            Number::Int(int) => (int.unsigned_abs() as u64, 0),
            Number::Float(float) => decompose(float),
        };
        let (mut rest, mut exponent) = (u128::from(mantissa).pow(2), 2 * exponent);
        self.count += 1;
        while rest > 0 {
            let piece = (rest & ((1 << PIECE_BITS) - 1)) as i128;
            self.add_to_bin(exponent.div_euclid(BIN_BITS), piece << exponent.rem_euclid(BIN_BITS));
            rest >>= PIECE_BITS;
            exponent += PIECE_BITS;
        }
    }

    #[inline]
    fn add_to_bin(&mut self, number: i32, term: i128) {
        match self.bins.iter_mut().find(|bin| bin.0 == number) {
            Some((_, sum)) => *sum = sum.wrapping_add(term),
            None => self.bins.push((number, term)),
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.small_integers += other.small_integers;
        self.has_fraction |= other.has_fraction;
        other.bins.iter().for_each(|&(number, sum)| self.add_to_bin(number, sum));
    }

    pub(super) fn memory(&self) -> usize {
        memory_of(&self.bins)
    }

    /// An integer, and the power of two that it is to be multiplied with.
    pub(super) fn exactly(&self) -> (BigInt, i32) {
        let terms = self.bins.iter().copied().chain([(0, self.small_integers)]);
        let lowest = terms.clone().map(|(number, _)| number).min().unwrap_or(0);
        (terms.map(|(number, sum)| BigInt::from(sum) << ((number - lowest) * BIN_BITS)).sum(), lowest * BIN_BITS)
    }

    /// The nearest double.
    pub(super) fn rounded(&self) -> f64 {
        if self.bins.is_empty() {
            return self.small_integers as f64;
        }
        let (total, exponent) = self.exactly();
        nearest_double(&total, exponent)
    }

    /// A sum of integers keeps all its digits.
    pub(super) fn total(&self) -> Datum {
        match i64::try_from(self.small_integers) {
            _ if self.count == 0 => Datum::default(),
            _ if self.has_fraction => Value::from_float(self.rounded()).unwrap_or(Value::Null).into(),
            Ok(small) if self.bins.is_empty() => Value::Int(small).into(),
            _ => Value::Digits(&self.exactly().0.to_string()).into(),
        }
    }
}

/// The double that is nearest to `integer` times two to the power of `exponent`.
pub(super) fn nearest_double(integer: &BigInt, exponent: i32) -> f64 {
    if integer.sign() == Sign::NoSign {
        return 0.0;
    }
    // The lowest bit that is kept stands for all that are cut, which is enough to round right.
    let cut = integer.bits().saturating_sub(100);
    let is_inexact = integer.trailing_zeros().is_some_and(|zeros| zeros < cut);
    let kept = u128::try_from(integer.magnitude() >> cut).unwrap_or_default() | u128::from(is_inexact);
    let exponent = exponent + cut as i32;
    let magnitude = kept as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
    if integer.sign() == Sign::Minus { -magnitude } else { magnitude }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[f64]) -> f64 {
        let mut sum = ExactSum::default();
        terms.iter().for_each(|&term| sum.add(Number::Float(term)));
        sum.rounded()
    }

    #[test]
    fn a_sum_is_the_exact_one_rounded_once() {
        assert_eq!(sum(&[1e308, 1e308, 1.5, -1e308, -1e308]), 1.5);
        assert_eq!(sum(&[0.1; 10]), 1.0);
        assert_eq!(sum(&[9007199254740992.0, 1.0, 1e-300]), 9007199254740994.0);
        assert_eq!(sum(&[-5e-324, -5e-324, 0.0]), -1e-323);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            // One addition of doubles is itself rounded once.
            let [one, other] = [(); 2].map(|()| (random.f64() - 0.5) * 2_f64.powi(random.i32(-80..80)));
            assert_eq!(sum(&[one, other]), one + other);
        }
    }
}
