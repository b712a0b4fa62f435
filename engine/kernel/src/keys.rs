//! The keys under which logging libraries write a record's time, level and message.
//!
//! A few [usual](UsualKeys) ones are looked for in every record, just as they are spelled. The [further](KeyTable) ones
//! only where those leave something open. They match in any letter case and with or without underscores, and a dot
//! in one may lead into an object.

use crate::buffer::Buffer;
use crate::tape::{Field, Kind, Role, members};
use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec::Vec;
use hashbrown::HashMap;

/// In each list, earlier keys win over later ones.
#[derive(Clone, Copy)]
pub struct UsualKeys {
    pub time: &'static [&'static str],
    pub level: &'static [&'static str],
    pub message: &'static [&'static str],
}

impl UsualKeys {
    pub const ALL: Self = Self {
        time: &["timestamp", "@timestamp", "time", "ts"],
        level: &["level", "severity", "lvl", "log.level"],
        message: &["message", "msg", "body"],
    };

    pub fn of(&self, role: Role) -> &'static [&'static str] {
        match role {
            Role::Time => self.time,
            Role::Level => self.level,
            Role::Message => self.message,
            Role::Attribute | Role::TraceId | Role::SpanId | Role::Shadowed => &[],
        }
    }
}

impl Default for UsualKeys {
    fn default() -> Self {
        Self::ALL
    }
}

/// What the value under a key is, and how it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// A stamp, an epoch number, or an object that holds one.
    Time,
    /// A time of day, whose date and zone are in other fields.
    TimeOfDay,
    /// The epoch number in auditd's `audit(1772618400.123:45):`.
    AuditTime,
    LevelName,
    /// 0 for an emergency, up to 7 for debugging.
    SyslogSeverity,
    /// 1 for tracing, up to 24 for a fatal error.
    OtlpSeverity,
    /// 10 for debugging, up to 50 for a critical error.
    PythonLevel,
    /// Serilog's template for a message. It writes a level beside it only if that is not information.
    SerilogTemplate,
    /// A message that is text.
    Text,
    /// A message of any type.
    AnyMessage,
}

impl Meaning {
    pub fn role(self) -> Role {
        match self {
            Self::Time | Self::TimeOfDay | Self::AuditTime => Role::Time,
            Self::LevelName | Self::SyslogSeverity | Self::OtlpSeverity | Self::PythonLevel | Self::SerilogTemplate => {
                Role::Level
            }
            Self::Text | Self::AnyMessage => Role::Message,
        }
    }
}

/// A key, and the one that must be in the record too, if it is too common a word by itself.
type Candidate = (&'static str, Option<&'static str>);

/// The further keys, best first.
const FURTHER: &[(Meaning, &[Candidate])] = &[
    (
        Meaning::Time,
        &[
            ("timestamp", None),
            ("@timestamp", None),
            ("time", None),
            ("ts", None),
            ("inner_timestamp", None),
            ("@t", None),
            ("@time", None),
            ("t", None),
            ("datetime", None),
            ("asctime", None),
            ("instant", None),
            ("timeMillis", None),
            ("timeUnixNano", None),
            ("__REALTIME_TIMESTAMP", None),
            ("eventTime", None),
            ("time_iso8601", None),
            ("time_local", None),
            ("log_time", None),
            ("log_timestamp", None),
            ("timestamp_ms", None),
            ("timestamp_us", None),
            ("timestamp_ns", None),
            ("_time", None),
            ("TimeGenerated", None),
            ("TimeCreated", None),
            ("UtcTime", None),
            ("EdgeStartTimestamp", None),
            ("requestReceivedTimestamp", None),
            ("record.time", Some("record.level")),
            ("created", Some("levelname")),
            ("start_time", Some("response_code")),
            ("StartUTC", Some("DownstreamStatus")),
            ("started_at", Some("client_ip")),
            ("rt", Some("cef_severity")),
            ("resourceLogs.scopeLogs.logRecords.timeUnixNano", None),
        ],
    ),
    (Meaning::TimeOfDay, &[("time", Some("date"))]),
    (Meaning::Time, &[("date", None), ("observedTimeUnixNano", None), ("prefix_time", None)]),
    (Meaning::AuditTime, &[("msg", Some("type"))]),
    (
        Meaning::LevelName,
        &[
            ("level", None),
            ("severity", None),
            ("lvl", None),
            ("log.level", None),
            ("inner_severity", None),
            ("@l", None),
            ("@level", None),
            ("levelname", None),
            ("loglevel", None),
            ("level.name", None),
            ("severityText", None),
            ("error_severity", None),
            ("LevelDisplayName", None),
            ("record.level.name", None),
            ("l", Some("m")),
            ("s", Some("ctx")),
            ("at", None),
            ("resourceLogs.scopeLogs.logRecords.severityText", None),
        ],
    ),
    (
        Meaning::SyslogSeverity,
        &[
            ("PRIORITY", Some("__REALTIME_TIMESTAMP")),
            ("PRIORITY", Some("SYSLOG_IDENTIFIER")),
            ("level", Some("short_message")),
        ],
    ),
    (Meaning::OtlpSeverity, &[("severityNumber", None), ("resourceLogs.scopeLogs.logRecords.severityNumber", None)]),
    (Meaning::PythonLevel, &[("levelno", None)]),
    (Meaning::SerilogTemplate, &[("@mt", Some("@t")), ("@m", Some("@t"))]),
    (
        Meaning::Text,
        &[
            ("message", None),
            ("msg", None),
            ("body", None),
            ("@m", None),
            ("@message", None),
            ("RenderedMessage", None),
            ("@mt", None),
            ("MessageTemplate", None),
            ("short_message", None),
            ("_msg", None),
            ("body.stringValue", None),
            ("fields.message", None),
            ("record.message", None),
            ("jsonPayload.message", None),
            ("jsonPayload.msg", None),
            ("textPayload", None),
            ("m", Some("l")),
            ("event", None),
            ("log", None),
            ("resourceLogs.scopeLogs.logRecords.body.stringValue", None),
        ],
    ),
    (Meaning::AnyMessage, &[("message", None), ("msg", None), ("body", None)]),
];

pub struct Key {
    pub path: Cow<'static, str>,
    pub meaning: Meaning,
    /// The user has named it, so any value that can be read is taken.
    pub is_named: bool,
    beside: Option<&'static str>,
}

/// A field whose key is in the table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyMatch {
    /// The key's place in the table.
    pub key: u32,
    /// The field's place on the tape.
    pub place: u32,
}

/// What is known of one path, as [`fold`] spells it.
#[derive(Default)]
struct PathUse {
    keys: Vec<u32>,
    /// These keys need it beside them.
    needed_by: Vec<u32>,
    /// A longer path leads through it.
    leads_on: bool,
}

pub struct KeyTable {
    keys: Vec<Key>,
    paths: HashMap<Vec<u8>, PathUse>,
    usual: UsualKeys,
}

impl KeyTable {
    /// Each of `named` is the path of the field that has this meaning, and wins over all others.
    pub fn new(named: impl IntoIterator<Item = (Meaning, String)>) -> Self {
        let named =
            named.into_iter().map(|(meaning, path)| Key { path: path.into(), meaning, is_named: true, beside: None });
        let built_in = FURTHER.iter().flat_map(|&(meaning, keys)| {
            keys.iter().map(move |&(path, beside)| Key { path: path.into(), meaning, is_named: false, beside })
        });
        let keys: Vec<Key> = named.chain(built_in).collect();
        let mut paths = HashMap::<Vec<u8>, PathUse>::new();
        for (key, index) in keys.iter().zip(0..) {
            paths.entry(folded(&key.path)).or_default().keys.push(index);
            key.beside.iter().for_each(|beside| paths.entry(folded(beside)).or_default().needed_by.push(index));
            for (dot, _) in key.path.match_indices('.') {
                paths.entry(folded(&key.path[..dot])).or_default().leads_on = true;
            }
        }
        let unless_named = |role| match keys.iter().any(|key| key.is_named && key.meaning.role() == role) {
            true => &[][..],
            false => UsualKeys::ALL.of(role),
        };
        let [time, level, message] = [Role::Time, Role::Level, Role::Message].map(unless_named);
        Self { keys, paths, usual: UsualKeys { time, level, message } }
    }

    /// The keys to look for first. There are none for a role whose field the user has named.
    pub fn usual(&self) -> UsualKeys {
        self.usual
    }

    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// Whether an outermost field with this key may have `role`, or hold the field that has it.
    pub fn may_lead_to(&self, role: Role, key: &str) -> bool {
        let key = folded(key);
        // auditd's time is only a part of its message.
        let has_role = |known: &&Key| known.meaning.role() == role && known.meaning != Meaning::AuditTime;
        self.keys
            .iter()
            .filter(has_role)
            .map(|known| folded(&known.path))
            .any(|path| matches!(path.strip_prefix(&key[..]), Some([] | [b'.', ..])))
    }

    /// Whether [`Self::find`] has any use for an outermost field with this key. `path` is scratch memory.
    pub fn has(&self, key: &[u8], path: &mut Vec<u8>) -> bool {
        path.clear();
        path.extend(fold(key));
        self.paths.contains_key(&path[..])
    }

    /// Fills `matches` with the fields of `tape` whose keys are in the table, best first. `passed_over` has a bit for each
    /// outermost field among the first 64 that is known to be of no use.
    pub fn find(
        &self,
        text: &Buffer,
        tape: &[Field],
        passed_over: u64,
        path: &mut Vec<u8>,
        matches: &mut Vec<KeyMatch>,
    ) {
        let mut search = Search { table: self, text, tape, path, matches, has_neighbour: [0; _] };
        search.path.clear();
        search.matches.clear();
        search.object(tape, passed_over);
        let has_neighbour = search.has_neighbour;
        matches.retain(|found| {
            let key = found.key as usize;
            self.keys[key].beside.is_none() || has_neighbour[key / 64] >> (key % 64) & 1 == 1
        });
        matches.sort_unstable();
    }
}

struct Search<'a> {
    table: &'a KeyTable,
    text: &'a Buffer,
    tape: &'a [Field],
    /// The path to the object that is being searched, with a dot after it.
    path: &'a mut Vec<u8>,
    matches: &'a mut Vec<KeyMatch>,
    /// A bit for each key, which is set once the key that it needs beside it was seen.
    has_neighbour: [u64; 2],
}

impl Search<'_> {
    fn object(&mut self, fields: &[Field], passed_over: u64) {
        let start = self.path.len();
        for member in members(fields) {
            let place = self.tape.element_offset(member.field).unwrap_or_default() as u32;
            if passed_over.unbounded_shr(place) & 1 == 1 {
                continue;
            }
            self.path.truncate(start);
            self.path.extend(fold(self.text.at(member.field.key)));
            let Some(known) = self.table.paths.get(&self.path[..]) else { continue };
            self.matches.extend(known.keys.iter().map(|&key| KeyMatch { key, place }));
            known.needed_by.iter().for_each(|&key| self.has_neighbour[key as usize / 64] |= 1 << (key % 64));
            // An array of several objects has several times, and none of them is the record's.
            let inside = match (member.field.kind, member.inside) {
                (Kind::Array, [only, inside @ ..]) if only.descendants as usize == inside.len() => inside,
                (Kind::Object, inside) => inside,
                _ => &[],
            };
            if known.leads_on {
                self.path.push(b'.');
                self.object(inside, 0);
            }
        }
    }
}

/// A key in small letters, and without the underscores and dashes inside it.
fn fold(key: &[u8]) -> impl Iterator<Item = u8> {
    let (leading, rest) = key.split_at(key.iter().take_while(|&&byte| byte == b'_').count());
    leading.iter().chain(rest.iter().filter(|byte| !matches!(byte, b'_' | b'-'))).map(u8::to_ascii_lowercase)
}

fn folded(path: &str) -> Vec<u8> {
    let steps: Vec<Vec<u8>> = path.split('.').map(|step| fold(step.as_bytes()).collect()).collect();
    steps.join(&b'.')
}

#[test]
fn there_is_a_bit_for_every_key() {
    let named = [Meaning::Time, Meaning::LevelName, Meaning::AnyMessage].map(|meaning| (meaning, "x".into()));
    assert!(KeyTable::new(named).keys.len() <= 2 * 64);
}
