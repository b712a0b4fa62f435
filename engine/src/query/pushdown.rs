//! Ruling lines out by substring, before they are scanned.

use super::graph::{BuiltIn, Comparison, Graph, Id, Op};
use super::plan::{Action, Step};
use crate::filter::Patterns;
use regex_syntax::hir::{Hir, HirKind};

/// An escape that can stand for a character of a needle. Needles have none of those that the others stand for.
const HIDING_ESCAPE: &str = r"\\[ubf/]";
/// Syslog's priority gives these fields names that are not in the line, and its structured data is respelled.
const NOT_AS_WRITTEN_IN_SYSLOG: [&str; 3] = ["facility", "severity", "sd"];

/// Patterns of which every record that passes the first filters matches one.
pub(super) fn candidates(graph: &Graph, steps: &[Step], extracted: &[String]) -> Option<Patterns> {
    let conditions = steps.iter().map_while(|step| if let Action::Filter(id) = step.action { Some(id) } else { None });
    let needles = Needles { graph, extracted }.best_of(conditions)?;
    let mut patterns: Vec<String> = needles.iter().map(|needle| regex_syntax::escape(&needle.text)).collect();
    patterns.push(HIDING_ESCAPE.to_owned());
    patterns.extend(needles.iter().any(|needle| needle.or_syslog).then(|| "<".to_owned()));
    Patterns::new(&patterns, false, "sql").ok()?
}

struct Needle {
    text: String,
    or_syslog: bool,
}

struct Needles<'a> {
    graph: &'a Graph,
    extracted: &'a [String],
}

impl Needles<'_> {
    fn best_of(&self, conditions: impl Iterator<Item = Id>) -> Option<Vec<Needle>> {
        let shortest = |needles: &Vec<Needle>| needles.iter().map(|needle| needle.text.len()).min();
        conditions.filter_map(|id| self.of(id)).max_by_key(shortest)
    }

    /// If the condition is true, the record holds one of these.
    fn of(&self, condition: Id) -> Option<Vec<Needle>> {
        let literal = |id: Id| self.graph.constant(id)?.text();
        let node = &self.graph[condition];
        let needle = match (&node.op, &node.inputs[..]) {
            (Op::And, inputs) => return self.best_of(inputs.iter().copied()),
            (Op::Or, inputs) => {
                return Some(
                    inputs.iter().map(|&id| self.of(id)).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect(),
                );
            }
            (Op::Compare(Comparison::Equal), &[left, right]) if literal(left).is_some() => {
                self.within(right, literal(left)?)
            }
            (Op::Compare(Comparison::Equal) | Op::Call("starts_with" | "ends_with" | "contains"), &[text, part]) => {
                self.within(text, literal(part)?)
            }
            (Op::Like { ignore_case: false }, &[text, pattern]) => {
                self.within(text, literal(pattern)?.trim_matches('%'))
            }
            (Op::Call("regexp_like"), &[text, regex, ref flags @ ..])
                if flags.iter().all(|&id| literal(id) == Some("")) =>
            {
                self.within(text, &required_literal(&regex_syntax::parse(literal(regex)?).ok()?)?)
            }
            _ => None,
        };
        needle.map(|needle| vec![needle])
    }

    /// The needle for a value that holds `part`, if the value is text of the record.
    fn within(&self, value: Id, part: &str) -> Option<Needle> {
        let node = &self.graph[value];
        let or_syslog = match (&node.op, &node.inputs[..]) {
            (Op::AsText, &[inner]) => return self.within(inner, part),
            (Op::BuiltIn(BuiltIn::Raw), _) => false,
            // A pattern may respell the numbers that it extracts.
            (Op::BuiltIn(BuiltIn::Message), _) if self.extracted.is_empty() => false,
            (Op::Field(path), _) if !self.extracted.contains(&path.key) => {
                NOT_AS_WRITTEN_IN_SYSLOG.contains(&path.key.as_str())
            }
            _ => return None,
        };
        let is_escaped =
            |letter: char| letter.is_control() || matches!(letter, '"' | '\\' | char::REPLACEMENT_CHARACTER);
        // A flag in logfmt and the mark of a cut record are true without saying so.
        let text = part.split(is_escaped).max_by_key(|piece| piece.len()).filter(|piece| !"true".contains(piece))?;
        Some(Needle { text: text.to_owned(), or_syslog })
    }
}

fn required_literal(regex: &Hir) -> Option<String> {
    match regex.kind() {
        HirKind::Literal(literal) => String::from_utf8(literal.0.to_vec()).ok(),
        HirKind::Capture(group) => required_literal(&group.sub),
        HirKind::Concat(parts) => parts.iter().filter_map(required_literal).max_by_key(String::len),
        _ => None,
    }
}
