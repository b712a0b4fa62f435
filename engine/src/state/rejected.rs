//! Records that an output refused for good, as JSON lines.

use crate::base::counters::Counters;
use crate::base::notice::{Notice, Notifier};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Version 1 had no `protocol`, `action` or `key`.
const VERSION: u32 = 2;

pub(crate) struct KeptRecord {
    pub(crate) reason: String,
    /// The key of the request that it was in.
    pub(crate) key: Vec<String>,
    pub(crate) request: KeptRequest,
}

/// A record in the form that its kind of output keeps it in.
pub(crate) struct KeptRequest {
    /// Its kind's name for the form of `record`, which stays the same in every release. Version 1 did not store it.
    pub(crate) form: Option<String>,
    /// The line before a document in a bulk request, with its index and id.
    pub(crate) action: Option<String>,
    /// The record as JSON. It stays text, because parsing would round its numbers.
    pub(crate) record: String,
}

impl KeptRequest {
    pub(crate) fn new(form: &str, record: String) -> Self {
        Self { form: Some(form.to_owned()), action: None, record }
    }

    pub(crate) fn may_be(&self, form: &str) -> bool {
        self.form.as_ref().is_none_or(|kept| kept == form)
    }
}

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    version: u32,
    rejected_at: String,
    output: String,
    reason: String,
    protocol: Option<String>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    action: Option<&'a RawValue>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    key: Vec<String>,
    #[serde(borrow)]
    record: &'a RawValue,
}

/// The output that a stored line is for, and its record. `None` if the line is torn, or of a later version.
pub(crate) fn parse(line: &[u8]) -> Option<(String, KeptRecord)> {
    let Line { version, output, reason, protocol, action, key, record, .. } = serde_json::from_slice(line).ok()?;
    let action = action.map(|action| action.get().to_owned());
    let request = KeptRequest { form: protocol, action, record: record.get().to_owned() };
    (version <= VERSION).then_some((output, KeptRecord { reason, key, request }))
}

/// The two files of a state directory, the older first.
pub(crate) fn paths(directory: &Path) -> [PathBuf; 2] {
    [directory.join("rejected.jsonl.1"), directory.join("rejected.jsonl")]
}

/// The lines of one of the files, without their newlines. A file that is not there has none.
pub(crate) fn lines(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        file => Some(file?),
    };
    Ok(file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n')))
}

/// Takes the lines whose numbers, counted from 0, are among `numbers` out of one of the files, in one step.
/// `numbers` is sorted.
pub(crate) fn remove_lines(path: &Path, numbers: &[usize]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
    let (mut rest, mut is_empty) = (io::BufWriter::new(tempfile::NamedTempFile::new_in(directory)?), true);
    for (_, line) in lines(path)?.enumerate().filter(|(number, _)| numbers.binary_search(number).is_err()) {
        rest.write_all(&line?)?;
        rest.write_all(b"\n")?;
        is_empty = false;
    }
    if is_empty {
        fs::remove_file(path)?;
    } else {
        let rest = rest.into_inner()?;
        rest.as_file().sync_data()?;
        rest.persist(path)?;
    }
    File::open(directory)?.sync_all()
}

pub(crate) struct RejectedStore {
    pub(crate) path: PathBuf,
    older_path: PathBuf,
    /// Two files share the cap, so that the oldest records can be dropped by replacing one.
    max_file_bytes: u64,
    /// The counters of each output, for the records that the cap drops.
    counters: BTreeMap<String, Arc<Counters>>,
    notifier: Notifier,
}

impl RejectedStore {
    pub(crate) fn new(
        directory: &Path,
        max_bytes: u64,
        counters: BTreeMap<String, Arc<Counters>>,
        notifier: Notifier,
    ) -> Self {
        let [older_path, path] = paths(directory);
        Self { path, older_path, max_file_bytes: max_bytes / 2, counters, notifier }
    }

    /// Returns once the records are on disk.
    pub(crate) fn keep(&mut self, output: &str, records: &[KeptRecord]) -> io::Result<()> {
        let (mut file, mut size) = self.open()?;
        let (mut lines, now) = (Vec::new(), jiff::Timestamp::now().to_string());
        for kept in records {
            let mut line = serde_json::to_vec(&Line {
                version: VERSION,
                rejected_at: now.clone(),
                output: output.to_owned(),
                reason: kept.reason.clone(),
                protocol: kept.request.form.clone(),
                action: kept.request.action.as_deref().map(serde_json::from_str).transpose()?,
                key: kept.key.clone(),
                record: serde_json::from_str(&kept.request.record)?,
            })?;
            line.push(b'\n');
            if size > 0 && size + line.len() as u64 > self.max_file_bytes {
                self.append(&mut file, &std::mem::take(&mut lines))?;
                self.rotate()?;
                (file, size) = self.open()?;
            }
            size += line.len() as u64;
            lines.extend(line);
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

    /// Drops the older file. Its records can no longer be replayed, so they are lost.
    fn rotate(&mut self) -> io::Result<()> {
        let mut evicted = BTreeMap::<String, u64>::new();
        for line in lines(&self.older_path)? {
            parse(&line?).into_iter().for_each(|(output, _)| *evicted.entry(output).or_default() += 1);
        }
        fs::rename(&self.path, &self.older_path)?;
        for (output, records) in evicted {
            self.counters.get(&output).into_iter().for_each(|counters| counters.lost.add(records));
            self.notifier.tell(Notice::RejectedOverflow { path: self.path.clone(), output, records });
        }
        Ok(())
    }
}
