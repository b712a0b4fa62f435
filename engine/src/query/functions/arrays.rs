//! Arrays and objects. They are JSON, and text that spells one serves as well.

use super::{Function, MAX_TEXT, Prepared, Scratch, Setup, prepared, routine};
use crate::query::path::Documents;
use crate::query::value::Type::{Any, Bool, Number, Text};
use crate::query::value::{Collation, Value};
use lograil_kernel::tape::{Kind, members};
use std::cmp::Ordering;
use std::fmt::Write;

pub(super) const TABLE: &[Function] = &[
    prepared(&["make_array", "list_value"], &[Any], Any, |_| {
        let mut writer = Scratch::default();
        routine(move |args, out| writer.array(args.iter().copied(), out))
    })
    .variadic(),
    prepared(&["len"], &[Any], Number, |setup| {
        let mut documents = Documents::new(setup.resources.backend);
        routine(move |args, out| {
            let length = match args[0].present()? {
                array @ Value::Json(json) if json.starts_with('[') => documents.elements(array)?.count(),
                Value::Text(text) | Value::Json(text) => text.chars().count(),
                other => write!(out, "{other}").ok().map(|()| out.len())?,
            };
            Some(Value::Int(length as i64))
        })
    }),
    prepared(&["json_array_length"], &[Any], Number, |setup| {
        let mut documents = Documents::new(setup.resources.backend);
        routine(move |args, _| Some(Value::Int(documents.elements(args[0])?.count() as i64)))
    }),
    prepared(&["array_contains", "array_has", "list_contains", "list_has"], &[Any, Any], Bool, |setup| {
        let mut documents = Documents::new(setup.resources.backend);
        routine(move |args, _| {
            let (wanted, mut elements) = (args[1].present()?, documents.elements(args[0])?);
            Some(Value::Bool(elements.any(|element| element.compare(wanted) == Some(Ordering::Equal))))
        })
    }),
    // DataFusion puts NULL first, and DuckDB puts it last.
    prepared(&["array_sort"], &[Any], Any, |setup| sort(setup, Ordering::Less)),
    prepared(&["list_sort"], &[Any], Any, |setup| sort(setup, Ordering::Greater)),
    prepared(&["a [b:c]"], &[Any, Number, Number], Any, slice),
    prepared(&["array_to_string", "array_join"], &[Any, Text], Text, |setup| {
        let mut documents = Documents::new(setup.resources.backend);
        routine(move |args, out| {
            let separator = args[1].text()?;
            for (index, element) in documents.elements(args[0])?.filter_map(Value::present).enumerate() {
                write!(out, "{}{element}", if index == 0 { "" } else { separator }).ok()?;
                (out.len() <= MAX_TEXT).then_some(())?;
            }
            Some(Value::Text(out))
        })
    }),
    prepared(&["string_split", "str_split", "split"], &[Text, Text], Any, |_| {
        let mut writer = Scratch::default();
        routine(move |args, out| match (args[0].text()?, args[1].text()?) {
            (text, "") => writer.array(text.split_inclusive(|_| true).map(Value::Text), out),
            (text, separator) => writer.array(text.split(separator).map(Value::Text), out),
        })
    }),
    // It differs from the one above for empty texts, as it does between DataFusion and DuckDB.
    prepared(&["string_to_array"], &[Text, Text], Any, |_| {
        let mut writer = Scratch::default();
        routine(move |args, out| match (args[0].text()?, args[1].text()?) {
            ("", _) => writer.array([], out),
            (text, "") => writer.array([Value::Text(text)], out),
            (text, separator) => writer.array(text.split(separator).map(Value::Text), out),
        })
    }),
    prepared(&["json_keys"], &[Text], Any, |setup| {
        let (mut documents, mut writer) = (Documents::new(setup.resources.backend), Scratch::default());
        routine(move |args, out| {
            let (text, root) = documents.open(args[0].text()?)?;
            let inside = if root.field.kind == Kind::Object { root.inside } else { &[] };
            let keys = members(inside).filter_map(|member| str::from_utf8(text.at(member.field.key)).ok());
            writer.array(keys.map(Value::Text), out)
        })
    }),
    prepared(&["json_valid"], &[Text], Bool, |setup| {
        let mut documents = Documents::new(setup.resources.backend);
        routine(move |args, _| Some(Value::Bool(documents.open(args[0].text()?).is_some())))
    }),
];

/// `null_order` is how NULL compares with any value.
fn sort(setup: &Setup<'_>, null_order: Ordering) -> Prepared {
    let (mut documents, mut writer) = (Documents::new(setup.resources.backend), Scratch::default());
    routine(move |args, out| {
        let mut elements: Vec<_> = documents.elements(args[0])?.collect();
        elements.sort_by_key(|element| {
            (element.present().map_or(null_order, |_| Ordering::Equal), element.place(Collation::ByValue))
        });
        writer.array(elements, out)
    })
}

/// Gives some elements of an array, or characters of a text. Both ends are included, and count from 1, or from -1 at
/// the end.
fn slice(setup: &Setup<'_>) -> Prepared {
    let (mut documents, mut writer) = (Documents::new(setup.resources.backend), Scratch::default());
    routine(move |args, out| {
        let (first, last) = (args[1].int()?, args[2].int()?);
        let within = |len: usize| {
            let count = |place: i64| if place < 0 { place + len as i64 + 1 } else { place }.clamp(0, len as i64 + 1);
            let skipped = (count(first) - 1).max(0);
            (skipped as usize, (count(last) - skipped).max(0) as usize)
        };
        if let Value::Text(text) = args[0] {
            let (skipped, taken) = within(text.chars().count());
            out.extend(text.chars().skip(skipped).take(taken));
            return Some(Value::Text(out));
        }
        let elements: Vec<_> = documents.elements(args[0])?.collect();
        let (skipped, taken) = within(elements.len());
        writer.array(elements.into_iter().skip(skipped).take(taken), out)
    })
}
