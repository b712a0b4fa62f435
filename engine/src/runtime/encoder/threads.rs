//! The encoder threads of one output. They take turns at its [`Encoder`], compress side by side, and pass the payloads
//! on in order.

use super::Encoder;
use crate::base::clock::{Clock, Tick, nanoseconds};
use crate::base::compression::codec::Compressor;
use crate::base::counters::Meter;
use crate::base::error::Error;
use crate::base::sync::receive;
use crate::output::payload::Payload;
use crate::runtime::job::{Batch, BatchContent};
use crate::runtime::live::LiveOutput;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use lograil_kernel::buffer::Buffer;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A round over many quiet files gives a batch of a few lines for each, and a wake-up costs more than such a batch. So
/// while small batches follow closely, the encoder sleeps for this long and then takes all that have come.
const NAP: Duration = Duration::from_micros(500);
const SMALL_BATCH: usize = 16 << 10;

pub(crate) struct Encoders {
    output: Arc<LiveOutput>,
    clock: Clock,
    intake: Mutex<Intake>,
    exit: Mutex<Exit>,
}

struct Intake {
    encoder: Encoder,
    batches: Receiver<Batch>,
    /// How many payloads the encoder has given.
    given: u64,
    /// When the last batch came, if that was small.
    small_at: Option<Tick>,
    wants_nap: bool,
}

struct Exit {
    payloads: Sender<Payload>,
    /// The number of the next payload to pass on.
    next: u64,
    /// These were ready before their turn. Their threads don't wait for it.
    early: BTreeMap<u64, Payload>,
}

impl Encoders {
    pub(crate) fn new(
        encoder: Encoder,
        output: Arc<LiveOutput>,
        batches: Receiver<Batch>,
        payloads: Sender<Payload>,
        clock: Clock,
    ) -> Self {
        let (intake, exit) = (
            Intake { encoder, batches, given: 0, small_at: None, wants_nap: false },
            Exit { payloads, next: 0, early: BTreeMap::new() },
        );
        Self { output, clock, intake: Mutex::new(intake), exit: Mutex::new(exit) }
    }

    /// The work of one thread. It ends when the scanners or the writers are gone.
    pub(crate) fn run(&self) -> Result<(), Error> {
        let mut compressor = Compressor::new(self.output.plan.needs.codec).map_err(Error::system("compress"))?;
        let (mut scratch, busy) = (Buffer::default(), &self.output.state.counters.encoding);
        while let Some((number, mut payload)) = self.next_payload(busy)? {
            busy.time(|| payload.seal(&mut compressor, &mut scratch)).map_err(Error::system("compress"))?;
            let exit = &mut *self.exit.lock().expect("no encoder panicked");
            exit.early.insert(number, payload);
            while let Some(payload) = exit.early.remove(&exit.next) {
                exit.next += 1;
                if exit.payloads.send(payload).is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Waits for the next payload, and gives it with its number.
    fn next_payload(&self, busy: &Meter) -> Result<Option<(u64, Payload)>, Error> {
        let intake = &mut *self.intake.lock().expect("no encoder panicked");
        loop {
            if let Some(payload) = busy.time(|| intake.work(self.clock))? {
                intake.given += 1;
                return Ok(Some((intake.given - 1, payload)));
            }
            let patience = intake.encoder.deadline().map(|due| self.clock.until(due));
            // With no deadline, no payload is being filled, and the next batch may have to go at once.
            if let (true, Some(patience)) = (std::mem::take(&mut intake.wants_nap), patience) {
                std::thread::sleep(patience.min(NAP));
                continue;
            }
            match receive(&intake.batches, patience) {
                Ok(batch) => intake.take(batch, self.clock.now().tick),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
            }
        }
    }
}

impl Intake {
    fn take(&mut self, batch: Batch, now: Tick) {
        let is_small = matches!(&batch.content, BatchContent::Rendered(rendered) if rendered.len() < SMALL_BATCH);
        let earlier = std::mem::replace(&mut self.small_at, is_small.then_some(now));
        self.wants_nap = is_small && earlier.is_some_and(|earlier| now - earlier < 2 * nanoseconds(NAP));
        self.encoder.handle_batch(batch);
    }

    /// Works until there is a payload, or until it would have to wait.
    fn work(&mut self, clock: Clock) -> Result<Option<Payload>, Error> {
        let mut now = clock.now();
        loop {
            if let Some(payload) = self.encoder.poll_payload(now)? {
                return Ok(Some(payload));
            }
            match self.batches.try_recv() {
                Ok(batch) => {
                    now = clock.now();
                    self.take(batch, now.tick);
                }
                Err(_) if self.encoder.deadline().is_some_and(|due| due <= now.tick) => {
                    self.encoder.handle_timeout(now)
                }
                Err(_) => return Ok(None),
            }
        }
    }
}
