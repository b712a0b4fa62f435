//! Why a query can't be run, with a caret under the place.

use sqlparser::ast::{Expr, Spanned};
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::Location;
use unicode_width::UnicodeWidthStr;

/// How much of a long line is shown on either side of the place.
const SHOWN: usize = 70;

pub(super) struct Refusal {
    /// It is `None` at the end of the query.
    at: Option<Location>,
    reason: String,
}

pub(super) type Bound<T> = Result<T, Refusal>;

pub(super) fn refuse<T>(place: &impl Spanned, reason: impl Into<String>) -> Bound<T> {
    refuse_at(place.span().start, reason)
}

pub(super) fn refuse_at<T>(at: Location, reason: impl Into<String>) -> Bound<T> {
    Err(Refusal { at: Some(at).filter(|at| at.line > 0), reason: reason.into() })
}

/// Refuses the first of these clauses that is there.
pub(super) fn refuse_any(at: Location, clauses: &[(bool, &str)]) -> Bound<()> {
    let present = clauses.iter().find(|(is_there, _)| *is_there);
    present.map_or(Ok(()), |(_, name)| refuse_at(at, format!("{name} is not supported")))
}

pub(super) fn unsupported<T>(expression: &Expr) -> Bound<T> {
    match expression {
        Expr::AnyOp { .. } | Expr::AllOp { .. } => {
            refuse(expression, "only = ANY and <> ALL are supported; compare with a subquery's min or max")
        }
        Expr::SimilarTo { .. } => refuse(expression, "SIMILAR TO is not supported; use LIKE, or ~ with a regex"),
        Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => {
            refuse(expression, "ROLLUP, CUBE and GROUPING SETS are not supported; add the totals with UNION ALL")
        }
        _ => refuse(expression, "this kind of expression is not supported"),
    }
}

impl From<ParserError> for Refusal {
    fn from(error: ParserError) -> Self {
        let message = match error {
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => message,
            ParserError::RecursionLimitExceeded => "the query is nested too deeply".to_owned(),
        };
        let located = message.rsplit_once(" at Line: ").and_then(|(reason, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((reason, Location::new(line.parse().ok()?, column.trim_end_matches('.').parse().ok()?)))
        });
        let (reason, at) = located.map_or((message.as_str(), None), |(reason, at)| (reason, Some(at)));
        let reason = reason
            .replace("Expected: ", "expected ")
            .replace("found: EOF", "found: the end")
            .replace("found:", "found");
        Self { at, reason }
    }
}

impl Refusal {
    pub(super) fn explain(&self, text: &str) -> String {
        let lines: Vec<&str> = text.trim_end().split('\n').collect();
        let place = self.at.map(|at| (at.line.saturating_sub(1) as usize, at.column.saturating_sub(1) as usize));
        let (number, column) = place.filter(|(line, _)| *line < lines.len()).unwrap_or((lines.len() - 1, usize::MAX));
        let line: Vec<char> =
            lines[number].chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
        let column = column.min(line.len());
        let before: String = line[column.saturating_sub(SHOWN)..column].iter().collect();
        let after: String = line[column..].iter().take(SHOWN).collect();
        let (reason, indent) = (&self.reason, " ".repeat(before.width()));
        format!("line {}, column {}: {reason}\n    {before}{after}\n    {indent}^", number + 1, column + 1)
    }
}
