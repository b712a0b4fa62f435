//! Text with `{field}`, `{field|fallback}` and `strftime` codes in it. `{{`, `}}` and `%%` stand for those characters.

use super::kind::RowShape;
use crate::base::clock::SECOND;
use crate::record::attributes::Attributes;
use crate::record::origin::Origin;
use crate::record::selector::{OriginValue, Selector};
use crate::record::times::timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

#[derive(Clone, Debug)]
pub(super) struct Template {
    pub(super) fields: Vec<TemplateField>,
    /// The text before each field, and then that after the last. Each is a `strftime` format.
    pub(super) texts: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct TemplateField {
    pub(super) selector: Selector,
    pub(super) fallback: Option<String>,
}

impl Template {
    /// The template is for records of the shape `rows`.
    pub(super) fn parse(mut rest: &str, rows: &RowShape) -> Result<Self, String> {
        let (mut fields, mut texts, mut text) = (Vec::new(), Vec::new(), String::new());
        while let Some(brace) = rest.find(['{', '}']) {
            text.push_str(&rest[..brace]);
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                text.push_str(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let field =
                rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).filter(|(field, _)| !field.contains('{'));
            let (field, after) = field.ok_or("a brace has no partner; write {{ or }} for the character")?;
            let (name, fallback) =
                field.split_once('|').map_or((field, None), |(name, fallback)| (name, Some(fallback.to_owned())));
            if name.trim().is_empty() {
                return Err("a pair of braces names no field".to_owned());
            }
            let selector = Selector::new(name.trim());
            if let RowShape::Selected(columns) = rows
                && !selector.may_be_given_by(columns.iter().map(|(column, _)| &**column))
            {
                return Err(format!("it needs the field {}, which the select list leaves out", name.trim()));
            }
            fields.push(TemplateField { selector, fallback });
            texts.push(std::mem::take(&mut text));
            rest = after;
        }
        texts.push(text + rest);
        if texts.iter().any(|text| format_time(text, 0, &TimeZone::UTC).is_none()) {
            return Err("it has a bad date code; write one like %Y.%m.%d, or %% for the character".to_owned());
        }
        Ok(Self { fields, texts })
    }

    pub(super) fn has_times(&self) -> bool {
        self.texts.iter().any(|text| text.replace("%%", "").contains('%'))
    }

    /// Its text, if that is the same for every record.
    pub(super) fn constant(&self) -> Option<String> {
        (self.fields.is_empty() && !self.has_times()).then(|| self.texts[0].replace("%%", "%"))
    }

    /// The directory that all its paths are in, with its last slash.
    pub(super) fn fixed_directory(&self) -> String {
        let directories = self.texts[0].split_inclusive('/');
        let is_fixed = |part: &&str| part.ends_with('/') && !part.replace("%%", "").contains('%');
        directories.take_while(is_fixed).collect::<String>().replace("%%", "%")
    }

    /// What an origin gives each field.
    pub(super) fn of_origin(&self, origin: &Origin, attributes: &Attributes) -> Vec<OriginValue> {
        self.fields.iter().map(|field| field.selector.of_origin(origin, attributes)).collect()
    }
}

pub(super) fn format_time(format: &str, time: i64, zone: &TimeZone) -> Option<String> {
    strtime::format(format, &timestamp(time).to_zoned_datetime(zone.clone())).ok()
}

/// The texts of a template at some time. They are formatted again only when that has changed enough to show.
pub(super) struct TimedTexts {
    formats: Vec<String>,
    zone: TimeZone,
    /// Times that are equal when divided by this give the same texts.
    step: i64,
    time: Option<i64>,
    texts: Vec<String>,
}

impl TimedTexts {
    pub(super) fn new(template: &Template, zone: TimeZone) -> Self {
        let differs_within_a_second =
            |text: &String| format_time(text, 0, &zone) != format_time(text, SECOND - 1, &zone);
        let step = if template.texts.iter().any(differs_within_a_second) { 1 } else { SECOND };
        Self {
            formats: template.texts.clone(),
            step: if template.has_times() { step } else { 0 },
            zone,
            time: None,
            texts: Vec::new(),
        }
    }

    pub(super) fn at(&mut self, time: i64) -> &[String] {
        let step = time.checked_div_euclid(self.step).unwrap_or(0);
        if self.time.replace(step) != Some(step) {
            self.texts.clear();
            self.texts
                .extend(self.formats.iter().map(|format| format_time(format, time, &self.zone).unwrap_or_default()));
        }
        &self.texts
    }
}
