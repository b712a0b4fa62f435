//! The lines of a spool.
//!
//! Lines let the framing of files serve for spools, and let reading go on after any damage. Each has a checksum of the
//! rest, a time, flags, the sender and the text:
//!
//! ```text
//! 6ad2f1c0 18f4dad8a0b35115 02 203.0.113.5:40112 the text      version 2
//! 1badd105 18f4dad8a0b35115 2 the text                         version 1, with one digit of flags and no sender
//! ```
//!
//! The sender is an address or a dash. What it has said of itself follows, percent-encoded: `-,host=web1,service=sshd`.

use crate::base::identity::{Identity, Name};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::otlp::ObservedTimes;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use std::borrow::Cow;
use std::fmt::Write;
use std::net::SocketAddr;
use xxhash_rust::xxh3::xxh3_64;

const TIME_START: usize = 9;
const FLAGS_START: usize = TIME_START + 17;
/// The text of version 1 starts one byte earlier.
const SENDER_START: usize = FLAGS_START + 3;
/// Offsets in a chunk have 32 bits. Nothing longer is ever written.
pub(crate) const LONGEST: usize = 1 << 30;
const NO_SENDER: &str = "-";
const SEPARATORS: &AsciiSet = &CONTROLS.add(b' ').add(b',').add(b'%');

/// The text has `\n` for each newline and `\\` for each backslash.
const ESCAPED: u8 = 1;
/// Another sender's record comes before it, so it continues nothing.
const NEW_SENDER: u8 = 2;
const TRUNCATED: u8 = 4;
/// The text is the JSON that lograil made of an OTLP record.
const OTLP: u8 = 8;
/// The text is no record, but the cursor of a puller after the records before it.
const CURSOR: u8 = 16;
/// The text is an OTLP request in protobuf. Its bits are inverted, since its most common byte is that of a newline. The
/// number of its records comes first, in four hexadecimal digits.
const PROTOBUF: u8 = 32;
/// Each record of that request says when it was observed, so none has to be looked into.
const ALL_OBSERVED: u8 = 64;
const COUNT_DIGITS: usize = 4;

fn hex<const DIGITS: usize>(number: u64) -> [u8; DIGITS] {
    std::array::from_fn(|place| b"0123456789abcdef"[(number >> (4 * (DIGITS - 1 - place))) as usize & 0xF])
}

fn from_hex(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |number, &byte| number << 4 | u64::from((byte & 0xF) + 9 * (byte >> 6)))
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// Whether the end of a record is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    Cut,
}

/// Lines on their way into a spool.
pub(crate) struct SpoolLines {
    bytes: Buffer,
    records: u64,
    sender: Option<SocketAddr>,
    has_identity: bool,
    sender_text: String,
    /// The flag [`NEW_SENDER`], if the next record is to have it.
    sender_flag: u8,
    /// The time that a record has if its text gives none, in hexadecimal.
    time: [u8; 16],
}

impl Default for SpoolLines {
    fn default() -> Self {
        let (bytes, sender_text) = (Buffer::default(), NO_SENDER.to_owned());
        Self { bytes, records: 0, sender: None, has_identity: false, sender_text, sender_flag: 0, time: hex(0) }
    }
}

impl SpoolLines {
    /// The records that follow came from `sender` at the time `wall`.
    #[inline]
    pub(crate) fn begin(&mut self, sender: Option<SocketAddr>, wall: i64) {
        self.time = hex(wall as u64);
        if self.sender != sender || self.has_identity {
            self.sender = sender;
            self.identify(&Identity::default());
        }
    }

    /// The sender has said this of the records that follow, up to the next [`Self::begin`].
    pub(crate) fn identify(&mut self, identity: &Identity) {
        self.sender_flag = NEW_SENDER;
        self.sender_text.clear();
        let _ = match self.sender {
            Some(address) => write!(self.sender_text, "{address}"),
            None => self.sender_text.write_str(NO_SENDER),
        };
        self.has_identity = false;
        for (name, value) in identity.iter() {
            let _ = write!(self.sender_text, ",{}={}", name.key(), utf8_percent_encode(value, SEPARATORS));
            self.has_identity = true;
        }
    }

    /// The records that follow have this time if their text gives none.
    pub(crate) fn set_time(&mut self, time: i64) {
        self.time = hex(time as u64);
    }

    #[inline]
    pub(crate) fn push(&mut self, record: &[u8], extent: Extent) {
        let flags = std::mem::take(&mut self.sender_flag) | if extent == Extent::Cut { TRUNCATED } else { 0 };
        self.write(flags, record);
        self.records += 1;
    }

    /// Adds the JSON of an OTLP record, which has `time` if the JSON gives none.
    pub(crate) fn push_otlp(&mut self, json: &[u8], time: i64) {
        self.set_time(time);
        self.write(OTLP, json);
        self.records += 1;
    }

    /// Adds the OTLP request of this many records that `write` appends to `scratch`.
    pub(crate) fn push_protobuf(
        &mut self,
        records: u16,
        observed_times: ObservedTimes,
        scratch: &mut Buffer,
        write: impl FnOnce(&mut Buffer),
    ) {
        scratch.clear();
        scratch.extend(&hex::<COUNT_DIGITS>(records.into()));
        write(scratch);
        invert(&mut scratch[COUNT_DIGITS..]);
        self.write(PROTOBUF | if observed_times == ObservedTimes::InAll { ALL_OBSERVED } else { 0 }, scratch);
        self.records += u64::from(records);
    }

    pub(crate) fn push_cursor(&mut self, cursor: &[u8]) {
        self.write(CURSOR, cursor);
    }

    /// Moves the lines of `other` to the end of these.
    pub(crate) fn append(&mut self, other: &Self) {
        self.bytes.extend(&other.bytes);
        self.records += other.records;
    }

    /// Runs `write`, and takes back what it has added if it fails.
    pub(crate) fn all_or_none<E>(&mut self, write: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<u64, E> {
        let (len, records) = (self.bytes.len(), self.records);
        if let Err(error) = write(self) {
            self.bytes.truncate(len);
            self.records = records;
            return Err(error);
        }
        Ok(self.records - records)
    }

    /// Takes the lines out, and goes on in `spare` with the same sender.
    pub(crate) fn take(&mut self, mut spare: Buffer) -> Self {
        spare.clear();
        let bytes = std::mem::replace(&mut self.bytes, spare);
        Self { bytes, records: std::mem::take(&mut self.records), ..Self::default() }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn into_buffer(self) -> Buffer {
        self.bytes
    }

    pub(crate) fn records(&self) -> u64 {
        self.records
    }

    #[inline]
    fn write(&mut self, mut flags: u8, text: &[u8]) {
        let (start, out) = (self.bytes.len(), &mut self.bytes);
        out.extend(&[b' '; SENDER_START]);
        out.extend(self.sender_text.as_bytes());
        out.push(b' ');
        if memchr::memchr(b'\n', text).is_none() {
            out.extend(text);
        } else {
            flags |= ESCAPED;
            let mut plain_from = 0;
            for at in memchr::memchr2_iter(b'\n', b'\\', text) {
                out.extend(&text[plain_from..at]);
                out.extend(if text[at] == b'\n' { b"\\n" } else { b"\\\\" });
                plain_from = at + 1;
            }
            out.extend(&text[plain_from..]);
        }
        let line = &mut out[start..];
        line[TIME_START..][..16].copy_from_slice(&self.time);
        line[FLAGS_START..][..2].copy_from_slice(&hex::<2>(flags.into()));
        let checksum = hex::<8>(xxh3_64(&line[TIME_START..]));
        line[..8].copy_from_slice(&checksum);
        out.push(b'\n');
    }
}

/// A line that was read back.
pub(crate) struct Spooled {
    pub(crate) text: Span,
    /// [`read_sender`] reads it.
    pub(crate) sender: Span,
    pub(crate) time: i64,
    flags: u8,
}

impl Spooled {
    pub(crate) fn has_new_sender(&self) -> bool {
        self.flags & NEW_SENDER != 0
    }

    pub(crate) fn is_truncated(&self) -> bool {
        self.flags & TRUNCATED != 0
    }

    pub(crate) fn is_otlp(&self) -> bool {
        self.flags & OTLP != 0
    }

    pub(crate) fn is_cursor(&self) -> bool {
        self.flags & CURSOR != 0
    }

    pub(crate) fn is_protobuf(&self) -> bool {
        self.flags & PROTOBUF != 0
    }

    pub(crate) fn observed_times(&self) -> ObservedTimes {
        if self.flags & ALL_OBSERVED == 0 { ObservedTimes::NotInAll } else { ObservedTimes::InAll }
    }

    /// Restores the request of such a line where it lies, and tells how many records it has.
    pub(crate) fn take_request(self, text: &mut Buffer) -> (Span, usize) {
        let (count, request) = text[self.text.range()].split_at_mut(COUNT_DIGITS.min(self.text.len()));
        invert(request);
        (self.text.part(count.len()..self.text.len()), from_hex(count) as usize)
    }
}

/// Reads a line of either version, which is without its newline. `None` if it is damaged. It may change `text`, or append to it.
#[inline]
pub(crate) fn read(text: &mut Buffer, line: Span) -> Option<Spooled> {
    let bytes = text.at(line);
    let head: &[u8; FLAGS_START + 2] = bytes.first_chunk()?;
    if head[..8] != hex::<8>(xxh3_64(&bytes[TIME_START..])) {
        return None;
    }
    let time = from_hex(&head[TIME_START..][..16]) as i64;
    let (flags, sender, text_start) = match [head[FLAGS_START], head[FLAGS_START + 1]] {
        [only, b' '] => (from_hex(&[only]) as u8, Span::default(), head.len()),
        [high, low] => {
            let sender_end = SENDER_START + memchr::memchr(b' ', bytes.get(SENDER_START..)?)?;
            (from_hex(&[high, low]) as u8, line.part(SENDER_START..sender_end), sender_end + 1)
        }
    };
    let body = line.part(text_start..line.len());
    let body = match (flags & ESCAPED, flags & PROTOBUF) {
        (0, _) => body,
        // Filters search and validate a chunk's lines as one text, and take it that no record there has a newline.
        (_, 0) => {
            let start = text.len();
            text.extend_within(body.range());
            unescape(text, Span::new(start, text.len()))
        }
        _ => unescape(text, body),
    };
    Some(Spooled { text: body, sender, time, flags })
}

/// How many records a damaged line had, as far as its head still tells.
#[cold]
pub(crate) fn records_of_damaged(line: &[u8]) -> u64 {
    let number = |digits: &[u8]| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let mut words = line.split(|&byte| byte == b' ');
    let is_protobuf = words.nth(2).and_then(number).is_some_and(|flags| flags & u64::from(PROTOBUF) != 0);
    words.nth(1).and_then(|text| number(text.get(..COUNT_DIGITS)?)).filter(|_| is_protobuf).unwrap_or(1)
}

/// The address and the identity of a line's sender.
pub(crate) fn read_sender(sender: &[u8]) -> (Option<SocketAddr>, Identity) {
    let (mut parts, mut identity) = (sender.split(|&byte| byte == b','), Identity::default());
    let address = parts.next().and_then(|address| str::from_utf8(address).ok()?.parse().ok());
    for part in parts {
        if let Some(equals) = memchr::memchr(b'=', part)
            && let Some(name) = Name::of_key(&part[..equals])
        {
            identity.set(name, &Cow::from(percent_decode(&part[equals + 1..])));
        }
    }
    (address, identity)
}

/// The last whole cursor among some lines.
pub(crate) fn last_cursor(lines: &[u8]) -> Option<Vec<u8>> {
    let mut text = Buffer::default();
    lines[..memchr::memrchr(b'\n', lines)?].rsplit(|&byte| byte == b'\n').find_map(|line| {
        text.clear();
        let line = text.append(line);
        read(&mut text, line).filter(Spooled::is_cursor).map(|cursor| text.at(cursor.text).to_vec())
    })
}

/// Works in place, and gives the shorter text.
fn unescape(text: &mut Buffer, escaped: Span) -> Span {
    let (bytes, mut read, mut written) = (&mut text[escaped.range()], 0, 0);
    while let Some(len) = memchr::memchr(b'\\', &bytes[read..])
        && let Some(&letter) = bytes.get(read + len + 1)
    {
        bytes.copy_within(read..read + len, written);
        bytes[written + len] = if letter == b'n' { b'\n' } else { b'\\' };
        (read, written) = (read + len + 2, written + len + 1);
    }
    bytes.copy_within(read.., written);
    escaped.part(0..escaped.len() - (read - written))
}

#[test]
fn any_text_comes_back_with_its_sender_and_any_flipped_bit_is_noticed() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let text: Vec<u8> = (0..random.usize(..40)).map(|_| b"\\\nn\r\0a \xFF"[random.usize(..8)]).collect();
        let sender = ["-", "10.0.0.1:514", "[fe80::1%2]:1"][random.usize(..3)];
        let (time, extent) = (random.i64(..), [Extent::Whole, Extent::Cut][random.usize(..2)]);
        let mut lines = SpoolLines::default();
        lines.begin(sender.parse().ok(), time);
        lines.push_cursor(&text);
        let start = lines.bytes().len();
        lines.push(&text, extent);
        assert_eq!(last_cursor(lines.bytes()).as_ref(), Some(&text));

        let mut buffer = lines.into_buffer();
        let line = Span::new(start, buffer.len() - 1);
        assert!(!buffer.at(line).contains(&b'\n'));
        let mut damaged = Buffer::from(&buffer[..]);
        let found = read(&mut buffer, line).unwrap();
        assert_eq!((buffer.at(found.text), buffer.at(found.sender)), (&text[..], sender.as_bytes()));
        assert_eq!((found.time, found.is_truncated()), (time, extent == Extent::Cut));
        // The space after the checksum means nothing.
        let place = random.usize(..line.len());
        damaged[start + place] ^= 1 << random.u8(..8);
        assert!(read(&mut damaged, line).is_none() || place == TIME_START - 1);
    }
}
