//! An entry as a record: the JSON that `journalctl -o json` writes, with text in the place of arrays of bytes.

use super::file::{Entry, JournalFile};
use crate::base::identity::{Identity, Name};
use crate::config::{Envelope, PulledRecords};
use globset::{Glob, GlobSet};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use std::fmt::Write;
use std::io;
use std::sync::Arc;

/// The fields by which `journalctl --unit` finds a unit's own entries, and what systemd and others say about it.
const UNIT_KEYS: [&[u8]; 5] =
    [b"_SYSTEMD_UNIT", b"_SYSTEMD_USER_UNIT", b"UNIT", b"OBJECT_SYSTEMD_UNIT", b"COREDUMP_UNIT"];
const UNIT_SUFFIXES: [&str; 11] =
    ["service", "socket", "device", "mount", "automount", "swap", "target", "path", "timer", "slice", "scope"];

const SHORT_FIELD: usize = 4 << 10;

pub(super) struct EntryWriter {
    /// With none, every entry is wanted.
    units: Option<GlobSet>,
    max_record: usize,
    json: Buffer,
    /// That of the last entry, which the next often shares.
    identity: Arc<Identity>,
}

impl EntryWriter {
    pub(super) fn new(units: &[String], max_record: usize) -> Result<Self, globset::Error> {
        let glob = |unit: &String| match unit.ends_with('*')
            || unit.rsplit_once('.').is_some_and(|(_, suffix)| UNIT_SUFFIXES.contains(&suffix))
        {
            true => Glob::new(unit),
            false => Glob::new(&format!("{unit}.service")),
        };
        let globs = units.iter().map(glob).collect::<Result<Vec<_>, _>>()?;
        let units = (!globs.is_empty()).then(|| GlobSet::new(globs)).transpose()?;
        Ok(Self { units, max_record, json: Buffer::default(), identity: Arc::default() })
    }

    /// Adds the entry to `records`, unless it is another unit's.
    pub(super) fn write(
        &mut self,
        file: &mut JournalFile,
        entry: &Entry,
        records: &mut PulledRecords,
    ) -> io::Result<()> {
        let (mut fields, mut room) = (Vec::with_capacity(entry.fields.len()), self.max_record);
        for &offset in &entry.fields {
            // A core dump must not crowd out the short fields, which say whose it is.
            let field = file.field(offset, room.max(SHORT_FIELD))?;
            room = room.saturating_sub(field.len());
            fields.push(field);
        }
        let mut pairs: Vec<(&[u8], &[u8])> = (fields.iter())
            .filter_map(|field| memchr::memchr(b'=', field).map(|equals| (&field[..equals], &field[equals + 1..])))
            .collect();
        let value = |key: &[u8]| pairs.iter().find(|(found, _)| *found == key).map(|(_, value)| *value);
        let is_wanted = |units: &GlobSet| {
            UNIT_KEYS.into_iter().filter_map(value).any(|unit| units.is_match(&*String::from_utf8_lossy(unit)))
        };
        if !self.units.as_ref().is_none_or(is_wanted) {
            return Ok(());
        }
        let mut identity = Identity::default();
        identity.set(Name::Host, value(b"_HOSTNAME").unwrap_or_default());
        identity.set(Name::Service, value(b"SYSLOG_IDENTIFIER").or_else(|| value(b"_COMM")).unwrap_or_default());
        if *self.identity != identity {
            self.identity = Arc::new(identity);
        }
        // Long values come last, where a cut takes only them.
        pairs.sort_by_key(|&(key, value)| (value.len() > SHORT_FIELD, key));
        self.json.clear();
        let _ = write!(self.json, r#"{{"__REALTIME_TIMESTAMP":"{}""#, entry.time);
        for repeats in pairs.chunk_by(|one, other| one.0 == other.0) {
            self.json.push(b',');
            write::string(&mut self.json, String::from_utf8_lossy(repeats[0].0).as_bytes());
            self.json.extend(if repeats.len() > 1 { b":[" } else { b":" });
            for (index, (_, value)) in repeats.iter().enumerate() {
                self.json.extend(if index > 0 { b"," } else { b"" });
                write::string(&mut self.json, String::from_utf8_lossy(value).as_bytes());
            }
            self.json.extend(if repeats.len() > 1 { b"]" } else { b"" });
        }
        self.json.push(b'}');
        let time = i64::try_from(entry.time).ok().and_then(|microseconds| microseconds.checked_mul(1000));
        records.push_in(Envelope { sender: None, identity: Some(self.identity.clone()), time }, &self.json);
        Ok(())
    }
}
