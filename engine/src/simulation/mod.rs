//! The production state machines against a simulated file system, clock, disk and receiver.
//!
//! Everything follows from a seed. `LOGRAIL_SEEDS=5000..6000` picks other seeds, and a single number
//! replays one with a trace.

mod agent;
mod disk;
mod files;
mod receiver;
mod world;

use crate::clock::{MILLISECOND, SECOND};
use agent::Agent;
use disk::SimulatedDisk;
use fastrand::Rng;
use receiver::Receiver;
use std::cell::Cell;
use world::{Naming, SharedWorld};

const STEPS: usize = 300;

thread_local! {
    static TRACING: Cell<bool> = const { Cell::new(false) };
}

fn trace(message: std::fmt::Arguments<'_>) {
    if TRACING.get() {
        println!("{message}");
    }
}

struct Simulation {
    random: Rng,
    world: SharedWorld,
    disk: SimulatedDisk,
    receiver: Receiver,
    agent: Option<Agent>,
}

impl Simulation {
    fn start_agent(&mut self) -> &mut Agent {
        self.agent.get_or_insert_with(|| Agent::start(&self.world, &self.disk, &mut self.receiver, self.random.fork()))
    }

    /// Runs the agent with no faults until it has nothing to do before `duration` is over, or has ended.
    fn settle(&mut self, duration: i64) {
        let until = self.world.lock().now().tick + duration;
        self.start_agent();
        self.disk.heal();
        for _ in 0..100_000 {
            let Some(agent) = &mut self.agent else { return };
            let is_busy = agent.do_everything(&mut self.receiver);
            let now = self.world.lock().now();
            match agent.deadline(now) {
                _ if agent.has_ended() => self.agent = None,
                _ if is_busy => {}
                Some(deadline) if deadline < until => self.world.lock().pass((deadline - now.tick).max(MILLISECOND)),
                _ => return,
            }
        }
        panic!("the agent never comes to rest");
    }

    fn stop_cleanly(&mut self) {
        self.start_agent().stop();
        self.settle(10 * SECOND);
        assert!(self.agent.is_none(), "the agent does not stop");
    }

    fn run(seed: u64, naming: Naming) -> Self {
        let mut random = Rng::with_seed(seed);
        let (world, receiver) = (SharedWorld::new(random.fork(), naming), Receiver::new(random.fork()));
        let mut simulation = Self { world, receiver, disk: SimulatedDisk::default(), agent: None, random };
        // What was rotated away before the first checkpoint is history.
        simulation.settle(0);
        let (crashes, stops) = (simulation.random.bool(), simulation.random.bool());
        for _ in 0..STEPS {
            simulation.step(crashes, stops);
        }
        simulation.world.lock().finish();
        // A stop may have to finish first, and each run may have to wait for a lost file.
        (0..3).for_each(|_| simulation.settle(3 * SECOND / 2));
        simulation.receiver.assert_has(simulation.world.lock().readable_records());
        // A clean restart has nothing to send.
        simulation.stop_cleanly();
        let received = simulation.receiver.received;
        simulation.settle(SECOND / 10);
        assert_eq!(simulation.receiver.received, received, "a clean restart sent records again");
        simulation
    }

    fn step(&mut self, crashes: bool, stops: bool) {
        match (self.random.u32(..200), &mut self.agent) {
            (0..50, _) => self.world.lock().step(),
            (50..58, _) => self.world.lock().pass_some(),
            (58, Some(_)) if crashes => {
                trace(format_args!("crash"));
                self.agent = None;
                // With no state at all, nothing could show that files with unknown names belong to the log.
                if self.world.lock().naming == Naming::Logrotate {
                    self.disk.damage(&mut self.random);
                }
            }
            (59, Some(agent)) if crashes => {
                trace(format_args!("crash while saving"));
                self.disk.fail_after(self.random.u32(..4));
                agent.finish_save();
                self.agent = None;
                self.disk.heal();
            }
            (60, Some(agent)) if stops => agent.stop(),
            (61, Some(agent)) => {
                self.disk.fail_after(0);
                agent.finish_save();
                self.disk.heal();
            }
            (58..63, None) => _ = self.start_agent(),
            (_, Some(agent)) => {
                agent.do_something(&mut self.receiver);
                self.agent.take_if(|agent| agent.has_ended());
            }
            (_, None) => {}
        }
    }
}

#[test]
fn nothing_readable_is_lost_and_only_crashes_and_unanswered_requests_cause_repeats() {
    run_seeds(Naming::Logrotate);
}

#[test]
fn that_holds_for_rotated_names_that_no_rule_knows() {
    run_seeds(Naming::Unknown);
}

fn run_seeds(naming: Naming) {
    let setting = std::env::var("LOGRAIL_SEEDS").unwrap_or_else(|_| "0..2000".to_owned());
    let seeds = match setting.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => setting.parse().map(|seed: u64| seed..seed + 1).unwrap(),
    };
    let (mut records, mut repeats, mut rotations, mut failures) = (0, 0, 0, Vec::new());
    for seed in seeds.clone() {
        TRACING.set(seeds.end == seeds.start + 1);
        match std::panic::catch_unwind(|| Simulation::run(seed, naming)) {
            Ok(simulation) => {
                records += simulation.receiver.received;
                repeats += simulation.receiver.repeats;
                rotations += simulation.world.lock().rotations;
            }
            Err(_) => {
                println!("seed {seed} fails");
                failures.push(seed);
            }
        }
        assert!(failures.len() < 10, "these seeds fail: {failures:?}");
    }
    println!("seeds {seeds:?}: {records} records, {repeats} excused repeats, {rotations} rotations");
    assert!(failures.is_empty(), "these seeds fail: {failures:?}");
    assert!(records > 0);
}

/// Few seeds reach a reused inode, a torn container part, or an older file found while a newer one is hidden.
#[test]
fn rare_interleavings_hold_too() {
    for seed in [45401, 107266, 124748, 243706, 297891, 397222, 517931, 613429, 650360, 712282, 766060, 807495, 978248]
    {
        println!("seed {seed}");
        assert!(Simulation::run(seed, Naming::Logrotate).receiver.received > 0);
    }
}
