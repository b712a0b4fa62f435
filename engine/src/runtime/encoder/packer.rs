//! The usual first assembler of an output, which fills a payload for each key.

use crate::base::acknowledgements::Purpose;
use crate::base::clock::{Now, Tick};
use crate::base::error::Error;
use crate::base::pool::Pool;
use crate::output::assembler::Assembler;
use crate::output::feed::FULL_PAYLOAD;
use crate::output::payload::{Payload, Rendered};
use crate::runtime::live::LiveOutput;
use crate::runtime::plan::delays::Delays;
use crate::runtime::writer::flow::Filling;
use std::collections::VecDeque;
use std::sync::Arc;

/// Each open payload takes one of the pool's leases however small it is, so their number is bounded too.
const MAX_OPEN_KEYS: usize = 64;
/// Compressing a shared body of this size once is worth more than filling its request.
const WORTH_SHARING: usize = 32 << 10;

/// Packs rendered jobs into payloads of a size that is worth a request. The records of each key stay in order.
pub(super) struct Packer {
    output: Arc<LiveOutput>,
    /// The payloads that are being filled, the oldest first, each with the time at which it goes in any case.
    open: VecDeque<(Payload, Tick)>,
    ready: VecDeque<Payload>,
    /// A record that comes after this time follows a silence.
    silent_from: Tick,
}

impl Packer {
    pub(super) fn new(output: Arc<LiveOutput>) -> Self {
        Self { output, open: VecDeque::new(), ready: VecDeque::new(), silent_from: Tick::MIN }
    }

    fn add(&mut self, part: Payload, filling: Filling, now: Tick) {
        let plan = self.output.plan.clone();
        let has_grown = filling.full_bytes > plan.window.usual_request;
        let goes_alone = part.is_shared() && part.plain().len() >= WORTH_SHARING && !has_grown;
        let mut place = self.open.iter().position(|(open, _)| open.key == part.key);
        let is_too_large = |open: &Payload| open.plain().len() + part.plain().len() > plan.needs.max_request_bytes;
        if let Some(place) = place.take_if(|place| goes_alone || is_too_large(&self.open[*place].0)) {
            self.ready.extend(self.open.remove(place).map(|(payload, _)| payload));
        }
        match place.map(|place| &mut self.open[place].0) {
            Some(open) => {
                if filling.full_bytes > FULL_PAYLOAD && open.plain().len() + part.plain().len() > plan.job_memory {
                    open.body.make_large(filling.full_bytes + 2 * plan.job_memory);
                }
                open.append(part);
            }
            None if goes_alone => self.ready.push_back(part),
            None => {
                let Delays { first_linger, linger, .. } = plan.delays;
                let linger = if now >= self.silent_from { first_linger } else { linger };
                self.open.push_back((part, now + linger.max(first_linger + filling.extra_linger)));
            }
        }
        if self.open.len() > MAX_OPEN_KEYS {
            self.release_oldest();
        }
    }

    /// Its budget is that of one full payload, for all keys together. So a quiet key never waits long behind a busy one.
    fn is_over_budget(&self, filling: Filling) -> bool {
        self.open.iter().map(|(open, _)| open.plain().len()).sum::<usize>() >= filling.full_bytes
    }

    fn release_oldest(&mut self) {
        self.ready.extend(self.open.pop_front().map(|(payload, _)| payload));
    }
}

impl Assembler<Rendered> for Packer {
    fn handle_input(&mut self, rendered: Rendered, now: Now) -> Result<(), Error> {
        let purpose = rendered.manifest.purpose;
        if !matches!(purpose, Purpose::Last | Purpose::Release) {
            let filling = self.output.flow.filling();
            rendered.into_payloads(&self.output.state.pool.clone(), |part| self.add(part, filling, now.tick));
            self.silent_from = now.tick + self.output.plan.delays.longest;
            while !self.open.is_empty() && self.is_over_budget(filling) {
                self.release_oldest();
            }
            return Ok(());
        }
        self.ready.extend(self.open.drain(..).map(|(payload, _)| payload));
        match self.ready.back_mut() {
            Some(last) => last.manifest.purpose = purpose,
            None => rendered.into_payloads(&self.output.state.pool, |empty| self.ready.push_back(empty)),
        }
        Ok(())
    }

    fn handle_timeout(&mut self, now: Now) {
        while self.deadline().is_some_and(|due| due <= now.tick) {
            self.release_oldest();
        }
    }

    fn poll_payload(&mut self) -> Result<Option<Payload>, Error> {
        Ok(self.ready.pop_front())
    }

    fn deadline(&self) -> Option<Tick> {
        self.open.front().map(|(_, due)| *due)
    }
}

/// Passes on the rows of a query as they come, since it has sized and ordered them itself.
pub(super) struct Unpacked {
    pool: Arc<Pool>,
    ready: VecDeque<Payload>,
}

impl Unpacked {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self { pool, ready: VecDeque::new() }
    }
}

impl Assembler<Rendered> for Unpacked {
    fn handle_input(&mut self, rendered: Rendered, _: Now) -> Result<(), Error> {
        rendered.into_payloads(&self.pool, |payload| self.ready.push_back(payload));
        Ok(())
    }

    fn handle_timeout(&mut self, _: Now) {}

    fn poll_payload(&mut self) -> Result<Option<Payload>, Error> {
        Ok(self.ready.pop_front())
    }

    fn deadline(&self) -> Option<Tick> {
        None
    }
}
