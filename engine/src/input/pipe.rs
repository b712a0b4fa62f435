//! Standard input and other pipes, which can be read only once and only by waiting.

use super::InputSettings;
use super::capture::Captures;
use crate::base::acknowledgements::SourceId;
use crate::base::compression::coding::{ByteOrder, Coding, TextReader};
use crate::base::sync::{OnceFlag, lock};
use crate::config::Format;
use crate::record::origin::Origin;
use crossbeam_channel::Sender;
use lograil_kernel::buffer::Buffer;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

const BLOCKS: usize = 8;

#[derive(Clone)]
pub(super) enum PipeSource {
    Stdin,
    Path(PathBuf),
    /// An embedder's reader, which the first run takes.
    Reader {
        name: String,
        reader: Arc<Mutex<Option<Box<dyn Read + Send>>>>,
    },
}

#[derive(Clone)]
pub(crate) struct PipePlan {
    source: PipeSource,
    settings: InputSettings,
}

impl PipePlan {
    pub(super) fn new(source: PipeSource, settings: InputSettings) -> Self {
        Self { source, settings }
    }

    pub(crate) fn is_stdin(&self) -> bool {
        matches!(self.source, PipeSource::Stdin)
    }

    pub(crate) fn is_embedders(&self) -> bool {
        matches!(self.source, PipeSource::Reader { .. })
    }

    pub(crate) fn source_id(&self) -> SourceId {
        SourceId::of_pipe(self.settings.index)
    }

    /// Standard input has a label only if the pipeline's `inputs` are more than one.
    pub(crate) fn origin(&self, inputs: usize) -> Origin {
        let (ordinal, dialect) = (u64::MAX - u64::from(self.settings.index), self.settings.reading.dialect);
        let path = match &self.source {
            PipeSource::Stdin => {
                return Origin::of_stdin((inputs > 1).then(|| "stdin".to_owned()), ordinal).in_dialect(dialect);
            }
            PipeSource::Path(path) => path.clone(),
            PipeSource::Reader { name, .. } => name.into(),
        };
        let label = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Origin::of_path(path, label, ordinal).in_dialect(dialect)
    }

    /// Reads the pipe to its end, or until `must_stop` is raised, and gives `take` each block. It waits for room while
    /// all of its blocks are in use.
    pub(crate) fn read(&self, block_size: usize, must_stop: &OnceFlag, take: impl Fn(Arc<Block>)) -> io::Result<()> {
        let unmarked = self.settings.reading.byte_order;
        let mut text = match &self.source {
            PipeSource::Stdin => decoded(io::stdin(), unmarked)?,
            PipeSource::Path(path) => decoded(std::fs::File::open(path)?, unmarked)?,
            PipeSource::Reader { reader, .. } => {
                let reader = lock(reader).take();
                decoded(reader.ok_or_else(|| io::Error::other("another run has read it"))?, unmarked)?
            }
        };
        if self.settings.format == Format::Ebpf {
            text = Box::new(Captures::new(text, self.settings.max_record));
        }
        let (home, free) = crossbeam_channel::bounded(BLOCKS);
        let unused = std::iter::repeat_with(Buffer::default).take(BLOCKS);
        for mut bytes in unused.chain(&free).take_while(|_| !must_stop.is_raised()) {
            bytes.clear();
            let count = read_some(&mut text, &mut bytes.spare(block_size)[..block_size])?;
            if count == 0 {
                break;
            }
            bytes.advance(count);
            take(Arc::new(Block { bytes, home: home.clone() }));
        }
        Ok(())
    }
}

/// Bytes that every output must read. When the last has, the buffer goes back to the reader.
pub(crate) struct Block {
    pub(crate) bytes: Buffer,
    home: Sender<Buffer>,
}

impl Drop for Block {
    fn drop(&mut self) {
        let _ = self.home.try_send(std::mem::take(&mut self.bytes));
    }
}

/// Waits for no more bytes than it takes to tell the coding, so a short first line is not held up.
fn decoded(mut bytes: impl Read + Send + 'static, unmarked: Option<ByteOrder>) -> io::Result<TextReader> {
    let (mut head, mut len) = (vec![0; 4096], 0);
    let coding = loop {
        let count = read_some(&mut bytes, &mut head[len..])?;
        len += count;
        if let Some(coding) = Coding::detect(&head[..len]).or((count == 0).then_some(Coding::PLAIN)) {
            break coding;
        }
    };
    head.truncate(len);
    // A terminal would wait for a second end-of-file.
    let rest = bytes.take(if len == 0 { 0 } else { u64::MAX });
    coding.with_unmarked(unmarked).decode(Cursor::new(head).chain(rest))
}

fn read_some(reader: &mut impl Read, into: &mut [u8]) -> io::Result<usize> {
    loop {
        match reader.read(into) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
