//! A writer thread, which does the sending, storing and waiting that its [`Writer`] asks for.

use super::health::WriterContext;
use super::{Keeping, Writer, WriterAction};
use crate::base::clock::Clock;
use crate::base::error::Error;
use crate::base::sync::{lock, receive};
use crate::output::kind::RequestSender;
use crate::output::payload::Payload;
use crate::output::verdict::Halt;
use crate::runtime::live::LiveOutput;
use crate::runtime::spawner::{Spawner, join};
use crate::state::rejected::{KeptRecord, RejectedStore};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use fastrand::Rng;
use std::io;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

#[derive(Clone)]
pub(in crate::runtime) struct WriterThread {
    pub(crate) context: WriterContext,
    pub(crate) output: Arc<LiveOutput>,
    pub(crate) payloads: Receiver<Payload>,
    /// With no state directory there is none.
    pub(crate) rejected: Option<Arc<Mutex<RejectedStore>>>,
    pub(crate) clock: Clock,
    pub(in crate::runtime) spawner: Arc<Mutex<Spawner>>,
    /// The output's number in the names of threads.
    pub(crate) number: usize,
}

impl WriterThread {
    /// Starts the output's writer with this index.
    pub(in crate::runtime) fn start(&self, index: usize) -> Result<JoinHandle<()>, Error> {
        let writer = self.clone();
        lock(&self.spawner).spawn(format!("writer-{}.{index}", self.number), move || writer.run())
    }

    /// Runs until the encoders are gone, or the output halts.
    fn run(self) {
        let mut writer = Writer::new(self.context.clone(), Rng::new());
        let mut sender = self.output.endpoint.sender();
        let mut further_writers = Vec::new();
        while let Ok(payload) = receive(&self.payloads, None) {
            // If the system has no thread to spare, those that there are do the work.
            further_writers.extend(self.output.flow.claim_writer().and_then(|index| self.start(index).ok()));
            writer.handle_payload(payload, self.clock.tick());
            if let Err(halt) =
                self.output.state.counters.writing.time(|| self.work_until_idle(&mut writer, &mut sender))
            {
                return writer.halt(halt);
            }
        }
        drop(sender);
        // The watcher has heard of any that panicked.
        further_writers.into_iter().for_each(|thread| drop(join(thread)));
    }

    fn work_until_idle(&self, writer: &mut Writer, sender: &mut RequestSender<'_>) -> Result<(), Halt> {
        let orders = &self.output.state.orders;
        loop {
            match writer.poll_action(self.clock.tick())? {
                WriterAction::Send => {
                    let verdict = self.output.flow.send(self.clock, || sender(writer.request()));
                    writer.handle_verdict(verdict, self.clock.tick())?;
                }
                WriterAction::Keep(records) => writer.handle_kept(self.keep(records), self.clock.tick())?,
                WriterAction::Sleep(delay) => orders.sleep(delay),
                WriterAction::AwaitPayload(delay) => match receive(&self.payloads, Some(delay)) {
                    Ok(payload) => writer.handle_payload(payload, self.clock.tick()),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => orders.sleep(delay),
                },
                WriterAction::Idle => return Ok(()),
            }
        }
    }

    fn keep(&self, records: io::Result<Vec<KeptRecord>>) -> Keeping {
        let Some(mut store) = self.rejected.as_deref().map(lock) else { return Keeping::Done(None) };
        match records.and_then(|records| store.keep(&self.output.plan.name, &records)) {
            Ok(()) => Keeping::Done(Some(store.path.clone())),
            Err(error) => Keeping::Failed(store.path.clone(), error),
        }
    }
}
