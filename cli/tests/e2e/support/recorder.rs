//! An HTTP server that keeps whatever its judge makes of each request.

use super::wait_until;
use lograil_bench::http::{Reply, Request, Server};
use std::sync::{Arc, Mutex};

pub(crate) struct Recorder<T> {
    server: Server,
    kept: Arc<Mutex<Vec<T>>>,
}

impl<T: Clone + Send + 'static> Recorder<T> {
    pub(crate) fn new(judge: impl Fn(&Request<'_>, &mut Vec<T>) -> Reply + Send + Sync + 'static) -> Self {
        let kept = Arc::<Mutex<Vec<T>>>::default();
        let shared = kept.clone();
        Self { server: Server::start(0, move |request| judge(request, &mut shared.lock().unwrap())).unwrap(), kept }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    pub(crate) fn kept(&self) -> Vec<T> {
        self.kept.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, count: usize) {
        let len = || self.kept.lock().unwrap().len();
        wait_until(|| len() >= count, || format!("{} of {count} came", len()));
    }
}

pub(crate) fn reply(status: u16, body: impl ToString) -> Reply {
    Reply { status, headers: Vec::new(), body: body.to_string().into() }
}
