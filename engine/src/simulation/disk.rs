//! A state directory whose writes fail, tear and rot.

use super::trace;
use crate::base::error::Error;
use crate::base::sync::lock;
use crate::state::disk::{Disk, DiskLock};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    /// Writes fail, but what they began can be undone, and files can be removed.
    Full,
    /// Nothing more reaches the disk, and a write stays half done.
    Crash,
}

#[derive(Default)]
struct Contents {
    files: Files,
    /// The fault to come, and how many operations succeed before it.
    fault: Option<(Fault, u32)>,
}

#[derive(Clone, Default)]
pub(super) struct SimulatedDisk(Arc<Mutex<Contents>>);

impl SimulatedDisk {
    pub(super) fn fail_after(&self, operations: u32, fault: Fault) {
        lock(&self.0).fault = Some((fault, operations));
    }

    pub(super) fn heal(&self) {
        lock(&self.0).fault = None;
    }

    /// Sometimes zeroes, halves or empties a checkpoint.
    pub(super) fn damage(&self, random: &mut Rng) {
        for (name, bytes) in lock(&self.0).files.iter_mut().filter(|(name, _)| name.starts_with("checkpoint")) {
            match random.u8(..16) {
                0 => bytes.fill(0),
                1 => bytes.truncate(bytes.len() / 2),
                2 => bytes.clear(),
                _ => continue,
            }
            trace(format_args!("damage {name}"));
        }
    }

    fn has_crashed(&self) -> bool {
        lock(&self.0).fault == Some((Fault::Crash, 0))
    }

    fn operate(&self, operation: impl FnOnce(&mut Files)) -> io::Result<()> {
        let contents = &mut *lock(&self.0);
        if let Some((_, left)) = &mut contents.fault {
            *left = left.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        }
        operation(&mut contents.files);
        Ok(())
    }
}

impl Disk for SimulatedDisk {
    fn lock(&self) -> Result<DiskLock, Error> {
        Ok(Box::new(()))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>> {
        let entry = |(path, bytes): (&String, &Vec<u8>)| {
            let below = path.strip_prefix(directory)?.strip_prefix('/')?;
            Some(below.split_once('/').map_or((below.to_owned(), bytes.len() as u64), |(name, _)| (name.to_owned(), 0)))
        };
        Ok(lock(&self.0).files.iter().filter_map(entry).collect::<BTreeSet<_>>().into_iter().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        lock(&self.0).files.get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn read_at(&self, name: &str, into: &mut [u8], offset: u64) -> io::Result<usize> {
        io::Read::read(&mut self.read(name)?.get(offset as usize..).unwrap_or_default(), into)
    }

    fn create(&self, name: &str) -> io::Result<()> {
        self.operate(|files| assert!(files.insert(name.to_owned(), Vec::new()).is_none(), "{name} is made twice"))
    }

    fn write_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        lock(&self.0).files.insert(name.to_owned(), bytes[..bytes.len() / 2].to_vec());
        self.operate(|files| drop(files.insert(name.to_owned(), bytes.to_vec())))
    }

    fn overwrite_start_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.operate(|files| files.get_mut(name).unwrap()[..bytes.len()].copy_from_slice(bytes))
    }

    fn append_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        if self.has_crashed()
            && let Some(file) = lock(&self.0).files.get_mut(name)
        {
            file.extend(&bytes[..bytes.len() / 2]);
        }
        self.operate(|files| files.get_mut(name).unwrap().extend(bytes))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.operate(|files| {
            let bytes = files.remove(from).unwrap();
            files.insert(to.to_owned(), bytes);
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        if !self.has_crashed() {
            trace(format_args!("remove {name}"));
            lock(&self.0).files.remove(name);
        }
        Ok(())
    }

    fn sync_directory(&self, _: &str) -> io::Result<()> {
        self.operate(|_| {})
    }

    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }
}
