//! The watcher thread. It sleeps in `poll`, and carries messages and ready sockets to the supervisor.

use super::host::Host;
use super::mailbox::{Command, Message};
use super::supervisor::Supervisor;
use super::threads::{STDOUT, Threads, WAKER};
use crate::base::clock::elapsed;
use crate::base::error::Error;
use crate::base::report::Report;
use crossbeam_channel::Receiver;
use mio::{Events, Poll};
use std::io;

pub(super) struct Watcher {
    poll: Poll,
    messages: Receiver<Message>,
    /// It is dropped before the threads, so that they see their channels close.
    supervisor: Supervisor,
    threads: Threads,
}

impl Watcher {
    pub(super) fn new(poll: Poll, messages: Receiver<Message>, supervisor: Supervisor, threads: Threads) -> Self {
        Self { poll, messages, supervisor, threads }
    }

    pub(super) fn run(mut self) -> Result<Report, Error> {
        let mut ready = Events::with_capacity(256);
        loop {
            let now = self.threads.now();
            while let Ok(message) = self.messages.try_recv() {
                self.supervisor.handle_message(message, &mut self.threads, now)?;
            }

            self.supervisor.advance(&mut self.threads, now)?;
            if self.supervisor.is_finished() {
                self.supervisor.end_pipelines(&mut self.threads)?;
                self.threads.end_scanners()?;
                return Ok(self.supervisor.conclude(&self.threads));
            }
            self.sleep(&mut ready)?;
        }
    }

    /// Sleeps until something is due or ready, and passes on what is ready.
    fn sleep(&mut self, ready: &mut Events) -> Result<(), Error> {
        let now = self.threads.now();
        let deadline = self.supervisor.deadline(now);
        if let Err(error) = self.poll.poll(ready, deadline.map(|due| elapsed(now.tick, due)))
            && error.kind() != io::ErrorKind::Interrupted
        {
            return Err(Error::system("wait for events")(error));
        }
        let woken = self.threads.now();
        self.threads.count_watcher_sleep(elapsed(now.tick, woken.tick));
        for event in ready.iter() {
            match event.token() {
                WAKER => {}
                STDOUT if event.is_error() => {
                    self.supervisor.handle_message(
                        Message::Command(Command::StdoutClosed),
                        &mut self.threads,
                        woken,
                    )?;
                }
                token => self.supervisor.handle_ready(token, woken.tick),
            }
        }
        Ok(())
    }
}
