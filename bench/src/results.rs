//! The medians of a race, as JSON, a Markdown table and an SVG chart.

use crate::races::{Feed, Job, Race};
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

pub(crate) const TABLE_HEAD: &str = "| Race | Program | Figure | Ratio | CPU s | Wall s | Peak MiB | Sent MiB | Requests |\n|---|---|---|---|---|---|---|---|---|\n";

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Measurement {
    pub(crate) records: u64,
    #[serde(rename = "cpu_seconds")]
    pub(crate) cpu: f64,
    #[serde(rename = "wall_seconds")]
    pub(crate) wall: f64,
    pub(crate) peak_kib: Option<u64>,
    pub(crate) wire_bytes: Option<u64>,
    pub(crate) requests: Option<u64>,
    /// In lines a second.
    pub(crate) held_rate: Option<f64>,
    pub(crate) p99_ms: Option<f64>,
    pub(crate) idle_percent: Option<f64>,
}

#[derive(Serialize)]
pub(crate) struct Row {
    race: &'static str,
    title: &'static str,
    program: String,
    /// What the race is judged by. Less is better, except of a rate.
    figure: f64,
    unit: &'static str,
    /// Against the race's first row.
    ratio: f64,
    /// The round with the median figure, and the highest peak of all.
    #[serde(flatten)]
    median: Measurement,
    failure: Option<String>,
}

pub(crate) fn rows(race: &Race, outcomes: Vec<(String, Result<Vec<Measurement>>)>) -> Vec<Row> {
    let (unit, read): (_, fn(&Measurement) -> f64) = match race.job {
        Job::Ship(Feed::Trickle) => ("ms at p99", |round| round.p99_ms.unwrap_or_default()),
        Job::Ship(Feed::Silence) => ("% CPU", |round| round.idle_percent.unwrap_or_default()),
        Job::Ship(Feed::Rising) => ("million lines a second", |round| round.held_rate.unwrap_or_default() / 1e6),
        Job::Ship(_) | Job::Produce => ("s CPU", |round| round.cpu),
        Job::Print(_) => ("s wall", |round| round.wall),
    };
    let mut first = None;
    let row = |(program, outcome): (String, Result<Vec<Measurement>>)| {
        let failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let mut rounds = outcome.unwrap_or_default();
        rounds.sort_by(|one, other| read(one).total_cmp(&read(other)));
        let peak_kib = rounds.iter().filter_map(|round| round.peak_kib).max();
        let median = Measurement { peak_kib, ..rounds.get(rounds.len() / 2).copied().unwrap_or_default() };
        let figure = read(&median);
        Row {
            race: race.name,
            title: race.title,
            program,
            figure,
            unit,
            ratio: figure / *first.get_or_insert(figure),
            median,
            failure,
        }
    };
    outcomes.into_iter().map(row).collect()
}

impl Row {
    fn is_lograil(&self) -> bool {
        self.program.starts_with("lograil")
    }

    pub(crate) fn is_failure_of_lograil(&self) -> bool {
        self.is_lograil() && self.failure.is_some()
    }

    pub(crate) fn markdown(&self) -> String {
        let Self { race, program, figure, unit, ratio, median: Measurement { cpu, wall, .. }, .. } = self;
        let mebibytes = |bytes: Option<u64>| {
            bytes.map_or(String::new(), |bytes| format!("{:.1}", bytes as f64 / f64::from(1 << 20)))
        };
        let (peak, sent) = (mebibytes(self.median.peak_kib.map(|kib| kib << 10)), mebibytes(self.median.wire_bytes));
        let requests = self.median.requests.map_or(String::new(), |count| count.to_string());
        match &self.failure {
            Some(reason) => {
                format!("| {race} | {program} | no result: {} | | | | | | |\n", reason.replace(['|', '\n'], " "))
            }
            None => format!(
                "| {race} | {program} | {figure:.3} {unit} | {ratio:.2} | {cpu:.3} | {wall:.3} | {peak} | {sent} | {requests} |\n"
            ),
        }
    }
}

pub(crate) fn write(directory: &Path, rows: &[Row], absent: &BTreeSet<String>) -> Result<()> {
    fs::write(
        directory.join("results.json"),
        format!("{:#}\n", serde_json::json!({"results": rows, "not_found": absent})),
    )?;
    fs::write(
        directory.join("results.md"),
        TABLE_HEAD.to_owned() + &rows.iter().map(Row::markdown).collect::<String>(),
    )?;
    Ok(fs::write(directory.join("results.svg"), chart(rows))?)
}

/// A bar for the best peer of each race that is about speed.
fn chart(rows: &[Row]) -> String {
    const LEFT: f64 = 300.0;
    const WIDTH: f64 = 400.0;
    let races = rows
        .chunk_by(|one, other| one.race == other.race)
        .filter(|race| race[0].unit.starts_with("s ") && race[0].failure.is_none());
    let peers = races.map(|race| race.iter().filter(|row| !row.is_lograil() && row.failure.is_none()));
    let bars: Vec<&Row> =
        peers.filter_map(|peers| peers.min_by(|one, other| one.ratio.total_cmp(&other.ratio))).collect();
    let (unit, height) = (WIDTH / bars.iter().map(|row| row.ratio).fold(1.0, f64::max), 56 + 24 * bars.len());
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"760\" height=\"{height}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
         <text x=\"12\" y=\"22\" font-weight=\"bold\">The best peer's time as a multiple of lograil's. The dashed line is a tie.</text>\n"
    );
    for (row, top) in bars.iter().zip((40..).step_by(24)) {
        let (width, color) = (unit * row.ratio, if row.ratio >= 1.0 { "#0a63c9" } else { "#8c959f" });
        let label = escape(&format!("{}: {}, {}", row.title, row.program, &row.unit[2..]));
        svg += &format!(
            "<text x=\"{}\" y=\"{baseline}\" text-anchor=\"end\">{label}</text>\
             <rect x=\"{LEFT}\" y=\"{top}\" width=\"{width:.1}\" height=\"17\" fill=\"{color}\"/>\
             <text x=\"{:.1}\" y=\"{baseline}\">{:.1}</text>\n",
            LEFT - 8.0,
            LEFT + width.max(unit) + 6.0,
            row.ratio,
            baseline = top + 13,
        );
    }
    svg + &format!(
        "<path d=\"M{:.1} 34V{}\" stroke=\"black\" stroke-dasharray=\"3\"/>\n</svg>\n",
        LEFT + unit,
        height - 14
    )
}
