//! Records that an output refused for good, as JSON lines.

use crate::notice::{Notice, Notifier};
use serde_json::json;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;

pub(crate) struct RejectedStore {
    pub(crate) path: PathBuf,
    older_path: PathBuf,
    /// Two files share the cap, so that the oldest records can be dropped by replacing one.
    max_file_bytes: u64,
    notifier: Notifier,
    reported_overflow: bool,
}

impl RejectedStore {
    pub(crate) fn new(directory: &Path, max_bytes: u64, notifier: Notifier) -> Self {
        let (path, older_path) = (directory.join("rejected.jsonl"), directory.join("rejected.jsonl.1"));
        Self { path, older_path, max_file_bytes: max_bytes / 2, notifier, reported_overflow: false }
    }

    /// Takes each record as JSON, with its reason. Returns once they are on disk.
    pub(crate) fn keep<'a>(
        &mut self,
        output: &str,
        records: impl Iterator<Item = (String, &'a String)>,
    ) -> io::Result<()> {
        let (mut file, mut size) = self.open()?;
        let (mut lines, now) = (Vec::new(), jiff::Timestamp::now().to_string());
        for (record, reason) in records {
            let mut line =
                json!({ "version": VERSION, "rejected_at": now, "output": output, "reason": reason }).to_string();
            // Parsing the record to put it in would round its numbers.
            line.pop();
            line += &format!(",\"record\":{record}}}\n");
            if size > 0 && size + line.len() as u64 > self.max_file_bytes {
                self.append(&mut file, &std::mem::take(&mut lines))?;
                self.rotate()?;
                (file, size) = self.open()?;
            }
            size += line.len() as u64;
            lines.extend_from_slice(line.as_bytes());
        }
        self.append(&mut file, &lines)
    }

    fn open(&self) -> io::Result<(File, u64)> {
        let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(&self.path)?;
        let (size, mut last) = (file.metadata()?.len(), [b'\n']);
        // A crash or a full disk may have left half a line.
        if file.read_at(&mut last, size.saturating_sub(1))? == 1 && last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        Ok((file, size))
    }

    fn append(&self, file: &mut File, lines: &[u8]) -> io::Result<()> {
        file.write_all(lines)?;
        file.sync_data()?;
        self.path.parent().map_or(Ok(()), |directory| File::open(directory)?.sync_all())
    }

    fn rotate(&mut self) -> io::Result<()> {
        if self.older_path.exists() && !std::mem::replace(&mut self.reported_overflow, true) {
            self.notifier.tell(Notice::RejectedOverflow { path: self.path.clone() });
        }
        fs::rename(&self.path, &self.older_path)
    }
}
