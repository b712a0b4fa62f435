//! Each record of an OTLP request as a JSON object that loses nothing. [`super::from_lines`] is the way back.
//!
//! It reads the wire format as it goes, because a tree of a request can be a hundred times its size.

use crate::base::identity::{Identity, Name};
use crate::record::times::timestamp;
use base64::prelude::{BASE64_STANDARD, Engine};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use lograil_kernel::level::Level;
use lograil_kernel::protobuf::{Value, next_field, repeated, single};
use std::fmt::Write;

pub(crate) const RESOURCE_KEY: &str = "_resource";
/// Holds whatever else a record has.
pub(crate) const EXTRAS_KEY: &str = "_otlp";
/// An attribute with one of these keys goes among the extras.
pub(crate) const SLOT_KEYS: [&str; 7] =
    ["timestamp", "level", "message", "trace_id", "span_id", RESOURCE_KEY, EXTRAS_KEY];

/// Before `trace_id` or `span_id`, it names the attribute that keeps an id of the wrong form.
pub(crate) const INVALID_PREFIX: &str = "invalid_";

// A value that JSON has no type for is an object with one of these keys, as in OTLP's own JSON.
pub(crate) const BYTES_TAG: &str = "bytesValue";
pub(crate) const DOUBLE_TAG: &str = "doubleValue";
/// It tags a list of pairs that could be taken for such a value.
pub(crate) const PAIRS_TAG: &str = "kvlistValue";

/// Twice this is within the depth that the JSON scanner takes.
pub(crate) const MAX_NESTING: u32 = 60;

/// Why a request can't be read.
pub(crate) struct Malformed(pub(crate) String);

type Converted = Result<(), Malformed>;

/// The fields of a message that are not repeated, by number.
struct Fields<'a>([Option<Value<'a>>; 13]);

impl<'a> Fields<'a> {
    /// `shape` has a letter for each known field from 1 on: `n` for a number, `b` for bytes, and else a dot.
    fn of(mut message: &'a [u8], shape: &[u8]) -> Result<Self, Malformed> {
        let mut fields = [None; 13];
        while !message.is_empty() {
            let field = next_field(&mut message).filter(|(number, _)| *number > 0);
            let (number, value) = field.ok_or_else(|| Malformed("the protobuf is damaged or cut short".to_owned()))?;
            match (shape.get(number as usize - 1), value) {
                (Some(b'n'), Value::Number(_)) | (Some(b'b'), Value::Bytes(_)) => fields[number as usize] = Some(value),
                (None | Some(b'.'), _) => {}
                _ => return Err(Malformed(format!("the protobuf field {number} has the wrong type"))),
            }
        }
        Ok(Self(fields))
    }

    fn bytes(&self, number: usize) -> &'a [u8] {
        if let Some(Value::Bytes(bytes)) = self.0[number] { bytes } else { &[] }
    }

    fn number(&self, number: usize) -> u64 {
        if let Some(Value::Number(value)) = self.0[number] { value } else { 0 }
    }
}

/// Gives `take` each record, the time that stands in if it has none, and the names in its resource.
pub(crate) fn as_json<E: From<Malformed>>(
    request: &[u8],
    now: i64,
    max_nesting: u32,
    mut take: impl FnMut(&[u8], i64, &Identity) -> Result<(), E>,
) -> Result<(), E> {
    let [mut out, mut resource, mut context] = std::array::from_fn(|_| Json { text: Buffer::default(), max_nesting });
    Fields::of(request, b"b")?;
    for group in repeated(request, 1) {
        let of_group = Fields::of(group, b"bbb")?;
        let dropped = Fields::of(of_group.bytes(1), b"bn")?.number(2);
        resource.text.clear();
        resource.object(RESOURCE_KEY, |json| json.pairs(repeated(of_group.bytes(1), 1), 0))?;
        let identity = identity_of(of_group.bytes(1));
        for logs in repeated(group, 2) {
            let of_logs = Fields::of(logs, b"bbb")?;
            if of_logs.0[2].is_none() {
                continue;
            }
            let scope = Fields::of(of_logs.bytes(1), b"bbbn")?;
            context.text.clear();
            context.object("scope", |json| {
                json.string("name", scope.bytes(1));
                json.string("version", scope.bytes(2));
                json.attributes(repeated(of_logs.bytes(1), 3))?;
                json.count("dropped_attributes_count", scope.number(4));
                json.string("schema_url", of_logs.bytes(3));
                Ok(())
            })?;
            context.count("resource_dropped_attributes_count", dropped);
            context.string("resource_schema_url", of_group.bytes(3));
            for record in repeated(logs, 2) {
                let observed = out.record(record, &resource.text, &context.text)?;
                take(
                    &out.text,
                    i64::try_from(observed).ok().filter(|&observed| observed > 0).unwrap_or(now),
                    &identity,
                )?;
            }
        }
    }
    Ok(())
}

/// A sender can't name its own address.
pub(crate) fn identity_of(resource: &[u8]) -> Identity {
    let mut identity = Identity::default();
    for pair in repeated(resource, 1) {
        if let Some(name) =
            Name::ALL.into_iter().find(|&name| name != Name::Peer && name.attribute().as_bytes() == single(pair, 1))
        {
            identity.set(name, single(single(pair, 2), 1));
        }
    }
    identity
}

struct Json {
    text: Buffer,
    max_nesting: u32,
}

impl Json {
    /// Replaces the contents with a `LogRecord`, and tells when that was observed.
    fn record(&mut self, record: &[u8], resource: &[u8], context: &[u8]) -> Result<u64, Malformed> {
        let fields = Fields::of(record, b"nnb.bbnnbbnb")?;
        let (time, severity, severity_text) = (fields.number(1), fields.number(2), fields.bytes(3));
        self.text.clear();
        self.text.push(b'{');
        let usual_time = i64::try_from(time).unwrap_or(0);
        if usual_time > 0 {
            self.key(b"timestamp");
            let _ = write!(self.text, "\"{}\"", timestamp(usual_time));
        }
        let named = Level::from_severity(severity).filter(|&level| Level::parse(severity_text) != Some(level));
        self.string("level", named.map_or(severity_text, |level| level.label().as_bytes()));
        if let Some(Value::Bytes(body)) = fields.0[5] {
            self.key(b"message");
            self.value(body, 0)?;
        }
        for (key, id, len) in [("trace_id", fields.bytes(9), 16), ("span_id", fields.bytes(10), 8)] {
            if id.len() == len {
                self.key(key.as_bytes());
                let number = id.iter().fold(0u128, |number, &byte| number << 8 | u128::from(byte));
                let _ = write!(self.text, "\"{number:00$x}\"", 2 * len);
            } else if !id.is_empty() {
                // The protocol says that such a record has no trace. The id may still mean something to a reader.
                self.string(
                    &format!("{INVALID_PREFIX}{key}"),
                    id.iter().map(|byte| format!("{byte:02x}")).collect::<String>().as_bytes(),
                );
            }
        }
        let has_slot_key = |pair: &&[u8]| SLOT_KEYS.map(str::as_bytes).contains(&single(pair, 1));
        let mut has_clash = false;
        self.pairs(
            repeated(record, 6).filter(|pair| {
                let clashes = has_slot_key(pair);
                has_clash |= clashes;
                !clashes
            }),
            0,
        )?;
        self.comma();
        self.text.extend(resource);
        self.object(EXTRAS_KEY, |json| {
            json.text.extend(context);
            json.count("severity_number", severity);
            if named.is_some() {
                json.key(b"severity_text");
                write::string(&mut json.text, severity_text);
            }
            json.count("time_unix_nano", if usual_time > 0 { 0 } else { time });
            json.count("observed_time_unix_nano", fields.number(11));
            json.count("flags", fields.number(8));
            json.string("event_name", fields.bytes(12));
            json.count("dropped_attributes_count", fields.number(7));
            if has_clash { json.attributes(repeated(record, 6).filter(has_slot_key)) } else { Ok(()) }
        })?;
        self.text.push(b'}');
        Ok(fields.number(11))
    }

    fn comma(&mut self) {
        if !matches!(self.text.last(), None | Some(b'{' | b'[')) {
            self.text.push(b',');
        }
    }

    fn key(&mut self, key: &[u8]) {
        self.comma();
        write::string(&mut self.text, key);
        self.text.push(b':');
    }

    /// Left out if it is empty.
    fn string(&mut self, key: &str, text: &[u8]) {
        if !text.is_empty() {
            self.key(key.as_bytes());
            write::string(&mut self.text, text);
        }
    }

    /// Left out if it is 0.
    fn count(&mut self, key: &str, number: u64) {
        if number > 0 {
            self.key(key.as_bytes());
            self.text.extend(itoa::Buffer::new().format(number).as_bytes());
        }
    }

    fn braces(&mut self, fill: impl FnOnce(&mut Self) -> Converted) -> Converted {
        self.text.push(b'{');
        fill(self).map(|()| self.text.push(b'}'))
    }

    fn object(&mut self, key: &str, fill: impl FnOnce(&mut Self) -> Converted) -> Converted {
        self.key(key.as_bytes());
        self.braces(fill)
    }

    /// Left out if there are none.
    fn attributes<'a>(&mut self, pairs: impl Iterator<Item = &'a [u8]>) -> Converted {
        let mut pairs = pairs.peekable();
        if pairs.peek().is_some() { self.object("attributes", |json| json.pairs(pairs, 0)) } else { Ok(()) }
    }

    fn pairs<'a>(&mut self, mut pairs: impl Iterator<Item = &'a [u8]>, depth: u32) -> Converted {
        pairs.try_for_each(|pair| {
            let pair = Fields::of(pair, b"bb")?;
            self.key(pair.bytes(1));
            self.value(pair.bytes(2), depth)
        })
    }

    /// An `AnyValue`.
    fn value(&mut self, message: &[u8], depth: u32) -> Converted {
        if depth > self.max_nesting {
            return Err(Malformed(format!("values are nested more than {} deep", self.max_nesting)));
        }
        let fields = Fields::of(message, b"bnnnbbb")?;
        let Some(kind) = fields.0.iter().position(Option::is_some) else {
            self.text.extend(b"null");
            return Ok(());
        };
        let (bytes, number) = (fields.bytes(kind), fields.number(kind));
        let tagged = |json: &mut Self, tag: &str, text: &str| _ = write!(json.text, "{{\"{tag}\":\"{text}\"}}");
        match kind {
            1 => write::string(&mut self.text, bytes),
            2 => self.text.extend(if number == 0 { b"false" } else { b"true" }),
            3 => self.text.extend(itoa::Buffer::new().format(number as i64).as_bytes()),
            4 => match f64::from_bits(number) {
                f64::INFINITY => tagged(self, DOUBLE_TAG, "Infinity"),
                f64::NEG_INFINITY => tagged(self, DOUBLE_TAG, "-Infinity"),
                double if double.is_nan() => tagged(self, DOUBLE_TAG, "NaN"),
                // This form always has a point or an exponent.
                double => _ = write!(self.text, "{double:?}"),
            },
            5 => {
                Fields::of(bytes, b"b")?;
                self.text.push(b'[');
                for element in repeated(bytes, 1) {
                    self.comma();
                    self.value(element, depth + 1)?;
                }
                self.text.push(b']');
            }
            6 => {
                Fields::of(bytes, b"b")?;
                let pairs = |json: &mut Self| json.pairs(repeated(bytes, 1), depth + 1);
                let looks_tagged =
                    [BYTES_TAG, DOUBLE_TAG, PAIRS_TAG].map(str::as_bytes).contains(&single(single(bytes, 1), 1));
                self.braces(|json| if looks_tagged { json.object(PAIRS_TAG, pairs) } else { pairs(json) })?;
            }
            _ => tagged(self, BYTES_TAG, &BASE64_STANDARD.encode(bytes)),
        }
        Ok(())
    }
}
