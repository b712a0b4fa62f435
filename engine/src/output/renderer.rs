//! Encoding records for an output. Scanners do this, while each record is still in their cache.

use super::payload::Key;
use crate::record::origin::Origin;
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use std::sync::Arc;

/// Each scanner has its own, and gives it runs of records from one origin: `begin`, then `record` for each, then `end`.
///
/// The bytes of any two runs must be valid when they are put end to end, since that is how requests are filled. With
/// `--sort` each record is a run. `record` is the hot path, so it does not allocate. It can't fail.
pub(crate) trait Renderer: Send {
    /// Records of `origin` follow, which were read at the time `wall`.
    fn begin(&mut self, _out: &mut Buffer, _origin: &Arc<Origin>, _wall: i64) {}

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering;

    fn end(&mut self, _out: &mut Buffer) {}

    /// Writes the records of an OTLP request between two runs. `observed` is the time for any that lack one.
    fn pass_on(&mut self, _out: &mut Buffer, _request: &[u8], _observed: Option<i64>) {
        unreachable!("only an output that says it takes OTLP is given any")
    }

    /// How many whole records it has cut short since the last call.
    fn take_cut_records(&mut self) -> u64 {
        0
    }

    /// The key of the records that it is writing. It changes only in a call that gives [`Rendering::NewKey`].
    fn key(&self) -> Key {
        Key::default()
    }
}

/// What a renderer has done with a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rendering {
    Written,
    /// The output has no row for it, as for a blank line. It counts as filtered.
    Skipped,
    /// It belongs under another key, which the renderer has now. Nothing was written: the run is ended, and the record
    /// is offered again in a new one.
    NewKey,
}
