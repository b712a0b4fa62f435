//! The kinds of text that `--mask` knows, and the user's own patterns.

use crate::base::regex::{self, Case};
use crate::config::Mask;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use regex_automata::meta::Regex;
use regex_syntax::hir::Hir;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

const EMAIL: &str = r"[\w.%+'-]+(?:@|%40)[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}";
const CARD: &str = "[0-9](?:[ -]?[0-9]){12,}";
const IPV4: &str = r"[0-9]+(?:\.[0-9]+){3,}";
const IPV6: &str = r"[0-9A-Fa-f]*(?::[0-9A-Fa-f]*){2,}(?:\.[0-9]+)*";
/// What an address can't do without, and is quicker to search for. A time of day has the form of [`IPV6`].
const EMAIL_SIGN: &str = r"(?:@|%40)[\w-]+\.";
const IPV6_SIGN: &str = "::|(?::[0-9A-Fa-f]{1,4}){5}";
/// Credentials whose form gives them away: those in a header, JWTs, private keys, and the keys of well-known services.
const TOKEN: &str = r"(?x)
      (?i-u:bearer)\ (?:[A-Za-z0-9._~+/=-]{12,} | [A-Za-z._~+/=-]*[0-9][A-Za-z0-9._~+/=-]*)
    | eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]*)+
    | -----BEGIN[A-Z\ ]*PRIVATE\ KEY-----[^-]*(?:-[^-]+)*(?:-----END[A-Z\ ]*-----)?
    | (?-u:\b)(?:
          A[KS]IA[A-Z0-9]{16} | AIza[A-Za-z0-9_-]{35} | xox[a-z]-[A-Za-z0-9-]{10,}
        | (?:gh[opsur]_ | github_pat_ | glpat- | npm_ | sk- | [rs]k_live_ | [rs]k_test_)[A-Za-z0-9_-]{16,}
      )";
const BASIC_LOGIN: &str = "(?i-u:basic) [A-Za-z0-9+/]{4,}={0,2}";
/// A password may have a slash, unless all that comes before that could be a port. It then runs to the last `@`. A bracket
/// at the start of a host that is still open at the colon starts an IPv6 address.
const URL_LOGIN: &str = r#"://(?:[^\s/:\[]|\[[^\s/:]*\]|[^\s/:@\[]\[)*:(?:[^\s/]+|[0-9]*[^\s/0-9"][^\s"]*)@"#;

/// Narrows a match in a text to the secrets in it, and adds those.
type Check = fn(&[u8], Range<usize>, &mut Vec<Range<usize>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Value,
    /// A map may have addresses for keys. The user's own patterns leave keys alone, since they may be as wide as `\d+`.
    Key,
}

#[derive(Clone)]
struct Rule {
    /// It matches in any text in which the rule finds a secret.
    sign: Hir,
    regex: Regex,
    check: Check,
    is_for_keys: bool,
}

#[derive(Clone, Default)]
pub(super) struct Masks {
    rules: Vec<Rule>,
    /// Most texts have nothing to mask, and one search for the signs of all the rules shows that.
    any_sign: Option<Regex>,
}

impl Masks {
    pub(super) fn new(masks: &[Mask]) -> Result<Self, String> {
        let whole: Check = |_, found, secrets| secrets.push(found);
        let mut rules = Vec::new();
        for mask in masks {
            let parse = |pattern| regex::parse(pattern, Case::Sensitive).map(|hir| regex::without_groups(&hir));
            let patterns: Vec<(&str, Option<&str>, Check)> = match mask {
                Mask::Email => vec![(EMAIL, Some(EMAIL_SIGN), whole)],
                Mask::Card => vec![(CARD, None, cards)],
                Mask::Ip => vec![(IPV4, None, ipv4), (IPV6, Some(IPV6_SIGN), ipv6)],
                Mask::Token => {
                    vec![(TOKEN, None, whole), (BASIC_LOGIN, None, basic_login), (URL_LOGIN, None, password_in_url)]
                }
                Mask::Pattern(pattern) => vec![(pattern, None, whole)],
            };
            for (pattern, sign, check) in patterns {
                let hir = parse(pattern)?;
                if hir.properties().minimum_len() == Some(0) {
                    return Err(format!("{pattern:?} matches empty text"));
                }
                rules.push(Rule {
                    regex: regex::compile(&hir)?,
                    sign: sign.map_or(Ok(hir), parse)?,
                    check,
                    is_for_keys: !matches!(mask, Mask::Pattern(_)),
                });
            }
        }
        let signs = Hir::alternation(rules.iter().map(|rule| rule.sign.clone()).collect());
        Ok(Self { any_sign: (!rules.is_empty()).then(|| regex::compile(&signs)).transpose()?, rules })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// One of these matches in any JSON that has a value with something to mask. An escape could hide anything.
    pub(super) fn signs(&self) -> impl Iterator<Item = Hir> {
        let of_rules = self.rules.iter().map(|rule| regex::for_raw_lines(&rule.sign));
        of_rules.chain(self.rules.first().map(|_| Hir::literal(*b"\\")))
    }

    pub(super) fn find(&self, text: &[u8], subject: Subject, secrets: &mut Vec<Range<usize>>) {
        if !self.any_sign.as_ref().is_some_and(|signs| signs.is_match(text)) {
            return;
        }
        for rule in self.rules.iter().filter(|rule| subject == Subject::Value || rule.is_for_keys) {
            rule.regex.find_iter(text).for_each(|found| (rule.check)(text, found.range(), secrets));
        }
    }
}

/// The places of the parts of `found`, between its `separators`.
fn groups(text: &[u8], found: Range<usize>, separators: &[u8]) -> Vec<Range<usize>> {
    let mut start = found.start;
    let parts = text[found].split(|byte| separators.contains(byte)).map(|part| {
        start += part.len() + 1;
        start - part.len() - 1..start - 1
    });
    parts.collect()
}

/// A run of digits may have other numbers before and after a card's, so each row of its groups is tried.
fn cards(text: &[u8], found: Range<usize>, secrets: &mut Vec<Range<usize>>) {
    let groups = groups(text, found, b" -");
    for (index, first) in groups.iter().enumerate() {
        // These are the digits of a fraction, or of a hexadecimal id.
        if matches!(&text[..first.start], [.., b'0'..=b'9', b'.'] | [.., b'0'..=b'9' | b'a'..=b'f', b'a'..=b'f']) {
            continue;
        }
        let mut digits = Vec::new();
        for last in &groups[index..] {
            digits.extend(text[last.clone()].iter().take(20).map(|digit| u32::from(digit - b'0')));
            if digits.len() > 19 {
                break;
            }
            // No issuer's numbers start with 0, 1 or 7 to 9, so times in milliseconds and nanoseconds stay.
            if digits.len() >= 13 && (2..=6).contains(&digits[0]) && passes_luhn(&digits) {
                secrets.push(first.start..last.end);
            }
        }
    }
}

fn passes_luhn(digits: &[u32]) -> bool {
    let weighted = |(place, digit): (usize, &u32)| if place % 2 == 0 { *digit } else { 2 * digit % 10 + digit / 5 };
    digits.iter().rev().enumerate().map(weighted).sum::<u32>().is_multiple_of(10)
}

/// tcpdump and BSD's netstat write the port as a fifth number. A longer row of numbers is an OID or a version.
fn ipv4(text: &[u8], found: Range<usize>, secrets: &mut Vec<Range<usize>>) {
    let groups = groups(text, found, b".");
    let is_octet =
        |group: &Range<usize>| str::from_utf8(&text[group.clone()]).is_ok_and(|digits| digits.parse::<u8>().is_ok());
    if groups.len() <= 5 && groups[..size_of::<Ipv4Addr>()].iter().all(is_octet) {
        secrets.push(groups[0].start..groups[3].end);
    }
}

/// A match may start with the end of a word and its colon, and may end in a port.
fn ipv6(text: &[u8], found: Range<usize>, secrets: &mut Vec<Range<usize>>) {
    let groups = groups(text, found.clone(), b":");
    let is_in_word = |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
    let starts = [found.start, groups[1].start].into_iter().filter(|start| !is_in_word(start.checked_sub(1)));
    let ends = [found.end, groups[groups.len() - 2].end].into_iter().filter(|&end| !is_in_word(Some(end)));
    let is_address = |place: &Range<usize>| {
        let address = text.get(place.clone()).and_then(|address| str::from_utf8(address).ok()).unwrap_or_default();
        address.contains(|character: char| character.is_ascii_digit()) && address.parse::<Ipv6Addr>().is_ok()
    };
    secrets.extend(starts.flat_map(|start| ends.clone().map(move |end| start..end)).find(is_address));
}

fn password_in_url(text: &[u8], found: Range<usize>, secrets: &mut Vec<Range<usize>>) {
    let login = found.start + "://".len();
    secrets.extend(memchr::memchr(b':', &text[login..found.end]).map(|colon| login + colon + 1..found.end - 1));
}

/// Prose has a word here, as in `Basic authentication`. A login decodes to `user:password`, or is a long key.
fn basic_login(text: &[u8], found: Range<usize>, secrets: &mut Vec<Range<usize>>) {
    let (scheme, encoded) = text[found.clone()].split_at("Basic ".len());
    let unpadded = encoded.split(|&byte| byte == b'=').next().unwrap_or_default();
    let has_user = BASE64_STANDARD_NO_PAD
        .decode(unpadded)
        .is_ok_and(|login| login.contains(&b':') && str::from_utf8(&login).is_ok());
    let is_key = scheme == b"Basic " && encoded.len() >= 14 && !encoded[1..].iter().all(u8::is_ascii_lowercase);
    secrets.extend((has_user || is_key).then_some(found));
}
