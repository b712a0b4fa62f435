//! A document as the YAML that is equal to it, with no secret in it.

use crate::settings::document::{Document, Entry, Fault, Item, PipelineSection, Syntax};
use crate::settings::flag::Count;
use crate::settings::flags::keyed;
use crate::settings::variables;

/// A header with one of these in its name is taken to hold a secret.
const SECRET_HEADERS: [&str; 9] = ["auth", "cookie", "credential", "jwt", "key", "pass", "secret", "sig", "token"];

#[derive(Default)]
struct Printer {
    /// The variables that stand for secrets, with what each is for.
    variables: Vec<String>,
}

pub(crate) fn yaml(document: &Document) -> Result<String, Fault> {
    let mut printer = Printer::default();
    let mut lines = printer.entries(&document.entries)?;
    lines.push("pipelines:".to_owned());
    for section in &document.pipelines {
        lines.push(format!("  {}:", section.name));
        lines.extend(indent("    ", printer.pipeline(section, document.syntax())?));
    }
    let notes = printer.variables.iter().map(|note| format!("# {note}"));
    Ok(notes.chain(lines).map(|line| line + "\n").collect())
}

fn indent(prefix: &str, lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().enumerate().map(move |(index, line)| match index {
        0 => format!("{prefix}{line}"),
        _ => format!("{:width$}{line}", "", width = prefix.len()),
    })
}

impl Printer {
    fn pipeline(&mut self, section: &PipelineSection, syntax: Syntax) -> Result<Vec<String>, Fault> {
        let stdin = [vec![Entry::new(keyed("source"), "-")]];
        let mut outputs = section.outputs.clone();
        // Flags checkpoint every output or none, and a config all but stdout.
        let has_state = section.entries.iter().any(|entry| entry.flag.long == "state-dir");
        for output in
            outputs.iter_mut().filter(|output| syntax == Syntax::Flags && (output[0].value == "stdout") == has_state)
        {
            output.push(Entry::new(keyed("checkpoint"), has_state.to_string()));
        }
        let inputs = self.items("inputs", if section.inputs.is_empty() { &stdin } else { &section.inputs })?;
        Ok([inputs, self.entries(&section.entries)?, self.items("outputs", &outputs)?].concat())
    }

    fn items(&mut self, key: &str, items: &[Item]) -> Result<Vec<String>, Fault> {
        let mut lines = vec![format!("{key}:")];
        for item in items {
            lines.extend(indent(
                "  - ",
                if let [only] = &item[..] { vec![self.value(only)?] } else { self.entries(item)? },
            ));
        }
        Ok(lines)
    }

    /// Each key stands where it was last given, because the last of two rivals wins.
    fn entries(&mut self, entries: &[Entry]) -> Result<Vec<String>, Fault> {
        let mut lines = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let key = entry.flag.key();
            let is_alike = |other: &&Entry| other.flag.key() == key;
            let values: Vec<&Entry> = match entry.flag.count {
                _ if entries[index + 1..].iter().any(|later| is_alike(&later)) => continue,
                Count::One => vec![entry],
                Count::Many | Count::Pairs => entries.iter().filter(is_alike).collect(),
            };
            match values.into_iter().map(|entry| self.value(entry)).collect::<Result<Vec<_>, _>>()?.as_slice() {
                [only] => lines.push(format!("{key}: {only}")),
                values => lines
                    .extend([format!("{key}:")].into_iter().chain(values.iter().map(|value| format!("  - {value}")))),
            }
        }
        Ok(lines)
    }

    fn value(&mut self, entry: &Entry) -> Result<String, Fault> {
        let text = entry.value.to_str().ok_or_else(|| entry.fault("a config can't hold a path that is not UTF-8"))?;
        let mut shown = String::new();
        for (part, secret) in parts(entry.flag.long, text) {
            let is_reference = match entry.flag.is_indirect && part.starts_with('@') {
                true => !part.starts_with("@@"),
                false => {
                    entry.place.is_some() && part.ends_with('}') && part.split('&').all(|piece| piece.contains("${"))
                }
            };
            match secret.filter(|_| !is_reference && !part.is_empty()) {
                Some(purpose) => {
                    let name = format!("LOGRAIL_SECRET_{}", self.variables.len() + 1);
                    self.variables.push(format!("Set {name} to {}.", purpose.escape_debug()));
                    shown += &format!("${{{name}}}");
                }
                None if entry.place.is_some() => shown += part,
                None => shown += &variables::escape(part),
            }
        }
        Ok(quoted(&shown))
    }
}

/// Splits a value, and says of each part that is a secret what it is.
fn parts<'a>(flag: &str, text: &'a str) -> Vec<(&'a str, Option<String>)> {
    let (name, value) = text.split_at(text.find('=').map_or(0, |at| at + 1));
    let is_secret_header = name.is_empty() || SECRET_HEADERS.iter().any(|word| name.to_lowercase().contains(word));
    match (flag, text.find("://")) {
        ("token", _) => vec![(text, Some("a listener's token".to_owned()))],
        ("auth" | "header", _) if flag == "auth" || is_secret_header => {
            vec![(name, None), (value, Some(format!("the value of the {flag} {}", name.trim_end_matches('='))))]
        }
        ("kafka-option" | "consumer-option", _) if is_secret_header || name.contains("config") => {
            vec![(name, None), (value, Some(format!("Kafka's option {}", name.trim_end_matches('='))))]
        }
        (_, scheme_end)
            if (flag == "to" && name == "kafka=")
                || text.starts_with("kafka://")
                || text.starts_with("kafka+tls://") =>
        {
            let (start, rest) = text.split_at(scheme_end.map_or(name.len(), |end| end + 3));
            let (login, place) = rest.split_at(rest.rfind('@').unwrap_or(0));
            vec![(start, None), (login, Some("the USER:PASSWORD for Kafka".to_owned())), (place, None)]
        }
        ("to", Some(scheme_end)) if name != "file=" => {
            let (scheme, rest) = text.split_at(scheme_end + 3);
            let of_url = |part| Some(format!("the {part} of the URL of {}", name.trim_end_matches('=')));
            let (login, rest) = rest.split_at(rest.rfind('@').unwrap_or(0));
            // Either a query holds an @ or a password holds a ?.
            if login.contains('?') {
                return vec![(scheme, None), (&text[scheme.len()..], of_url("rest"))];
            }
            let (place, query) = rest.split_at(rest.find('?').map_or(rest.len(), |at| at + 1));
            vec![(scheme, None), (login, of_url("USER:PASSWORD")), (place, None), (query, of_url("query"))]
        }
        _ => vec![(text, None)],
    }
}

fn quoted(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphanumeric() || "/._".contains(first))
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "/._-+=:*".contains(character))
        && !text.ends_with(':')
        && text != "null";
    let needs_escape =
        |character: char| character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{FEFF}');
    let escape = |character| match character {
        '"' | '\\' | '\n' | '\t' => character.escape_default().to_string(),
        _ if needs_escape(character) => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    match () {
        () if is_plain => text.to_owned(),
        () if text.contains(needs_escape) => format!("\"{}\"", text.chars().map(escape).collect::<String>()),
        () => format!("'{}'", text.replace('\'', "''")),
    }
}
