//! The watcher thread: it sleeps in `poll`, and carries messages to and from each pipeline's coordinator.

use super::mailbox::{Event, Mailbox, PipelineId};
use super::prepare::{self, Current, Prepared};
use super::running::{Ended, Running, Site};
use super::stages::{Assignment, Stages, join};
use crate::Error;
use crate::clock::{MILLISECOND, Now, Tick, earliest, nanoseconds};
use crate::counters::Meter;
use crate::notice::Notice;
use crate::report::{OutputReport, Report, StageReport};
use crate::source::events::{FileEvent, FileEvents};
use crate::source::net::port::Sockets;
use crossbeam_channel::{Receiver, Sender};
use mio::{Events, Poll, Token};
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub(super) const WAKER: Token = Token(0);
const FILES: Token = Token(1);
const STDOUT: Token = Token(2);
const FIRST_SOCKET: Token = Token(3);
/// Descriptors left for outputs, the state directory and the jobs in flight.
const RESERVED_DESCRIPTORS: u64 = 24;
/// File events may take a share of the watcher's time, beyond a burst. Those that wait meanwhile are merged.
const EVENT_SHARE: i64 = 8;
const EVENT_BURST: i64 = 10 * MILLISECOND;
const LONGEST_EVENT_WAIT: i64 = 50 * MILLISECOND;

pub(crate) struct Inspection {
    pub(super) report: Report,
    pub(super) current: Current,
}

pub(super) struct Watcher {
    poll: Poll,
    sockets: Sockets,
    file_events: Option<io::Result<FileEvents>>,
    /// When file events have had no more than their share, and when they are next read.
    events_paid_at: Tick,
    events_due: Tick,
    started: Instant,
    mailbox: Mailbox,
    events: Receiver<(PipelineId, Event)>,
    stages: Stages,
    jobs: Sender<Assignment>,
    scanners: Vec<JoinHandle<()>>,
    pipelines: Vec<Running>,
    last_id: PipelineId,
    last_served: usize,
    /// What starts when the present pipelines have finished.
    reload: Option<(Vec<Prepared>, Sender<()>)>,
    is_stopping: bool,
    /// What went wrong before the last reload, and the outputs that it removed.
    past: Report,
    asleep: Duration,
    scanning: Arc<Meter>,
}

impl Watcher {
    pub(super) fn new(
        poll: Poll,
        (mailbox, events): (Mailbox, Receiver<(PipelineId, Event)>),
        (jobs, job_queue): (Sender<Assignment>, Receiver<Assignment>),
        mut stages: Stages,
        pipelines: Vec<Prepared>,
    ) -> Result<Self, Error> {
        let scanning = Arc::new(Meter::default());
        let scanners = (0..pipelines[0].plan.threads)
            .map(|number| stages.start_scanner(number, job_queue.clone(), scanning.clone()))
            .collect::<Result<_, _>>()?;
        let registry = poll.registry().try_clone().map_err(Error::system("create the event queue"))?;
        let mut watcher = Self {
            poll,
            sockets: Sockets::new(registry, FIRST_SOCKET),
            file_events: None,
            events_paid_at: 0,
            events_due: 0,
            started: Instant::now(),
            mailbox,
            events,
            stages,
            jobs,
            scanners,
            pipelines: Vec::new(),
            last_id: 0,
            last_served: 0,
            reload: None,
            is_stopping: false,
            past: Report::default(),
            asleep: Duration::ZERO,
            scanning,
        };
        watcher.start(pipelines, Vec::new()).map(|()| watcher)
    }

    pub(super) fn spawn(mut self, on_end: impl Send + 'static) -> Result<JoinHandle<Result<Report, Error>>, Error> {
        self.stages.spawner.split().spawn("watcher".to_owned(), move || {
            let _on_end = on_end;
            self.run()
        })
    }

    fn start(&mut self, pipelines: Vec<Prepared>, mut earlier: Vec<Option<Ended>>) -> Result<(), Error> {
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        let for_files = descriptors.saturating_sub(RESERVED_DESCRIPTORS) / 2 / pipelines.len() as u64;
        self.stages.next_output = 0;
        let mut site = Site {
            stages: &mut self.stages,
            sockets: &mut self.sockets,
            mailbox: &self.mailbox,
            state_dirs: pipelines.iter().filter_map(|prepared| prepare::state_dir(&prepared.plan)).collect(),
            max_open: for_files.clamp(4, 16_384) as usize,
            now: Now::since(self.started),
        };
        for prepared in pipelines {
            self.last_id += 1;
            #[cfg(target_os = "linux")]
            if prepared.plan.outputs.iter().any(|output| output.is_stdout()) {
                // Shows a closed pipe while there is nothing to write. A file can't be registered, and needs no watching.
                let mut stdout = mio::unix::SourceFd(&std::os::fd::AsRawFd::as_raw_fd(&io::stdout()));
                let _ = self.poll.registry().register(&mut stdout, STDOUT, mio::Interest::PRIORITY);
            }
            let earlier = prepared.heir_of.and_then(|index| earlier[index].take());
            if self.pipelines.push_mut(Running::start(self.last_id, prepared, earlier, &mut site)?).wants_file_events {
                self.file_events.get_or_insert_with(|| FileEvents::new(self.poll.registry(), FILES));
            }
        }
        Ok(())
    }

    fn run(mut self) -> Result<Report, Error> {
        let (mut ready, mut files_ready) = (Events::with_capacity(256), false);
        loop {
            let now = Now::since(self.started);
            while let Ok((pipeline, event)) = self.events.try_recv() {
                self.on_event(pipeline, event, now)?;
            }
            files_ready = files_ready && (now.tick < self.events_due || self.read_file_events(now));
            (0..self.pipelines.len()).for_each(|index| self.advance(index, now));
            self.hand_out_work(now);
            if self.pipelines.iter().all(Running::is_finished) {
                match self.reload.take() {
                    None => return self.conclude(),
                    Some((next, done)) => self.swap(next).map(|()| _ = done.send(()))?,
                }
                continue;
            }

            let now = Now::since(self.started);
            let deadlines = self.pipelines.iter().map(|pipeline| pipeline.deadline(now));
            let deadline = deadlines.fold(files_ready.then_some(self.events_due), earliest);
            let timeout = deadline.map(|due| Duration::from_nanos(due.saturating_sub(now.tick).max(0) as u64));
            if let Err(error) = self.poll.poll(&mut ready, timeout)
                && error.kind() != io::ErrorKind::Interrupted
            {
                return Err(Error::system("wait for events")(error));
            }
            let woken = Now::since(self.started);
            self.asleep += Duration::from_nanos((woken.tick - now.tick) as u64);
            for event in &ready {
                match event.token() {
                    WAKER => {}
                    FILES => files_ready = true,
                    STDOUT if event.is_error() => self.on_event(0, Event::StdoutClosed, woken)?,
                    token => {
                        let inlets = self.pipelines.iter_mut().flat_map(|pipeline| &mut pipeline.inlets);
                        inlets.for_each(|inlet| inlet.on_ready(token, woken.tick));
                    }
                }
            }
        }
    }

    /// Tells whether there may be more.
    fn read_file_events(&mut self, now: Now) -> bool {
        let (mut changes, started) = (BTreeSet::new(), Instant::now());
        let may_be_more = self.file_events.iter_mut().flatten().any(|events| events.read(&mut changes));
        for change in &changes {
            self.pipelines.iter_mut().for_each(|pipeline| pipeline.coordinator.on_file_event(change, now));
        }
        let paid_at = self.events_paid_at.max(now.tick) + EVENT_SHARE * nanoseconds(started.elapsed());
        self.events_paid_at = paid_at.min(now.tick + EVENT_BURST + LONGEST_EVENT_WAIT);
        // Lines that would only wait to fill a request can as well wait in their files.
        let linger =
            self.pipelines.iter().flat_map(|pipeline| &pipeline.plan.outputs).map(|output| output.linger).min();
        self.events_due = (self.events_paid_at - EVENT_BURST).max(now.tick + nanoseconds(linger.unwrap_or_default()));
        may_be_more
    }

    fn on_event(&mut self, pipeline: PipelineId, event: Event, now: Now) -> Result<(), Error> {
        match event {
            Event::Fatal(error) => return Err(error),
            Event::Stop => self.stop(now),
            Event::StdoutClosed => {
                self.pipelines.iter_mut().for_each(|running| running.coordinator.on_event(Event::StdoutClosed, now));
                self.is_stopping = true;
            }
            Event::Inspect(reply) => _ = reply.send(self.inspect()),
            Event::Reload(..) if self.is_stopping => {}
            Event::Reload(next, done) => {
                for (index, running) in self.pipelines.iter_mut().enumerate() {
                    match next.iter().find(|prepared| prepared.heir_of == Some(index)) {
                        Some(heir) => running.hand_over(heir, &mut self.sockets, now),
                        None => running.coordinator.on_event(Event::Stop, now),
                    }
                }
                self.reload = Some((next, done));
            }
            event => {
                let Some(running) = self.pipelines.iter_mut().find(|running| running.id == pipeline) else {
                    return Ok(());
                };
                // A service with a dead pipeline must not look well.
                let stops_all = matches!(event, Event::OutputFailed { .. }) && !running.coordinator.is_ending();
                running.on_event(event, now);
                if stops_all {
                    self.stop(now);
                }
            }
        }
        Ok(())
    }

    /// A reload that has begun is finished first, because its heirs hold what is not delivered.
    fn stop(&mut self, now: Now) {
        self.is_stopping = true;
        self.pipelines.iter_mut().for_each(|running| running.coordinator.on_event(Event::Stop, now));
    }

    fn advance(&mut self, index: usize, now: Now) {
        let running = &mut self.pipelines[index];
        let (coordinator, before_scan) = (&mut running.coordinator, Instant::now());
        if coordinator.advance(now) {
            coordinator.scan_cost = nanoseconds(before_scan.elapsed());
            running.plan.backlog.get_or_init(|| {
                let matched = coordinator.tracker.generations.values().filter(|found| found.matched);
                let known: Option<u64> = matched.map(|found| found.length).sum();
                known.filter(|_| !coordinator.has_open_streams()).unwrap_or(0)
            });
            let watched = self.file_events.as_mut().filter(|_| running.wants_file_events).map(|events| match events {
                Ok(events) => events.watch(&coordinator.tracker.directories),
                Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
            });
            match watched {
                Some(Ok(true)) => coordinator.on_file_event(&FileEvent::LookEverywhere, now),
                Some(Err(error)) if !coordinator.polling => {
                    coordinator.polling = true;
                    self.stages.notifier.tell(Notice::Polling { error });
                }
                _ => {}
            }
        }
        running.serve_inlets(&mut self.sockets, now);
    }

    /// The pipelines take turns. This is the only sender and it checks for room, so it never waits.
    fn hand_out_work(&mut self, now: Now) {
        let mut without_work = 0;
        while without_work < self.pipelines.len() && !self.jobs.is_full() {
            self.last_served = (self.last_served + 1) % self.pipelines.len();
            match self.pipelines[self.last_served].next_job(now) {
                Some(job) => (_, without_work) = (self.jobs.send(job), 0),
                None => without_work += 1,
            }
        }
        self.pipelines.iter_mut().for_each(|running| running.save_if_due(now));
    }

    fn end_pipelines(&mut self) -> Result<Vec<Ended>, Error> {
        self.pipelines.drain(..).map(|running| running.end(&mut self.past)).collect()
    }

    fn swap(&mut self, next: Vec<Prepared>) -> Result<(), Error> {
        let ended = self.end_pipelines()?;
        let outputs = || next.iter().flat_map(|prepared| &prepared.plan.outputs);
        for Running { plan, .. } in ended.iter().map(|ended| &ended.pipeline) {
            let removed =
                plan.outputs.iter().filter(|old| !outputs().any(|new| Arc::ptr_eq(&new.counters, &old.counters)));
            self.past.outputs.extend(removed.map(|old| old.counters.report(&plan.pipeline.name, &old.name)));
        }
        // The heirs open the sources and save the state anew.
        (self.past.source_failed, self.past.state_failed) = (false, false);
        self.start(next, ended.into_iter().map(Some).collect())?;
        if self.is_stopping {
            self.stop(Now::since(self.started));
        }
        Ok(())
    }

    fn conclude(mut self) -> Result<Report, Error> {
        self.pipelines = self.end_pipelines()?.into_iter().map(|ended| ended.pipeline).collect();
        let mut report = self.inspect().report;
        drop(self.jobs);
        self.scanners.into_iter().try_for_each(join)?;
        // The scanners may have been at work for an abandoned output, whose counts are final only now.
        let plans = self.pipelines.iter().map(|running| &running.plan);
        let outputs = plans.flat_map(|plan| plan.outputs.iter().map(|output| (&plan.pipeline.name, output)));
        for (reported, (pipeline, output)) in report.outputs.iter_mut().zip(outputs) {
            let bytes_behind = reported.bytes_behind;
            *reported = OutputReport { bytes_behind, ..output.counters.report(pipeline, &output.name) };
        }
        let queries = self.pipelines.iter().flat_map(|running| &running.plan.query);
        queries.flat_map(|query| query.hints()).for_each(|hint| self.stages.notifier.tell(hint));
        let Report { outputs, source_failed, state_failed, .. } = self.past;
        Ok(Report { outputs: [report.outputs, outputs].concat(), source_failed, state_failed, ..report })
    }

    fn inspect(&self) -> Inspection {
        let shared = |stage, threads, busy| StageReport { stage, owner: None, threads, busy };
        let stages = vec![
            shared("watcher", 1, self.started.elapsed().saturating_sub(self.asleep)),
            shared("scanner", self.scanners.len(), self.scanning.total()),
        ];
        let mut report = Report { stages, stopping: self.is_stopping, ..Report::default() };
        self.pipelines.iter().for_each(|running| running.describe(&mut report));
        let inlets = self.pipelines.iter().flat_map(|running| &running.inlets);
        let current = Current {
            plans: self.pipelines.iter().map(|running| running.plan.clone()).collect(),
            ports: inlets.filter_map(|inlet| Some((inlet.name.clone(), inlet.port()?.clone()))).collect(),
        };
        Inspection { report, current }
    }
}
