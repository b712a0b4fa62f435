//! The little that threads share besides their channels.

use crossbeam_channel::{Receiver, RecvTimeoutError, Select};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Wakes the watcher thread, so that it looks at what has changed. It never blocks.
pub(crate) type Wake = Arc<dyn Fn() + Send + Sync>;

/// Locks a mutex whose value stays whole even if a thread panics while it holds the lock.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A flag that is raised once and stays up.
#[derive(Default)]
pub(crate) struct OnceFlag(AtomicBool);

impl OnceFlag {
    /// Raises the flag, and tells whether this call was the first to do so.
    pub(crate) fn raise(&self) -> bool {
        !self.0.swap(true, Relaxed)
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Waits for a stage's next piece of work, for `timeout` at most.
///
/// `recv` would spin and yield before it sleeps, which costs a quiet run more than its work does. A selection doesn't.
pub(crate) fn receive<T>(channel: &Receiver<T>, timeout: Option<Duration>) -> Result<T, RecvTimeoutError> {
    channel.try_recv().or_else(|_| {
        let mut select = Select::new();
        select.recv(channel);
        let ready = match timeout {
            Some(timeout) => select.select_timeout(timeout).map_err(|_| RecvTimeoutError::Timeout)?,
            None => select.select(),
        };
        Ok(ready.recv(channel)?)
    })
}
