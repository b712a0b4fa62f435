//! How far a journal has been read.
//!
//! It is a count of entries for each file, which a file keeps through a rotation since it is known by its id. A time or
//! one sequence number could pass over entries: clocks are set back, and journald writes to several files in turn.

use super::file::FileId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    version: u32,
    /// How many entries have been read of each file.
    pub(super) files: BTreeMap<String, u64>,
    /// The highest number that has been read of each series. Entries that were removed unread leave a gap after it.
    pub(super) series: BTreeMap<String, u64>,
}

/// Half of a random id is enough to tell it from the others, and a cursor is stored with every write.
pub(super) fn key_of(id: &FileId) -> String {
    id[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Cursor {
    pub(super) fn read(stored: &[u8]) -> io::Result<Self> {
        let cursor = serde_json::from_slice::<Self>(stored).ok().filter(|cursor| cursor.version <= VERSION);
        cursor.ok_or_else(|| io::Error::other("its cursor was stored by a later version of lograil"))
    }

    pub(super) fn write(&mut self) -> Vec<u8> {
        self.version = VERSION;
        serde_json::to_vec(self).expect("maps of strings are JSON")
    }
}
