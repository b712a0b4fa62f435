//! Records between the scanner that passed them and the reply that settles them.

use super::plan::OutputPlan;
use crate::counters::Counter;
use std::sync::Arc;

/// A number of records, which travels with them and keeps them counted as `undelivered`.
///
/// They leave that count through [`Self::settle`], which names their fate. If an output is abandoned, those that it
/// drops stay undelivered. If they are dropped in any other way, which is a bug, they are counted nowhere, and the
/// report's sum no longer holds.
#[derive(Default)]
pub(crate) struct InFlight {
    count: usize,
    output: Option<Arc<OutputPlan>>,
}

impl InFlight {
    pub(crate) fn new(output: &Arc<OutputPlan>, count: usize) -> Self {
        output.counters.undelivered.add(count as u64);
        Self { count, output: Some(output.clone()) }
    }

    pub(crate) fn len(&self) -> usize {
        self.count
    }

    pub(crate) fn append(&mut self, mut other: Self) {
        self.count += std::mem::take(&mut other.count);
        self.output = self.output.take().or(other.output.take());
    }

    pub(crate) fn split_off(&mut self, count: usize) -> Self {
        Self { count: self.remove(count), output: self.output.clone() }
    }

    /// Counts `count` of the records in `fate`.
    pub(crate) fn settle(&mut self, count: usize, fate: &Counter) {
        let removed = self.remove(count) as u64;
        fate.add(count as u64);
        self.output.iter().for_each(|output| output.counters.undelivered.subtract(removed));
    }

    /// Gives the records back to the scanner, which counts them anew.
    pub(crate) fn take_back(&mut self) {
        self.settle(self.count, &Counter::default());
    }

    /// Counts all of the records as filtered.
    pub(crate) fn filter_out(&mut self) {
        if let Some(output) = self.output.clone() {
            self.settle(self.count, &output.counters.filtered);
        }
    }

    fn remove(&mut self, count: usize) -> usize {
        debug_assert!(count <= self.count, "{count} records leave, and only {} are in flight", self.count);
        let removed = count.min(self.count);
        self.count -= removed;
        removed
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(output) = self.output.as_ref().filter(|output| self.count > 0 && !output.control.is_abandoned()) {
            output.counters.undelivered.subtract(self.count as u64);
        }
    }
}
