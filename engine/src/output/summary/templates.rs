//! Merging masks that differ only in words which a mask could not know to vary, such as a user's name.
//!
//! ```text
//! session closed for user ann ─┐
//! session closed for user bob ─┼─► session closed for user <*>
//! session closed for user cy  ─┘
//! ```
//!
//! It goes by the set of masks alone, and not by their order or their counts.

use hashbrown::HashMap;
use lograil_kernel::mask::{VARIABLE, is_separator};
use std::cmp::Reverse;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// How many different words at one place show it to vary. A key may have a few states, such as `true`, `false` and
/// `null`, that are worth seeing apart. A message's first word mostly says what happened.
const FOR_A_WORD: usize = 3;
const FOR_A_VALUE: usize = 4;
const FOR_A_FIRST_WORD: usize = 6;
/// A template with fewer words than this would take in messages that have nothing to do with each other.
const FEWEST_WORDS: usize = 3;
/// Each round can make one more place of a template variable.
const MOST_ROUNDS: usize = 8;

/// The words, variables and separators of a mask.
type Tokens<'a> = Vec<&'a [u8]>;

fn tokens(mut mask: &[u8]) -> Tokens<'_> {
    let mut tokens = Vec::new();
    while !mask.is_empty() {
        let word_len = mask.iter().take_while(|&&byte| !is_separator(byte)).count();
        let len = if mask.starts_with(VARIABLE) { VARIABLE.len() } else { word_len.max(1) };
        tokens.extend(mask.split_off(..len));
    }
    tokens
}

fn is_word(token: &[u8]) -> bool {
    !is_separator(token[0])
}

/// Whether the token at `place` follows an equals sign or a quote.
fn is_value(tokens: &[&[u8]], place: usize) -> bool {
    matches!(tokens[..place].last(), Some([b'=' | b'"' | b'\'']))
}

/// Gives the template of each of `masks`.
pub(super) fn of(masks: &[&[u8]]) -> Vec<Vec<u8>> {
    let mut templates: Vec<Tokens<'_>> = masks.iter().map(|mask| tokens(mask)).collect();
    change_distinct(&mut templates, merge_values);
    (0..MOST_ROUNDS).all(|_| change_distinct(&mut templates, merge_words));
    templates.iter().map(|tokens| tokens.concat()).collect()
}

/// Lets `change` work on the different ones among `templates`, in sorted order. Tells whether it has changed any.
fn change_distinct<'a>(templates: &mut [Tokens<'a>], change: fn(&mut [Tokens<'a>])) -> bool {
    let mut before = templates.to_vec();
    before.sort_unstable();
    before.dedup();
    let mut after = before.clone();
    change(&mut after);
    for template in templates {
        let index = before.binary_search(template).expect("each template is among the different ones");
        template.clone_from(&after[index]);
    }
    before != after
}

/// Merges the templates that differ only in the values of their pairs, in however many of those.
fn merge_values(templates: &mut [Tokens<'_>]) {
    let mut groups = HashMap::<Tokens<'_>, Vec<usize>>::new();
    for (index, tokens) in templates.iter().enumerate() {
        let blanked = (0..tokens.len())
            .map(|place| if is_value(tokens, place) && is_word(tokens[place]) { VARIABLE } else { tokens[place] });
        groups.entry(blanked.collect()).or_default().push(index);
    }
    for group in groups.values().filter(|group| group.len() >= FOR_A_VALUE) {
        for place in 0..templates[group[0]].len() {
            if group.iter().any(|&index| templates[index][place] != templates[group[0]][place]) {
                group.iter().for_each(|&index| templates[index][place] = VARIABLE);
            }
        }
    }
}

/// Merges the templates that differ in one word, the largest groups first.
fn merge_words(templates: &mut [Tokens<'_>]) {
    // A template's hash is a sum over its places, so that with one of them blanked takes only a subtraction.
    let hash_at = |token: &[u8], place: usize| xxh3_64_with_seed(token, place as u64);
    let mut candidates: Vec<(u64, usize, usize)> = Vec::new();
    for (index, tokens) in templates.iter().enumerate() {
        let whole = tokens.iter().zip(0..).fold(0_u64, |sum, (token, place)| sum.wrapping_add(hash_at(token, place)));
        let words = tokens.iter().filter(|token| is_word(token)).count();
        let may_vary = |place: &usize| {
            (is_word(tokens[*place]) || tokens[*place] == VARIABLE)
                && words - usize::from(is_word(tokens[*place])) >= FEWEST_WORDS
        };
        let blanked = |place: usize| xxh3_64(&whole.wrapping_sub(hash_at(tokens[place], place)).to_le_bytes());
        candidates.extend((0..tokens.len()).filter(may_vary).map(|place| (blanked(place), place, index)));
    }
    candidates.sort_unstable();
    let groups = candidates.chunk_by(|one, other| (one.0, one.1) == (other.0, other.1));
    let mut groups: Vec<_> = groups.filter(|group| group.len() > 1).collect();
    groups.sort_by_key(|group| Reverse(group.len()));
    let mut is_merged = vec![false; templates.len()];
    for group in groups {
        let place = group[0].1;
        let free: Vec<usize> = group.iter().map(|&(.., index)| index).filter(|&index| !is_merged[index]).collect();
        let Some(tokens) = free.first().map(|&first| &templates[first]) else { continue };
        let fewest = match () {
            () if !tokens[..place].iter().any(|token| is_word(token)) => FOR_A_FIRST_WORD,
            () if free.iter().any(|&index| templates[index][place] == VARIABLE) => 2,
            () if is_value(tokens, place) => FOR_A_VALUE,
            () => FOR_A_WORD,
        };
        for &index in free.iter().filter(|_| free.len() >= fewest) {
            (templates[index][place], is_merged[index]) = (VARIABLE, true);
        }
    }
}
