//! What changes about an output while it runs, as far as the layers below the runtime may see it.

use super::counters::Counters;
use super::notice::Notifier;
use super::orders::WriterOrders;
use super::pool::Pool;
use std::sync::Arc;

/// It is shared by all the threads that work for one output, and lasts until the next reload.
pub(crate) struct OutputState {
    /// The output's name in notices, which is also its key in checkpoints.
    pub(crate) name: String,
    pub(crate) counters: Arc<Counters>,
    pub(crate) orders: WriterOrders,
    pub(crate) pool: Arc<Pool>,
    pub(crate) notifier: Notifier,
}
