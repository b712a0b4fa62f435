//! The text of simulated records. Each has a number, which also tells where it is from.

pub(super) const BANNER: &str = "the same banner starts every file";
/// The two directories, and then the queue. Each has a thousand numbers, and the last has all the rest.
pub(super) const SOURCES: [&str; 3] = ["/logs/one", "/logs/two", "queue"];
pub(super) const QUEUE: usize = 2;

pub(super) fn first_number(source: usize) -> usize {
    1000 * source
}

/// Gives a place in [`SOURCES`].
pub(super) fn source_of(number: usize) -> usize {
    (number / 1000).min(QUEUE)
}

pub(super) fn record(number: usize) -> String {
    format!("{number:04} {}.", "x".repeat(number * 7 % 23))
}

/// Undoes [`record`].
pub(super) fn whole_record(text: &str) -> Option<usize> {
    text.get(..4)?.parse().ok().filter(|&number| record(number) == text)
}
