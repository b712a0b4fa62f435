//! What changes about an output while it runs, as far as the layers below the runtime may see it.

use super::counters::Counters;
use super::notice::{Notice, Notifier};
use super::orders::WriterOrders;
use super::pool::Pool;
use std::path::PathBuf;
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

/// Bytes that vanished unread.
pub(crate) struct Loss {
    pub(crate) path: PathBuf,
    pub(crate) bytes: u64,
    pub(crate) perhaps_more: bool,
}

impl OutputState {
    pub(crate) fn report_loss(&self, Loss { path, bytes, perhaps_more }: Loss) {
        self.counters.bytes_lost.add(bytes);
        self.notifier.tell(Notice::Lost { path, output: self.name.clone(), bytes, perhaps_more });
    }
}
