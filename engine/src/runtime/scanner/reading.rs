//! Reading the bytes of a job into the scanner's chunk.

use super::Scanner;
use crate::base::compression::coding::{CodedReader, Coding};
use crate::base::notice::Notice;
use crate::record::origin::Origin;
use crate::runtime::job::{OpenFile, OrderedState, Stop, Task, Work};
use lograil_kernel::ledger::Position;

/// A header must end within this many bytes of its file's start.
const LONGEST_HEADER: usize = 64 << 10;

impl Scanner {
    /// Does the reading that needs no order.
    pub(super) fn read_plain(&mut self, work: &Work) -> Result<(), Stop> {
        self.chunk.start(0, 0);
        if let Task::Read { file, .. } = &work.task
            && work.start.offset > 0
            && !work.origin.is_header_settled()
            && self.plan.parser.formats.may_have_header()
        {
            self.read_header(file, &work.origin)?;
        }
        match &work.task {
            Task::Piped(block) => self.chunk.text.extend(&block.bytes),
            Task::Read { file, len, .. } if file.coding == Coding::Plain => {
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
            Task::Read { .. } | Task::Flush(_) | Task::Locate { .. } => {}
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
        let kept = state
            .decoder
            .take()
            .filter(|(generation, decoder)| *generation == start.generation && decoder.position() == start.offset);
        let mut decoder = kept
            .map_or_else(|| CodedReader::new(file.handle.clone(), file.coding), |(_, decoder)| Ok(decoder))
            .map_err(Stop::Failed)?;
        let (filled, result) = match decoder.skip_to(start.offset) {
            Ok(()) if decoder.position() == start.offset => decoder.fill(self.chunk.start(len, start.offset)),
            result => (0, result),
        };
        if !file.checksums.hold_for(&*file.handle).map_err(Stop::Failed)? {
            return Err(Stop::Changed);
        }
        self.chunk.text.advance(filled);
        let length = decoder.position();
        if result.is_ok() && (filled == len || file.coding == Coding::Utf16) {
            state.decoder = Some((start.generation, decoder));
        }
        match result {
            Ok(()) if filled == len => Ok(()),
            Err(error) if error.raw_os_error().is_some() => Err(Stop::Failed(error)),
            result => Err(Stop::End { checksums: file.checksums, length, damage: result.err() }),
        }
    }

    /// A header applies also to an output that starts in the middle of the file.
    #[cold]
    fn read_header(&self, file: &OpenFile, origin: &Origin) -> Result<(), Stop> {
        let mut start = vec![0; LONGEST_HEADER];
        let (len, result) = CodedReader::new(file.handle.clone(), file.coding).map_err(Stop::Failed)?.fill(&mut start);
        // Damage further on is reported when it is read. An error of the system may pass.
        if let Some(error) = result.err().filter(|error| error.raw_os_error().is_some()) {
            return Err(Stop::Failed(error));
        }
        if !file.checksums.hold_for(&*file.handle).map_err(Stop::Failed)? {
            return Err(Stop::Changed);
        }
        if let Some(last_newline) = memchr::memrchr(b'\n', &start[..len]) {
            origin.settle_header(|| self.plan.parser.formats.find_header(&start[..=last_newline]));
        }
        Ok(())
    }
}
