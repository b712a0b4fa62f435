//! A record that came in as OTLP, back in that form. It undoes [`super::to_lines`].
//!
//! A query may have changed the record, so whatever does not fit its place is passed over or stays an attribute.

use super::to_lines::{BYTES_TAG, DOUBLE_TAG, EXTRAS_KEY, PAIRS_TAG, RESOURCE_KEY, SLOT_KEYS};
use base64::prelude::{BASE64_STANDARD, Engine};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::level::Level;
use lograil_kernel::otlp::{self, Heading};
use lograil_kernel::protobuf::{self, Nested};
use lograil_kernel::tape::{self, Field, Kind, Member, Role, Row, members};

/// The members of a JSON object.
#[derive(Clone, Copy)]
struct Object<'a> {
    text: &'a Buffer,
    fields: &'a [Field],
}

impl<'a> Object<'a> {
    fn get(self, key: &str, kind: Kind) -> Option<Member<'a>> {
        tape::member(self.text, self.fields, key.as_bytes()).filter(|member| member.field.kind == kind)
    }

    fn object(self, key: &str) -> Option<Self> {
        self.get(key, Kind::Object).map(|member| Self { fields: member.inside, ..self })
    }

    fn object_or_empty(self, key: &str) -> Self {
        self.object(key).unwrap_or(Self { fields: &[], ..self })
    }

    fn string(self, key: &str) -> Option<&'a [u8]> {
        self.get(key, Kind::Text).map(|member| self.text.at(member.field.value))
    }

    fn number(self, key: &str) -> Option<u64> {
        str::from_utf8(self.text.at(self.get(key, Kind::Integer)?.field.value)).ok()?.parse().ok()
    }

    fn write_string(self, out: &mut Buffer, number: u8, key: &str) {
        self.string(key).into_iter().for_each(|text| protobuf::bytes(out, number, text));
    }

    fn write_number(self, out: &mut Buffer, number: u8, key: &str) {
        self.number(key).into_iter().for_each(|value| protobuf::integer(out, number, value));
    }

    fn write_pairs(self, out: &mut Buffer, number: u8) {
        members(self.fields).for_each(|member| pair(out, number, self.text, member));
    }
}

/// Encodes the resource and scope of `row` into `scratch`. The sender's attributes win over `own`, the user's.
pub(crate) fn heading<'a>(
    row: &Row<'a>,
    usual: Heading<'a>,
    own: &[(String, String)],
    scratch: &'a mut Buffer,
) -> Heading<'a> {
    let record = Object { text: row.text, fields: row.fields };
    let (resource, extras) = (record.object(RESOURCE_KEY), record.object_or_empty(EXTRAS_KEY));
    scratch.clear();
    if let Some(resource) = resource {
        resource.write_pairs(scratch, 1);
        add_own_attributes(scratch, own, |key| tape::member(row.text, resource.fields, key).is_some());
        extras.write_number(scratch, 2, "resource_dropped_attributes_count");
    }
    let (resource_len, scope) = (scratch.len(), extras.object("scope"));
    if let Some(scope) = scope {
        scope.write_string(scratch, 1, "name");
        scope.write_string(scratch, 2, "version");
        scope.object_or_empty("attributes").write_pairs(scratch, 3);
        scope.write_number(scratch, 4, "dropped_attributes_count");
    }
    Heading {
        resource: resource.map_or(usual.resource, |_| &scratch[..resource_len]),
        resource_schema: extras.string("resource_schema_url").unwrap_or_default(),
        scope: scope.map_or(usual.scope, |_| &scratch[resource_len..]),
        scope_schema: scope.and_then(|scope| scope.string("schema_url")).unwrap_or_default(),
    }
}

/// Adds the user's attributes to a sender's encoded resource, but for those whose keys it has.
pub(crate) fn add_own_attributes(resource: &mut Buffer, own: &[(String, String)], has_key: impl Fn(&[u8]) -> bool) {
    for (index, (key, value)) in own.iter().enumerate() {
        let is_last = own[index + 1..].iter().all(|(later, _)| later != key);
        if is_last && !has_key(key.as_bytes()) {
            otlp::text_attribute(resource, 1, key, value);
        }
    }
}

/// Appends a `LogRecord` to the open group.
pub(crate) fn record(out: &mut Buffer, row: &Row<'_>, observed: i64) {
    let object = Object { text: row.text, fields: row.fields };
    // With its extras a record is given exactly, and no key but a slot's own fills that slot.
    let (is_exact, extras) = (object.object(EXTRAS_KEY).is_some(), object.object_or_empty(EXTRAS_KEY));
    let (own_time, mut has_time) = (row.time.and_then(|time| u64::try_from(time).ok()), !is_exact);
    let mut severity_text = row.level.filter(|_| !is_exact).map(|level| level.label().as_bytes());
    let record = Nested::<2>::begin(out, 2);
    for member @ Member { field, .. } in members(row.fields) {
        let (key, value) = (row.text.at(field.key), row.text.at(field.value));
        let has_slot = !is_exact || SLOT_KEYS.map(str::as_bytes).contains(&key);
        match field.role {
            Role::Time if has_slot && own_time.is_some() => has_time = true,
            Role::Level if has_slot => severity_text = Some(value),
            Role::Message if has_slot => any_value(out, 5, row.text, member),
            Role::TraceId => otlp::id::<16>(out, 9, value),
            Role::SpanId => otlp::id::<8>(out, 10, value),
            _ if is_exact && key == b"message" => any_value(out, 5, row.text, member),
            _ if field.kind == Kind::Object && [RESOURCE_KEY, EXTRAS_KEY].map(str::as_bytes).contains(&key) => {}
            _ => pair(out, 6, row.text, member),
        }
    }
    extras.object_or_empty("attributes").write_pairs(out, 6);
    protobuf::fixed64(out, 1, own_time.filter(|_| has_time).or(extras.number("time_unix_nano")).unwrap_or(0));
    protobuf::fixed64(out, 11, extras.number("observed_time_unix_nano").unwrap_or(observed as u64));
    let given = is_exact.then(|| extras.number("severity_number").unwrap_or(0));
    let still_fits = |&given: &u64| Level::from_severity(given).zip(row.level).is_none_or(|(was, is)| was == is);
    match given.filter(still_fits) {
        Some(given) => {
            protobuf::integer(out, 2, given);
            severity_text = extras.string("severity_text").or(severity_text);
        }
        None => protobuf::integer(out, 2, row.level.map_or(0, Level::severity).into()),
    }
    severity_text.into_iter().for_each(|text| protobuf::bytes(out, 3, text));
    extras.write_number(out, 7, "dropped_attributes_count");
    if let Some(flags) = extras.number("flags") {
        out.push(protobuf::tag(8, protobuf::FIXED32));
        out.extend(&(flags as u32).to_le_bytes());
    }
    extras.write_string(out, 12, "event_name");
    record.end(out);
}

fn pair(out: &mut Buffer, number: u8, text: &Buffer, member: Member<'_>) {
    let pair = Nested::<1>::begin(out, number);
    protobuf::bytes(out, 1, text.at(member.field.key));
    any_value(out, 2, text, member);
    pair.end(out);
}

fn any_value(out: &mut Buffer, number: u8, text: &Buffer, member: Member<'_>) {
    if !matches!(member.field.kind, Kind::Object | Kind::Array) {
        return otlp::any_value(out, number, text, member);
    }
    let object = Object { text, fields: member.inside };
    let tagged = Some(object).filter(|_| member.field.kind == Kind::Object && members(member.inside).count() == 1);
    let word = |tag| str::from_utf8(tagged?.string(tag)?).ok();
    let value = Nested::<1>::begin(out, number);
    if let Some(bytes) = word(BYTES_TAG).and_then(|digits| BASE64_STANDARD.decode(digits).ok()) {
        protobuf::bytes(out, 7, &bytes);
    } else if let Some(double) = word(DOUBLE_TAG).and_then(|word| word.parse::<f64>().ok()) {
        protobuf::fixed64(out, 4, double.to_bits());
    } else if member.field.kind == Kind::Array {
        let list = Nested::<1>::begin(out, 5);
        members(member.inside).for_each(|element| any_value(out, 1, text, element));
        list.end(out);
    } else {
        let list = Nested::<1>::begin(out, 6);
        tagged.and_then(|object| object.object(PAIRS_TAG)).unwrap_or(object).write_pairs(out, 1);
        list.end(out);
    }
    value.end(out);
}
