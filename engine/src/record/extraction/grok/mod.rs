//! Grok's `%{NAME:field:type}`, rewritten as plain regex groups.

mod guard;
mod patterns;

use guard::Guard;
use patterns::PATTERNS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cast {
    Text,
    Int,
    Float,
}

/// Who wrote a pattern. A definition spells out what may be next to the patterns in it, so those get no [`Guard`].
#[derive(Clone, Copy)]
enum Author {
    User,
    Definition,
}

/// Field names may hold characters that group names can't, so groups are numbered after this prefix.
const GROUP_PREFIX: &str = "__grok";

#[derive(Default)]
pub(super) struct Expansion {
    pub(super) regex: String,
    fields: Vec<(String, Cast)>,
}

impl Expansion {
    pub(super) fn of(pattern: &str) -> Result<Self, String> {
        let mut expansion = Self::default();
        expansion.append(pattern, Author::User)?;
        Ok(expansion)
    }

    /// The field that a named group of the regex fills.
    pub(super) fn field<'a>(&'a self, group: &'a str) -> (&'a str, Cast) {
        let grok = group.strip_prefix(GROUP_PREFIX).and_then(|number| self.fields.get(number.parse::<usize>().ok()?));
        grok.map_or((group, Cast::Text), |(name, cast)| (name, *cast))
    }

    fn append(&mut self, mut pattern: &str, author: Author) -> Result<(), String> {
        while let Some((before, after)) = pattern.split_once("%{") {
            self.regex.push_str(before);
            if !after.starts_with(|first: char| first.is_ascii_alphabetic()) {
                // A repeated percent sign, as in `%{2}`.
                self.regex.push_str("%{");
                pattern = after;
                continue;
            }
            let (reference, rest) = after.split_once('}').ok_or("a grok pattern's %{ has no closing }")?;
            match author {
                Author::User => self.append_guarded(reference, rest)?,
                Author::Definition => self.append_reference(reference)?,
            }
            pattern = rest;
        }
        self.regex.push_str(pattern);
        Ok(())
    }

    /// The guards are outside the field's group, and inside another, to which a `?` in `rest` applies.
    fn append_guarded(&mut self, reference: &str, rest: &str) -> Result<(), String> {
        let name = reference.split(':').next().unwrap_or_default();
        let (before, after) = (Guard::before(name), Guard::after(name));
        if before.is_none() && after.is_none() {
            return self.append_reference(reference);
        }
        let lead_in = before.map(|guard| guard.lead_in(&mut self.regex));
        self.regex.push_str("(?:");
        self.regex.extend(lead_in);
        self.append_reference(reference)?;
        self.regex.extend(after.map(|guard| guard.lead_out(rest)));
        self.regex.push(')');
        Ok(())
    }

    fn append_reference(&mut self, reference: &str) -> Result<(), String> {
        let mut parts = reference.splitn(3, ':');
        let name = parts.next().unwrap_or_default();
        let Some((_, definition)) = PATTERNS.iter().find(|(known, _)| *known == name) else {
            let known: Vec<&str> = PATTERNS.iter().map(|(known, _)| *known).collect();
            return Err(format!("there is no grok pattern {name}; the patterns are {}", known.join(" ")));
        };
        match parts.next().filter(|field| !field.is_empty()) {
            None => self.regex.push_str("(?:"),
            Some(field) => {
                let cast = match parts.next() {
                    None => Cast::Text,
                    Some("int") => Cast::Int,
                    Some("float") => Cast::Float,
                    Some(other) => return Err(format!("the type of {field} must be int or float, not {other:?}")),
                };
                self.regex.push_str(&format!("(?P<{GROUP_PREFIX}{}>", self.fields.len()));
                self.fields.push((field.to_owned(), cast));
            }
        }
        self.append(definition, Author::Definition)?;
        self.regex.push(')');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles_and_takes_whole_values() {
        let regex = |name: &str| {
            regex_automata::meta::Regex::new(&Expansion::of(&format!("%{{{name}}}")).unwrap().regex).unwrap()
        };
        PATTERNS.iter().for_each(|(name, _)| drop(regex(name)));
        for (name, value) in [
            ("IP", "203.0.113.255"),
            ("IP", "2001:db8::8a2e:370:7334"),
            ("IP", "2001:db8:0:0:0:0:0:1"),
            ("IP", "::ffff:192.0.2.1"),
            ("IP", "fe80::1%eth0"),
            ("MONTHNUM", "12"),
            ("SECOND", "60"),
            ("TIMESTAMP_ISO8601", "2026-12-25 19:41:01+01"),
            ("DATESTAMP_RFC2822", "Fri, 25 Dec 2026 19:41:01 +0100"),
            ("DATESTAMP_OTHER", "Fri Dec 25 19:41:01 UTC 2026"),
            ("DATESTAMP_EVENTLOG", "20261225194101"),
            ("URN", "urn:isbn:0451450523"),
            ("TTY", "/dev/pts/3"),
            ("IPORHOST", "db-2.example.org"),
            ("IPORHOST", "fe80::1"),
            ("TIMESTAMP_ISO8601", "2026-12-25T19:41:01.123+01:00"),
            ("SYSLOGTIMESTAMP", "Jan  2 15:04:05"),
            ("URI", "https://user@example.org:8443/a/b?c=d"),
            ("NUMBER", "-12.50"),
            ("LOGLEVEL", "WARNING"),
            ("QS", r#""a \" b""#),
        ] {
            assert_eq!(regex(name).find(value).map(|found| found.range()), Some(0..value.len()), "{name} {value}");
        }
    }
}
