//! Which bytes a backslash escapes, 64 at a time.

const ODD_BITS: u64 = 0xAAAA_AAAA_AAAA_AAAA;

/// Follows runs of backslashes from one block into the next.
#[derive(Default)]
pub(super) struct Escapes {
    /// It is 1 if the previous block ended in a backslash that escapes this block's first byte.
    carry: u64,
}

impl Escapes {
    /// The bytes of this block that are escaped, given where its backslashes are.
    ///
    /// ```text
    /// text     a \ n \ \ \ " \ \ "
    /// escaped  . . 1 . 1 . 1 . 1 .
    /// ```
    #[inline(always)]
    pub(super) fn next(&mut self, backslashes: u64) -> u64 {
        let candidates = backslashes & !self.carry;
        // Subtracting a run from the odd bits borrows through it. That marks every other backslash
        // from the run's first, and also the byte after the run if the run's length is odd.
        let marks = ((candidates << 1) | ODD_BITS).wrapping_sub(candidates) ^ ODD_BITS;
        let escaped = marks ^ (backslashes | self.carry);
        self.carry = (marks & backslashes) >> 63;
        escaped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_pattern_at_every_distance_from_a_block_edge() {
        for pattern in 0..1u128 << 14 {
            for shift in [0, 1].into_iter().chain(50..=64) {
                let backslashes = pattern << shift;
                let mut expected = 0u128;
                for bit in 0..127 {
                    expected |= ((backslashes & !expected) >> bit & 1) << (bit + 1);
                }
                let mut escapes = Escapes::default();
                let low = escapes.next(backslashes as u64);
                let high = escapes.next((backslashes >> 64) as u64);
                assert_eq!(u128::from(high) << 64 | u128::from(low), expected, "{backslashes:b}");
            }
        }
    }

    #[test]
    fn a_run_longer_than_a_block_keeps_its_parity() {
        for (first_block, escaped_after) in [(u64::MAX, 0), (u64::MAX << 1, 1)] {
            let mut escapes = Escapes::default();
            escapes.next(first_block);
            escapes.next(u64::MAX);
            assert_eq!(escapes.next(0), escaped_after);
        }
    }
}
