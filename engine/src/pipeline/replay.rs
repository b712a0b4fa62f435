//! Sending the rejected records of a state directory again.

use super::in_flight::InFlight;
use super::mailbox::Mailbox;
use super::plan::{OutputPlan, Plan};
use crate::Error;
use crate::counters::lock;
use crate::notice::{Notice, Notifier};
use crate::sink::collate::{FULL_PAYLOAD, Payload};
use crate::sink::dispatcher::{Dispatcher, Halt, Health, Pending, WriterContext};
use crate::sink::kept;
use crate::state::rejected;
use crate::state::store::StateDirectory;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

/// Replays one pipeline's records. Tells whether any are left that none of its outputs could be given.
pub(super) fn replay(plan: &Plan, directory: &Path, notifier: &Notifier) -> Result<bool, Error> {
    let _lock = StateDirectory::lock(directory)?;
    let failed = |error| Error::State { path: directory.to_owned(), error };
    // For each output, why some of its records could not even be tried, and how many.
    let mut unsent = BTreeMap::<(String, String), u64>::new();
    for path in rejected::paths(directory) {
        let mut arrived = Vec::new();
        for output in &plan.outputs {
            output.control.limit_patience(plan.settings.retry_for);
            let mut replay = Replay { plan, output, notifier, arrived: &mut arrived, unsent: &mut unsent };
            replay.send_file(&path).map_err(failed)?;
        }
        for line in rejected::lines(&path).map_err(failed)? {
            let (output, reason) = match rejected::parse(&line.map_err(failed)?) {
                Some((output, _)) if plan.outputs.iter().any(|known| known.name == output) => continue,
                Some((output, _)) => (output, "there is no output of that name"),
                None => ("an unknown output".to_owned(), "their lines are damaged, or were written by a later lograil"),
            };
            *unsent.entry((output, reason.to_owned())).or_default() += 1;
        }
        if !arrived.is_empty() {
            arrived.sort_unstable();
            rejected::remove_lines(&path, &arrived).map_err(failed)?;
        }
    }
    let has_leftovers = !unsent.is_empty();
    for ((output, reason), records) in unsent {
        notifier.tell(Notice::NotReplayed { path: directory.to_owned(), output, records, reason });
    }
    Ok(has_leftovers)
}

/// One output's share of one file.
struct Replay<'a> {
    plan: &'a Plan,
    output: &'a Arc<OutputPlan>,
    notifier: &'a Notifier,
    /// The numbers of the lines whose records were delivered.
    arrived: &'a mut Vec<usize>,
    unsent: &'a mut BTreeMap<(String, String), u64>,
}

impl Replay<'_> {
    fn send_file(&mut self, path: &Path) -> io::Result<()> {
        let output = self.output;
        let health = Arc::new(Mutex::new(Health::new(output.endpoint())));
        let (mailbox, notifier) = (Mailbox::new(None).0, self.notifier.clone());
        // What is refused again simply stays where it is.
        let context = WriterContext { output: output.clone(), health, rejected: None, mailbox, notifier };
        let mut dispatcher = output.endpoint().map(|endpoint| Dispatcher::new(&context, endpoint));
        let (mut parser, mut lines) = (self.plan.parser.for_json(), rejected::lines(path)?.enumerate().peekable());
        while lines.peek().is_some() {
            let (mut payload, mut numbers) = (Payload::new(output.pool.lease()), Vec::new());
            while payload.body.len() < FULL_PAYLOAD
                && let Some((number, line)) = lines.next()
            {
                let Some((name, kept)) = rejected::parse(&line?).filter(|(name, _)| *name == output.name) else {
                    continue;
                };
                match kept::restore(&kept, output, &mut parser, &mut payload.body) {
                    Ok(()) => numbers.push(number),
                    Err(reason) => *self.unsent.entry((name, reason)).or_default() += 1,
                }
            }
            output.counters.read.add(numbers.len() as u64);
            payload.records = InFlight::new(output, numbers.len());
            if let Some(dispatcher) = dispatcher.as_mut().filter(|_| !output.control.is_abandoned()) {
                self.send(dispatcher, payload, &numbers, path);
            }
        }
        Ok(())
    }

    /// `numbers` has the line of each of the payload's records.
    fn send(&mut self, dispatcher: &mut Dispatcher<'_>, mut payload: Payload, numbers: &[usize], path: &Path) {
        let (output, counters) = (self.output, &self.output.counters);
        payload.parts = kept::parts(output, &payload.body);
        let mut pending = Pending::uncompressed(payload);
        // A refusal costs nothing here, so each record is tried alone before it is left.
        pending.delivery.vouch();
        let result = dispatcher.advance(&mut pending);
        let mut left = pending.delivery.take_rejected();
        left.extend(pending.delivery.take_held());
        pending.payload.records.settle(left.len(), &counters.rejected);
        if let Some((_, reason)) = left.first().cloned() {
            *lock(&counters.last_error) = Some(reason.summary.clone());
            let (output, records, kept_in) = (output.name.clone(), left.len() as u64, Some(path.to_owned()));
            self.notifier.tell(Notice::Rejected { output, records, reason: reason.to_string(), kept_in });
        }
        let mut has_arrived = vec![true; numbers.len()];
        let unconfirmed = pending.delivery.unconfirmed();
        left.iter().map(|(record, _)| *record).chain(unconfirmed).for_each(|record| has_arrived[record] = false);
        self.arrived.extend(numbers.iter().zip(has_arrived).filter(|(_, has)| *has).map(|(number, _)| number));
        if let Err(halt) = result {
            let reason = if let Halt::Failed(reason) = halt { reason } else { "it was closed".to_owned() };
            output.control.abandon();
            counters.failed.raise();
            self.notifier.tell(Notice::OutputAbandoned { output: output.name.clone(), reason });
        }
    }
}
