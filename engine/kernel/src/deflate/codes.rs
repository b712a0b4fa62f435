//! Choosing a block's Huffman codes, and describing them in its header.

use super::bits::BitWriter;
use super::token::{DISTANCES, LITERALS_AND_LENGTHS, SYMBOLS, Token, extra_bits};

const USED_SYMBOLS: usize = LITERALS_AND_LENGTHS + DISTANCES;
const LONGEST_CODE: u8 = 15;
const DYNAMIC_BLOCK: u32 = 2;
/// The header spells the codes' lengths with a code of its own, and gives the lengths of that in this order.
const HEADER_SYMBOLS: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
const LONGEST_HEADER_CODE: u8 = 7;

#[derive(Clone, Copy, Default)]
pub(super) struct Code {
    /// They are in the order of writing.
    pub(super) bits: u16,
    pub(super) len: u8,
    pub(super) len_with_extra: u8,
}

/// Writes the header of a block of these tokens, after its first bit. Gives the code of each symbol.
pub(super) fn write_header(tokens: &[Token], writer: &mut BitWriter<'_>) -> [Code; SYMBOLS] {
    let (counts, mut codes) = (count(tokens), [Code::default(); SYMBOLS]);
    for alphabet in [0..LITERALS_AND_LENGTHS, LITERALS_AND_LENGTHS..USED_SYMBOLS] {
        choose(&counts[alphabet.clone()], LONGEST_CODE, &mut codes[alphabet]);
    }
    for (symbol, code) in codes[..USED_SYMBOLS].iter_mut().enumerate() {
        code.len_with_extra = code.len + extra_bits(symbol);
    }

    let (mut counts, mut header_codes) = ([0; HEADER_SYMBOLS.len()], [Code::default(); HEADER_SYMBOLS.len()]);
    spell_lengths(&codes[..USED_SYMBOLS], |symbol, _, _| counts[symbol] += 1);
    choose(&counts, LONGEST_HEADER_CODE, &mut header_codes);
    writer.write(DYNAMIC_BLOCK, 2);
    writer.write(LITERALS_AND_LENGTHS as u32 - 257, 5);
    writer.write(DISTANCES as u32 - 1, 5);
    writer.write(HEADER_SYMBOLS.len() as u32 - 4, 4);
    HEADER_SYMBOLS.iter().for_each(|&symbol| writer.write(header_codes[symbol].len.into(), 3));
    spell_lengths(&codes[..USED_SYMBOLS], |symbol, extra, extra_len| {
        let Code { bits, len, .. } = header_codes[symbol];
        writer.write(u32::from(bits) | extra << len, len + extra_len);
    });
    codes
}

fn count(tokens: &[Token]) -> [u32; SYMBOLS] {
    // Neighbours are often equal, and would wait for each other in one table.
    let mut tables = [[0; SYMBOLS]; 2];
    let (pairs, odd) = tokens.as_chunks::<2>();
    for [first, second] in pairs {
        tables[0][first.symbol()] += 1;
        tables[1][second.symbol()] += 1;
    }
    odd.iter().for_each(|token| tables[0][token.symbol()] += 1);
    core::array::from_fn(|symbol| tables[0][symbol] + tables[1][symbol])
}

/// Gives `take` each symbol of the header, with the value and the number of its extra bits.
fn spell_lengths(mut codes: &[Code], mut take: impl FnMut(usize, u32, u8)) {
    while let Some(first) = codes.first() {
        let unused = codes.iter().take(138).take_while(|code| code.len == 0).count();
        match unused {
            11.. => take(18, unused as u32 - 11, 7),
            3.. => take(17, unused as u32 - 3, 3),
            _ => take(first.len.into(), 0, 0),
        }
        codes = &codes[if unused >= 3 { unused } else { 1 }..];
    }
}

/// Gives a code of at most `longest` bits to each symbol that has a count.
fn choose(counts: &[u32], longest: u8, codes: &mut [Code]) {
    // Some decoders refuse an alphabet with fewer than two codes.
    let mut lacking = 2usize.saturating_sub(counts.iter().filter(|&&count| count > 0).count());
    let (mut leaves, mut used) = ([(0, 0); LITERALS_AND_LENGTHS], 0);
    for (symbol, &count) in counts.iter().enumerate() {
        if count > 0 || lacking > 0 {
            lacking -= usize::from(count == 0);
            (leaves[used], used) = ((count.max(1), symbol as u16), used + 1);
        }
    }
    let leaves = &mut leaves[..used];
    leaves.sort_unstable_by_key(|&(count, symbol)| count << 16 | u32::from(symbol));
    // Flatter counts make a flatter tree, and stay in order.
    while set_lengths(leaves, codes) > longest {
        leaves.iter_mut().for_each(|(count, _)| *count = count.div_ceil(2));
    }

    let mut next = [0u32; LONGEST_CODE as usize + 2];
    codes.iter().filter(|code| code.len > 0).for_each(|code| next[usize::from(code.len) + 1] += 1);
    (1..next.len()).for_each(|len| next[len] = (next[len] + next[len - 1]) << 1);
    for code in codes.iter_mut().filter(|code| code.len > 0) {
        code.bits = (next[usize::from(code.len)] as u16).reverse_bits() >> (16 - code.len);
        next[usize::from(code.len)] += 1;
    }
}

/// Builds Huffman's tree on leaves that are sorted by their counts, and tells its depth.
fn set_lengths(leaves: &[(u32, u16)], codes: &mut [Code]) -> u8 {
    // The leaves come first. The inner nodes follow in the order of their making, which is that of their weights too.
    let (mut weights, mut parents) = ([0; 2 * LITERALS_AND_LENGTHS], [0u16; 2 * LITERALS_AND_LENGTHS]);
    leaves.iter().zip(&mut weights).for_each(|(&(count, _), weight)| *weight = count);
    let (mut leaf, mut inner, root) = (0, leaves.len(), 2 * leaves.len() - 2);
    for node in leaves.len()..=root {
        for _ in 0..2 {
            let takes_leaf = leaf < leaves.len() && (inner == node || weights[leaf] <= weights[inner]);
            let child = if takes_leaf { &mut leaf } else { &mut inner };
            weights[node] += weights[*child];
            parents[*child] = node as u16;
            *child += 1;
        }
    }
    let mut depths = [0; 2 * LITERALS_AND_LENGTHS];
    (0..root).rev().for_each(|node| depths[node] = depths[usize::from(parents[node])] + 1);
    leaves.iter().zip(depths).for_each(|(&(_, symbol), depth)| codes[usize::from(symbol)].len = depth);
    depths[0]
}
