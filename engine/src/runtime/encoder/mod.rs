//! The encoder stage: putting an output's batches back in order, and passing them through its assemblers.
//!
//! ```text
//! batches ─► in order ─┬─► the query's tail ─► Unpacked ─┬─► the kind's assembler ─► payloads
//!                      └─► Packer or Sorter ─────────────┘
//! ```

mod packer;
mod sorter;
pub(super) mod threads;

use super::job::{Batch, BatchContent, Control};
use super::live::{LiveOutput, Resumption};
use super::mailbox::Mailbox;
use crate::base::acknowledgements::Purpose;
use crate::base::clock::{Now, Tick, earliest};
use crate::base::error::Error;
use crate::base::notice::Notice;
use crate::output::assembler::Assembler;
use crate::output::feed::{Feed, Order};
use crate::output::payload::{Payload, Rendered};
use crate::output::renderer::Renderer;
use crate::query::{EndOfInput, Pace, Tail};
use packer::{Packer, Unpacked};
use sorter::Sorter;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A state machine: batches and the time go in, and payloads come out.
pub(crate) struct Encoder {
    output: Arc<LiveOutput>,
    mailbox: Mailbox,
    /// These batches have come, and wait for their turn.
    waiting: BTreeMap<u64, BatchContent>,
    next_sequence: u64,
    /// The steps of a query that has state, and the renderer of its rows.
    query: Option<(Tail, Box<dyn Renderer>)>,
    first: Box<dyn Assembler<Rendered>>,
    of_kind: Option<Box<dyn Assembler>>,
    /// It has given its last payload.
    is_over: bool,
}

impl Encoder {
    pub(crate) fn new(output: Arc<LiveOutput>, resumption: Resumption, mailbox: Mailbox) -> Self {
        let LiveOutput { plan: output_plan, state, windows, .. } = &*output;
        let query = output_plan.query.as_ref().filter(|query| query.outline.pace >= Pace::InOrder).map(|query| {
            (Tail::new(query, state, windows.clone(), resumption.windows_delivered), output_plan.kind.renderer(state))
        });
        let pool = state.pool.clone();
        let first: Box<dyn Assembler<Rendered>> = match output_plan.order {
            Order::ByTime => Box::new(Sorter::new(pool)),
            Order::AsRead if query.is_some() => Box::new(Unpacked::new(pool)),
            Order::AsRead => Box::new(Packer::new(output.clone())),
        };
        let of_kind = output_plan.kind.assembler(resumption.history);
        Self { output, mailbox, waiting: BTreeMap::new(), next_sequence: 0, query, first, of_kind, is_over: false }
    }

    /// Batches may come in any order.
    pub(crate) fn handle_batch(&mut self, Batch { sequence, content }: Batch) {
        assert!(sequence >= self.next_sequence, "batch {sequence} comes twice");
        self.waiting.insert(sequence, content);
    }

    /// No batch is waiting, and the deadline may have passed.
    pub(crate) fn handle_timeout(&mut self, now: Now) {
        self.first.handle_timeout(now);
        self.of_kind.iter_mut().for_each(|assembler| assembler.handle_timeout(now));
    }

    /// When it will have a payload even if no batch comes.
    pub(crate) fn deadline(&self) -> Option<Tick> {
        earliest(self.first.deadline(), self.of_kind.as_ref().and_then(|assembler| assembler.deadline()))
    }

    /// Gives the next payload, which has yet to be sealed. Each step runs only when those after it have nothing left.
    pub(crate) fn poll_payload(&mut self, now: Now) -> Result<Option<Payload>, Error> {
        while !self.is_over {
            if let Some(payload) = self.poll_assemblers(now)? {
                self.is_over = payload.manifest.purpose == Purpose::Last;
                return Ok(Some(payload));
            }
            if let Some(rendered) = self.poll_query()? {
                self.first.handle_input(rendered, now)?;
                continue;
            }
            let Some(content) = self.waiting.remove(&self.next_sequence) else { return Ok(None) };
            self.next_sequence += 1;
            self.take_in(content, now)?;
        }
        // Scanners may still be at work on what came after a LIMIT.
        for content in std::mem::take(&mut self.waiting).into_values() {
            if let BatchContent::Partial { mut rows, .. } = content {
                rows.filter_out();
            }
        }
        Ok(None)
    }

    fn poll_assemblers(&mut self, now: Now) -> Result<Option<Payload>, Error> {
        let Some(of_kind) = &mut self.of_kind else { return self.first.poll_payload() };
        loop {
            if let Some(payload) = of_kind.poll_payload()? {
                return Ok(Some(payload));
            }
            let Some(mut payload) = self.first.poll_payload()? else { return Ok(None) };
            payload.own_body();
            of_kind.handle_input(payload, now)?;
        }
    }

    fn poll_query(&mut self) -> Result<Option<Rendered>, Error> {
        let Some((tail, renderer)) = &mut self.query else { return Ok(None) };
        let Some(wall) = tail.poll_ready()? else { return Ok(None) };
        let mut feed = Feed::new(&mut **renderer, self.output.state.pool.lease(), self.output.plan.feed(), wall);
        let manifest = tail.write_rows(&mut feed)?;
        let rendered = Rendered { manifest, ..feed.finish() };
        self.output.state.counters.truncated.add(renderer.take_cut_records());
        Ok(Some(rendered))
    }

    fn take_in(&mut self, content: BatchContent, now: Now) -> Result<(), Error> {
        if let BatchContent::Control(Control::End(EndOfInput { is_interrupted: true, .. }), _) = content
            && self.output.plan.needs.is_summary
        {
            // A summary of some of the records would look like one of them all.
            self.of_kind = None;
            self.output.state.counters.failed.raise();
            let reason = "the run was stopped before the end of its input, so there is no summary".to_owned();
            self.output.state.notifier.tell(Notice::OutputAbandoned { output: self.output.plan.name.clone(), reason });
        }
        let tail = self.query.as_mut().map(|(tail, _)| tail);
        match (content, tail) {
            (BatchContent::Nothing { .. }, _) => Ok(()),
            (BatchContent::Rendered(mut rendered), _) => {
                if self.output.plan.empties_spools_early {
                    let of_spools = rendered.manifest.acks.extract_if(.., |ack| ack.ticket().source.is_of_spool());
                    self.mailbox.acknowledge(self.output.plan.index, of_spools, 0, None);
                }
                self.first.handle_input(rendered, now)
            }
            (BatchContent::Partial { partial, rows, ack, provenance, .. }, tail) => {
                let tail = tail.expect("only a query with state leaves work to the encoder");
                if let Some(ack) = tail.handle_partial(*partial, rows, ack, &provenance)? {
                    self.mailbox.acknowledge(self.output.plan.index, [ack], 0, None);
                }
                Ok(())
            }
            (BatchContent::Control(Control::Tick { behind, now }, _), tail) => {
                if behind.is_empty() {
                    self.output.give_hints();
                }
                tail.map_or(Ok(()), |tail| tail.handle_tick(&behind, now))
            }
            (BatchContent::Control(Control::End(end), _), Some(tail)) => tail.handle_end(end),
            (BatchContent::Control(Control::End(_), lease), None) => {
                self.first.handle_input(Rendered::marker(Purpose::Last, lease), now)
            }
            (BatchContent::Control(Control::Release, lease), tail) => {
                if let Some(tail) = tail {
                    self.mailbox.acknowledge(self.output.plan.index, tail.release_spools(), 0, None);
                }
                self.first.handle_input(Rendered::marker(Purpose::Release, lease), now)
            }
            (BatchContent::Control(Control::EndOfBacklog, lease), _) => {
                self.first.handle_input(Rendered::marker(Purpose::EndOfBacklog, lease), now)
            }
        }
    }
}
