//! Rendered records that wait until there are enough of them to compress well.

use super::staging::{self, Staging};
use lograil_kernel::buffer::Buffer;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

/// Its last bytes are in memory. Those before them are in a file, if memory ran short.
#[derive(Default)]
pub(super) struct Pile {
    spilled: Option<(PathBuf, usize)>,
    in_memory: Buffer,
}

impl Pile {
    pub(super) fn len(&self) -> usize {
        self.in_memory.len() + self.spilled.as_ref().map_or(0, |(_, len)| *len)
    }

    pub(super) fn memory(&self) -> usize {
        self.in_memory.len()
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.in_memory.extend(bytes);
    }

    /// Frees its memory. No other pile has this `number`.
    pub(super) fn spill(&mut self, number: u64, staging: &Staging) -> io::Result<()> {
        let (path, len) = match &mut self.spilled {
            None => self.spilled.insert((staging.path(&format!("{number}.pile"))?, 0)),
            Some(spilled) => spilled,
        };
        staging::append(path, *len as u64, &self.in_memory)?;
        *len += std::mem::take(&mut self.in_memory).len();
        Ok(())
    }

    pub(super) fn take(&mut self) -> io::Result<Buffer> {
        let Some((path, len)) = self.spilled.take() else { return Ok(std::mem::take(&mut self.in_memory)) };
        let mut all = Buffer::default();
        File::open(&path)?.read_exact(&mut all.spare(len + self.in_memory.len())[..len])?;
        all.advance(len);
        all.extend(&std::mem::take(&mut self.in_memory));
        fs::remove_file(path).map(|()| all)
    }
}
