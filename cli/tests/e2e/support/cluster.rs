//! A stand-in for the Kubernetes API, whose replies a test makes up. `scripts/check_kubernetes.py` has the real one.

use super::Scratch;
use super::recorder::{Recorder, reply};
use lograil_bench::http::Reply;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// The pod `name` of the namespace `shop`. Its uid is its name, and its one container is `app`.
pub(crate) fn pod(name: &str, version: u32, mut metadata: Value) -> Value {
    let own = json!({"name": name, "namespace": "shop", "uid": name, "resourceVersion": version.to_string()});
    metadata.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    json!({"metadata": metadata, "spec": {"containers": [{"name": "app", "image": "registry:5000/web:1.2"}]}})
}

pub(crate) fn page(pods: &[Value], version: u32, next: &str) -> Reply {
    reply(200, json!({"metadata": {"resourceVersion": version.to_string(), "continue": next}, "items": pods}))
}

pub(crate) fn events(events: &[(&str, Value)]) -> Reply {
    reply(
        200,
        events
            .iter()
            .map(|(kind, object)| format!("{}\n", json!({"type": kind, "object": object})))
            .collect::<String>(),
    )
}

pub(crate) fn log_of(pod: &str) -> String {
    format!("pods/shop_{pod}_{pod}/app/3.log")
}

pub(crate) fn cri(text: &str) -> String {
    text.lines().map(|line| format!("2026-01-31T10:00:00Z stdout F {line}\n")).collect()
}

pub(crate) struct Cluster {
    /// It keeps the target and the credentials of each request that has had one of the replies.
    pub(crate) server: Recorder<(String, String)>,
    replies: Arc<Mutex<VecDeque<Reply>>>,
}

impl Cluster {
    /// Writes `kubeconfig` and `token`. While it has no reply to give, each watch ends with no events.
    pub(crate) fn new(scratch: &Scratch, replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::from_iter(replies)));
        let shared = replies.clone();
        let server = Recorder::new(move |request, kept| {
            let next = shared.lock().unwrap().pop_front();
            kept.extend(
                next.as_ref().map(|_| (request.target.clone(), request.header("authorization").unwrap().to_owned())),
            );
            next.unwrap_or_else(|| events(&[]))
        });
        scratch.write("token", "first\n");
        let config = format!(
            "current-context: a\ncontexts: [{{name: a, context: {{cluster: b, user: c}}}}]\n\
             clusters: [{{name: b, cluster: {{server: '{}'}}}}]\nusers: [{{name: c, user: {{tokenFile: token}}}}]\n",
            server.url()
        );
        scratch.write("kubeconfig", config);
        Self { server, replies }
    }

    /// Returns once lograil has asked for the reply.
    pub(crate) fn give(&self, reply: Reply) {
        let given = self.server.kept().len();
        self.replies.lock().unwrap().push_back(reply);
        self.server.wait_for(given + 1);
    }
}
