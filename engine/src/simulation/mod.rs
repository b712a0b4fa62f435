//! The production state machines against a simulated file system, clock, disk, queue and receivers.
//!
//! One pipeline reads two directories and a puller's spool, and has two outputs. It is stopped, reloaded and crashed,
//! and its threads take their steps in any order. Whatever happens:
//!
//! - Each output gets every record that can still be read, and none that was not written.
//! - A job is acknowledged, and a puller told of a delivery, only when the records have arrived.
//! - A record comes again only if it was not acknowledged, or not by the checkpoint that a restart has found.
//! - The report accounts for every record that was read.
//!
//! Everything follows from a seed. `LOGRAIL_SEEDS=5000..6000` picks other seeds, and a single number
//! replays one with a trace.

mod agent;
mod disk;
mod files;
mod log;
mod output;
mod queue;
mod receiver;
mod records;
mod stages;
mod world;

use crate::base::clock::{MILLISECOND, SECOND};
use agent::Agent;
use disk::{Fault, SimulatedDisk};
use fastrand::Rng;
use log::Naming;
use std::cell::Cell;
use world::SharedWorld;

const STEPS: usize = 700;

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
    agent: Option<Agent>,
    has_crashes: bool,
    has_stops: bool,
    has_reloads: bool,
}

impl Simulation {
    fn run(seed: u64, naming: Naming) -> Self {
        // The engine draws its ids and its jitter from the generator of the thread.
        fastrand::seed(!seed);
        let mut random = Rng::with_seed(seed);
        let mut simulation = Self {
            world: SharedWorld::new(random.fork(), naming),
            disk: SimulatedDisk::default(),
            agent: None,
            has_crashes: random.bool(),
            has_stops: random.bool(),
            has_reloads: random.bool(),
            random,
        };
        // What was rotated away before the first checkpoint is history.
        simulation.settle(0);
        (0..STEPS).for_each(|_| simulation.step());
        simulation.world.lock().finish();
        trace(format_args!("the faults end"));
        // A stop may have to finish first, and each run may have to wait for a lost file or for the next rescan.
        for _ in 0..4 {
            // After the disk has failed, a cursor is stored again only with later records.
            simulation.world.lock().queue.grow();
            simulation.settle(3 * SECOND / 2);
        }
        simulation.world.lock().assert_nothing_is_lost();
        simulation.stop_cleanly();
        let received = simulation.received();
        simulation.settle(SECOND / 10);
        assert_eq!(simulation.received(), received, "a clean restart sent records again");
        simulation
    }

    fn received(&self) -> u64 {
        self.world.lock().receivers.iter().map(|receiver| receiver.received).sum()
    }

    fn step(&mut self) {
        match (self.random.u32(..450), &mut self.agent) {
            (0..110, _) => self.world.lock().step(),
            (110..118, _) => self.world.lock().pass_some(),
            (118, Some(_)) if self.has_crashes => {
                self.crash();
                // With no state at all, nothing could show that files with unknown names belong to the log.
                if self.world.lock().naming == Naming::Logrotate {
                    self.disk.damage(&mut self.random);
                }
            }
            (119, Some(_)) if self.has_crashes => {
                self.use_failing_disk(Fault::Crash);
                self.crash();
            }
            (120, Some(agent)) if self.has_stops => agent.stop(),
            (121..123, Some(agent)) if self.has_reloads => agent.reload(),
            (123..126, Some(_)) => self.use_failing_disk(Fault::Full),
            (118..130, None) => _ = self.start_agent(),
            (_, Some(agent)) => {
                agent.do_something();
                self.let_agent_end();
            }
            (_, None) => {}
        }
    }

    fn start_agent(&mut self) -> &mut Agent {
        self.agent.get_or_insert_with(|| Agent::start(&self.world, &self.disk, self.random.fork()))
    }

    fn let_agent_end(&mut self) {
        self.agent.take_if(|agent| agent.has_ended()).into_iter().for_each(Agent::conclude);
    }

    fn crash(&mut self) {
        trace(format_args!("crash"));
        self.agent = None;
        self.world.lock().receivers.iter_mut().for_each(|receiver| receiver.note_crash());
    }

    fn use_failing_disk(&mut self, fault: Fault) {
        trace(format_args!("the disk fails"));
        // A snapshot takes about ten operations, and a delta or an append takes one.
        let operations = [3, 12][self.random.usize(..2)];
        self.disk.fail_after(self.random.u32(..operations), fault);
        self.start_agent().stages.use_disk();
        self.disk.heal();
    }

    /// Runs the agent with no faults until it has ended, or has had nothing to send for `duration`.
    fn settle(&mut self, duration: i64) {
        let mut until = self.world.lock().now().tick + duration;
        self.start_agent();
        for _ in 0..100_000 {
            self.let_agent_end();
            let Some(agent) = &mut self.agent else { return };
            if agent.do_everything() || agent.has_ended() {
                continue;
            }
            let now = self.world.lock().now().tick;
            if agent.stages.holds_records() {
                until = now + duration.max(SECOND);
            }
            match agent.deadline() {
                Some(deadline) if deadline < until => {
                    self.world.lock().pass((deadline.max(now) - now).max(MILLISECOND))
                }
                _ => return self.world.lock().pass((until - now).max(0)),
            }
        }
        panic!("the agent never comes to rest");
    }

    fn stop_cleanly(&mut self) {
        let began = self.world.lock().now().tick;
        self.start_agent().stop();
        self.settle(10 * SECOND);
        assert!(self.agent.is_none(), "the agent does not stop");
        let took = self.world.lock().now().tick - began;
        assert!(took < 4 * SECOND, "the agent stops only by giving up its outputs");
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
    let setting = std::env::var("LOGRAIL_SEEDS").unwrap_or_else(|_| "0..500".to_owned());
    let seeds = match setting.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => setting.parse().map(|seed: u64| seed..seed + 1).unwrap(),
    };
    let (mut records, mut repeats, mut rotations, mut shared_jobs, mut failures) = (0, 0, 0, 0, Vec::new());
    for seed in seeds.clone() {
        TRACING.set(seeds.end == seeds.start + 1);
        match std::panic::catch_unwind(|| Simulation::run(seed, naming)) {
            Ok(simulation) => {
                records += simulation.received();
                let world = simulation.world.lock();
                shared_jobs += world.shared_jobs;
                repeats += world.receivers.iter().map(|receiver| receiver.repeats).sum::<u64>();
                rotations += world.logs.iter().map(|log| log.rotations).sum::<u64>();
            }
            Err(_) => {
                println!("seed {seed} fails");
                failures.push(seed);
            }
        }
        assert!(failures.len() < 10, "these seeds fail: {failures:?}");
    }
    println!(
        "seeds {seeds:?}: {records} records, {repeats} excused repeats, {rotations} rotations, {shared_jobs} shared jobs"
    );
    assert!(failures.is_empty(), "these seeds fail: {failures:?}");
    assert!(records > 0 && shared_jobs > 0);
}
