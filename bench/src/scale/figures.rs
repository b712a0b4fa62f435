//! Figures and tables, written as docs/performance.md writes them.

use std::time::Duration;

/// A figure's name, and its value as the table shows it.
pub(super) type Figure = (String, String);

pub(super) fn figure(name: impl Into<String>, value: String) -> Figure {
    (name.into(), value)
}

/// The value that this percentage of the values is below, so 50 gives the median and 100 the largest.
pub(super) fn percentile<T: Copy + Ord>(values: &[T], percent: usize) -> Option<T> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable();
    sorted.get(sorted.len() * percent / 100).or(sorted.last()).copied()
}

/// Puts commas between the thousands.
pub(super) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub(super) fn mebibytes(kib: u64) -> String {
    format!("{:.1}", kib as f64 / 1024.0)
}

pub(super) fn seconds(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64())
}

pub(super) fn milliseconds(time: Duration) -> String {
    format!("{:.1}", 1000.0 * time.as_secs_f64())
}

/// Prints a table with a column for each run. All runs have the same figures, in the same order.
pub(super) fn print_table(caption: &str, runs: &[(String, Vec<Figure>)]) {
    let Some((_, first_run)) = runs.first() else { return };
    let headings: Vec<&str> = runs.iter().map(|(heading, _)| heading.as_str()).collect();
    println!("{caption}\n");
    println!("| Figure | {} |", headings.join(" | "));
    println!("|---|{}", "---|".repeat(runs.len()));
    for (row, (name, _)) in first_run.iter().enumerate() {
        let values: Vec<&str> = runs.iter().map(|(_, figures)| figures[row].1.as_str()).collect();
        println!("| {name} | {} |", values.join(" | "));
    }
    println!();
}
