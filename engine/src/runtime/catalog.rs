//! What the coordinator knows of a pipeline's files: the news of its tracker, and the requests that it has made.
//!
//! Requests are numbered from 1. Whoever acts on the answer to one waits until [`Catalog::has_answered`] it.

use crate::base::acknowledgements::SourceId;
use crate::base::sync::Wake;
use crate::input::files::generation::Generation;
use crate::input::files::news::{SourceView, TrackerNews, TrackerRequest, TrackerStatus, Trouble};
use crossbeam_channel::Sender;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// Whether the file system answers the calls of a pipeline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reachability {
    Answers,
    /// No file is read until it answers again, or every scanner would come to wait for it.
    Hangs,
    /// A stop can wait for the tracker no longer. Nothing more is heard from it.
    GivenUp,
}

pub(super) struct Catalog {
    sources: BTreeMap<SourceId, Arc<SourceView>>,
    troubles: BTreeMap<Arc<Path>, Trouble>,
    /// How many generations are followed, and how many of those have a trouble.
    followed: u64,
    followed_in_trouble: u64,
    status: TrackerStatus,
    reachability: Reachability,
    /// The way to the tracker, and how to wake it. A pipeline with no files has none.
    tracker: Option<(Sender<TrackerRequest>, Wake)>,
    asked: u64,
}

/// A source that has changed, with what was known of it before.
pub(super) type SourceChange = (SourceId, Option<Arc<SourceView>>);

impl Catalog {
    /// It stands for a pipeline with no files, until it is given a tracker.
    pub(super) fn new() -> Self {
        Self {
            sources: BTreeMap::new(),
            troubles: BTreeMap::new(),
            followed: 0,
            followed_in_trouble: 0,
            status: TrackerStatus { has_scanned: true, found_nothing: true, ..TrackerStatus::default() },
            reachability: Reachability::Answers,
            tracker: None,
            asked: 0,
        }
    }

    pub(super) fn connect(&mut self, requests: Sender<TrackerRequest>, wake: Wake) {
        self.tracker = Some((requests, wake));
        self.status = TrackerStatus::default();
    }

    /// Gives the number of the request.
    pub(super) fn ask(&mut self, request: TrackerRequest) -> u64 {
        if let Some((requests, wake)) = &self.tracker {
            self.asked += 1;
            // If the tracker has panicked, the watcher hears of it.
            let _ = requests.send(request);
            wake();
        }
        self.asked
    }

    pub(super) fn has_answered(&self, request: u64) -> bool {
        self.status.answered >= request || self.reachability == Reachability::GivenUp
    }

    pub(super) fn handle_news(&mut self, news: TrackerNews) -> Vec<SourceChange> {
        self.status = news.status;
        for (path, trouble) in news.troubles {
            self.followed_in_trouble += u64::from(trouble.as_ref().is_some_and(|trouble| trouble.is_followed));
            let earlier = match trouble {
                Some(trouble) => self.troubles.insert(path, trouble),
                None => self.troubles.remove(&path),
            };
            self.followed_in_trouble -= u64::from(earlier.is_some_and(|trouble| trouble.is_followed));
        }
        let count = |view: &Option<Arc<SourceView>>| view.iter().flat_map(|view| followed(view)).count() as u64;
        let changes = news.sources.into_iter().map(|(id, view)| {
            self.followed += count(&view);
            let earlier = match view {
                Some(view) => self.sources.insert(id, view),
                None => self.sources.remove(&id),
            };
            self.followed -= count(&earlier);
            (id, earlier)
        });
        changes.collect()
    }

    pub(super) fn status(&self) -> TrackerStatus {
        self.status
    }

    pub(super) fn reachability(&self) -> Reachability {
        self.reachability
    }

    pub(super) fn set_reachability(&mut self, reachability: Reachability) {
        if self.reachability != Reachability::GivenUp {
            self.reachability = reachability;
        }
    }

    pub(super) fn source(&self, id: SourceId) -> Option<&Arc<SourceView>> {
        self.sources.get(&id)
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = (SourceId, &Arc<SourceView>)> {
        self.sources.iter().map(|(id, view)| (*id, view))
    }

    pub(super) fn troubles(&self) -> &BTreeMap<Arc<Path>, Trouble> {
        &self.troubles
    }

    pub(super) fn readable_files(&self) -> u64 {
        self.followed.saturating_sub(self.followed_in_trouble)
    }
}

/// The tracker ends when it finds that nobody can ask it anything more.
impl Drop for Catalog {
    fn drop(&mut self) {
        if let Some((requests, wake)) = self.tracker.take() {
            drop(requests);
            wake();
        }
    }
}

/// The generations of a source that a report lists.
pub(super) fn followed(view: &SourceView) -> impl Iterator<Item = &Arc<Generation>> {
    view.generations.iter().filter(|generation| generation.is_followed())
}
