//! What the coordinator hears of files from their tracker, and tells it.

use super::Coordinator;
use crate::base::acknowledgements::SourceId;
use crate::base::clock::Now;
use crate::base::compression::coding::Coding;
use crate::base::output_state::Loss;
use crate::base::sync::Wake;
use crate::config::Start;
use crate::input::files::generation::{Generation, Presence};
use crate::input::files::identity::Growth;
use crate::input::files::locate::BISECT_FROM;
use crate::input::files::news::{TrackerNews, TrackerRequest};
use crate::output::kind::OutputHistory;
use crate::runtime::catalog::Reachability;
use crate::runtime::job::{Goal, ScanOutcome, Stop};
use crate::runtime::lanes::OutputLanes;
use crate::runtime::lanes::lane::{Lane, Opening, SKIPPED};
use crate::runtime::plan::Plan;
use crate::runtime::plan::output::OutputPlan;
use crossbeam_channel::Sender;
use lograil_kernel::ledger::Bookmark;

/// When a generation was found.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    InFirstScan,
    Later,
}

impl Coordinator {
    /// Its tracker has been started.
    pub(in crate::runtime) fn connect_tracker(&mut self, requests: Sender<TrackerRequest>, wake: Wake) {
        self.catalog.connect(requests, wake);
    }

    pub(in crate::runtime) fn set_reachability(&mut self, reachability: Reachability) {
        self.catalog.set_reachability(reachability);
        self.outputs.iter_mut().for_each(OutputLanes::wake_waiting);
    }

    /// Nothing is read until the first scan is complete, which decides the order of the files and where they start.
    pub(super) fn handle_news(&mut self, mut news: TrackerNews, now: Now) {
        if self.catalog.reachability() == Reachability::GivenUp {
            return;
        }
        self.checkpoints.forget_dormant(&std::mem::take(&mut news.vanished_dormant));
        let had_scanned = self.catalog.status().has_scanned;
        let changes = self.catalog.handle_news(news);
        let status = self.catalog.status();
        self.outputs.iter_mut().for_each(|lanes| lanes.handle_answers(status.answered));
        for (source, earlier) in changes {
            self.checkpoints.note_change(source, earlier.as_deref(), self.catalog.source(source).map(|view| &**view));
            if had_scanned {
                self.sync_source(source, Found::Later, now);
            }
        }
        if status.has_scanned && !had_scanned {
            let sources: Vec<SourceId> = self.catalog.sources().map(|(source, _)| source).collect();
            sources.into_iter().for_each(|source| self.sync_source(source, Found::InFirstScan, now));
            self.checkpoints.end_claims();
        }
    }

    /// Follows the first scan, or the start of a pipeline that has no files.
    pub(super) fn note_backlog(&mut self) {
        let generations = self.catalog.sources().flat_map(|(_, view)| &view.generations);
        let bytes: Option<u64> = generations.filter(|known| known.matched).map(|known| known.length).sum();
        self.live.backlog.get_or_init(|| bytes.filter(|_| !self.has_open_pipes()).unwrap_or(0));
        if self.has_no_source() {
            self.finish();
        }
    }

    /// Brings the lanes of a source up to date.
    fn sync_source(&mut self, source: SourceId, found: Found, now: Now) {
        let view = self.catalog.source(source).cloned();
        for index in 0..self.outputs.len() {
            let (lanes, output) = (&mut self.outputs[index], &self.plan.outputs[index]);
            // Whatever appears after the first scan, or while an output that is known was down, is read whole.
            let may_skip = found == Found::InFirstScan && !self.must_read_everything;
            // A file may be old and still owed, if its checkpoint was lost.
            let may_be_owed = found == Found::InFirstScan && self.must_read_everything;
            let oldest = self.plan.ignore_older.filter(|_| !may_be_owed).map(|age| now.wall.saturating_sub(age));
            let history = if may_skip { self.checkpoints.resumption(output).history } else { OutputHistory::Resumed };
            lanes.add_lane(source, Lane::default);
            let losses = lanes.change_lane(source, |lane| {
                lane.sync(view.as_deref(), |generation| {
                    let stored = self.checkpoints.claim(generation.id, &output.name);
                    stored.map_or_else(|| opening(&self.plan, output, generation, history, oldest), Opening::At)
                });
                lane.poll_losses()
            });
            self.report_losses(index, losses.unwrap_or_default());
        }
        self.tell_deliveries(source);
    }

    pub(super) fn report_losses(&self, output: usize, losses: Vec<Loss>) {
        losses.into_iter().for_each(|loss| self.live.outputs[output].state.report_loss(loss));
    }

    /// The tracker holds a file that has lost its name open until it hears that every output has all of it.
    pub(super) fn tell_deliveries(&mut self, source: SourceId) {
        let Some(view) = self.catalog.source(source).cloned() else { return };
        for generation in view.generations.iter().filter(|known| matches!(known.presence, Presence::Unlinked { .. })) {
            let lanes =
                self.outputs.iter().filter(|lanes| !lanes.is_closed()).filter_map(|lanes| lanes.active_lane(source));
            let offset = lanes.map(|lane| lane.delivered_to(generation.id)).min().unwrap_or(u64::MAX);
            self.catalog.ask(TrackerRequest::Delivered(generation.id, offset));
        }
    }

    /// Tells the tracker what a job has found out about a file. Gives the number of the request that its lanes must
    /// wait for, if there is one.
    pub(super) fn tell_outcome(&mut self, outcome: &mut ScanOutcome) -> Option<u64> {
        let (generation, stop) = match outcome {
            ScanOutcome::Read { generation, stop, estimated_length, .. } => {
                if let Some(length) = *estimated_length {
                    self.catalog.ask(TrackerRequest::Estimate(*generation, length));
                }
                (*generation, stop.as_mut()?)
            }
            ScanOutcome::Located { generation, range } => (*generation, range.as_mut().err()?),
            ScanOutcome::Void => return None,
        };
        // The lanes need only know that the job has stopped short.
        let request = match std::mem::replace(stop, Stop::Changed) {
            Stop::Hole(_) => return None,
            Stop::Changed => TrackerRequest::Refresh(generation),
            Stop::Failed(error) => TrackerRequest::ReadFailed(generation, error),
            Stop::End { checksums, length, damage } => {
                TrackerRequest::TextEnded { generation, checksums, length, damage }
            }
        };
        Some(self.catalog.ask(request))
    }
}

/// Where an output starts in a generation that it has no bookmark for. Only one that is new may skip what is there,
/// unless the file was last written before `oldest`.
fn opening(
    plan: &Plan,
    output: &OutputPlan,
    generation: &Generation,
    history: OutputHistory,
    oldest: Option<i64>,
) -> Opening {
    let (content, is_new) = (&generation.content, history == OutputHistory::New);
    let can_bisect = plan.bisect && content.coding == Coding::PLAIN && content.checksums.size >= BISECT_FROM;
    let is_too_old = oldest.is_some_and(|oldest| generation.modified < oldest);
    match output.start {
        _ if !generation.matched && (generation.ignored || is_new) => Opening::At(Bookmark::at(SKIPPED)),
        _ if is_too_old && content.coding == Coding::PLAIN => Opening::At(Bookmark::at(content.checksums.size)),
        _ if is_too_old && content.coding.is_compressed() => Opening::At(Bookmark::at(SKIPPED)),
        _ if is_too_old => Opening::Locate(Goal::LastLines { count: 0, growth: Growth::Over }),
        Start::LastLines(_) if is_new && content.coding.is_compressed() && !generation.named => {
            Opening::At(Bookmark::at(SKIPPED))
        }
        Start::LastLines(count) if is_new && content.checksums.size > 0 => {
            let growth =
                if plan.follow && generation.finished_at().is_none() { Growth::Possible } else { Growth::Over };
            Opening::Locate(Goal::LastLines { count, growth })
        }
        _ if plan.window.is_some() && can_bisect => Opening::Locate(Goal::TimeWindow),
        Start::Beginning | Start::LastLines(_) => Opening::At(Bookmark::at(0)),
    }
}
