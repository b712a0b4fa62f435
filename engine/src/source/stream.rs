//! Standard input and other pipes, which can be read only once and only by waiting.

use super::SourceId;
use super::capture::Captures;
use super::decode::{Coding, TextReader};
use crate::counters::Flag;
use crate::description::Input;
use crate::pipeline::mailbox::{Event, Mailbox};
use crossbeam_channel::Sender;
use lograil_kernel::buffer::Buffer;
use std::io::{self, Cursor, Read};
use std::sync::Arc;

const BLOCKS: usize = 8;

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

pub(crate) struct StreamReader {
    pub(crate) source: SourceId,
    pub(crate) input: Input,
    /// Set if it holds captured writes: the size limit of their lines.
    pub(crate) max_captured_record: Option<usize>,
    pub(crate) block_size: usize,
    pub(crate) stopped: Arc<Flag>,
    pub(crate) mailbox: Mailbox,
}

impl StreamReader {
    pub(crate) fn run(self) {
        let result = self.read_all();
        self.mailbox.post(Event::StreamEnded { source: self.source, result });
    }

    fn read_all(&self) -> io::Result<()> {
        let mut text = match &self.input {
            Input::Path(path) => decoded(std::fs::File::open(path)?)?,
            Input::Custom(source) => decoded(source.take()?)?,
            _ => decoded(io::stdin())?,
        };
        if let Some(max_record) = self.max_captured_record {
            text = Box::new(Captures::new(text, max_record));
        }
        let (home, free) = crossbeam_channel::bounded(BLOCKS);
        let unused = std::iter::repeat_with(Buffer::default).take(BLOCKS);
        for mut bytes in unused.chain(&free).take_while(|_| !self.stopped.is_raised()) {
            bytes.clear();
            let count = read_some(&mut text, &mut bytes.spare(self.block_size)[..self.block_size])?;
            if count == 0 {
                break;
            }
            bytes.advance(count);
            self.mailbox
                .post(Event::StreamRead { source: self.source, block: Arc::new(Block { bytes, home: home.clone() }) });
        }
        Ok(())
    }
}

/// Waits for no more bytes than it takes to tell the coding, so a short first line is not held up.
fn decoded(mut bytes: impl Read + Send + 'static) -> io::Result<TextReader> {
    let (mut head, mut len) = (vec![0; 4096], 0);
    let coding = loop {
        let count = read_some(&mut bytes, &mut head[len..])?;
        len += count;
        if let Some(coding) = Coding::detect(&head[..len]).or((count == 0).then_some(Coding::Plain)) {
            break coding;
        }
    };
    head.truncate(len);
    // A terminal would wait for a second end-of-file.
    let rest = bytes.take(if len == 0 { 0 } else { u64::MAX });
    coding.decode(Cursor::new(head).chain(rest))
}

fn read_some(reader: &mut impl Read, into: &mut [u8]) -> io::Result<usize> {
    loop {
        match reader.read(into) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

pub(crate) fn stdin_is_a_file() -> bool {
    rustix::fs::fstat(io::stdin()).is_ok_and(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_file())
}
