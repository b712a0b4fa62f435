//! Named threads, each pinned to one of the cores that the process may use.

use super::mailbox::{Command, Mailbox};
use crate::base::error::Error;
use crate::config::Pinning;
use std::thread::JoinHandle;

pub(super) struct Spawner {
    /// It is empty if threads are not pinned.
    cores: Vec<usize>,
    next_core: usize,
    mailbox: Mailbox,
}

impl Spawner {
    pub(super) fn new(pinning: &Pinning, mailbox: Mailbox) -> Result<Self, Error> {
        let (allowed, current) = affinity::allowed_and_current();
        let (cores, next_core) = match pinning {
            Pinning::Off => (Vec::new(), 0),
            // The scheduler has just picked a core for this process, so several processes start from different ones.
            Pinning::Auto => (allowed.clone(), allowed.iter().position(|&core| core == current).unwrap_or(0)),
            Pinning::Cores(cores) => match cores.iter().find(|core| !allowed.contains(core)) {
                Some(core) => {
                    return Err(Error::invalid(
                        "pinning",
                        format!("core {core} is not among this process's cores, {allowed:?}"),
                    ));
                }
                None => (cores.clone(), 0),
            },
        };
        Ok(Self { cores, next_core, mailbox })
    }

    /// Gives a second spawner, for starting the thread that is to own this one.
    pub(super) fn split(&mut self) -> Self {
        self.next_core += 1;
        Self { cores: self.cores.clone(), next_core: self.next_core - 1, mailbox: self.mailbox.clone() }
    }

    /// Threads get the cores in turn. If one panics, the watcher hears of it.
    pub(super) fn spawn<T: Send + 'static>(
        &mut self,
        name: String,
        run: impl FnOnce() -> T + Send + 'static,
    ) -> Result<JoinHandle<T>, Error> {
        let core = self.next_core.checked_rem(self.cores.len()).map(|index| self.cores[index]);
        self.next_core += 1;
        let alarm = PanicAlarm { mailbox: self.mailbox.clone(), name: name.clone() };
        let thread = std::thread::Builder::new().name(name).spawn(move || {
            let _alarm = alarm;
            core.into_iter().for_each(affinity::pin);
            run()
        });
        thread.map_err(Error::system("start a thread"))
    }
}

struct PanicAlarm {
    mailbox: Mailbox,
    name: String,
}

impl Drop for PanicAlarm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.mailbox.command(Command::Fatal(Error::Panicked(std::mem::take(&mut self.name))));
        }
    }
}

#[cfg(target_os = "linux")]
mod affinity {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

    pub(super) fn allowed_and_current() -> (Vec<usize>, usize) {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        ((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect(), sched_getcpu())
    }

    pub(super) fn pin(core: usize) {
        let mut only = CpuSet::new();
        only.set(core);
        // A sandbox may forbid it, and the thread works as well without.
        let _ = sched_setaffinity(None, &only);
    }
}

#[cfg(not(target_os = "linux"))]
mod affinity {
    pub(super) fn allowed_and_current() -> (Vec<usize>, usize) {
        (Vec::new(), 0)
    }

    pub(super) fn pin(_: usize) {}
}

pub(super) fn join<T>(thread: JoinHandle<T>) -> Result<T, Error> {
    let name = thread.thread().name().unwrap_or_default().to_owned();
    thread.join().map_err(|_| Error::Panicked(name))
}
