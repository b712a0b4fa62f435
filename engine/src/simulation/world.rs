//! All that outlives a run of the agent, apart from its state: two logs, a queue, the receivers and the clock.

use super::files::Files;
use super::log::{Log, Naming};
use super::queue::Queue;
use super::receiver::{Form, Receiver};
use super::records::{BANNER, SOURCES, first_number, whole_record};
use super::trace;
use crate::base::clock::{MILLISECOND, Now, SECOND};
use crate::base::sync::lock;
use fastrand::Rng;
use std::sync::{Arc, Mutex, MutexGuard};

const EPOCH: i64 = 1_800_000_000 * SECOND;

pub(super) struct World {
    pub(super) naming: Naming,
    random: Rng,
    pub(super) files: Files,
    pub(super) logs: [Log; 2],
    pub(super) queue: Queue,
    pub(super) receivers: [Receiver; 2],
    /// One in this many of the agent's calls is overtaken by the world.
    pub(super) race_odds: Option<u32>,
    /// How many jobs have served both outputs.
    pub(super) shared_jobs: u64,
    /// It is set from `finish` until the next step of its own.
    is_paused: bool,
}

#[derive(Clone)]
pub(super) struct SharedWorld(Arc<Mutex<World>>);

impl SharedWorld {
    pub(super) fn new(mut random: Rng, naming: Naming) -> Self {
        let mut files = Files { has_birth_times: random.bool(), wall: EPOCH, ..Files::default() };
        let world = World {
            naming,
            logs: [0, 1].map(|log| Log::new(SOURCES[log], first_number(log), naming, &mut files, random.fork())),
            files,
            queue: Queue::new(random.fork()),
            receivers: Form::ALL.map(|_| Receiver::new(random.fork())),
            race_odds: [None, Some(40), Some(6)][random.usize(..3)],
            shared_jobs: 0,
            is_paused: true,
            random,
        };
        Self(Arc::new(Mutex::new(world)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, World> {
        lock(&self.0)
    }

    /// Lets the world move on first, as it may between a real program's system calls.
    pub(super) fn race(&self) -> MutexGuard<'_, World> {
        let mut world = self.lock();
        while let Some(odds) = world.race_odds.filter(|_| !world.is_paused)
            && world.random.u32(..odds) == 0
        {
            world.step();
        }
        world
    }
}

impl World {
    pub(super) fn now(&self) -> Now {
        Now { tick: self.files.wall - EPOCH, wall: self.files.wall }
    }

    pub(super) fn pass(&mut self, duration: i64) {
        self.files.wall += duration;
    }

    /// A writer that stalls for seconds in mid-record has its record split, by design, so these don't.
    pub(super) fn pass_some(&mut self) {
        self.logs.iter_mut().for_each(|log| log.finish_record(&mut self.files));
        let duration = [MILLISECOND, 150 * MILLISECOND, 600 * MILLISECOND, 2 * SECOND][self.random.usize(..4)];
        trace(format_args!("{} ms pass", duration / MILLISECOND));
        self.pass(duration);
    }

    pub(super) fn step(&mut self) {
        self.is_paused = false;
        self.pass(MILLISECOND / 10);
        match self.random.usize(..9) {
            8 => self.queue.grow(),
            choice => self.logs[choice % 2].step(&mut self.files),
        }
    }

    pub(super) fn finish(&mut self) {
        self.is_paused = true;
        self.logs.iter_mut().for_each(|log| log.finish_rotation(&mut self.files));
    }

    pub(super) fn receiver(&mut self, form: Form) -> &mut Receiver {
        &mut self.receivers[form as usize]
    }

    /// The number of the record that a line is. Anything else must be the banner, or what is left of a record that
    /// was destroyed. A container's orphaned part may have the next record of its stream joined to it.
    pub(super) fn number_of(&self, line: &str) -> Option<usize> {
        if line == BANNER || whole_record(line).is_some() {
            return whole_record(line);
        }
        let line = line.strip_suffix("[truncated]").unwrap_or(line);
        assert!(self.logs.iter().any(|log| log.may_have_left(line, &self.files)), "{line:?} is no record");
        (1..line.len()).find_map(|start| whole_record(&line[start..]))
    }

    pub(super) fn assert_nothing_is_lost(&self) {
        for (receiver, form) in self.receivers.iter().zip(Form::ALL) {
            let readable = self.logs.iter().flat_map(|log| log.readable_records(&self.files));
            let lost: Vec<usize> = readable.filter(|&number| !receiver.has(number)).collect();
            assert!(lost.is_empty(), "{form:?} has lost {lost:?}");
        }
        self.queue.assert_all_delivered();
    }
}
