//! Starting a run, steering it, and waiting for it.

use super::live::LivePipeline;
use super::mailbox::{Alarm, Command, Detail, Inspection, Mailbox};
use super::plan::Plan;
use super::prepare::{self, Prepared};
use super::reload::Current;
use super::replay::replay;
use super::spawner::{Spawner, join};
use super::supervisor::Supervisor;
use super::threads::Threads;
use super::watcher::Watcher;
use crate::base::clock::unix_nanoseconds;
use crate::base::error::Error;
use crate::base::notice::{Notice, Notifier};
use crate::base::report::{Progress, Report};
use crate::base::sync::lock;
use crate::config::{Pipeline, Settings};
use crate::state::disk::{Disk, OsDisk};
use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded, select, select_biased};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

/// Further notices are dropped while this many wait to be read.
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
    pipelines: Mutex<Vec<Arc<LivePipeline>>>,
    /// It is held during a reload.
    reloading: Mutex<()>,
    mailbox: Mailbox,
    notifier: Notifier,
    /// It closes when the watcher ends.
    watching: Receiver<()>,
}

fn plan_now(pipelines: &[Pipeline], settings: &Settings) -> Result<Vec<Arc<Plan>>, Error> {
    prepare::plan(pipelines, settings, unix_nanoseconds(SystemTime::now()))
}

fn os_disk(path: &Path) -> Arc<dyn Disk> {
    Arc::new(OsDisk(path.to_owned()))
}

fn live_pipelines(prepared: &[Prepared]) -> Vec<Arc<LivePipeline>> {
    prepared.iter().map(|prepared| prepared.live.clone()).collect()
}

impl Handle {
    /// Asks the run to deliver what it has read and end. [`Settings::drain_timeout`] bounds how long that takes.
    pub fn stop(&self) {
        self.0.mailbox.command(Command::Stop);
    }

    /// Like [`Self::stop`], with this timeout instead. What is not delivered by then is counted in the report.
    pub fn stop_within(&self, timeout: Duration) {
        lock(&self.0.pipelines).iter().for_each(|pipeline| pipeline.set_drain_timeout(timeout));
        self.stop();
    }

    /// Makes each file output open its path again, as is needed after a rotation.
    pub fn reopen_files(&self) {
        let pipelines = lock(&self.0.pipelines).clone();
        pipelines.iter().flat_map(|pipeline| &pipeline.outputs).for_each(|output| output.endpoint.reopen());
    }

    /// How far the run has come through its files. Unlike [`Self::report`], this never waits.
    pub fn progress(&self) -> Progress {
        let pipelines = lock(&self.0.pipelines);
        let slowest = |pipeline: &Arc<LivePipeline>| {
            pipeline.outputs.iter().map(|output| output.state.counters.bytes_read.get()).min()
        };
        Progress {
            bytes_read: pipelines.iter().filter_map(slowest).sum(),
            bytes_at_start: pipelines.iter().map(|pipeline| pipeline.backlog.get().filter(|&&bytes| bytes > 0)).sum(),
        }
    }

    /// How the run stands. `None` if it has ended, or its watcher does not answer in time.
    pub fn report(&self, timeout: Duration) -> Option<Report> {
        self.ask(|reply| Command::Inspect(Detail::EachFile, reply), timeout).map(|inspection| inspection.report)
    }

    /// Like [`Self::report`], with no list of files. So it costs the same however many there are.
    pub fn summary(&self, timeout: Duration) -> Option<Report> {
        self.ask(|reply| Command::Inspect(Detail::Summary, reply), timeout).map(|inspection| inspection.report)
    }

    /// Replaces the pipelines, and returns when the new ones run. After an error, the old ones run on.
    ///
    /// A pipeline goes on where the one with its state directory, or else its name, left off. Listeners keep their
    /// ports and connections, and pullers go on pulling. A run that reads a pipe or a reader, or writes Arrow or
    /// Parquet, can't be reloaded, and its threads can't change.
    pub fn reload(&self, pipelines: &[Pipeline], settings: &Settings) -> Result<(), Error> {
        let Shared { mailbox, notifier, reloading, .. } = &*self.0;
        let _only_one = lock(reloading);
        let inspection = self.ask(|reply| Command::Inspect(Detail::Summary, reply), Duration::MAX);
        let Inspection { current, .. } = inspection.ok_or(Error::Ending)?;
        let next = prepare::open(plan_now(pipelines, settings)?, &current, os_disk, mailbox, notifier)?;
        drop(current);
        let live = live_pipelines(&next);
        // Each new pipeline starts as soon as it can, so old and new ones run side by side for a while.
        lock(&self.0.pipelines).extend(live.iter().cloned());
        self.ask(|done| Command::Reload(next, done), Duration::MAX).ok_or(Error::Ending)?;
        *lock(&self.0.pipelines) = live;
        Ok(())
    }

    fn ask<T>(&self, question: impl FnOnce(Sender<T>) -> Command, timeout: Duration) -> Option<T> {
        let (reply, answer) = bounded(1);
        self.0.mailbox.command(question(reply));
        select_biased! {
            recv(answer) -> answer => answer.ok(),
            recv(self.0.watching) -> _ => None,
            default(timeout) => None,
        }
    }
}

impl Engine {
    /// Starts a run. Its pipelines share the watcher, the scanners and the memory budget.
    pub fn start(pipelines: &[Pipeline], settings: &Settings) -> Result<Self, Error> {
        let plans = plan_now(pipelines, settings)?;
        let (notifier, notices) = Notifier::new(NOTICES);
        let poll = mio::Poll::new().map_err(Error::system("create the event queue"))?;
        let (mut threads, mailbox, messages) = Threads::new(&poll, &plans[0], notifier.clone())?;
        let prepared = prepare::open(plans, &Current::default(), os_disk, &mailbox, &notifier)?;
        let pipelines = Mutex::new(live_pipelines(&prepared));
        threads.start_scanners()?;
        let supervisor = Supervisor::start(prepared, mailbox.clone(), notifier.clone(), &mut threads)?;
        let mut spawner = threads.spawner_for_watcher();
        let watcher = Watcher::new(poll, messages, supervisor, threads);
        let (alive, watching) = bounded::<()>(0);
        let watcher = spawner.spawn("watcher".to_owned(), move || {
            let _alive = alive;
            watcher.run()
        })?;
        let shared = Shared { pipelines, reloading: Mutex::default(), mailbox, notifier, watching };
        Ok(Self { handle: Handle(Arc::new(shared)), notices, watcher: Some(watcher) })
    }

    /// Compiles the regexes and queries, and reads the tables and certificates. It binds, locks and writes nothing.
    pub fn check(pipelines: &[Pipeline], settings: &Settings) -> Result<(), Error> {
        Spawner::new(&settings.pinning, Mailbox::new(Alarm::silent()).0)?;
        plan_now(pipelines, settings).map(drop)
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
        let plans = plan_now(pipelines, settings)?;
        if plans.iter().all(|plan| plan.state_dir.is_none()) {
            return Err(Error::invalid("state_dir", "rejected records are kept only in a state directory"));
        }
        let (notifier, notices) = Notifier::new(NOTICES);
        let replay_all = move || {
            let mut report = Report::default();
            plans.iter().try_for_each(|plan| replay(plan, &notifier, &mut report)).map(|()| report)
        };
        let thread = std::thread::Builder::new().name("replay".to_owned()).spawn(replay_all);
        let thread = thread.map_err(Error::system("start a thread"))?;
        notices.iter().for_each(|notice| on_notice(*notice));
        join(thread)?
    }

    /// Gives a handle, which other threads can steer the run with.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Gives the notices that have come since they were last read. It never waits.
    pub fn try_notices(&self) -> impl Iterator<Item = Notice> {
        self.notices.try_iter().map(|notice| *notice)
    }

    /// Whether the run has ended, so that [`Self::wait`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.handle.0.watching.try_recv() == Err(TryRecvError::Disconnected)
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
        self.try_notices().for_each(on_notice);
        report?
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.handle.stop();
    }
}
