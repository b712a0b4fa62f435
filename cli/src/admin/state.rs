//! What the diagnostics server knows.

use lograil_engine::{Handle, Report};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const ENGINE_PATIENCE: Duration = Duration::from_secs(5);

/// Only [`Handle::report`] walks every file.
pub(super) type AskEngine = fn(&Handle, Duration) -> Option<Report>;

/// What the diagnostics tell of: the engine, and the life of the process around it.
pub(crate) struct ServiceState {
    pub(crate) engine: Handle,
    started: Instant,
    reloads: Mutex<Reloads>,
}

#[derive(Clone, Default)]
pub(super) struct Reloads {
    pub(super) succeeded: u64,
    pub(super) failed: u64,
    /// Why the last reload failed, if it did.
    pub(super) error: Option<String>,
}

/// The state of the service at one moment.
pub(super) struct StatusSnapshot {
    pub(super) report: Report,
    pub(super) uptime: Duration,
    pub(super) reloads: Reloads,
}

impl ServiceState {
    pub(crate) fn new(engine: Handle, started: Instant) -> Self {
        Self { engine, started, reloads: Mutex::default() }
    }

    pub(crate) fn note_reload(&self, error: Option<String>) {
        let mut reloads = self.reloads.lock().unwrap_or_else(PoisonError::into_inner);
        *(if error.is_some() { &mut reloads.failed } else { &mut reloads.succeeded }) += 1;
        reloads.error = error;
    }

    pub(super) fn snapshot(&self, ask: AskEngine) -> Option<StatusSnapshot> {
        let report = ask(&self.engine, ENGINE_PATIENCE)?;
        let reloads = self.reloads.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Some(StatusSnapshot { report, uptime: self.started.elapsed(), reloads })
    }
}

impl StatusSnapshot {
    /// Why senders should go elsewhere. An output that is down is no reason while its records can be kept.
    pub(super) fn unreadiness(&self) -> Option<String> {
        let of_listeners = self.report.listeners.iter().find_map(|listener| match listener.address {
            None if listener.last_error.is_some() => Some(format!("{} is not bound", listener.name)),
            _ => listener.full.then(|| format!("the spool of {} is full", listener.name)),
        });
        self.report.stopping.then(|| "stopping".to_owned()).or(of_listeners)
    }
}
