//! `${NAME}` and `${NAME:-default}` in a config's values. The errors never quote a variable's value.

use super::flag::{Count, Flag};

pub(crate) fn expand(mut text: &str, flag: &Flag) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let is_escaped = before.ends_with('$');
        expanded += before;
        // `${1}` is a group of regexp_replace.
        if is_escaped || after.starts_with(|first: char| first.is_ascii_digit()) {
            expanded += if is_escaped { "{" } else { "${" };
            text = after;
            continue;
        }
        let inside;
        (inside, text) = up_to_closing_brace(after).ok_or("a ${ has no }; write $${ for the signs themselves")?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err("write ${NAME} or ${NAME:-default}, or $${ for the signs themselves".to_owned());
        }
        match (std::env::var_os(name).filter(|value| !value.is_empty() || default.is_none()), default) {
            (Some(value), _) => {
                let value = value.into_string().map_err(|_| format!("the variable {name} is not UTF-8"))?;
                let start = expanded.len();
                expanded += &value;
                // A password that starts with @ is no file's name.
                if let Some(at) = secret_start(&expanded, flag).filter(|&at| at >= start)
                    && expanded[at..].starts_with('@')
                {
                    expanded.insert(at, '@');
                }
            }
            (None, Some(default)) => expanded += default,
            (None, None) => return Err(format!("the variable {name} is not set; ${{{name}:-...}} gives it a default")),
        }
    }
    Ok(expanded + text)
}

/// Escapes text so that expanding gives it back.
pub(super) fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

fn up_to_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let end = text.find(|character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth < 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

fn secret_start(text: &str, flag: &Flag) -> Option<usize> {
    let start = if flag.count == Count::Pairs { text.find('=')? + 1 } else { 0 };
    flag.is_indirect.then_some(start)
}
