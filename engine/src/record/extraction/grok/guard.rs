//! Keeping a pattern from matching a part of a longer value, such as `10.0.0.25` in `10.0.0.256`.
//!
//! Logstash does this with look-around, which these regexes lack. What stands in for it depends on what the user wrote
//! next to the pattern. For `%{IP}`, which must not follow a digit:
//!
//! | Written | Stands in |
//! |---|---|
//! | `%{IP}`, at the start | `(?:\A\|[^0-9])`, which takes a character that nothing else needs |
//! | `conn_%{IP}` | Nothing, since `_` is no digit |
//! | `.*%{IP}` | `.*[^0-9]` in place of `.*` |
//! | `\S+%{IP}` | A word boundary, which also refuses a letter and `_` |

/// What must not be next to a pattern, on one side.
#[derive(Clone, Copy)]
pub(super) struct Guard {
    /// The refused characters, as the inside of a class.
    refused: &'static str,
    /// The nearest assertion, for where the neighbour is unknown. It is empty if any would refuse too much.
    assertion: &'static str,
}

/// How a regex ends if its last part takes any text: the wildcard, and the closing of the groups that are around it.
const WILDCARD_ENDINGS: [(&str, &str); 4] = [(".*", ""), (".*?", ""), (".*", "))"), (".*?", "))")];

impl Guard {
    pub(super) fn before(name: &str) -> Option<Self> {
        let (refused, assertion) = match name {
            "IP" | "IPV4" => ("0-9", r"(?-u:\b{start-half})"),
            "NUMBER" | "BASE10NUM" => ("0-9.+-", ""),
            "BASE16NUM" => ("0-9A-Fa-f", ""),
            "BASE16FLOAT" => ("0-9A-Fa-f.", ""),
            "QUOTEDSTRING" | "QS" => (r"\\", ""),
            _ => return None,
        };
        Some(Self { refused, assertion })
    }

    pub(super) fn after(name: &str) -> Option<Self> {
        let assertion = match name {
            "IP" | "IPV4" => r"(?-u:\b{end-half})",
            "TIME" | "DATESTAMP" | "SYSLOGTIMESTAMP" => "",
            _ => return None,
        };
        Some(Self { refused: "0-9", assertion })
    }

    /// Gives what goes in front of a pattern that follows `regex`. A wildcard that ends `regex` is changed instead.
    pub(super) fn lead_in(self, regex: &mut String) -> String {
        let Self { refused, assertion } = self;
        if regex.is_empty() {
            return format!(r"(?:\A|[^{refused}])");
        }
        for (wildcard, closing) in WILDCARD_ENDINGS {
            let start = regex.strip_suffix(closing).and_then(|rest| rest.strip_suffix(wildcard));
            let Some(start) = start.filter(|start| !start.ends_with('\\')) else { continue };
            let some_text = format!("{wildcard}[^{refused}]");
            let is_lazy = wildcard.ends_with('?');
            let [first, second] = if is_lazy { [assertion, &some_text] } else { [&some_text, assertion] };
            *regex = format!("{start}(?:{first}|{second}){closing}");
            return String::new();
        }
        let mut backwards = regex.chars().rev();
        let ends_with_letter = backwards.next().is_some_and(is_word_but_no_digit) && backwards.next() != Some('\\');
        if ends_with_letter { String::new() } else { assertion.to_owned() }
    }

    /// Gives what goes behind a pattern that `rest` follows.
    pub(super) fn lead_out(self, rest: &str) -> String {
        let mut characters = rest.chars();
        let Some(next) = characters.next() else { return format!(r"(?:[^{}]|\z)", self.refused) };
        let is_optional = matches!(characters.next(), Some('?' | '*' | '{'));
        if is_word_but_no_digit(next) && !is_optional { String::new() } else { self.assertion.to_owned() }
    }
}

/// These are the neighbours that a word boundary would wrongly refuse.
fn is_word_but_no_digit(character: char) -> bool {
    character.is_ascii_alphabetic() || character == '_'
}
