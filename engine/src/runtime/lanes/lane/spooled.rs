//! A lane that reads a spool.

use super::{Cursor, Lane, LaneInputs, LaneTurn};
use crate::base::acknowledgements::Watermark;
use crate::base::clock::{MILLISECOND, Tick};
use crate::output::feed::Order;
use crate::record::framing::plan::Flush;
use crate::runtime::job::Task;
use crate::state::spool::{Segment, Spool};
use lograil_kernel::ledger::{Bookmark, GenerationId, Position};

/// How long a stop goes on reading a spool that has closed, when the next run could do so too.
const LAST_READ: i64 = 100 * MILLISECOND;

#[derive(Default)]
pub(super) struct SpoolView {
    /// There is one for each cursor.
    segments: Vec<Segment>,
    closed_at: Option<Tick>,
    is_awaited: bool,
    /// How much the spool may hold where its last segment is.
    cap: u64,
    pub(super) retry_at: Tick,
}

impl SpoolView {
    pub(super) fn is_open(&self) -> bool {
        self.closed_at.is_none()
    }

    pub(super) fn first_unread<'a>(&self, cursors: &'a [Cursor]) -> Option<&'a Cursor> {
        cursors.iter().zip(&self.segments).find(|(cursor, segment)| cursor.next < segment.len).map(|(cursor, _)| cursor)
    }
}

impl Lane {
    /// Gives the lane a cursor for each segment.
    pub(in crate::runtime) fn sync_spool(
        &mut self,
        spool: &Spool,
        mut stored: impl FnMut(GenerationId) -> Option<Bookmark>,
        now: Tick,
    ) {
        let view = self.spool.get_or_insert_default();
        let first = spool.segments().front().map(|segment| segment.id);
        let removed = self.cursors.iter().take_while(|cursor| Some(cursor.generation) != first).count();
        self.cursors.drain(..removed).for_each(|cursor| self.ledger.close(cursor.generation));
        for segment in spool.segments().range(self.cursors.len()..) {
            let bookmark = stored(segment.id).unwrap_or_default();
            self.cursors.push(Cursor { next: bookmark.position, ..Cursor::new(segment.id, spool.origin().clone()) });
            self.ledger.open(segment.id, bookmark);
        }
        view.is_awaited = spool.is_awaited();
        let is_on_disk = spool.segments().back().is_some_and(Segment::is_on_disk);
        view.cap = if is_on_disk { spool.caps().disk } else { spool.caps().memory };
        view.segments.clear();
        view.segments.extend(spool.segments().iter().cloned());
        view.closed_at = view.closed_at.or((!spool.is_open()).then_some(now));
    }

    /// The lane will not see its spool grow any more.
    pub(in crate::runtime) fn leave_spool(&mut self, now: Tick) {
        self.spool.get_or_insert_default().closed_at.get_or_insert(now);
    }

    pub(super) fn next_in_spool(&mut self, inputs: &LaneInputs<'_>) -> Option<LaneTurn> {
        let (view, now) = (self.spool.as_ref()?, inputs.now.tick);
        let has_work = |(cursor, segment): &(&mut Cursor, &Segment)| {
            cursor.next < segment.len || (cursor.open_line && segment.is_sealed)
        };
        let (cursor, segment) = self.cursors.iter_mut().zip(&view.segments).find(has_work)?;
        if let Some((ending, closed_at)) = inputs.ending.zip(view.closed_at)
            && (segment.is_on_disk() || ending.has_successor)
            && now >= ending.read_until.max(closed_at + LAST_READ)
        {
            self.cut_short = true;
            return None;
        }
        let has_unread = cursor.next < segment.len;
        if now < view.retry_at || (self.unscanned > 0 && (!has_unread || self.reading != Some(segment.id))) {
            return Some(LaneTurn::Wait(Some(view.retry_at).filter(|&retry_at| retry_at > now)));
        }
        let (start, origin) = (Position { generation: segment.id, offset: cursor.next }, cursor.origin.clone());
        let task = if has_unread {
            let (len, delivered) = cursor.advance(&self.ledger, segment.len, inputs.chunk_len);
            Task::Spooled { storage: segment.storage.clone(), len, delivered }
        } else {
            Task::Flush(Flush::TornLine, None)
        };
        Some(self.issue(task, start, origin, inputs.now.wall))
    }

    fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.spool.iter().flat_map(|view| &view.segments)
    }

    pub(in crate::runtime) fn segment_bookmarks(
        &self,
        watermarks: &[Watermark],
        order: Order,
    ) -> impl Iterator<Item = (GenerationId, Bookmark)> {
        self.segments().filter_map(move |segment| Some((segment.id, self.bookmark(segment.id, watermarks, order)?)))
    }

    pub(in crate::runtime) fn spooled_bytes_behind(&self) -> u64 {
        self.segments().map(|segment| self.standing(segment.id, segment.len).1).sum()
    }

    /// Whether it has read all of its spool, and a sender gets no answer or no room until that is delivered.
    pub(in crate::runtime) fn holds_up_spool(&self) -> bool {
        self.read_spool().is_some_and(|view| view.is_awaited) || self.crowds_spool()
    }

    /// Whether it has read all of its spool, and has not delivered what takes most of the room in that.
    pub(in crate::runtime) fn crowds_spool(&self) -> bool {
        self.read_spool().is_some_and(|view| self.spooled_bytes_behind() >= view.cap / 4 * 3)
    }

    fn read_spool(&self) -> Option<&SpoolView> {
        self.spool.as_ref().filter(|view| view.is_open() && view.first_unread(&self.cursors).is_none())
    }

    /// Whether it has yet to deliver spooled records that would end with the process.
    pub(in crate::runtime) fn holds_spooled_memory(&self) -> bool {
        self.segments().any(|segment| !segment.is_on_disk() && self.standing(segment.id, segment.len).1 > 0)
    }
}
