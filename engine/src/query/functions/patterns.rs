//! Regexes. Each is compiled once, so it must be written out in the query.

use super::{BadArgument, Function, MAX_TEXT, Prepared, Scratch, Setup, prepared, routine};
use crate::base::regex::{self, Case};
use crate::query::value::Type::{Any, Bool, Number, Text};
use crate::query::value::Value;
use regex_automata::meta::Regex;
use regex_automata::util::iter::Searcher;
use regex_automata::{Input, PatternID, Span};
use regex_syntax::hir::{Hir, Look};

pub(super) const TABLE: &[Function] = &[
    prepared(&["regexp_like", "regexp_matches"], &[Text, Text, Text], Bool, |setup| {
        let regex = compile(setup, setup.literal(2)?, 2)?;
        let mut cache = regex.create_cache();
        routine(move |args, _| {
            Some(Value::Bool(regex.search_half_with(&mut cache, &Input::new(args[0].text()?).earliest(true)).is_some()))
        })
    })
    .optional(1),
    prepared(&["regexp_full_match"], &[Text, Text], Bool, |setup| {
        let anchored = regex::parse(setup.literal(1)?, Case::Sensitive)
            .map(|hir| Hir::concat(vec![Hir::look(Look::Start), hir, Hir::look(Look::End)]));
        let regex = anchored.and_then(|hir| regex::compile(&hir)).map_err(|reason| BadArgument(1, reason))?;
        routine(move |args, _| Some(Value::Bool(regex.is_match(args[0].text()?))))
    }),
    prepared(&["regexp_extract"], &[Text, Text, Any], Text, extract).optional(1),
    prepared(&["regexp_extract_all"], &[Text, Text, Any], Any, extract_all).optional(1),
    prepared(&["regexp_match"], &[Text, Text, Text], Any, groups).optional(1),
    prepared(&["regexp_count"], &[Text, Text], Number, |setup| {
        let regex = compile(setup, "", 0)?;
        routine(move |args, _| Some(Value::Int(regex.find_iter(args[0].text()?).count() as i64)))
    }),
    prepared(&["regexp_split_to_array", "string_split_regex"], &[Text, Text], Any, |setup| {
        let (regex, mut writer) = (compile(setup, "", 0)?, Scratch::default());
        routine(move |args, out| {
            let text = args[0].text()?;
            writer.array(regex.split(text).map(|piece| part_of(text, Some(piece))), out)
        })
    }),
    prepared(&["regexp_replace"], &[Text, Text, Text, Text], Text, replace).optional(1),
];

/// The second argument, with the flags that are in another.
fn compile(setup: &Setup<'_>, flags: &str, flags_argument: usize) -> Result<Regex, BadArgument> {
    if let Some(flag) = flags.chars().find(|flag| !"imsRU".contains(*flag)) {
        return Err(BadArgument(flags_argument, format!("there is no flag {flag:?} here")));
    }
    let flags = if flags.is_empty() { String::new() } else { format!("(?{flags})") };
    let hir = regex::parse(&format!("{flags}{}", setup.literal(1)?), Case::Sensitive);
    hir.and_then(|hir| regex::compile(&hir)).map_err(|reason| BadArgument(1, reason))
}

/// The group that the third argument names, or the whole match.
fn wanted_group(setup: &Setup<'_>, regex: &Regex) -> Result<usize, BadArgument> {
    let groups = regex.group_info();
    let group = match setup.constants.get(2) {
        None => Some(0),
        Some(Some(Value::Text(name))) => groups.to_index(PatternID::ZERO, name),
        Some(number) => number.and_then(|number| number.int()?.try_into().ok()),
    };
    let group = group.filter(|&group| group < groups.group_len(PatternID::ZERO));
    group.ok_or_else(|| BadArgument(2, "this must be the number or the name of one of the pattern's groups".into()))
}

fn part_of(text: &str, span: Option<Span>) -> Value<'_> {
    span.and_then(|span| text.get(span.range())).map_or(Value::Null, Value::Text)
}

fn extract_all(setup: &Setup<'_>) -> Prepared {
    let (regex, mut writer) = (compile(setup, "", 0)?, Scratch::default());
    let group = wanted_group(setup, &regex)?;
    routine(move |args, out| {
        let text = args[0].text()?;
        writer.array(regex.captures_iter(text).map(|captures| part_of(text, captures.get_group(group))), out)
    })
}

/// Gives the groups of the first match, or that match itself if the pattern has none.
fn groups(setup: &Setup<'_>) -> Prepared {
    let (regex, mut writer) = (compile(setup, setup.literal(2)?, 2)?, Scratch::default());
    let (mut cache, mut captures) = (regex.create_cache(), regex.create_captures());
    routine(move |args, out| {
        let text = args[0].text()?;
        regex.search_captures_with(&mut cache, &Input::new(text), &mut captures);
        captures.get_match()?;
        let groups = captures.iter().skip(usize::from(captures.group_len() > 1));
        writer.array(groups.map(|group| part_of(text, group)), out)
    })
}

fn extract(setup: &Setup<'_>) -> Prepared {
    let regex = compile(setup, "", 0)?;
    let group = wanted_group(setup, &regex)?;
    let (mut cache, mut captures) = (regex.create_cache(), regex.create_captures());
    routine(move |args, _| {
        let text = args[0].text()?;
        regex.search_captures_with(&mut cache, &Input::new(text), &mut captures);
        text.get(captures.get_group(group)?.range()).map(Value::Text)
    })
}

fn replace(setup: &Setup<'_>) -> Prepared {
    let flags = setup.literal(3)?;
    let (regex, is_global) = (compile(setup, &flags.replace('g', ""), 3)?, flags.contains('g'));
    let (mut cache, mut captures, mut template) = (regex.create_cache(), regex.create_captures(), String::new());
    routine(move |args, out| {
        let text = args[0].text()?;
        with_dollars(args[2].text()?, &mut template);
        let (mut searcher, mut copied) = (Searcher::new(Input::new(text)), 0);
        while let Some(found) = searcher.advance(|input| {
            regex.search_captures_with(&mut cache, input, &mut captures);
            Ok(captures.get_match())
        }) {
            out.push_str(text.get(std::mem::replace(&mut copied, found.end())..found.start())?);
            captures.interpolate_string_into(text, &template, out);
            (out.len() <= MAX_TEXT).then_some(())?;
            if !is_global {
                break;
            }
        }
        out.push_str(text.get(copied..)?);
        Some(Value::Text(out))
    })
}

/// Respells `\1` as `${1}`.
fn with_dollars(replacement: &str, template: &mut String) {
    let mut pieces = replacement.split('\\');
    pieces.next().unwrap_or_default().clone_into(template);
    for piece in pieces {
        match piece.split_at(piece.bytes().take_while(u8::is_ascii_digit).count()) {
            ("", rest) => template.extend(["\\", rest]),
            (group, rest) => template.extend(["${", group, "}", rest]),
        }
    }
}
