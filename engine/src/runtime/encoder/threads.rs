//! The encoder threads of one output. They take turns at its [`Encoder`], compress side by side, and pass the payloads
//! on in order.

use super::Encoder;
use crate::base::clock::Clock;
use crate::base::compression::codec::Compressor;
use crate::base::counters::Meter;
use crate::base::error::Error;
use crate::base::sync::receive;
use crate::output::payload::Payload;
use crate::runtime::job::Batch;
use crate::runtime::live::LiveOutput;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use lograil_kernel::buffer::Buffer;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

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
        let (intake, exit) =
            (Intake { encoder, batches, given: 0 }, Exit { payloads, next: 0, early: BTreeMap::new() });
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
            match receive(&intake.batches, intake.encoder.deadline().map(|due| self.clock.until(due))) {
                Ok(batch) => intake.encoder.handle_batch(batch),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
            }
        }
    }
}

impl Intake {
    /// Works until there is a payload, or until it would have to wait.
    fn work(&mut self, clock: Clock) -> Result<Option<Payload>, Error> {
        let mut now = clock.now();
        loop {
            if let Some(payload) = self.encoder.poll_payload(now)? {
                return Ok(Some(payload));
            }
            match self.batches.try_recv() {
                Ok(batch) => {
                    self.encoder.handle_batch(batch);
                    now = clock.now();
                }
                Err(_) if self.encoder.deadline().is_some_and(|due| due <= now.tick) => {
                    self.encoder.handle_timeout(now)
                }
                Err(_) => return Ok(None),
            }
        }
    }
}
