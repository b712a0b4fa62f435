//! Compiling users' regexes, and rewriting them into forms that are quicker to run.

use regex_automata::meta::Regex;
use regex_syntax::hir::{
    Capture, Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, ErrorKind, Hir, HirKind, Look,
    Repetition,
};

/// Whether a pattern tells capitals from small letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Case {
    Sensitive,
    Ignored,
}

pub(crate) fn parse(pattern: &str, case: Case) -> Result<Hir, String> {
    regex_syntax::ParserBuilder::new().case_insensitive(case == Case::Ignored).build().parse(pattern).map_err(|error| {
        match &error {
            regex_syntax::Error::Translate(cause)
                if !cfg!(feature = "unicode")
                    && matches!(
                        cause.kind(),
                        ErrorKind::UnicodePropertyNotFound | ErrorKind::UnicodePropertyValueNotFound
                    ) =>
            {
                format!("{error}; {}", crate::base::error::lacks("unicode"))
            }
            _ => error.to_string(),
        }
    })
}

pub(crate) fn compile(hir: &Hir) -> Result<Regex, String> {
    let config = Regex::config().nfa_size_limit(Some(100 << 20)).hybrid_cache_capacity(8 << 20);
    Regex::builder().configure(config).build_from_hir(hir).map_err(|error| match error.size_limit() {
        Some(limit) => format!("the regex is too large: compiled, it takes more than {limit} bytes"),
        None => error.to_string(),
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Groups {
    Kept,
    Dropped,
}

/// Rebuilds `hir` with `leaf` applied to each literal, class and assertion.
fn rewrite(hir: &Hir, groups: Groups, leaf: &impl Fn(&Hir) -> Hir) -> Hir {
    let inner = |hir: &Hir| rewrite(hir, groups, leaf);
    match hir.kind() {
        HirKind::Repetition(repetition) => Hir::repetition(repetition.with(inner(&repetition.sub))),
        HirKind::Capture(Capture { index, name, sub }) if groups == Groups::Kept => {
            Hir::capture(Capture { index: *index, name: name.clone(), sub: Box::new(inner(sub)) })
        }
        HirKind::Capture(group) => inner(&group.sub),
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(inner).collect()),
        HirKind::Alternation(choices) => Hir::alternation(choices.iter().map(inner).collect()),
        _ => leaf(hir),
    }
}

pub(crate) fn without_groups(hir: &Hir) -> Hir {
    rewrite(hir, Groups::Dropped, &Hir::clone)
}

/// A regex for raw chunks. It never matches across a newline, and it matches in every line whose record
/// `hir` matches, whatever is trimmed from the line or repaired in it.
pub(crate) fn for_raw_lines(hir: &Hir) -> Hir {
    let or_invalid_utf8 = |valid: Hir| {
        let high_byte = Hir::class(Class::Bytes(ClassBytes::new([ClassBytesRange::new(0x80, 0xFF)])));
        Hir::alternation(vec![
            valid,
            Hir::repetition(Repetition { min: 1, max: Some(3), greedy: true, sub: Box::new(high_byte) }),
        ])
    };
    rewrite(hir, Groups::Dropped, &|leaf| match leaf.kind() {
        HirKind::Literal(literal) if literal.0.contains(&b'\n') => Hir::fail(),
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            let character = |character: char| match Hir::literal(character.to_string().into_bytes()) {
                literal if character == char::REPLACEMENT_CHARACTER => or_invalid_utf8(literal),
                literal => literal,
            };
            Hir::concat(text.chars().map(character).collect())
        }
        HirKind::Class(Class::Unicode(class)) => {
            let mut class = class.clone();
            class.difference(&ClassUnicode::new([ClassUnicodeRange::new('\n', '\n')]));
            let takes_repairs =
                class.iter().any(|range| (range.start()..=range.end()).contains(&char::REPLACEMENT_CHARACTER));
            let class = Hir::class(Class::Unicode(class));
            if takes_repairs { or_invalid_utf8(class) } else { class }
        }
        HirKind::Class(Class::Bytes(class)) => {
            let mut class = class.clone();
            class.difference(&ClassBytes::new([ClassBytesRange::new(b'\n', b'\n')]));
            Hir::class(Class::Bytes(class))
        }
        _ => Hir::empty(),
    })
}

/// A regex that behaves as `hir` does on ASCII text.
pub(crate) fn for_ascii(hir: &Hir) -> Hir {
    rewrite(hir, Groups::Kept, &|leaf| match leaf.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            let mut ascii = class.clone();
            ascii.intersect(&ClassUnicode::new([ClassUnicodeRange::new('\0', '\x7F')]));
            // An empty class could take its groups with it, and their numbers must not change.
            if ascii.ranges().is_empty() { leaf.clone() } else { Hir::class(Class::Unicode(ascii)) }
        }
        HirKind::Look(Look::WordUnicode) => Hir::look(Look::WordAscii),
        HirKind::Look(Look::WordUnicodeNegate) => Hir::look(Look::WordAsciiNegate),
        _ => leaf.clone(),
    })
}

/// The ASCII bytes that a match can start with. `None` if a match can be empty.
pub(crate) fn first_bytes(hir: &Hir) -> Option<[bool; 256]> {
    /// Tells whether `hir` can match without taking a byte.
    fn collect(hir: &Hir, bytes: &mut [bool; 256]) -> bool {
        let mut add = |first: u32, last: u32| (first..=last.min(0x7F)).for_each(|byte| bytes[byte as usize] = true);
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => return true,
            HirKind::Literal(literal) => add(literal.0[0].into(), literal.0[0].into()),
            HirKind::Class(Class::Unicode(class)) => {
                class.iter().for_each(|range| add(range.start().into(), range.end().into()))
            }
            HirKind::Class(Class::Bytes(class)) => {
                class.iter().for_each(|range| add(range.start().into(), range.end().into()))
            }
            HirKind::Repetition(repetition) => return collect(&repetition.sub, bytes) || repetition.min == 0,
            HirKind::Capture(group) => return collect(&group.sub, bytes),
            HirKind::Concat(parts) => return parts.iter().all(|part| collect(part, bytes)),
            HirKind::Alternation(choices) => return choices.iter().filter(|choice| collect(choice, bytes)).count() > 0,
        }
        false
    }
    let mut bytes = [false; 256];
    (!collect(hir, &mut bytes)).then_some(bytes)
}
