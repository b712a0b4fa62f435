//! The assembler seam: the steps that make an output's payloads, in order, on its encoder.
//!
//! The first assembler of an output packs or sorts what the scanners have rendered. Its kind may have a second, for
//! work that depends on all earlier payloads: a header, the widths of a table, or Loki's streams.

use super::payload::Payload;
use crate::base::clock::{Now, Tick};
use crate::base::error::Error;

/// A state machine that takes inputs in order and gives payloads. It is given the time, and waits for nothing.
///
/// - The encoder polls it until it gives nothing, before each further input. An error ends the run.
/// - Every [`Manifest`](crate::base::acknowledgements::Manifest) that goes in must come out, with the payload that
///   completes its records. Whatever is dropped is never acknowledged, and the next run reads it again.
/// - One that holds data back has a budget of its own, past which it gives payloads or spills to disk, and a deadline.
///   The output reads nothing while its pool is used up, so more input can't be counted on to release anything.
/// - After an input whose purpose is `Last` it gives all that it holds, and the last payload has that purpose too.
pub(crate) trait Assembler<Input = Payload>: Send {
    fn handle_input(&mut self, input: Input, now: Now) -> Result<(), Error>;

    /// No input is waiting, and its deadline may have passed. Once it has been polled after this, it has no deadline up
    /// to `now`.
    fn handle_timeout(&mut self, now: Now);

    fn poll_payload(&mut self) -> Result<Option<Payload>, Error>;

    /// When it will have a payload even if no input comes.
    fn deadline(&self) -> Option<Tick>;
}

/// An assembler that changes each payload as it passes.
pub(crate) fn for_each_payload(
    change: impl FnMut(&mut Payload, Now) -> Result<(), Error> + Send + 'static,
) -> Box<dyn Assembler> {
    Box::new(ForEachPayload { change, ready: None })
}

struct ForEachPayload<F> {
    change: F,
    ready: Option<Payload>,
}

impl<F: FnMut(&mut Payload, Now) -> Result<(), Error> + Send> Assembler for ForEachPayload<F> {
    fn handle_input(&mut self, payload: Payload, now: Now) -> Result<(), Error> {
        assert!(self.ready.is_none(), "the last payload was not polled");
        (self.change)(self.ready.insert(payload), now)
    }

    fn handle_timeout(&mut self, _: Now) {}

    fn poll_payload(&mut self) -> Result<Option<Payload>, Error> {
        Ok(self.ready.take())
    }

    fn deadline(&self) -> Option<Tick> {
        None
    }
}
