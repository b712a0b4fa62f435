//! Exact quantiles, interpolated between two neighbours.
//!
//! Of 1, 2, 5 and 10, the quantile 0.3 is at place 0.9, and is 1.9.

/// Where a quantile lies among sorted numbers.
pub(in crate::query) struct Position {
    /// The place of the number at or before it, counted from 0.
    pub(in crate::query) place: usize,
    /// How far it is from there to the next number, from 0 to below 1.
    share: f64,
}

impl Position {
    /// Gives `None` if there are no numbers.
    pub(in crate::query) fn among(count: usize, fraction: f64) -> Option<Self> {
        let exact = count.checked_sub(1)? as f64 * fraction;
        Some(Self { place: exact as usize, share: exact.fract() })
    }

    /// The quantile, given the number at its place and the one after that.
    pub(in crate::query) fn between(&self, low: f64, high: Option<f64>) -> f64 {
        match high.filter(|_| self.share > 0.0) {
            None => low,
            Some(high) if (high - low).is_finite() => low + (high - low) * self.share,
            Some(high) => low * (1.0 - self.share) + high * self.share,
        }
    }
}

/// It takes linear time, and reorders `numbers`.
pub(super) fn of(numbers: &mut [f64], fraction: f64) -> Option<f64> {
    let position = Position::among(numbers.len(), fraction)?;
    let (_, low, above) = numbers.select_nth_unstable_by(position.place, f64::total_cmp);
    Some(position.between(*low, above.iter().copied().min_by(f64::total_cmp)))
}
