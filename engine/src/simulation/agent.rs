//! One run of lograil: the real supervisor, with this in the place of the watcher's thread and of the user.

use super::disk::SimulatedDisk;
use super::log::Naming;
use super::records::{QUEUE, SOURCES};
use super::stages::{Stages, comparable};
use super::trace;
use super::world::SharedWorld;
use crate::base::clock::{Tick, earliest};
use crate::base::notice::{Notice, Notifier};
use crate::config::{Compression, Input, Layout, Output, Pipeline, Settings, Sink, Source, Start, Target};
use crate::runtime::host::Host;
use crate::runtime::mailbox::{Alarm, Command, Detail, Mailbox, Message};
use crate::runtime::prepare::{self, Prepared};
use crate::runtime::reload::Current;
use crate::runtime::supervisor::Supervisor;
use crate::state::checkpoint::store::{Recovered, Store};
use crate::state::spool::Caps;
use crossbeam_channel::{Receiver, TryRecvError, bounded};
use fastrand::Rng;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// What the user gives a run, at its start and again at each reload.
struct Setup {
    random: Rng,
    world: SharedWorld,
    disk: SimulatedDisk,
    queue: Source,
    mailbox: Mailbox,
    notifier: Notifier,
}

pub(super) struct Agent {
    setup: Setup,
    supervisor: Supervisor,
    pub(super) stages: Stages,
    messages: Receiver<Message>,
    notices: Receiver<Box<Notice>>,
    is_woken: Arc<AtomicBool>,
    /// It hears when the reload that was asked for is over.
    reloading: Option<Receiver<()>>,
}

impl Setup {
    /// Each time, the inputs and outputs may have another order, and the files may be polled or not.
    fn prepare(&mut self, current: &Current) -> Vec<Prepared> {
        let mut batches =
            Output::new(Target::Custom(Sink::with_batches("batches", |_| unreachable!("it is simulated"))));
        batches.layout = Some(Layout::Raw);
        let mut lines = Output::new(Target::Http("http://127.0.0.1:1".to_owned()));
        lines.compression = Some(Compression::None);
        lines.meta = Some(false);
        let world = self.world.lock();
        let paths = world.logs.iter().map(|log| Input::Path(log.input().into()));
        let mut pipeline = Pipeline {
            inputs: paths.chain([Input::Custom(self.queue.clone())]).collect(),
            outputs: vec![batches, lines],
            start: Some(Start::Beginning),
            poll: self.random.u8(..4) == 0,
            state_dir: Some("/simulated".into()),
            time_zone: Some("+00:00".to_owned()),
            ..Pipeline::default()
        };
        self.random.shuffle(&mut pipeline.inputs);
        self.random.shuffle(&mut pipeline.outputs);
        trace(format_args!("polling: {}, inputs: {:?}", pipeline.poll, pipeline.inputs));
        // File events alone must lead to every file whose name a rule knows.
        let rescan_interval = (world.naming == Naming::Logrotate).then_some(Duration::from_secs(3600));
        let settings = Settings { threads: Some(1), rescan_interval, ..Settings::default() };
        let mut plans = prepare::plan(&[pipeline], &settings, world.now().wall).unwrap();
        // No setting makes a spool so small that a few records fill a segment.
        let cap = [400, 2000, 1 << 20][self.random.usize(..3)];
        Arc::get_mut(&mut plans[0]).unwrap().spool_caps = Caps { disk: cap, memory: cap };
        prepare::open(plans, current, |_| Arc::new(self.disk.clone()), &self.mailbox, &self.notifier).unwrap()
    }
}

impl Agent {
    pub(super) fn start(world: &SharedWorld, disk: &SimulatedDisk, mut random: Rng) -> Self {
        let restored = match Store::open(Arc::new(disk.clone()), Notifier::new(2).0).unwrap() {
            (_, Recovered::Saved(snapshot)) => Some(comparable(snapshot)),
            (_, Recovered::Fresh | Recovered::Damaged) => None,
        };
        trace(format_args!("start from {:?}", restored.as_deref().map(String::from_utf8_lossy)));
        world.lock().receivers.iter_mut().for_each(|receiver| receiver.note_restart(restored.as_ref()));
        if restored.is_none() {
            // With no state, only the live file's name shows that the rotated ones are one log.
            world.lock().finish();
        }
        let (notifier, notices) = Notifier::new(32);
        let is_woken = Arc::new(AtomicBool::new(false));
        let waker = is_woken.clone();
        let wake = Box::new(move || waker.store(true, Relaxed));
        let (mailbox, messages) = Mailbox::new(Alarm { wake, are_jobs_few: Box::new(|| true) });
        let mut stages = Stages::new(world, notifier.clone(), random.fork());
        let queue = Source::pulled(SOURCES[QUEUE], world.clone());
        let mut setup = Setup { random, world: world.clone(), disk: disk.clone(), queue, mailbox, notifier };
        let prepared = setup.prepare(&Current::default());
        let supervisor =
            Supervisor::start(prepared, setup.mailbox.clone(), setup.notifier.clone(), &mut stages).unwrap();
        let mut agent = Self { setup, supervisor, stages, messages, notices, is_woken, reloading: None };
        agent.watch();
        if restored.is_none() {
            // The first scan must come before the next rotation takes the live file away again.
            agent.stages.track();
            agent.watch();
        }
        agent
    }

    pub(super) fn stop(&mut self) {
        trace(format_args!("stop"));
        self.setup.mailbox.command(Command::Stop);
    }

    /// Like a handle, it asks for one reload at a time.
    pub(super) fn reload(&mut self) {
        if self.reloading.as_ref().is_some_and(|done| done.try_recv() == Err(TryRecvError::Empty)) {
            return;
        }
        trace(format_args!("reload"));
        let next = self.setup.prepare(&self.supervisor.inspect(Detail::Summary, &self.stages).current);
        let (done, reloading) = bounded(1);
        self.setup.mailbox.command(Command::Reload(next, done));
        self.reloading = Some(reloading);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.supervisor.is_finished()
    }

    /// Checks that the report of a run that has ended accounts for every record.
    pub(super) fn conclude(mut self) {
        self.supervisor.end_pipelines(&mut self.stages).unwrap();
        for output in self.supervisor.conclude(&self.stages).outputs {
            let fates = output.delivered + output.rejected + output.undelivered + output.filtered;
            assert_eq!(output.read, fates, "{output:?}");
        }
    }

    pub(super) fn deadline(&self) -> Option<Tick> {
        earliest(self.supervisor.deadline(self.stages.now()), self.stages.deadline())
    }

    pub(super) fn do_something(&mut self) {
        if self.setup.random.u8(..4) == 0 { self.watch() } else { self.stages.do_something() }
    }

    /// Tells whether there was anything to do. The watcher runs only when a real one would wake.
    pub(super) fn do_everything(&mut self) -> bool {
        let now = self.stages.now();
        let is_due = self.supervisor.deadline(now).is_some_and(|due| due <= now.tick);

        if self.is_woken.load(Relaxed) || is_due {
            self.watch();
        }
        self.stages.do_everything() || self.is_woken.load(Relaxed)
    }

    /// One turn of the watcher's loop.
    fn watch(&mut self) {
        self.is_woken.store(false, Relaxed);
        let now = self.stages.now();
        while let Ok(message) = self.messages.try_recv() {
            self.stages.note_message(&message);
            self.supervisor.handle_message(message, &mut self.stages, now).unwrap();
        }

        self.stages.vary_chunks();
        self.supervisor.advance(&mut self.stages, now).unwrap();
        self.stages.collect_save(|| self.supervisor.stored_state());
        self.notices.try_iter().for_each(|notice| trace(format_args!("notice: {notice}")));
    }
}
