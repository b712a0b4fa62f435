//! Symbols with their extra bits. Literals, lengths and distances share one form, so that no step after the search has
//! to branch on which it has.

/// How many symbols there are for literals and lengths, and for distances. A token numbers the second after the first.
pub(super) const LITERALS_AND_LENGTHS: usize = 286;
pub(super) const DISTANCES: usize = 30;
/// Tables have this many places, so that any token's symbol is within them.
pub(super) const SYMBOLS: usize = 512;
pub(super) const LONGEST_MATCH: usize = 258;
pub(super) const WINDOW: usize = 1 << 15;
const FIRST_LENGTH: usize = 257;

/// Its symbol is in the low half, and the value of its extra bits in the high one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Token(u32);

impl Token {
    pub(super) const END: Self = Self(256);

    #[inline(always)]
    pub(super) fn literal(byte: u8) -> Self {
        Self(byte.into())
    }

    /// `len` is from 3 to [`LONGEST_MATCH`].
    #[inline(always)]
    pub(super) fn length(len: usize) -> Self {
        const TOKENS: [Token; 256] = {
            // The longest match has a symbol of its own.
            let mut tokens = [Token(LITERALS_AND_LENGTHS as u32 - 1); 256];
            let mut above_least = 0;
            while above_least < 255 {
                tokens[above_least] = Token::in_groups(above_least as u32, 2, FIRST_LENGTH);
                above_least += 1;
            }
            tokens
        };
        TOKENS[(len - 3) % 256]
    }

    /// `distance` is from 1 to [`WINDOW`].
    #[inline(always)]
    pub(super) fn distance(distance: usize) -> Self {
        Self::in_groups(distance as u32 - 1, 1, LITERALS_AND_LENGTHS)
    }

    /// Each group of `1 << group_bits` symbols after the first two has one more extra bit than the one before it.
    #[inline(always)]
    const fn in_groups(value: u32, group_bits: u32, first: usize) -> Self {
        let extra_bits = (value | 1 << group_bits).ilog2() - group_bits;
        let high = value >> extra_bits;
        Self((first as u32 + (extra_bits << group_bits) + high) | (value - (high << extra_bits)) << 16)
    }

    #[inline(always)]
    pub(super) fn symbol(self) -> usize {
        self.0 as usize % SYMBOLS
    }

    #[inline(always)]
    pub(super) fn extra(self) -> u32 {
        self.0 >> 16
    }
}

/// How many extra bits follow a symbol.
pub(super) fn extra_bits(symbol: usize) -> u8 {
    match symbol {
        LITERALS_AND_LENGTHS.. => ((symbol - LITERALS_AND_LENGTHS) / 2).saturating_sub(1) as u8,
        FIRST_LENGTH..=284 => ((symbol - FIRST_LENGTH) / 4).saturating_sub(1) as u8,
        _ => 0,
    }
}
