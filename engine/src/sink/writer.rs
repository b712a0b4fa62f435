//! The writer stage: getting each payload to its destination, and only then acknowledging it.

use super::collate::{Payload, Purpose};
use super::destination::Destination;
use super::dispatcher::{Dispatcher, Halt, Pending, WriterContext};
use crate::counters::lock;
use crate::pipeline::channel::receive;
use crate::pipeline::mailbox::Event;
use crossbeam_channel::{Receiver, RecvTimeoutError};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// While it holds records back, a writer looks this often for orders, and for a witness that another writer has found.
const HOLD_POLL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Writer {
    pub(crate) context: WriterContext,
    /// Pipelines take turns at stdout, so that their lines stay whole.
    pub(crate) stdout: Arc<Mutex<()>>,
}

impl Writer {
    pub(crate) fn run(&self, payloads: &Receiver<Payload>) {
        let WriterContext { output, mailbox, .. } = &self.context;
        // Payloads that are not acknowledged yet, oldest first. They must outlast the news of a halt, since records
        // that are dropped count as undelivered only if their output was abandoned.
        let mut open = VecDeque::new();
        let result = match &output.destination {
            Destination::Endpoint(endpoint) => {
                self.ship(Dispatcher::new(&self.context, &**endpoint), payloads, &mut open)
            }
            Destination::Stdout | Destination::Null => self.print(payloads, &mut open),
        };
        let Err(halt) = result else { return };
        output.control.abandon();
        match halt {
            Halt::Abandoned => {}
            Halt::PipeClosed => mailbox.interrupt(Event::StdoutClosed),
            Halt::Failed(reason) => mailbox.interrupt(Event::OutputFailed { output: output.index, reason }),
        }
    }

    fn print(&self, payloads: &Receiver<Payload>, open: &mut VecDeque<Pending>) -> Result<(), Halt> {
        let output = &self.context.output;
        while let Ok(mut payload) = receive(payloads, None) {
            let written = output.counters.writing.time(|| {
                let _turn = output.is_stdout().then(|| lock(&self.stdout));
                if output.is_stdout() { write_stdout(payload.on_the_wire()) } else { Ok(()) }
            });
            if let Err(error) = written {
                open.push_back(Pending::new(payload));
                return Err(error.into());
            }
            let records = payload.records.len();
            payload.records.settle(records, &output.counters.delivered);
            self.acknowledge(payload, records);
        }
        Ok(())
    }

    /// A payload whose records are held does not stop the next ones, because only those can show whether the
    /// destination takes any records at all.
    fn ship(
        &self,
        mut dispatcher: Dispatcher<'_>,
        payloads: &Receiver<Payload>,
        open: &mut VecDeque<Pending>,
    ) -> Result<(), Halt> {
        let (output, mut retry_at) = (&self.context.output, None);
        loop {
            let next = match retry_at {
                None => match receive(payloads, None) {
                    Ok(payload) => Some(payload),
                    Err(_) => return Ok(()),
                },
                Some(retry_at) => output.counters.writing.time(|| self.wait_for_more(payloads, open, retry_at)),
            };
            let has_next = next.is_some();
            open.extend(next.map(Pending::new));
            output.counters.writing.time(|| {
                dispatcher.check_abandoned()?;
                // If the destination was mended, the oldest records go first.
                let is_due = retry_at.is_some_and(|due| due <= Instant::now() || output.control.is_hurried());
                if is_due || (retry_at.is_some() && has_next && dispatcher.needs_witness(&open[0])) {
                    self.retry_held(&mut dispatcher, open)?;
                }
                if has_next {
                    self.send_newest(&mut dispatcher, open)?;
                }
                if open.front().is_some_and(|oldest| dispatcher.has_new_witness(oldest)) {
                    self.retry_held(&mut dispatcher, open)?;
                }
                match open.front_mut() {
                    Some(oldest) if is_due || retry_at.is_none() => retry_at = Some(dispatcher.hold(oldest)?),
                    Some(_) => {}
                    None => {
                        retry_at = None;
                        dispatcher.recover();
                    }
                }
                Ok::<(), Halt>(())
            })?;
        }
    }

    /// Takes the next payload, if there is room for it beside the open ones and it comes soon.
    fn wait_for_more(
        &self,
        payloads: &Receiver<Payload>,
        open: &VecDeque<Pending>,
        retry_at: Instant,
    ) -> Option<Payload> {
        let (output, until) = (&self.context.output, retry_at.min(Instant::now() + HOLD_POLL));
        let held_bytes: usize = open.iter().map(|pending| pending.payload.body.capacity()).sum();
        if held_bytes < output.pool.limit / 2 {
            match receive(payloads, Some(until)) {
                Ok(payload) => return Some(payload),
                Err(RecvTimeoutError::Timeout) => return None,
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        output.control.sleep(until.saturating_duration_since(Instant::now()));
        None
    }

    fn send_newest(&self, dispatcher: &mut Dispatcher<'_>, open: &mut VecDeque<Pending>) -> Result<(), Halt> {
        // An output with a last payload counts on its acknowledgements coming in order.
        let may_overtake = open.len() == 1 || !self.context.output.has_finale;
        let Some(newest) = open.back_mut() else { return Ok(()) };
        self.send(dispatcher, newest)?;
        if let Some(done) = open.pop_back_if(|newest| may_overtake && newest.delivery.hold_reason().is_none()) {
            self.acknowledge_pending(done);
        }
        Ok(())
    }

    /// Tries the held payloads again, oldest first, up to one that stays held.
    fn retry_held(&self, dispatcher: &mut Dispatcher<'_>, open: &mut VecDeque<Pending>) -> Result<(), Halt> {
        // One that has just come has not been sent yet.
        while let Some(oldest) = open.front_mut().filter(|oldest| oldest.delivery.part().is_none()) {
            oldest.delivery.resume();
            self.send(dispatcher, oldest)?;
            let Some(done) = open.pop_front_if(|oldest| oldest.delivery.hold_reason().is_none()) else { break };
            self.acknowledge_pending(done);
        }
        Ok(())
    }

    fn send(&self, dispatcher: &mut Dispatcher<'_>, pending: &mut Pending) -> Result<(), Halt> {
        dispatcher.advance(pending)?;
        dispatcher.ask_for_witness(pending)?;
        if dispatcher.has_new_witness(pending) {
            pending.delivery.resume();
            dispatcher.advance(pending)?;
        }
        dispatcher.reject(pending)
    }

    fn acknowledge_pending(&self, pending: Pending) {
        self.acknowledge(pending.payload, pending.records);
    }

    fn acknowledge(&self, mut payload: Payload, records: usize) {
        let WriterContext { output, mailbox, .. } = &self.context;
        output.counters.bytes_sent.add(payload.on_the_wire().len() as u64);
        output.windows_delivered.fetch_max(payload.sorted.map_or(i64::MIN, |sorted| sorted.time), Relaxed);
        let (tickets, sorted, purpose) = (std::mem::take(&mut payload.tickets), payload.sorted, payload.purpose);
        // The room must be free by the time that the watcher hears of it.
        drop(payload);
        mailbox.post(Event::Acknowledged { output: output.index, tickets, records, sorted });
        if purpose == Purpose::Last {
            mailbox.interrupt(Event::Finished { output: output.index });
        }
    }
}

/// Goes past the standard library's buffer and lock, which a blocked write would hold at exit.
fn write_stdout(mut bytes: &[u8]) -> io::Result<()> {
    let stdout = io::stdout();
    while !bytes.is_empty() {
        match rustix::io::write(&stdout, bytes) {
            Ok(written) => bytes = &bytes[written..],
            // Another program may have left a shared terminal or pipe in non-blocking mode.
            Err(Errno::AGAIN) => drop(rustix::event::poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None)),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
