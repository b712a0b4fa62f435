//! Makes `docs/reference.md` from the flag table, and checks that the page is current.

use super::config::Level;
use super::flag::{Count, Flag, Scope, Takes};
use super::flags::FLAGS;
use super::help::{ENVIRONMENT, STATUSES};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference.md");
const INTRODUCTION: &str =
    "<!-- Generated from cli/src/settings/flags.rs. CONTRIBUTING.md says how to make it anew. -->
# Flags and config keys

`lograil --help` prints the flags, and `lograil FLAGS --print-config` prints the config that is equal to them.
Each key is shown with its place in a [config](config.md): at the top, in one of the `pipelines`, or in one of a
pipeline's `inputs` or `outputs`.
";

/// Keeps text from being read as Markdown inside a table.
fn cell(text: &str) -> String {
    text.chars().map(|sign| if "|*<[_".contains(sign) { format!("\\{sign}") } else { sign.into() }).collect()
}

fn key_cell(flag: &Flag) -> String {
    let name = |level| match level {
        Level::Top => "top",
        Level::Pipeline => "pipeline",
        Level::Input => "input",
        Level::Output => "output",
    };
    let places: Vec<_> = Level::ALL.into_iter().filter(|level| level.has(flag)).map(name).collect();
    let value = match (flag.takes, flag.count) {
        (Takes::Nothing, _) if flag.long.starts_with("no-") => ": false",
        (Takes::Nothing, _) => ": true",
        _ => "",
    };
    let list = match flag.count {
        Count::One => "",
        Count::Many => "; a list",
        Count::Pairs => "; a list or a map",
    };
    if places.is_empty() { String::new() } else { format!("`{}{value}` ({}{list})", flag.key(), places.join(" or ")) }
}

fn row(flag: &Flag) -> String {
    let synopsis = match flag.scope {
        Scope::Source => "`SOURCE`".to_owned(),
        _ if flag.long.is_empty() => String::new(),
        _ => format!("`{}`", flag.synopsis().replace('|', "\\|")),
    };
    format!("| {synopsis} | {} | {} |\n", key_cell(flag), cell(&flag.description()))
}

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for flag in FLAGS {
        page.extend(flag.section.map(|title| format!("\n## {title}\n\n| Flag | Key | Meaning |\n|---|---|---|\n")));
        page += &row(flag);
    }
    for (title, column, entries) in [("Environment", "Variable", ENVIRONMENT), ("Exit status", "Status", STATUSES)] {
        page += &format!("\n## {title}\n\n| {column} | Meaning |\n|---|---|\n");
        page.extend(entries.iter().map(|(name, meaning)| format!("| `{name}` | {} |\n", cell(meaning))));
    }
    page
}

#[test]
fn the_reference_page_is_what_the_flag_table_gives() {
    if std::env::var_os("LOGRAIL_WRITE_REFERENCE").is_some() {
        std::fs::write(PAGE, page()).unwrap();
    }
    let is_current = std::fs::read_to_string(PAGE).unwrap() == page();
    assert!(is_current, "docs/reference.md is out of date; run this test with LOGRAIL_WRITE_REFERENCE=1");
}

#[test]
fn every_flag_and_key_is_explained_in_whole_sentences() {
    FLAGS.iter().for_each(|flag| assert!(flag.help.ends_with('.'), "{} has no help", flag.key()));
}
