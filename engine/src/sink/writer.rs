//! The writer stage: getting each payload to its destination, and only then acknowledging it.

use super::collate::{Payload, Purpose};
use super::compress::Compressor;
use super::delivery::{Action, Delivery, Verdict};
use super::destination::{Destination, Endpoint, Sender};
use crate::counters::lock;
use crate::notice::{Notice, Notifier};
use crate::pipeline::channel::receive;
use crate::pipeline::mailbox::{Event, Mailbox};
use crate::pipeline::plan::OutputPlan;
use crate::state::rejected::RejectedStore;
use crossbeam_channel::Receiver;
use lograil_kernel::buffer::Buffer;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const REJECTION_NOTICE_INTERVAL: Duration = Duration::from_secs(10);
/// A proxy that refuses for a moment must not keep requests small for the rest of the run.
const SIZE_REFUSAL_MEMORY: Duration = Duration::from_secs(60);

/// What an output's writers know together.
pub(crate) struct Health {
    failing: bool,
    last_rejection_notice: Option<Instant>,
    max_request_bytes: usize,
    /// A size safely below the last that the destination found too large, and when that was.
    size_refusal: Option<(usize, Instant)>,
}

impl Health {
    pub(crate) fn new(endpoint: Option<&dyn Endpoint>) -> Self {
        Self {
            failing: false,
            last_rejection_notice: None,
            max_request_bytes: endpoint.map_or(usize::MAX, Endpoint::max_request_bytes),
            size_refusal: None,
        }
    }

    fn request_limit(&self) -> usize {
        let recent = self.size_refusal.filter(|(_, at)| at.elapsed() < SIZE_REFUSAL_MEMORY);
        recent.map_or(self.max_request_bytes, |(limit, _)| limit)
    }
}

#[derive(Clone)]
pub(crate) struct Writer {
    pub(crate) output: Arc<OutputPlan>,
    pub(crate) health: Arc<Mutex<Health>>,
    pub(crate) rejected: Option<Arc<Mutex<RejectedStore>>>,
    /// Pipelines take turns at stdout, so that their lines stay whole.
    pub(crate) stdout: Arc<Mutex<()>>,
    pub(crate) mailbox: Mailbox,
    pub(crate) notifier: Notifier,
}

/// Why a payload was left unacknowledged.
enum Halt {
    Abandoned,
    PipeClosed,
    Failed(String),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::PipeClosed } else { Self::Failed(error.to_string()) }
    }
}

impl Writer {
    pub(crate) fn run(&self, payloads: &Receiver<Payload>) {
        let (output, mut sender) = (self.output.index, self.output.endpoint().map(Endpoint::sender));
        while let Ok(mut payload) = receive(payloads, None) {
            let result = self.output.counters.writing.time(|| self.write(&payload, sender.as_mut()));
            let records = payload.records;
            let (tickets, purpose, windows_until) =
                (std::mem::take(&mut payload.tickets), payload.purpose, payload.windows_until);
            // The room must be free by the time that the watcher hears of it.
            drop(payload);
            match result {
                Ok(()) => {
                    self.output.windows_delivered.fetch_max(windows_until.unwrap_or(i64::MIN), Relaxed);
                    self.mailbox.post(Event::Acknowledged { output, tickets, records });
                    if purpose == Purpose::Last {
                        self.mailbox.interrupt(Event::Finished { output });
                    }
                }
                Err(Halt::Abandoned) => return,
                Err(Halt::PipeClosed) => return self.mailbox.interrupt(Event::StdoutClosed),
                Err(Halt::Failed(reason)) => return self.mailbox.interrupt(Event::OutputFailed { output, reason }),
            }
        }
    }

    fn write(&self, payload: &Payload, sender: Option<&mut Sender<'_>>) -> Result<(), Halt> {
        match (&self.output.destination, sender) {
            (Destination::Stdout, _) => {
                let _turn = lock(&self.stdout);
                write_stdout(payload.on_the_wire())?;
                self.count_delivered(payload.records);
            }
            (_, Some(sender)) if !payload.body.is_empty() => self.deliver(sender, payload)?,
            _ => self.count_delivered(payload.records),
        }
        self.output.counters.bytes_sent.add(payload.on_the_wire().len() as u64);
        Ok(())
    }

    fn count_delivered(&self, records: usize) {
        self.output.counters.delivered.add(records as u64);
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().expect("no writer panicked")
    }

    fn deliver(&self, send: &mut Sender<'_>, payload: &Payload) -> Result<(), Halt> {
        let mut delivery = Delivery::new(payload.records);
        let mut trying_since = Instant::now();
        while let Some(part) = delivery.part() {
            let records = part.len();
            let selected = (records < payload.records).then(|| self.output.spelling.select(payload.plain(), part));
            let body = selected.as_deref().unwrap_or(payload.plain());
            let verdict = match (delivery.take_known_verdict(), &selected) {
                (Some(verdict), _) => verdict,
                _ if body.len() > self.health().request_limit() && delivery.split() => continue,
                (None, Some(_)) => {
                    send(Compressor::new(self.output.codec)?.encode(body, &mut Buffer::default())?, records)
                }
                (None, None) => send(payload.on_the_wire(), records),
            };
            if self.output.control.is_abandoned() {
                return Err(Halt::Abandoned);
            }
            self.learn_from(&verdict, body.len());
            let mut action = delivery.on_verdict(verdict, fastrand::f64());
            if let Action::Reject { reasons } = action {
                action = self.reject(&mut delivery, body, records, &reasons);
            }
            match action {
                Action::Wait { delay, reason } => self.wait(delay, trying_since, reason)?,
                Action::Count { delivered, rejected, reason } => {
                    self.count_delivered(delivered);
                    reason.into_iter().for_each(|reason| self.count_rejected(rejected, reason, None));
                    trying_since = Instant::now();
                }
                Action::Continue | Action::Reject { .. } => {}
            }
        }
        Ok(())
    }

    fn learn_from(&self, verdict: &Verdict, body_len: usize) {
        let (mut health, output) = (self.health(), || self.output.name.clone());
        let was_failing = health.failing;
        // The parts of an itemised reply each come here with their own verdict.
        health.failing =
            matches!(verdict, Verdict::Retry { .. }) || (was_failing && matches!(verdict, Verdict::Itemised(_)));
        self.output.counters.failing.store(health.failing, Relaxed);
        if let Verdict::Retry { reason, .. } = verdict {
            *lock(&self.output.counters.last_error) = Some(reason.clone());
        }
        match verdict {
            Verdict::Retry { reason, .. } if !was_failing => {
                // Requests to a listener may be waiting for this output.
                self.mailbox.interrupt(Event::RoomFreed);
                self.notifier.tell(Notice::OutputFailing { output: output(), reason: reason.clone() })
            }
            Verdict::Delivered if was_failing => self.notifier.tell(Notice::OutputRecovered { output: output() }),
            Verdict::TooLarge { .. } => {
                health.size_refusal = Some((health.request_limit().min(body_len / 4 * 3), Instant::now()))
            }
            _ => {}
        }
    }

    /// Rejected records count as dealt with only once they are stored, if there is a place for them.
    fn reject(&self, delivery: &mut Delivery, body: &[u8], records: usize, reasons: &[String]) -> Action {
        let (mut kept_in, reason) = (None, reasons.first().cloned().unwrap_or_default());
        if let Some(store) = &self.rejected {
            let mut store = store.lock().expect("no writer panicked");
            let keep = |records: Vec<_>| store.keep(&self.output.name, records.into_iter().zip(reasons.iter().cycle()));
            if let Err(error) = self.output.spelling.records_as_json(body).and_then(keep) {
                let reason =
                    format!("{reason}, and the records could not be kept in {}: {error}", store.path.display());
                if self.may_tell_of_rejection() {
                    self.notifier
                        .tell(Notice::OutputFailing { output: self.output.name.clone(), reason: reason.clone() });
                }
                return delivery.on_verdict(Verdict::retry(reason), fastrand::f64());
            }
            kept_in = Some(store.path.clone());
        }
        delivery.settle();
        self.count_rejected(records, reason, kept_in);
        Action::Continue
    }

    fn count_rejected(&self, records: usize, reason: String, kept_in: Option<std::path::PathBuf>) {
        self.output.counters.rejected.add(records as u64);
        *lock(&self.output.counters.last_error) = Some(reason.clone());
        if self.may_tell_of_rejection() {
            let output = self.output.name.clone();
            self.notifier.tell(match records as u64 {
                0 => Notice::OutputWarning { output, reason },
                records => Notice::Rejected { output, records, reason, kept_in },
            });
        }
    }

    fn may_tell_of_rejection(&self) -> bool {
        let last = &mut self.health().last_rejection_notice;
        last.take_if(|last| last.elapsed() >= REJECTION_NOTICE_INTERVAL);
        last.is_none() && last.replace(Instant::now()).is_none()
    }

    fn wait(&self, delay: Duration, trying_since: Instant, reason: String) -> Result<(), Halt> {
        let control = &self.output.control;
        let left = control.patience().map(|patience| patience.saturating_sub(trying_since.elapsed()));
        if left == Some(Duration::ZERO) {
            return Err(Halt::Failed(reason));
        }
        self.output.counters.retries.add(1);
        control.sleep(delay.min(left.unwrap_or(delay)));
        if control.is_abandoned() { Err(Halt::Abandoned) } else { Ok(()) }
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
