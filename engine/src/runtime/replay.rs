//! Sending the rejected records of a state directory again.

use super::live::{new_budget, new_state};
use super::mailbox::{Alarm, Mailbox};
use super::plan::Plan;
use super::writer::dispatcher::{Dispatch, Dispatcher, OpenPayload};
use super::writer::health::WriterContext;
use crate::base::acknowledgements::{InFlight, Manifest};
use crate::base::clock::Clock;
use crate::base::error::Error;
use crate::base::notice::{Notice, Notifier};
use crate::base::report::Report;
use crate::base::sync::lock;
use crate::output::feed::FULL_PAYLOAD;
use crate::output::kind::{Endpoint, RequestSender};
use crate::output::payload::{Key, Payload};
use crate::output::verdict::Halt;
use crate::record::parser::{Parser, Vocabulary};
use crate::state::disk::{Disk, OsDisk};
use crate::state::rejected::{self, KeptRecord};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// Replays one pipeline's records, and adds its outputs to `report`.
pub(super) fn replay(plan: &Plan, notifier: &Notifier, report: &mut Report) -> Result<(), Error> {
    let Some(directory) = &plan.state_dir else { return Ok(()) };
    let _lock = OsDisk(directory.clone()).lock()?;
    let failed = |error| Error::State { path: directory.clone(), error };
    let mailbox = Mailbox::new(Alarm::silent()).0;
    let (mut outputs, budget) = (Vec::new(), new_budget(plan, &mailbox));
    for output in &plan.outputs {
        let state = new_state(output, Arc::default(), &budget, notifier);
        state.orders.limit_patience(plan.settings.retry_for);
        // An output that can't take a request apart has rejected nothing, and is not even opened.
        let endpoint = output.kind.splitter().map(|_| output.kind.open()).transpose();
        let endpoint = endpoint.map_err(|error| Error::Output { output: output.name.clone(), error })?;
        outputs.push((WriterContext::new(output.clone(), state, mailbox.clone()), endpoint));
    }
    let (mut unsent, clock) = (Unsent::new(), Clock::start());
    for path in rejected::paths(directory) {
        let mut arrived = Vec::new();
        for (context, endpoint) in &outputs {
            let mut replay = Replay { context, path: &path, clock, arrived: &mut arrived };
            replay
                .send_file(endpoint.as_deref(), plan.parser.for_json(Vocabulary::Usual).parser(), &mut unsent)
                .map_err(failed)?;
        }
        count_strays(plan, &path, &mut unsent).map_err(failed)?;
        if !arrived.is_empty() {
            arrived.sort_unstable();
            rejected::remove_lines(&path, &arrived).map_err(failed)?;
        }
    }
    report.state_failed |= !unsent.is_empty();
    for ((output, reason), records) in unsent {
        notifier.tell(Notice::NotReplayed { path: directory.clone(), output, records, reason: reason.to_owned() });
    }
    let states = outputs.iter().map(|(context, _)| context.state());
    report.outputs.extend(states.map(|state| state.counters.report(&plan.name, &state.name)));
    Ok(())
}

/// How many records could not even be tried, for each output and reason.
type Unsent = BTreeMap<(String, &'static str), u64>;

/// Counts the lines of a file that are for none of the pipeline's outputs.
fn count_strays(plan: &Plan, path: &Path, unsent: &mut Unsent) -> io::Result<()> {
    for line in rejected::lines(path)? {
        let stray = match rejected::parse(&line?) {
            Some((output, _)) if plan.outputs.iter().any(|known| known.name == output) => continue,
            Some((output, _)) => (output, "there is no output of that name"),
            None => ("an unknown output".to_owned(), "their lines are damaged, or were written by a later lograil"),
        };
        *unsent.entry(stray).or_default() += 1;
    }
    Ok(())
}

/// One output's share of one file.
struct Replay<'a> {
    context: &'a WriterContext,
    path: &'a Path,
    clock: Clock,
    /// The numbers of the lines whose records were delivered.
    arrived: &'a mut Vec<usize>,
}

impl Replay<'_> {
    fn send_file(
        &mut self,
        endpoint: Option<&dyn Endpoint>,
        mut parser: Parser,
        unsent: &mut Unsent,
    ) -> io::Result<()> {
        let (state, splitter) = (self.context.state(), self.context.plan().kind.splitter());
        let mut sender = endpoint.map(Endpoint::sender);
        let mut dispatcher = Dispatcher::new(self.context.clone(), Rng::new());
        let new_payload = || Payload::new(state.pool.lease(), Key::default(), Manifest::default());
        let (mut payload, mut numbers) = (new_payload(), Vec::new());
        let mut lines = rejected::lines(self.path)?.enumerate();
        loop {
            let next = match lines.next() {
                Some((number, line)) => match rejected::parse(&line?) {
                    Some((name, kept)) if name == state.name => Some((number, kept)),
                    _ => continue,
                },
                None => None,
            };
            let fits =
                |(_, kept): &(_, KeptRecord)| kept.key == payload.key.values() && payload.body.len() < FULL_PAYLOAD;
            if let Some(sender) = sender.as_mut().filter(|_| !numbers.is_empty() && !next.as_ref().is_some_and(fits)) {
                let full = std::mem::replace(&mut payload, new_payload());
                self.send(&mut dispatcher, sender, full, &std::mem::take(&mut numbers));
            }
            let Some((number, kept)) = next else { return Ok(()) };
            if splitter.is_some_and(|splitter| splitter.restore(&kept.request, &mut parser, &mut payload.body)) {
                payload.key = Key::new(kept.key);
                numbers.push(number);
            } else {
                *unsent.entry((state.name.clone(), "they were kept for an output of another kind")).or_default() += 1;
            }
        }
    }

    /// `numbers` has the line of each of the payload's records. What is refused again simply stays where it is.
    fn send(
        &mut self,
        dispatcher: &mut Dispatcher,
        sender: &mut RequestSender<'_>,
        mut payload: Payload,
        numbers: &[usize],
    ) {
        let state = self.context.state();
        let counters = &state.counters;
        counters.read.add(numbers.len() as u64);
        payload.manifest.records = InFlight::new(state, numbers.len());
        if state.orders.is_abandoned() {
            return;
        }
        payload.requests = self.context.splitter().divide_restored(&payload.body);
        let mut open = OpenPayload::new(payload, self.clock.tick());
        // A refusal costs nothing here, so each record is tried alone before it is left.
        open.delivery.vouch();
        let result = self.dispatch(dispatcher, sender, &mut open);
        let mut left = open.delivery.take_rejected();
        left.extend(open.delivery.take_held());
        open.payload.manifest.records.settle(left.len(), &counters.rejected);
        if let Some((_, reason)) = left.first() {
            *lock(&counters.last_error) = Some(reason.summary.clone());
            let (output, records, kept_in) = (state.name.clone(), left.len() as u64, Some(self.path.to_owned()));
            state.notifier.tell(Notice::Rejected { output, records, reason: reason.to_string(), kept_in });
        }
        let mut has_arrived = vec![true; numbers.len()];
        for record in left.iter().map(|(record, _)| *record).chain(open.delivery.unconfirmed()) {
            has_arrived[record] = false;
        }
        self.arrived.extend(numbers.iter().zip(has_arrived).filter(|(_, has)| *has).map(|(number, _)| number));
        if let Err(halt) = result {
            let reason = if let Halt::Failed(reason) = halt { reason } else { "it was closed".to_owned() };
            state.orders.abandon();
            counters.failed.raise();
            state.notifier.tell(Notice::OutputAbandoned { output: state.name.clone(), reason });
        }
    }

    fn dispatch(
        &self,
        dispatcher: &mut Dispatcher,
        sender: &mut RequestSender<'_>,
        open: &mut OpenPayload,
    ) -> Result<(), Halt> {
        dispatcher.begin();
        loop {
            match dispatcher.poll(open, self.clock.tick())? {
                Dispatch::Send => {
                    let verdict = sender(dispatcher.request(open));
                    dispatcher.handle_verdict(open, verdict, self.clock.tick())?;
                }
                Dispatch::Pause(delay) => self.context.state().orders.sleep(delay),
                Dispatch::Done => return Ok(()),
            }
        }
    }
}
