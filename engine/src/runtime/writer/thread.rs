//! A writer thread, which does the sending, storing and waiting that its [`Writer`] asks for.

use super::health::WriterContext;
use super::{Keeping, Writer, WriterAction};
use crate::base::clock::Clock;
use crate::base::sync::{lock, receive};
use crate::output::kind::RequestSender;
use crate::output::payload::Payload;
use crate::output::verdict::Halt;
use crate::runtime::live::LiveOutput;
use crate::state::rejected::{KeptRecord, RejectedStore};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use fastrand::Rng;
use std::io;
use std::sync::{Arc, Mutex};

pub(crate) struct WriterThread {
    pub(crate) context: WriterContext,
    pub(crate) output: Arc<LiveOutput>,
    pub(crate) payloads: Receiver<Payload>,
    /// With no state directory there is none.
    pub(crate) rejected: Option<Arc<Mutex<RejectedStore>>>,
    pub(crate) clock: Clock,
}

impl WriterThread {
    /// Runs until the encoders are gone, or the output halts.
    pub(crate) fn run(self) {
        let mut writer = Writer::new(self.context.clone(), Rng::new());
        let mut sender = self.output.endpoint.sender();
        while let Ok(payload) = receive(&self.payloads, None) {
            writer.handle_payload(payload, self.clock.tick());
            if let Err(halt) =
                self.output.state.counters.writing.time(|| self.work_until_idle(&mut writer, &mut sender))
            {
                return writer.halt(halt);
            }
        }
    }

    fn work_until_idle(&self, writer: &mut Writer, sender: &mut RequestSender<'_>) -> Result<(), Halt> {
        let orders = &self.output.state.orders;
        loop {
            match writer.poll_action(self.clock.tick())? {
                WriterAction::Send => {
                    let verdict = sender(writer.request());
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
