//! Starting a run, steering it, and waiting for it.

use super::mailbox::{Alarm, Event, Mailbox};
use super::plan::Plan;
use super::prepare::{self, Current, Prepared};
use super::replay::replay;
use super::stages::{Stages, join};
use super::threads::Spawner;
use super::watcher::{Inspection, WAKER, Watcher};
use crate::Error;
use crate::clock::nanoseconds;
use crate::counters::lock;
use crate::description::{Pipeline, Settings};
use crate::notice::{Notice, Notifier};
use crate::report::{Progress, Report};
use crate::sink::destination::Endpoint;
use crossbeam_channel::{Receiver, Sender, bounded, select, select_biased};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

/// Enough that the watcher is woken once for several jobs, and few enough that a quiet file soon gets its turn.
const JOBS_PER_SCANNER: usize = 4;
const NOTICES: usize = 4096;

/// Running pipelines. Dropping it asks the run to stop, without waiting for that.
#[derive(Debug)]
pub struct Engine {
    handle: Handle,
    notices: Receiver<Box<Notice>>,
    watcher: Option<JoinHandle<Result<Report, Error>>>,
}

/// Steers a run or reads its counters, from any thread.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

impl std::fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Handle").finish_non_exhaustive()
    }
}

struct Shared {
    plans: Mutex<Vec<Arc<Plan>>>,
    /// Held during a reload.
    reloading: Mutex<()>,
    mailbox: Mailbox,
    notifier: Notifier,
    /// Closes when the watcher ends.
    watching: Receiver<()>,
}

fn plans_of(prepared: &[Prepared]) -> Vec<Arc<Plan>> {
    prepared.iter().map(|prepared| prepared.plan.clone()).collect()
}

impl Handle {
    /// Asks the run to deliver what it has read and end. [`Settings::drain_timeout`] bounds how long that takes.
    pub fn stop(&self) {
        self.0.mailbox.interrupt(Event::Stop);
    }

    /// Like [`Self::stop`], with this timeout instead. What is not delivered by then is counted in the report.
    pub fn stop_within(&self, timeout: Duration) {
        lock(&self.0.plans).iter().for_each(|plan| plan.drain_timeout.store(nanoseconds(timeout), Relaxed));
        self.stop();
    }

    /// Makes each file output open its path again, as is needed after a rotation.
    pub fn reopen_files(&self) {
        let plans = lock(&self.0.plans).clone();
        plans.iter().flat_map(|plan| &plan.outputs).filter_map(|output| output.endpoint()).for_each(Endpoint::reopen);
    }

    /// Unlike [`Self::report`], this never waits.
    pub fn progress(&self) -> Progress {
        let plans = lock(&self.0.plans);
        let read =
            plans.iter().filter_map(|plan| plan.outputs.iter().map(|output| output.counters.bytes_read.get()).min());
        let bytes_at_start = plans.iter().map(|plan| plan.backlog.get().filter(|&&bytes| bytes > 0)).sum();
        Progress { bytes_read: read.sum(), bytes_at_start }
    }

    /// How the run stands. `None` if it has ended, or its watcher does not answer in time.
    pub fn report(&self, timeout: Duration) -> Option<Report> {
        self.ask(Event::Inspect, timeout).map(|inspection| inspection.report)
    }

    /// Replaces the pipelines, and returns when the new ones run. After an error, the old ones run on.
    ///
    /// A pipeline goes on where the one with its state directory, or else its name, left off. Listeners keep their
    /// ports and connections. A run that reads a pipe or a [`Source`](crate::Source), or writes Arrow or Parquet,
    /// can't be reloaded, and its threads can't change.
    pub fn reload(&self, pipelines: &[Pipeline], settings: &Settings) -> Result<(), Error> {
        let _only_one = lock(&self.0.reloading);
        let Inspection { current, .. } = self.ask(Event::Inspect, Duration::MAX).ok_or(Error::Ending)?;
        let mut next = prepare::plan(pipelines, settings, &current)?;
        prepare::allow_reload(&next, &current)?;
        prepare::open(&mut next, &current, &self.0.notifier)?;
        drop(current);
        let plans = plans_of(&next);
        self.ask(|done| Event::Reload(next, done), Duration::MAX).ok_or(Error::Ending)?;
        *lock(&self.0.plans) = plans;
        Ok(())
    }

    fn ask<T>(&self, question: impl FnOnce(Sender<T>) -> Event, timeout: Duration) -> Option<T> {
        let (reply, answer) = bounded(1);
        self.0.mailbox.interrupt(question(reply));
        select_biased! {
            recv(answer) -> answer => answer.ok(),
            recv(self.0.watching) -> _ => None,
            default(timeout) => None,
        }
    }
}

impl Engine {
    /// The pipelines share the watcher, the scanners and the memory budget.
    pub fn start(pipelines: &[Pipeline], settings: &Settings) -> Result<Self, Error> {
        let (current, (notifier, notices)) = (Current::default(), Notifier::new(NOTICES));
        let mut prepared = prepare::plan(pipelines, settings, &current)?;
        let (plans, scanners) = (plans_of(&prepared), prepared[0].plan.threads);
        let poll = mio::Poll::new().map_err(Error::system("create the event queue"))?;
        let waker = mio::Waker::new(poll.registry(), WAKER).map_err(Error::system("create the event queue"))?;
        let jobs = bounded(JOBS_PER_SCANNER * scanners);
        let (mailbox, events) = Mailbox::new(Some(Alarm { waker, jobs: jobs.1.clone(), scanners }));
        let stages = Stages::new(Spawner::new(&settings.pinning, mailbox.clone())?, notifier.clone());
        prepare::open(&mut prepared, &current, &notifier)?;
        let (alive, watching) = bounded(0);
        let watcher = Watcher::new(poll, (mailbox.clone(), events), jobs, stages, prepared)?.spawn(alive)?;
        let shared = Shared { plans: Mutex::new(plans), reloading: Mutex::default(), mailbox, notifier, watching };
        Ok(Self { handle: Handle(Arc::new(shared)), notices, watcher: Some(watcher) })
    }

    /// Compiles the regexes and queries, and reads the tables and certificates. It binds, locks and writes nothing.
    pub fn check(pipelines: &[Pipeline], settings: &Settings) -> Result<(), Error> {
        Spawner::new(&settings.pinning, Mailbox::new(None).0)?;
        prepare::plan(pipelines, settings, &Current::default()).map(drop)
    }

    /// Sends the rejected records in each pipeline's state directory to their outputs again, as they first went, and
    /// removes those that arrive. It reads no input, and no run may be using those directories.
    ///
    /// In the report, `rejected` counts the records that were refused again. [`Report::state_failed`] is set if some
    /// could not be tried, because their output is gone or is now of another kind.
    pub fn replay_rejected(
        pipelines: &[Pipeline],
        settings: &Settings,
        mut on_notice: impl FnMut(Notice),
    ) -> Result<Report, Error> {
        let plans = plans_of(&prepare::plan(pipelines, settings, &Current::default())?);
        if plans.iter().all(|plan| plan.pipeline.state_dir.is_none()) {
            return Err(Error::invalid("state_dir", "rejected records are kept only in a state directory"));
        }
        let (notifier, notices) = Notifier::new(NOTICES);
        let replay_all = move || {
            let mut report = Report::default();
            for plan in &plans {
                let Some(directory) = &plan.pipeline.state_dir else { continue };
                report.state_failed |= replay(plan, directory, &notifier)?;
                let outputs = plan.outputs.iter();
                report.outputs.extend(outputs.map(|output| output.counters.report(&plan.pipeline.name, &output.name)));
            }
            Ok(report)
        };
        let thread = std::thread::Builder::new().name("replay".to_owned()).spawn(replay_all);
        let thread = thread.map_err(Error::system("start a thread"))?;
        notices.iter().for_each(|notice| on_notice(*notice));
        join(thread)?
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Waits for the run to end, and passes on each notice meanwhile.
    pub fn wait(mut self, mut on_notice: impl FnMut(Notice)) -> Result<Report, Error> {
        loop {
            select! {
                recv(self.notices) -> notice => notice.into_iter().for_each(|notice| on_notice(*notice)),
                recv(self.handle.0.watching) -> _ => break,
            }
        }
        let report = self.watcher.take().map_or(Err(Error::Ending), join);
        self.notices.try_iter().for_each(|notice| on_notice(*notice));
        report?
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.handle.stop();
    }
}
