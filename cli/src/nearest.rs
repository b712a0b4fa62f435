//! Guessing what a mistyped word was meant to be.

/// The nearest of `candidates` to a word that is none of them, if one is near.
pub(crate) fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |candidate: &str| {
        let is_part = word.len() > 2 && candidate.contains(word);
        strsim::normalized_damerau_levenshtein(word, candidate) + if is_part { 0.5 } else { 0.0 }
    };
    candidates
        .filter(|candidate| likeness(candidate) >= 0.55)
        .max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
}
