//! One file of systemd's journal, as <https://systemd.io/JOURNAL_FILE_FORMAT> has it. All numbers are little-endian.
//!
//! A chain of arrays lists the entries in the order in which they were written, and an entry lists its `KEY=value` objects.
//! journald counts an entry in the header only once it is whole, so that count bounds what is read of a live file. The
//! file is never mapped, and no offset or size in it is trusted.

use crate::base::compression::zstd;
use crate::base::fs::LogFile;
use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;

const SIGNATURE: &[u8] = b"LPKSHHRH";
const HEADER_LEN: usize = 208;
const COMPACT: u32 = 16;
/// Three kinds of compression, keyed hashes, and compact offsets.
const KNOWN_FLAGS: u32 = 31;
const ONLINE: u8 = 1;
const ARCHIVED: u8 = 2;

const DATA: u8 = 1;
const ENTRY: u8 = 3;
const ENTRY_ARRAY: u8 = 6;
/// Where the items of an array, and of an entry, start.
const ARRAY_ITEMS: u64 = 24;
const ENTRY_ITEMS: usize = 64;
/// Most objects are shorter, so one read gets them whole.
const FIRST_READ: usize = 512;
/// journald takes at most 1,024 fields in an entry.
const LARGEST_ENTRY: usize = 1 << 20;
/// Most fields repeat from entry to entry, so this many short ones are kept.
const CACHED_FIELDS: usize = 2048;

pub(super) type FileId = [u8; 16];

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) id: FileId,
    /// The files that one journald has written have the same, and number their entries in one series.
    pub(super) series: [u8; 16],
    pub(super) first_number: u64,
    pub(super) last_number: u64,
    pub(super) entries: u64,
    /// journald may be writing to it right now.
    pub(super) is_online: bool,
    /// It will never grow again.
    pub(super) is_archived: bool,
    is_compact: bool,
    first_array: u64,
}

pub(super) struct Entry {
    pub(super) number: u64,
    /// It is in microseconds since the Unix epoch.
    pub(super) time: u64,
    /// The offsets of its fields.
    pub(super) fields: Vec<u64>,
}

/// One of the arrays that list the entries.
#[derive(Clone, Copy)]
struct EntryArray {
    offset: u64,
    /// The index of its first entry among all of the file's, and how many it has room for.
    first: u64,
    len: u64,
}

pub(super) struct JournalFile {
    file: Arc<dyn LogFile>,
    pub(super) header: Header,
    /// The one that was last used.
    array: Option<EntryArray>,
    fields: HashMap<u64, Arc<[u8]>>,
}

fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn number(bytes: &[u8], at: usize, len: usize) -> u64 {
    bytes[at..at + len].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn read<const LEN: usize>(file: &dyn LogFile, offset: u64) -> io::Result<[u8; LEN]> {
    let mut bytes = [0; LEN];
    let is_whole = offset < 1 << 62 && file.fill_at(&mut bytes, offset)? == LEN;
    if is_whole { Ok(bytes) } else { Err(damaged("it is cut short")) }
}

impl Header {
    fn read(file: &dyn LogFile) -> io::Result<Self> {
        let bytes: [u8; HEADER_LEN] = read(file, 0)?;
        let (flags, id) = (number(&bytes, 12, 4) as u32, |at: usize| std::array::from_fn(|index| bytes[at + index]));
        if !bytes.starts_with(SIGNATURE) {
            return Err(damaged("it is no journal file"));
        }
        if flags & !KNOWN_FLAGS != 0 {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "it has a newer form than lograil knows"));
        }
        Ok(Self {
            id: id(24),
            series: id(72),
            entries: number(&bytes, 152, 8),
            last_number: number(&bytes, 160, 8),
            first_number: number(&bytes, 168, 8),
            first_array: number(&bytes, 176, 8),
            is_online: bytes[16] == ONLINE,
            is_archived: bytes[16] == ARCHIVED,
            is_compact: flags & COMPACT != 0,
        })
    }

    /// The size of an offset in an array.
    fn offset_len(&self) -> u64 {
        if self.is_compact { 4 } else { 8 }
    }
}

impl JournalFile {
    pub(super) fn open(file: Arc<dyn LogFile>) -> io::Result<Self> {
        Ok(Self { header: Header::read(&*file)?, file, array: None, fields: HashMap::new() })
    }

    /// Learns of the entries that have been added.
    pub(super) fn refresh(&mut self) -> io::Result<()> {
        Header::read(&*self.file).map(|header| self.header = header)
    }

    /// Gives `None` if the entry has been counted and is not yet listed. `index` is less than the header's count.
    pub(super) fn entry(&mut self, index: u64) -> io::Result<Option<Entry>> {
        let (array, offset_len) = (self.array_of(index)?, self.header.offset_len());
        let place = array.offset + ARRAY_ITEMS + (index - array.first) * offset_len;
        // What lies past the end of the file reads as not listed.
        let mut item = [0; 8];
        self.file.fill_at(&mut item[..offset_len as usize], place)?;
        let offset = u64::from_le_bytes(item);
        if offset == 0 {
            return Ok(None);
        }
        let entry = self.object(offset, ENTRY, ENTRY_ITEMS, LARGEST_ENTRY)?;
        // An item that is not compact has a hash after its offset.
        let items = entry[ENTRY_ITEMS..].chunks_exact(if self.header.is_compact { 4 } else { 16 });
        let fields = items.map(|item| number(item, 0, offset_len as usize)).collect();
        Ok(Some(Entry { number: number(&entry, 16, 8), time: number(&entry, 24, 8), fields }))
    }

    /// The error is `UnexpectedEof` if no array has it, and then none has any later entry.
    fn array_of(&mut self, index: u64) -> io::Result<EntryArray> {
        let mut known = self.array.filter(|array| array.first <= index);
        loop {
            let (offset, first) = match known {
                Some(array) if index - array.first < array.len => return Ok(*self.array.insert(array)),
                Some(array) => {
                    (read(&*self.file, array.offset + 16).map_or(0, u64::from_le_bytes), array.first + array.len)
                }
                None => (self.header.first_array, 0),
            };
            // Objects are only appended, so a chain that goes back is a loop.
            let goes_on = offset > known.map_or(0, |array| array.offset);
            let head =
                goes_on.then(|| read::<16>(&*self.file, offset).ok()).flatten().filter(|head| head[0] == ENTRY_ARRAY);
            let head =
                head.ok_or_else(|| io::Error::new(io::ErrorKind::UnexpectedEof, "its list of entries breaks off"))?;
            let len = (number(&head, 8, 8) as u32 as u64).saturating_sub(ARRAY_ITEMS) / self.header.offset_len();
            known = Some(EntryArray { offset, first, len });
        }
    }

    /// Reads an object of this kind that has at least `shortest` bytes, up to `longest` of them.
    fn object(&self, offset: u64, kind: u8, shortest: usize, longest: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; FIRST_READ];
        let read = if offset < 1 << 62 { self.file.fill_at(&mut bytes, offset)? } else { 0 };
        let len = number(&bytes, 8, 8).min(longest as u64) as usize;
        if bytes[0] != kind || len < shortest {
            return Err(damaged("an object is not what it should be"));
        }
        bytes.resize(len, 0);
        if len > read && self.file.fill_at(&mut bytes[read..], offset + read as u64)? < len - read {
            return Err(damaged("it is cut short"));
        }
        Ok(bytes)
    }

    /// The `KEY=value` at `offset`. Past `longest` bytes it is cut.
    pub(super) fn field(&mut self, offset: u64, longest: usize) -> io::Result<Arc<[u8]>> {
        if let Some(field) = self.fields.get(&offset) {
            return Ok(field.clone());
        }
        let start = if self.header.is_compact { 72 } else { 64 };
        let object = self.object(offset, DATA, start, start + longest)?;
        let field: Arc<[u8]> = decompress(object[1], &object[start..], longest)?.into();
        if self.fields.len() == CACHED_FIELDS {
            self.fields.clear();
        }
        self.fields.extend((field.len() < FIRST_READ / 2).then(|| (offset, field.clone())));
        Ok(field)
    }

    /// Frees what it keeps only to read faster.
    pub(super) fn rest(&mut self) {
        self.fields = HashMap::new();
    }
}

/// `flags` are those of the object.
fn decompress(flags: u8, payload: &[u8], longest: usize) -> io::Result<Vec<u8>> {
    const MAX_XZ_MEMORY_KIB: u32 = 128 << 10;
    /// LZ4 makes nothing more than this many times smaller.
    const LZ4_RATIO: u64 = 255;
    let decoder: Box<dyn Read> = match flags & 7 {
        0 => Box::new(payload),
        1 => Box::new(lzma_rust2::XzReader::new_mem_limit(payload, false, MAX_XZ_MEMORY_KIB)),
        2 => {
            let (len, block) = payload.split_at_checked(8).ok_or_else(|| damaged("it is cut short"))?;
            let len = number(len, 0, 8).min(LZ4_RATIO * block.len() as u64).min(16 * longest as u64);
            let plain = lz4_flex::block::decompress(block, len as usize).map_err(|_| damaged("a field is not LZ4"))?;
            Box::new(io::Cursor::new(plain))
        }
        _ => Box::new(zstd::frame_decoder(payload)?),
    };
    let mut plain = Vec::new();
    match decoder.take(longest as u64).read_to_end(&mut plain) {
        // A payload that was itself cut gives all that it can.
        Err(_) if payload.len() < longest => Err(damaged("a field can't be decompressed")),
        _ => Ok(plain),
    }
}
