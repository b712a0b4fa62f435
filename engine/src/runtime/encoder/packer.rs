//! The usual first assembler of an output, which fills a payload for each key.

use crate::base::acknowledgements::Purpose;
use crate::base::clock::{Now, Tick};
use crate::base::error::Error;
use crate::base::pool::Pool;
use crate::output::assembler::Assembler;
use crate::output::payload::{Payload, Rendered};
use std::collections::VecDeque;
use std::sync::Arc;

/// Each open payload is charged a share of the pool however small it is, so their number is bounded too.
const MAX_OPEN_KEYS: usize = 64;

/// Packs rendered jobs into payloads of a size that is worth a request. The records of each key stay in order.
pub(super) struct Packer {
    pool: Arc<Pool>,
    full_payload: usize,
    linger: i64,
    /// The payloads that are being filled, the oldest first, each with the time at which it goes in any case.
    open: VecDeque<(Payload, Tick)>,
    ready: VecDeque<Payload>,
}

impl Packer {
    pub(super) fn new(pool: Arc<Pool>, full_payload: usize, linger: i64) -> Self {
        Self { pool, full_payload, linger, open: VecDeque::new(), ready: VecDeque::new() }
    }

    fn add(&mut self, part: Payload, now: Tick) {
        match self.open.iter_mut().find(|(open, _)| open.key == part.key) {
            Some((open, _)) => {
                open.body.extend(&part.body);
                open.manifest.records.append(part.manifest.records);
                open.manifest.acks.extend(part.manifest.acks);
            }
            None => self.open.push_back((part, now + self.linger)),
        }
        if self.open.len() > MAX_OPEN_KEYS {
            self.release_oldest();
        }
    }

    /// Its budget is that of one full payload, for all keys together. So a quiet key never waits long behind a busy one.
    fn is_over_budget(&self) -> bool {
        self.open.iter().map(|(open, _)| open.body.len()).sum::<usize>() >= self.full_payload
    }

    fn release_oldest(&mut self) {
        self.ready.extend(self.open.pop_front().map(|(payload, _)| payload));
    }
}

impl Assembler<Rendered> for Packer {
    fn handle_input(&mut self, rendered: Rendered, now: Now) -> Result<(), Error> {
        if rendered.manifest.purpose != Purpose::Last {
            rendered.into_payloads(&self.pool.clone(), |part| self.add(part, now.tick));
            while !self.open.is_empty() && self.is_over_budget() {
                self.release_oldest();
            }
            return Ok(());
        }
        self.ready.extend(self.open.drain(..).map(|(payload, _)| payload));
        match self.ready.back_mut() {
            Some(last) => last.manifest.purpose = Purpose::Last,
            None => rendered.into_payloads(&self.pool, |empty| self.ready.push_back(empty)),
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
