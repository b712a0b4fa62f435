//! What passes between a tracker, on its own thread, and the coordinator of its pipeline.

use super::generation::Generation;
use super::identity::EndChecksums;
use crate::base::acknowledgements::SourceId;
use crate::base::clock::Tick;
use lograil_kernel::ledger::GenerationId;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// One log as the tracker last saw it.
pub(crate) struct SourceView {
    pub(crate) path: Arc<Path>,
    /// Where its symlink last led.
    pub(crate) target: Option<Arc<Path>>,
    /// The oldest comes first.
    pub(crate) generations: Box<[Arc<Generation>]>,
    /// The last scan caught it in mid-rotation. Reading it waits for the next.
    pub(crate) is_unsteady: bool,
}

/// What has changed since a tracker's last news.
#[derive(Default)]
pub(crate) struct TrackerNews {
    /// A source with no view is forgotten. A generation is forgotten only after news has shown it as gone.
    pub(crate) sources: Vec<(SourceId, Option<Arc<SourceView>>)>,
    /// A path with no trouble can be read again, or is gone.
    pub(crate) troubles: Vec<(Arc<Path>, Option<Trouble>)>,
    /// The stored sources that no input covers and whose files are all gone, by their paths.
    pub(crate) vanished_dormant: Vec<Arc<Path>>,
    pub(crate) status: TrackerStatus,
}

/// Why a path can't be read.
pub(crate) struct Trouble {
    pub(crate) reason: String,
    /// It is the path of a generation.
    pub(crate) is_followed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct TrackerStatus {
    /// How many requests it has carried out, with the scans that they led to.
    pub(crate) answered: u64,
    /// The first scan is complete.
    pub(crate) has_scanned: bool,
    /// It has found something that it must look at again at once.
    pub(crate) owes_scan: bool,
    /// A generation is missing, and has not been given up yet.
    pub(crate) is_searching: bool,
    /// It rises with each generation that must be in a saved checkpoint before it is read.
    pub(crate) generation_serial: u64,
    /// There is nothing to follow: only files were named, and none of them could be opened.
    pub(crate) found_nothing: bool,
    pub(crate) has_failed_source: bool,
}

pub(crate) enum TrackerRequest {
    /// Look at this generation now, and take in all the file events up to now.
    Refresh(GenerationId),
    ReadFailed(GenerationId, io::Error),
    /// A coded file seems to have this much text.
    Estimate(GenerationId, u64),
    /// A reader got to `length` in a coded file that had these `checksums`, and could go no further.
    TextEnded {
        generation: GenerationId,
        checksums: EndChecksums,
        length: u64,
        damage: Option<io::Error>,
    },
    /// Every output has a generation that has lost its name up to this offset.
    Delivered(GenerationId, u64),
    /// The run is ending: look at everything a last time, and at nothing new after that.
    LastLook,
    /// Look for no missing generation after this time.
    GiveUpAt(Tick),
}
