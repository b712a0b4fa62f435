//! Reading the bytes of a job into the scanner's chunk.

use super::Scanner;
use crate::base::budget::Charge;
use crate::base::compression::coding::{CodedReader, Coding};
use crate::base::notice::Notice;
use crate::base::output_state::Loss;
use crate::base::sync::lock;
use crate::input::files::generation::Generation;
use crate::record::framing::framer::Framer;
use crate::runtime::job::{Decoder, Leg, OpenFile, OrderedState, Stop, Task, Work};
use lograil_kernel::ledger::Position;
use std::cell::OnceCell;
use std::sync::{Arc, Mutex};

impl Scanner {
    /// A file that the tracker has closed, for lack of descriptors, is opened for this job alone.
    fn open(&self, generation: &Generation) -> Result<OpenFile, Stop> {
        let reopen = || generation.reopen(&*self.fs).map_err(Stop::Failed)?.ok_or(Stop::Changed);
        let handle = self.pipeline.handles.get(generation.id, generation.file).map_or_else(reopen, Ok)?;
        Ok(OpenFile { handle, coding: generation.content.coding, checksums: generation.content.checksums })
    }

    /// Does the reading that needs no order.
    pub(super) fn read_plain(&mut self, work: &Work) -> Result<(), Stop> {
        self.chunk.start(0, 0);
        if let Task::Read { generation, .. } | Task::Locate { generation, .. } = &work.task {
            self.file = Some(self.open(generation)?);
        }
        if let Some(file) = &self.file
            && (work.start.offset > 0 || matches!(work.task, Task::Locate { .. }))
            && !work.origin.is_header_settled()
        {
            self.read_opening(file, &work.origin)?;
        }
        match &work.task {
            Task::Piped(block) => self.chunk.text.extend(&block.bytes),
            Task::Read { len, .. }
                if let Some(file) = self.file.as_ref().filter(|file| file.coding == Coding::PLAIN) =>
            {
                let room = self.chunk.start(*len, work.start.offset);
                let filled = file.handle.fill_at(room, work.start.offset).map_err(Stop::Failed)?;
                let end = work.start.offset + filled as u64;
                let data_after = if room[..filled].ends_with(&[0]) { file.handle.next_data(end) } else { end };
                // Only if the file is the same after the read are the bytes from the right generation.
                if filled < *len || !file.checksums.hold_for(&*file.handle).map_err(Stop::Failed)? {
                    return Err(Stop::Changed);
                }
                self.chunk.text.advance(filled);
                if data_after > end {
                    return Err(Stop::Hole(data_after.min(file.checksums.size)));
                }
            }
            Task::Spooled { storage, len, .. } => {
                let room = self.chunk.start(*len, work.start.offset);
                let filled = storage.fill_at(room, work.start.offset).map_err(|error| {
                    self.notifier.tell(Notice::Unreadable { path: work.origin.name(), error });
                    Stop::Changed
                })?;
                // What a segment has lost then counts as a damaged line.
                room[filled..].fill(0);
                self.chunk.text.advance(*len);
            }
            Task::Read { .. } | Task::Flush(..) | Task::Locate { .. } => {}
        }
        Ok(())
    }

    pub(super) fn read_coded(
        &mut self,
        file: &OpenFile,
        start: Position,
        len: usize,
        state: &mut OrderedState,
    ) -> Result<(), Stop> {
        let is_in_place =
            |decoder: &Decoder| (decoder.generation, decoder.reader.position()) == (start.generation, start.offset);
        let (kept, fresh) = (state.decoder.take(), OnceCell::new());
        let (shared, mut decoder) =
            match kept.as_ref().map(|kept| (kept, lock(kept))).filter(|(_, kept)| is_in_place(kept)) {
                Some(in_place) => in_place,
                None => {
                    let reader = CodedReader::new(file.handle.clone(), file.coding).map_err(Stop::Failed)?;
                    let _charge = Charge::new(self.budget(), file.coding.decoder_memory());
                    let fresh = fresh.get_or_init(|| {
                        Arc::new(Mutex::new(Decoder { generation: start.generation, reader, _charge }))
                    });
                    (fresh, lock(fresh))
                }
            };
        let reader = &mut decoder.reader;
        reader.set_file(Some(file.handle.clone()));
        let (filled, result) = match reader.skip_to(start.offset) {
            Ok(()) if reader.position() == start.offset => reader.fill(self.chunk.start(len, start.offset)),
            result => (0, result),
        };
        reader.set_file(None);
        if !file.checksums.hold_for(&*file.handle).map_err(Stop::Failed)? {
            return Err(Stop::Changed);
        }
        self.chunk.text.advance(filled);
        if result.is_ok() && (filled == len || file.coding.is_bare_utf16()) {
            state.decoder = Some(shared.clone());
        }
        match result {
            Ok(()) if filled == len => Ok(()),
            Err(error) if error.raw_os_error().is_some() => Err(Stop::Failed(error)),
            result => Err(Stop::End { checksums: file.checksums, length: reader.position(), damage: result.err() }),
        }
    }

    /// Reads the start of a line that was left in its file, if this job may end that line. What is gone of it by then
    /// is reported. After an error, the job must do nothing.
    pub(super) fn read_line_again(
        &self,
        legs: &[Leg],
        work: &Work,
        stop: Option<&Stop>,
        framer: &mut Framer,
    ) -> Result<(), Stop> {
        let Some((offset, len)) = framer.line_in_file(work.start.generation) else { return Ok(()) };
        let read = self.chunk.read();
        // A JSON object counts as whole before its newline comes.
        let may_end = memchr::memchr(b'\n', read).is_some() || read.trim_ascii_end().ends_with(b"}");
        let line = match &work.task {
            Task::Read { generation, .. } if may_end || matches!(stop, Some(Stop::Hole(_))) => {
                self.read_text(generation, offset, len)?
            }
            Task::Flush(_, Some(generation)) if generation.is_gone() => Vec::new(),
            Task::Flush(_, Some(generation)) => match self.read_text(generation, offset, len) {
                Err(Stop::Changed) => return Err(Stop::Changed),
                read => read.unwrap_or_default(),
            },
            _ => return Ok(()),
        };
        for state in legs.iter().map(|leg| &self.pipeline.outputs[leg.output].state).filter(|_| line.len() < len) {
            state.report_loss(Loss { path: work.origin.name(), bytes: (len - line.len()) as u64, perhaps_more: false });
        }
        framer.restore_line(work.start.generation, line);
        Ok(())
    }

    /// By now the generation may be in a copy that is compressed, or shorter.
    fn read_text(&self, generation: &Generation, offset: u64, len: usize) -> Result<Vec<u8>, Stop> {
        let (file, mut text) = (self.open(generation)?, vec![0; len]);
        let filled = if file.coding == Coding::PLAIN {
            file.handle.fill_at(&mut text, offset).map_err(Stop::Failed)?
        } else {
            let mut reader = CodedReader::new(file.handle.clone(), file.coding).map_err(Stop::Failed)?;
            reader.skip_to(offset).map_or(0, |()| reader.fill(&mut text).0)
        };
        text.truncate(filled);
        if file.checksums.hold_for(&*file.handle).map_err(Stop::Failed)? { Ok(text) } else { Err(Stop::Changed) }
    }
}
