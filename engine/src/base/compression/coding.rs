//! Compressed and UTF-16 input. Offsets in such a file count the bytes of its text as UTF-8.

use super::archives;
use crate::base::fs::LogFile;
use crate::base::sync::lock;
use encoding_rs::Encoding;
use std::io::{self, Read};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// What stands between a file's bytes and its text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Coding {
    pub(crate) signature: Signature,
    /// The user has said that text with no byte order mark is UTF-16 in this order.
    pub(crate) unmarked: Option<ByteOrder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    LittleEndian,
    BigEndian,
}

impl ByteOrder {
    pub(crate) fn of(encoding: &'static Encoding) -> Option<Self> {
        [Self::LittleEndian, Self::BigEndian].into_iter().find(|order| order.encoding() == encoding)
    }

    fn encoding(self) -> &'static Encoding {
        match self {
            Self::LittleEndian => encoding_rs::UTF_16LE,
            Self::BigEndian => encoding_rs::UTF_16BE,
        }
    }
}

/// What a file's first bytes say that it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Signature {
    #[default]
    Plain,
    Utf16,
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Lz4,
}

/// Enough to tell every coding.
pub(crate) const MAGIC_BYTES: usize = 10;
/// Stands for any digit in a magic number.
const DIGIT: u8 = b'#';
const MAGIC: [(&[u8], Signature); 9] = [
    (b"\x1F\x8B", Signature::Gzip),
    (b"\x28\xB5\x2F\xFD", Signature::Zstd),
    (b"\xFD7zXZ\0", Signature::Xz),
    // Text may start with "BZh9", so the mark of the first block, or of the end, is part of it.
    (b"BZh#1AY&SY", Signature::Bzip2),
    (b"BZh#\x17rE8P\x90", Signature::Bzip2),
    (b"\x04\x22\x4D\x18", Signature::Lz4),
    (b"\x02\x21\x4C\x18", Signature::Lz4),
    (b"\xFF\xFE", Signature::Utf16),
    (b"\xFE\xFF", Signature::Utf16),
];

pub(crate) type TextReader = Box<dyn Read + Send>;

impl Coding {
    pub(crate) const PLAIN: Self = Self { signature: Signature::Plain, unmarked: None };

    /// Gives `None` while the first bytes are too few to tell.
    pub(crate) fn detect(head: &[u8]) -> Option<Self> {
        let agrees =
            |(wanted, found): (&u8, &u8)| if *wanted == DIGIT { found.is_ascii_digit() } else { wanted == found };
        match MAGIC.iter().find(|(magic, _)| magic.iter().zip(head).all(agrees)) {
            Some(&(magic, signature)) => (head.len() >= magic.len()).then_some(Self { signature, unmarked: None }),
            None => Some(Self::PLAIN),
        }
    }

    /// The same coding, for an input whose text is said to be UTF-16 in this order.
    pub(crate) fn with_unmarked(self, unmarked: Option<ByteOrder>) -> Self {
        match self.signature {
            Signature::Plain if unmarked.is_some() => Self { signature: Signature::Utf16, unmarked },
            Signature::Plain | Signature::Utf16 => self,
            signature => Self { signature, unmarked },
        }
    }

    /// Whether a growing file that had this coding would have another if its text were said to be `unmarked`.
    pub(crate) fn is_changed_by(self, unmarked: Option<ByteOrder>) -> bool {
        let has_mark = self.signature == Signature::Utf16 && self.unmarked.is_none();
        !self.is_compressed() && !has_mark && self.unmarked != unmarked
    }

    /// Whether it is decoded as it is read, and yet may grow as a plain file does.
    pub(crate) fn is_bare_utf16(self) -> bool {
        self.signature == Signature::Utf16
    }

    pub(crate) fn is_compressed(self) -> bool {
        !matches!(self.signature, Signature::Plain | Signature::Utf16)
    }

    /// About how much memory its decoder takes, for a file that was made with the usual settings.
    pub(crate) fn decoder_memory(self) -> usize {
        match self.signature {
            Signature::Plain => 0,
            Signature::Utf16 => 16 << 10,
            Signature::Gzip => 128 << 10,
            Signature::Zstd => 5 << 19,
            Signature::Bzip2 => 4 << 20,
            Signature::Xz | Signature::Lz4 => 9 << 20,
        }
    }

    pub(crate) fn decode(self, bytes: impl Read + Send + 'static) -> io::Result<TextReader> {
        let transcode = |bytes: TextReader| {
            let mut builder = encoding_rs_io::DecodeReaderBytesBuilder::new();
            builder.encoding(self.unmarked.map(ByteOrder::encoding)).bom_override(true);
            Box::new(builder.utf8_passthru(true).strip_bom(false).build(bytes))
        };
        Ok(match self.signature {
            Signature::Plain => Box::new(bytes),
            Signature::Utf16 => transcode(Box::new(bytes)),
            Signature::Gzip => transcode(Box::new(flate2::read::MultiGzDecoder::new(bytes))),
            Signature::Zstd => transcode(Box::new(crate::base::compression::zstd::decoder(bytes)?)),
            Signature::Xz | Signature::Bzip2 | Signature::Lz4 => transcode(archives::decoder(self.signature, bytes)?),
        })
    }
}

/// The file of a decoder, while that is at work.
type FileSlot = Arc<Mutex<Option<Arc<dyn LogFile>>>>;

struct Sequential {
    file: FileSlot,
    offset: Arc<AtomicU64>,
    /// A decoder finishes for good at the end of its input, so one for a growing file must not see an end.
    may_grow: bool,
}

impl Read for Sequential {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let file = lock(&self.file).clone().expect("a reader is used only while it has its file");
        let count = file.fill_at(into, self.offset.load(Relaxed))?;
        self.offset.fetch_add(count as u64, Relaxed);
        if count == 0 && self.may_grow && !into.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(count) }
    }
}

/// Reads a file's text from its start, forward only.
pub(crate) struct CodedReader {
    reader: TextReader,
    file: FileSlot,
    position: u64,
    /// How many of the file's own bytes that took.
    consumed: Arc<AtomicU64>,
}

impl CodedReader {
    pub(crate) fn new(file: Arc<dyn LogFile>, coding: Coding) -> io::Result<Self> {
        let consumed = Arc::<AtomicU64>::default();
        let file = Arc::new(Mutex::new(Some(file)));
        let bytes = Sequential { file: file.clone(), offset: consumed.clone(), may_grow: coding.is_bare_utf16() };
        Ok(Self { reader: coding.decode(bytes)?, file, position: 0, consumed })
    }

    /// Takes its file away, or gives it back. A reader that waits for its next turn must not use up a descriptor.
    pub(crate) fn set_file(&mut self, file: Option<Arc<dyn LogFile>>) {
        *lock(&self.file) = file;
    }

    /// How much text a file of `size` bytes holds, if the rest is like what has been decoded.
    pub(crate) fn estimate(&self, size: u64) -> u64 {
        let consumed = self.consumed.load(Relaxed).clamp(1, size.max(1));
        (u128::from(self.position) * u128::from(size) / u128::from(consumed)).try_into().unwrap_or(u64::MAX)
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Reads until `into` is full, the text ends or an error comes. What came before the error is good.
    pub(crate) fn fill(&mut self, into: &mut [u8]) -> (usize, io::Result<()>) {
        let mut filled = 0;
        let result = loop {
            match self.reader.read(&mut into[filled..]) {
                Ok(count) if count > 0 && filled + count < into.len() => filled += count,
                Ok(count) => {
                    filled += count;
                    break Ok(());
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break Ok(()),
                Err(error) => break Err(error),
            }
        };
        self.position += filled as u64;
        (filled, result)
    }

    /// Moves on to `offset`, or to the end of the text if that comes first.
    pub(crate) fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        let mut scratch = vec![0; offset.saturating_sub(self.position).min(64 << 10) as usize];
        while self.position < offset {
            let wanted = (offset - self.position).min(scratch.len() as u64) as usize;
            let (count, result) = self.fill(&mut scratch[..wanted]);
            if count < wanted {
                return result;
            }
        }
        Ok(())
    }
}

impl Read for CodedReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let (count, result) = self.fill(into);
        if count > 0 { Ok(count) } else { result.map(|()| 0) }
    }
}
