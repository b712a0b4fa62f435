//! Listing the pods of a node, and then watching them from where the list ended.

use super::access::Access;
use super::pod::PodObject;
use super::pods::Pods;
use crate::base::notice::Notice;
use crate::net::client::http1::Http1Connection;
use crate::net::client::remote::USER_AGENT;
use crate::net::client::socket::Dialer;
use crossbeam_channel::Receiver;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use ureq_proto::http::{Request, StatusCode, header};

const PAGE: usize = 100;
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// The server ends a watch after some time in this range, so that the agents of a fleet don't all come back at once.
const WATCH_SECONDS: std::ops::Range<u64> = 240..360;
/// A page of a list, or one event. A server that answers from its cache may put all pods in one page.
const LARGEST_MESSAGE: usize = 64 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Api {
    access: Access,
    dialer: Dialer,
    /// That of the node's pods.
    url: String,
}

enum Failure {
    /// The server no longer has the version that was asked for, so only a new list can tell what has changed.
    Expired,
    /// The connection has failed.
    Broken(String),
    Other(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
    items: Option<Vec<PodObject>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorStatus {
    code: u16,
    message: String,
}

impl Api {
    pub(super) fn new(access: Access, node: &str) -> Self {
        let server = access.remote.name();
        let url = format!("{}/api/v1/pods?fieldSelector=spec.nodeName%3D{node}", server.trim_end_matches('/'));
        Self { dialer: Dialer::new(&access.remote, access.remote.web_port(), None), access, url }
    }

    pub(super) fn interrupt(&self) {
        self.dialer.interrupt();
    }

    /// Gives `take` all of the body that it has not removed, each time that more has come.
    fn get(
        &self,
        query: &str,
        timeout: Duration,
        mut take: impl FnMut(&mut Vec<u8>) -> Result<(), Failure>,
    ) -> Result<Vec<u8>, Failure> {
        let mut request = Request::get(format!("{}&{query}", self.url))
            .header(header::USER_AGENT, USER_AGENT)
            .header(header::ACCEPT, "application/json");
        if let Some(token) = self.access.token()? {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request.body(()).map_err(|_| Failure::Other("the token has a control character".to_owned()))?;
        let (mut body, mut failure) = (Vec::new(), None);
        let reply = Http1Connection::new(self.dialer.connect()?).stream(request, timeout, |bytes| {
            body.extend_from_slice(bytes);
            failure = take(&mut body).err();
            if failure.is_none() && body.len() <= LARGEST_MESSAGE {
                Ok(())
            } else {
                Err(io::Error::other("the reply is too long"))
            }
        });
        let reply = failure.map_or(Ok(reply), Err)??;
        match reply.status() {
            status if status.is_success() => Ok(body),
            StatusCode::GONE => Err(Failure::Expired),
            status => {
                let ErrorStatus { message, .. } = serde_json::from_slice(reply.body()).unwrap_or_default();
                Err(Failure::Other(format!("HTTP {status}: {}", self.access.remote.quote(message))))
            }
        }
    }
}

fn read<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Failure> {
    // The library's words could quote an annotation.
    serde_json::from_slice(json).map_err(|_| Failure::Other("the reply is not that of the Kubernetes API".to_owned()))
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

pub(crate) struct PodsTask {
    pub(super) pods: Weak<Pods>,
    pub(super) api: Arc<Api>,
    /// It closes when the pods are dropped.
    pub(super) alive: Receiver<()>,
}

impl PodsTask {
    pub(crate) fn run(self) {
        // The first list may come from the server's cache, which spares etcd when a whole fleet starts.
        let (mut version, mut first_page, mut pause) = (None, "&resourceVersion=0", SHORTEST_PAUSE);
        loop {
            let (began, is_listing) = (Instant::now(), version.is_none());
            let result = match &mut version {
                Some(version) => self.watch(version),
                None => self.list(first_page).map(|listed| version = Some(listed)),
            };
            match result {
                Ok(()) if is_listing => continue,
                Ok(()) => {}
                Err(Failure::Expired) => (version, first_page) = (None, ""),
                Err(Failure::Broken(reason) | Failure::Other(reason)) => self.with_pods(|pods| {
                    if pods.note_down() {
                        pods.notifier.tell(Notice::KubernetesFails { node: pods.plan.node.clone(), reason });
                    }
                }),
            }
            pause = if began.elapsed() > LONGEST_PAUSE { SHORTEST_PAUSE } else { (2 * pause).min(LONGEST_PAUSE) };
            if self
                .alive
                .recv_timeout(pause.mul_f64(0.5 + fastrand::f64() / 2.0))
                .is_err_and(|error| error.is_disconnected())
            {
                return;
            }
        }
    }

    fn with_pods(&self, change: impl FnOnce(&Pods)) {
        if let Some(pods) = self.pods.upgrade() {
            change(&pods);
        }
    }

    fn tell_watching(pods: &Pods) {
        pods.notifier.tell(Notice::WatchingPods { node: pods.plan.node.clone(), pods: pods.count() });
    }

    /// Gives the version to watch from.
    fn list(&self, first_page: &str) -> Result<String, Failure> {
        let (mut query, mut listed) = (format!("limit={PAGE}{first_page}"), HashSet::new());
        loop {
            let Page { metadata, items } = read(&self.api.get(&query, LIST_TIMEOUT, |_| Ok(()))?)?;
            for pod in items.into_iter().flatten() {
                listed.insert(pod.metadata.uid.clone());
                self.with_pods(|pods| pods.update(pod, None));
            }
            if metadata.r#continue.is_empty() {
                self.with_pods(|pods| {
                    pods.end_list(&listed);
                    if pods.note_up() || !first_page.is_empty() {
                        Self::tell_watching(pods);
                    }
                });
                return Ok(metadata.resource_version);
            }
            query = format!("limit={PAGE}&continue={}", encoded(&metadata.r#continue));
        }
    }

    /// Keeps `version` at that of the last event, until the watch ends.
    fn watch(&self, version: &mut String) -> Result<(), Failure> {
        let seconds = fastrand::u64(WATCH_SECONDS);
        let query = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={}",
            encoded(version)
        );
        let (mut searched, mut has_begun) = (0, false);
        let watched = self.api.get(&query, Duration::from_secs(seconds) + LIST_TIMEOUT, |unread| {
            has_begun = true;
            self.with_pods(|pods| {
                if pods.note_up() {
                    Self::tell_watching(pods);
                }
            });
            let whole = memchr::memrchr(b'\n', &unread[searched..]).map_or(0, |last| searched + last + 1);
            let mut lines = unread[..whole].split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
            lines.try_for_each(|line| self.handle_event(read(line)?, version))?;
            unread.drain(..whole);
            searched = unread.len();
            Ok(())
        });
        match watched {
            // A proxy may cut a watch off at any time. If the server is down, the next request shows that.
            Err(Failure::Broken(_)) if has_begun => Ok(()),
            watched => watched.map(drop),
        }
    }

    fn handle_event(&self, event: Event<'_>, version: &mut String) -> Result<(), Failure> {
        let object = event.object.get().as_bytes();
        if event.r#type == "ERROR" {
            let ErrorStatus { code, message } = read(object)?;
            return Err(if code == StatusCode::GONE {
                Failure::Expired
            } else {
                Failure::Other(self.api.access.remote.quote(message))
            });
        }
        let pod: PodObject = read(object)?;
        version.clone_from(&pod.metadata.resource_version);
        match event.r#type {
            "ADDED" | "MODIFIED" => self.with_pods(|pods| pods.update(pod, None)),
            "DELETED" => self.with_pods(|pods| pods.update(pod, Some(Instant::now()))),
            // A bookmark has only a version.
            _ => {}
        }
        Ok(())
    }
}
