//! Ruling lines out by substring, before they are scanned.

use super::chain::Step;
use super::graph::{BuiltIn, Comparison, Graph, Id, Op};
use super::plan::Action;
use crate::base::regex::Case;
use crate::record::filter::Patterns;
use crate::record::formats::{HIDING_ESCAPE, markers_of_rewriting};
use crate::record::parser::ParserPlan;
use lograil_kernel::shape::JOURNAL_MESSAGE;
use lograil_kernel::tape::Role;
use regex_syntax::hir::{Hir, HirKind};
use std::collections::BTreeSet;

/// A search for more texts than this is no quicker than parsing each record and looking its value up.
const MAX_LISTED_NEEDLES: usize = 60;

/// Patterns of which every record that passes the first filters matches one.
pub(super) fn candidates(graph: &Graph, steps: &[Step], parser: &ParserPlan) -> Option<Patterns> {
    let conditions = steps.iter().map_while(|step| if let Action::Filter(id) = step.action { Some(id) } else { None });
    let needles = Needles { graph, parser }.best_of(conditions)?;
    let mut patterns: Vec<String> = needles.iter().map(|needle| regex_syntax::escape(&needle.text)).collect();
    patterns.push(HIDING_ESCAPE.to_owned());
    let markers: BTreeSet<&str> = needles.iter().flat_map(|needle| &needle.markers).copied().collect();
    patterns.extend(markers.into_iter().map(regex_syntax::escape));
    Patterns::new(&patterns, Case::Sensitive, "sql").ok()?
}

struct Needle {
    text: String,
    /// A record that holds one of these may have the value without holding its text.
    markers: Vec<&'static str>,
}

struct Needles<'a> {
    graph: &'a Graph,
    parser: &'a ParserPlan,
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
            (Op::Among(members), &[value]) if (1..=MAX_LISTED_NEEDLES).contains(&members.texts.len()) => {
                return members.texts.iter().map(|text| self.within(value, text)).collect();
            }
            (Op::Compare(Comparison::Equal), &[left, right]) if literal(left).is_some() => {
                self.within(right, literal(left)?)
            }
            (Op::Compare(Comparison::Equal) | Op::Call("starts_with" | "ends_with" | "contains"), &[text, part]) => {
                self.within(text, literal(part)?)
            }
            (Op::Like { case: Case::Sensitive }, &[text, pattern]) => {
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
        let markers = match (&node.op, &node.inputs[..]) {
            (Op::AsText, &[inner]) => return self.within(inner, part),
            (Op::BuiltIn(BuiltIn::Raw), _) => Vec::new(),
            // A pattern may rewrite the numbers that it extracts.
            (Op::BuiltIn(BuiltIn::Message), _) if self.parser.extracted_names().is_empty() => {
                let keys = self.parser.named_keys(Role::Message).chain([JOURNAL_MESSAGE]);
                keys.map(|key| markers_of_rewriting(key.split('.').next()?)).collect::<Option<Vec<_>>>()?.concat()
            }
            (Op::Field(path), _) if !self.parser.extracted_names().contains(&path.key) => {
                markers_of_rewriting(&path.key)?
            }
            _ => return None,
        };
        let is_escaped =
            |letter: char| letter.is_control() || matches!(letter, '"' | '\\' | char::REPLACEMENT_CHARACTER);
        // A flag in logfmt and the mark of a cut record are true without saying so.
        let text = part.split(is_escaped).max_by_key(|piece| piece.len()).filter(|piece| !"true".contains(piece))?;
        Some(Needle { text: text.to_owned(), markers })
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
