//! A state directory whose writes fail, tear and rot.

use super::trace;
use crate::state::store::Disk;
use fastrand::Rng;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;

#[derive(Default)]
struct Contents {
    files: BTreeMap<String, Vec<u8>>,
    operations_left: Option<u32>,
}

#[derive(Clone, Default)]
pub(super) struct SimulatedDisk(Rc<RefCell<Contents>>);

impl SimulatedDisk {
    pub(super) fn fail_after(&self, operations: u32) {
        self.0.borrow_mut().operations_left = Some(operations);
    }

    pub(super) fn heal(&self) {
        self.0.borrow_mut().operations_left = None;
    }

    /// Sometimes zeroes, halves or empties a file.
    pub(super) fn damage(&self, random: &mut Rng) {
        for (name, bytes) in &mut self.0.borrow_mut().files {
            match random.u8(..16) {
                0 => bytes.fill(0),
                1 => bytes.truncate(bytes.len() / 2),
                2 => bytes.clear(),
                _ => continue,
            }
            trace(format_args!("damage {name}"));
        }
    }

    fn operate(&self, operation: impl FnOnce(&mut BTreeMap<String, Vec<u8>>)) -> io::Result<()> {
        let contents = &mut *self.0.borrow_mut();
        if let Some(left) = &mut contents.operations_left {
            *left = left.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        }
        operation(&mut contents.files);
        Ok(())
    }
}

impl Disk for SimulatedDisk {
    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.0.borrow().files.get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn write_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.0.borrow_mut().files.insert(name.to_owned(), bytes[..bytes.len() / 2].to_vec());
        self.operate(|files| drop(files.insert(name.to_owned(), bytes.to_vec())))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.operate(|files| {
            let bytes = files.remove(from).unwrap();
            files.insert(to.to_owned(), bytes);
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.operate(|_| {})
    }

    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }
}
