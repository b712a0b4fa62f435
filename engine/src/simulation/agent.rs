//! One run of lograil, with the work of its threads done one step at a time, in any order.

use super::disk::SimulatedDisk;
use super::files::DIRECTORY;
use super::receiver::Receiver;
use super::trace;
use super::world::{LOG, SharedWorld};
use crate::clock::{Now, Tick};
use crate::description::{Input, Layout, Output, Pipeline, Settings, Start, Target};
use crate::notice::{Notice, Notifier};
use crate::pipeline::coordinator::Coordinator;
use crate::pipeline::job::{Content, Job, Rows, Task};
use crate::pipeline::mailbox::{Event, Mailbox, PipelineId};
use crate::pipeline::plan::{Company, Plan};
use crate::pipeline::scanner::Scanner;
use crate::sink::delivery::{Delivery, History};
use crate::source::pattern::Pattern;
use crate::source::tracker::{Tracker, Tracking};
use crate::state::snapshot::Snapshot;
use crate::state::store::{Recovered, Store};
use fastrand::Rng;
use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

struct Request {
    rows: Rows,
    records: Vec<Option<usize>>,
    delivery: Delivery,
    /// For a flush, the records that were read after it. No checkpoint counts them before it is answered.
    followers: Option<Vec<usize>>,
}

pub(super) struct Agent {
    random: Rng,
    world: SharedWorld,
    plan: Arc<Plan>,
    coordinator: Coordinator,
    scanner: Scanner,
    store: Store<SimulatedDisk>,
    mailbox: Mailbox,
    events: crossbeam_channel::Receiver<(PipelineId, Event)>,
    notices: crossbeam_channel::Receiver<Box<Notice>>,
    jobs: VecDeque<Job>,
    requests: Vec<Request>,
    history: History,
    /// Acknowledged in an event that the coordinator has yet to see.
    answered: Vec<Option<usize>>,
    saving: Option<Snapshot>,
    last_scanned: Option<usize>,
}

impl Agent {
    pub(super) fn start(world: &SharedWorld, disk: &SimulatedDisk, receiver: &mut Receiver, mut random: Rng) -> Self {
        let mut output = Output::new(Target::Stdout);
        output.layout = Some(Layout::Raw);
        let pipeline = Pipeline {
            inputs: vec![Input::Stdin],
            outputs: vec![output],
            start: Some(Start::Beginning),
            poll: random.u8(..4) == 0,
            state_dir: Some("simulated".into()),
            time_zone: Some("+00:00".to_owned()),
            ..Pipeline::default()
        };
        let settings = Settings { threads: Some(1), ..Settings::default() };
        let plan = Arc::new(Plan::new(&pipeline, &settings, Company::default(), 0).unwrap());
        let pattern = match world.lock().glob {
            None => Pattern::file(0, &Path::new(DIRECTORY).join(LOG)),
            Some(glob) => Pattern::glob(0, &Path::new(DIRECTORY).join(glob)),
        };
        let max_open = [4, 100][random.usize(..2)];
        let tracking = Tracking {
            patterns: vec![pattern.unwrap()],
            follow: true,
            rotation: true,
            max_open,
            max_deleted: 1 << 20,
            waits: false,
            excluded_directories: Vec::new(),
            own_files: Vec::new(),
        };
        let ((notifier, notices), (mailbox, events)) = (Notifier::new(32), Mailbox::new(None));
        let (store, recovered) = Store::open(disk.clone(), notifier.clone()).unwrap();
        let restored = if let Recovered::Saved(snapshot) = &recovered { Some(snapshot) } else { None };
        trace(format_args!("start, polling: {}, from {}", pipeline.poll, serde_json::json!(restored)));
        receiver.note_restart(restored);
        if restored.is_none() {
            // With no state, only the live file's name shows that the rotated ones are one log.
            world.lock().finish();
        }
        world.lock().files.events.clear();
        let now = world.lock().now();
        let tracker = Tracker::new(Arc::new(world.clone()), Arc::new(tracking), notifier.clone(), random.u64(..));
        let mut agent = Self {
            world: world.clone(),
            coordinator: Coordinator::new(plan.clone(), tracker, recovered, notifier.clone(), now),
            scanner: Scanner::new(plan.clone(), mailbox.clone(), notifier),
            random,
            plan,
            store,
            mailbox,
            events,
            notices,
            jobs: VecDeque::new(),
            requests: Vec::new(),
            history: History::new(usize::MAX),
            answered: Vec::new(),
            saving: None,
            last_scanned: None,
        };
        agent.watch(receiver);
        agent
    }

    pub(super) fn stop(&mut self) {
        trace(format_args!("stop"));
        self.mailbox.interrupt(Event::Stop);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.coordinator.is_finished()
    }

    pub(super) fn deadline(&self, now: Now) -> Option<Tick> {
        self.coordinator.deadline(now)
    }

    pub(super) fn do_something(&mut self, receiver: &mut Receiver) {
        match self.random.u8(..10) {
            0..3 => self.watch(receiver),
            3..6 => self.scan(),
            6..9 => self.send(receiver, true),
            _ => self.finish_save(),
        }
    }

    /// Tells whether there was anything to do.
    pub(super) fn do_everything(&mut self, receiver: &mut Receiver) -> bool {
        self.watch(receiver);
        self.finish_save();
        while !self.jobs.is_empty() || !self.requests.is_empty() {
            self.scan();
            self.send(receiver, false);
        }
        !self.events.is_empty()
    }

    /// One turn of the watcher's loop.
    fn watch(&mut self, receiver: &mut Receiver) {
        let now = self.world.lock().now();
        let changes = std::mem::take(&mut self.world.lock().files.events);
        self.events.try_iter().for_each(|(_, event)| self.coordinator.on_event(event, now));
        receiver.acknowledge(&std::mem::take(&mut self.answered));
        for change in changes.into_iter().filter(|_| !self.plan.pipeline.poll) {
            self.coordinator.on_file_event(&change, now);
        }
        if self.coordinator.advance(now) {
            let tracker = &self.coordinator.tracker;
            let known = tracker.sources.values().flat_map(|source| tracker.generations_of(source));
            trace(format_args!(
                "scanned: {:?}",
                known.map(|known| (known.id.0 % 1000, &known.path, known.presence, known.length)).collect::<Vec<_>>()
            ));
        }
        self.plan.outputs[0].chunk_len.store([9, 60, 400][self.random.usize(..3)], Relaxed);
        while self.jobs.len() < 4
            && let Some(job) = self.coordinator.next_job(now)
        {
            self.jobs.push_back(job);
        }
        if let Some(snapshot) = self.coordinator.next_snapshot(now) {
            receiver
                .note_snapshot(&snapshot, self.requests.iter().flat_map(|request| request.followers.iter().flatten()));
            self.saving = Some(snapshot);
        }
        self.notices.try_iter().for_each(|notice| trace(format_args!("notice: {notice}")));
    }

    fn scan(&mut self) {
        let Some(job) = self.jobs.pop_front() else { return };
        let is_flush = matches!(&job, Job::Scan(job) if matches!(job.work.task, Task::Flush(_)));
        let Content::Rows(rows) = self.scanner.run(job).1.content else { return };
        let text = str::from_utf8(&rows.bytes).unwrap();
        trace(format_args!("read {text:?}"));
        let records: Vec<_> = text.lines().map(|line| self.world.lock().number_of(line)).collect();
        // A directory that changes in mid-scan can hide a generation until a newer one was read.
        for &number in records.iter().flatten().filter(|_| self.world.lock().race_odds.is_none()) {
            assert!(self.last_scanned.replace(number) < Some(number), "record {number} is out of order");
        }
        for followers in self.requests.iter_mut().filter_map(|request| request.followers.as_mut()) {
            followers.extend(records.iter().flatten());
        }
        self.requests.push(Request {
            delivery: Delivery::new(vec![(0..rows.records.len()).collect()]),
            rows,
            records,
            followers: is_flush.then(Vec::new),
        });
    }

    /// Gets the reply to any one request.
    fn send(&mut self, receiver: &mut Receiver, may_fail: bool) {
        let Some(index) = self.random.choice(0..self.requests.len()) else { return };
        let Request { records, delivery, .. } = &mut self.requests[index];
        if delivery.part().is_none() {
            delivery.resume();
        }
        let part: Vec<_> = delivery.part().unwrap().iter().map(|&index| records[index]).collect();
        let (attempt, now) = (delivery.begin(part.len(), &mut self.history), self.world.lock().now());
        delivery.on_verdict(attempt, receiver.answer(&part, may_fail), &mut self.history, now.tick, &mut self.random);
        receiver.keep(&delivery.take_rejected().into_iter().map(|(index, _)| records[index]).collect::<Vec<_>>());
        if delivery.part().is_none() && delivery.hold_reason().is_none() {
            let Request { rows, records, .. } = self.requests.swap_remove(index);
            let tickets = vec![rows.ticket];
            self.mailbox.post(Event::Acknowledged { output: 0, tickets, records: records.len(), sorted: None });
            self.answered.extend(records);
        }
    }

    pub(super) fn finish_save(&mut self) {
        if let Some(snapshot) = self.saving.take() {
            let succeeded = self.store.save(&snapshot);
            trace(format_args!("saved: {succeeded}"));
            self.mailbox.post(Event::Saved { succeeded });
        }
    }
}
