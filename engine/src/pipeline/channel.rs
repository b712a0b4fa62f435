//! Waiting for a stage's next piece of work.

use crossbeam_channel::{Receiver, RecvTimeoutError, Select};
use std::time::Instant;

/// `recv` would spin and yield before it sleeps, which costs a quiet run more than its work does. A selection doesn't.
pub(crate) fn receive<T>(channel: &Receiver<T>, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
    channel.try_recv().or_else(|_| {
        let mut select = Select::new();
        select.recv(channel);
        let ready = match deadline {
            Some(deadline) => select.select_deadline(deadline).map_err(|_| RecvTimeoutError::Timeout)?,
            None => select.select(),
        };
        Ok(ready.recv(channel)?)
    })
}
