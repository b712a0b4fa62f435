//! Grok's `%{NAME:field:type}`, rewritten as plain regex groups.

const PATTERNS: &[(&str, &str)] = &[
    ("WORD", r"\b\w+\b"),
    ("NOTSPACE", r"\S+"),
    ("SPACE", r"\s*"),
    ("DATA", r"(?s:.*?)"),
    ("GREEDYDATA", r"(?s:.*)"),
    ("INT", r"[+-]?[0-9]+"),
    ("POSINT", r"[1-9][0-9]*"),
    ("NONNEGINT", r"[0-9]+"),
    ("NUMBER", r"[+-]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"),
    ("BASE10NUM", r"%{NUMBER}"),
    ("BASE16NUM", r"[+-]?(?:0[xX])?[0-9A-Fa-f]+"),
    ("QUOTEDSTRING", r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#),
    ("QS", r"%{QUOTEDSTRING}"),
    ("UUID", r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"),
    ("USERNAME", r"[a-zA-Z0-9._-]+"),
    ("USER", r"%{USERNAME}"),
    ("EMAILADDRESS", r"[a-zA-Z0-9._%+=-]+@%{HOSTNAME}"),
    ("HTTPDUSER", r"[a-zA-Z0-9._%+=@-]+"),
    ("MAC", r"(?:[0-9A-Fa-f]{2}[:-]){5}[0-9A-Fa-f]{2}|(?:[0-9A-Fa-f]{4}\.){2}[0-9A-Fa-f]{4}"),
    ("OCTET", r"25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9]"),
    ("IPV4", r"(?-u:\b)(?:%{OCTET}\.){3}%{OCTET}(?-u:\b)"),
    ("HEXTET", r"[0-9A-Fa-f]{1,4}"),
    (
        "IPV6",
        r"(?:%{HEXTET}:){6}(?:%{IPV4}|%{HEXTET}:%{HEXTET})|(?:%{HEXTET}(?::%{HEXTET}){0,6})?::(?:(?:%{HEXTET}:){0,6}(?:%{IPV4}|%{HEXTET}))?",
    ),
    ("IP", r"%{IPV4}|%{IPV6}"),
    ("HOSTNAME", r"[0-9A-Za-z][0-9A-Za-z_-]*(?:\.[0-9A-Za-z_-]+)*"),
    ("IPORHOST", r"%{IPV6}|%{HOSTNAME}"),
    ("HOSTPORT", r"%{IPORHOST}:%{POSINT}"),
    ("UNIXPATH", r"(?:/[\w%!$@:.,+~-]*)+"),
    ("WINPATH", r"(?:[A-Za-z]:|\\)(?:\\[^\\?*\s]*)+"),
    ("PATH", r"%{UNIXPATH}|%{WINPATH}"),
    ("URIPROTO", r"[A-Za-z][A-Za-z0-9+.-]*"),
    ("URIHOST", r"%{IPORHOST}(?::%{POSINT})?"),
    ("URIPATH", r#"/[^\s?#"]*"#),
    ("URIPARAM", r#"\?[^\s"]*"#),
    ("URIPATHPARAM", r"%{URIPATH}%{URIPARAM}?"),
    ("URI", r"%{URIPROTO}://(?:[^\s/@]+@)?%{URIHOST}?%{URIPATHPARAM}?"),
    ("MONTH", r"(?i-u:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"),
    ("MONTHNUM", r"1[0-2]|0?[1-9]"),
    ("MONTHDAY", r"[12][0-9]|3[01]|0?[1-9]"),
    ("DAY", r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*"),
    ("YEAR", r"[0-9]{2}(?:[0-9]{2})?"),
    ("HOUR", r"2[0-3]|[01]?[0-9]"),
    ("MINUTE", r"[0-5][0-9]"),
    ("SECOND", r"(?:60|[0-5]?[0-9])(?:[.,][0-9]+)?"),
    ("TIME", r"%{HOUR}:%{MINUTE}:%{SECOND}"),
    ("DATE_US", r"%{MONTHNUM}[/-]%{MONTHDAY}[/-]%{YEAR}"),
    ("DATE_EU", r"%{MONTHDAY}[./-]%{MONTHNUM}[./-]%{YEAR}"),
    ("DATE", r"%{DATE_US}|%{DATE_EU}"),
    ("DATESTAMP", r"%{DATE}[- ]%{TIME}"),
    ("ISO8601_TIMEZONE", r"Z|[+-]%{HOUR}(?::?%{MINUTE})?"),
    ("TIMESTAMP_ISO8601", r"%{YEAR}-%{MONTHNUM}-%{MONTHDAY}[T ]%{HOUR}:?%{MINUTE}(?::?%{SECOND})?%{ISO8601_TIMEZONE}?"),
    ("HTTPDATE", r"[0-9][0-9]?/[A-Za-z]{3}/[0-9]{4}:[0-9]{2}:[0-9]{2}:[0-9]{2} [+-][0-9]{4}"),
    ("SYSLOGTIMESTAMP", r"%{MONTH} +%{MONTHDAY} %{TIME}"),
    ("SYSLOGHOST", r"%{IPORHOST}"),
    ("PROG", r"[^\s\[\]:]+"),
    ("SYSLOGPROG", r"%{PROG:program}(?:\[%{POSINT:pid:int}\])?"),
    ("SYSLOGBASE", r"%{SYSLOGTIMESTAMP:timestamp} %{SYSLOGHOST:logsource} %{SYSLOGPROG}:"),
    ("JAVACLASS", r"(?:[a-zA-Z$_][a-zA-Z$_0-9]*\.)*[a-zA-Z$_][a-zA-Z$_0-9]*"),
    (
        "LOGLEVEL",
        r"(?i-u:trace|debug|info|notice|warn(?:ing)?|err(?:or)?|crit(?:ical)?|fatal|severe|alert|emerg(?:ency)?|panic)",
    ),
    (
        "COMMONAPACHELOG",
        r#"%{NOTSPACE:clientip} %{NOTSPACE:ident} %{NOTSPACE:auth} \[%{HTTPDATE:timestamp}\] "(?:%{WORD:verb} %{NOTSPACE:request}(?: HTTP/%{NUMBER:httpversion})?|%{DATA:rawrequest})" %{NONNEGINT:response:int} (?:%{NONNEGINT:bytes:int}|-)"#,
    ),
    ("UNQUOTED", r#"(?:[^"\\]|\\.)*"#),
    ("COMBINEDAPACHELOG", r#"%{COMMONAPACHELOG} "%{UNQUOTED:referrer}" "%{UNQUOTED:agent}""#),
    ("HTTPD_COMMONLOG", r"%{COMMONAPACHELOG}"),
    ("HTTPD_COMBINEDLOG", r"%{COMBINEDAPACHELOG}"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cast {
    Text,
    Int,
    Float,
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
        expansion.append(pattern)?;
        Ok(expansion)
    }

    /// The field that a named group of the regex fills.
    pub(super) fn field<'a>(&'a self, group: &'a str) -> (&'a str, Cast) {
        let grok = group.strip_prefix(GROUP_PREFIX).and_then(|number| self.fields.get(number.parse::<usize>().ok()?));
        grok.map_or((group, Cast::Text), |(name, cast)| (name, *cast))
    }

    fn append(&mut self, mut pattern: &str) -> Result<(), String> {
        while let Some((before, after)) = pattern.split_once("%{") {
            self.regex.push_str(before);
            if !after.starts_with(|first: char| first.is_ascii_alphabetic()) {
                // A repeated percent sign, as in `%{2}`.
                self.regex.push_str("%{");
                pattern = after;
                continue;
            }
            let (reference, rest) = after.split_once('}').ok_or("a grok pattern's %{ has no closing }")?;
            self.append_reference(reference)?;
            pattern = rest;
        }
        self.regex.push_str(pattern);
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
        self.append(definition)?;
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
