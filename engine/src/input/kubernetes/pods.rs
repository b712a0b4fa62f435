//! The pods of a node, and the origins that are their logs.

use super::KubernetesPlan;
use super::access::Access;
use super::pod::{Pod, PodObject};
use super::watch::{Api, PodsTask};
use crate::base::error::Error;
use crate::base::identity::Name;
use crate::base::notice::Notifier;
use crate::base::sync::lock;
use crate::config::Kubernetes;
use crate::record::attributes::{CONTAINER_ID, NODE, POD_UID, restarts_in_path};
use crate::record::origin::{Awaited, Origin};
use crossbeam_channel::{Receiver, Sender, bounded};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// A short-lived pod may be deleted before its log is found. One whose logs are known is kept for as long as those are.
const KEEP_DELETED: Duration = Duration::from_secs(300);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Pods {
    pub(super) plan: KubernetesPlan,
    pub(super) notifier: Notifier,
    api: Arc<Api>,
    state: Mutex<State>,
    /// The thread that watches takes the receiver, and ends when the sender is dropped.
    alive: (Sender<()>, Mutex<Option<Receiver<()>>>),
}

struct State {
    /// Each is under its namespace and name.
    names: HashMap<(String, String), Namesakes>,
    /// Nothing waits for an API that is known to be down.
    is_down: bool,
    swept: Instant,
}

/// A StatefulSet gives a new pod the name of the one before it.
#[derive(Default)]
struct Namesakes {
    /// The latest comes last. Each has the time at which it was deleted, if it was.
    pods: Vec<(Pod, Option<Instant>)>,
    logs: Vec<Weak<Origin>>,
}

impl Namesakes {
    /// Gives a log the attributes of its pod, if that is known.
    fn describe(&self, log: &Origin, plan: &KubernetesPlan) -> Awaited {
        let (attributes, mut pods) = (log.attributes(), self.pods.iter().rev().map(|(pod, _)| pod));
        let pod = match (attributes.get(POD_UID), attributes.get(CONTAINER_ID)) {
            (Some(uid), _) => pods.find(|pod| pod.has_uid(uid)),
            // A status comes some time after its container has started, and the log is then a living pod's.
            (None, id) => pods
                .find(|pod| id.is_some_and(|id| pod.has_container(id)))
                .or_else(|| self.pods.last().filter(|(_, deleted)| deleted.is_none()).map(|(pod, _)| pod)),
        };
        let Some(pod) = pod else { return Awaited::Attributes };
        let restarts = log.path().and_then(Path::to_str).and_then(restarts_in_path);
        log.change_attributes(|attributes| pod.describe(attributes, restarts, plan));
        Awaited::Nothing
    }

    fn logs(&self) -> impl Iterator<Item = Arc<Origin>> {
        self.logs.iter().filter_map(Weak::upgrade)
    }
}

impl Pods {
    pub(super) fn check(settings: &Kubernetes) -> Result<(), Error> {
        settings.kubeconfig.as_deref().map_or(Ok(()), |path| Access::new(Some(path)).map(drop))
    }

    pub(super) fn open(plan: KubernetesPlan, notifier: Notifier) -> Result<Arc<Self>, Error> {
        let api = Arc::new(Api::new(Access::new(plan.settings.kubeconfig.as_deref())?, &plan.node));
        let state = Mutex::new(State { names: HashMap::new(), is_down: false, swept: Instant::now() });
        let (sender, receiver) = bounded(0);
        Ok(Arc::new(Self { plan, notifier, api, state, alive: (sender, Mutex::new(Some(receiver))) }))
    }

    /// Gives the work of the thread that watches, unless that has been started.
    pub(crate) fn take_task(self: &Arc<Self>) -> Option<PodsTask> {
        lock(&self.alive.1).take().map(|alive| PodsTask { pods: Arc::downgrade(self), api: self.api.clone(), alive })
    }

    /// Gives a new origin the attributes of its node and its pod, now and whenever those change.
    pub(crate) fn describe(&self, origin: &Arc<Origin>) {
        origin.change_attributes(|attributes| {
            attributes.add([NODE, Name::Host.attribute()].map(|key| (key, &*self.plan.node)))
        });
        let attributes = origin.attributes();
        let Some((namespace, pod)) = attributes.name(Name::Namespace).zip(attributes.name(Name::Pod)) else { return };
        let mut state = lock(&self.state);
        state.sweep();
        let is_down = state.is_down;
        let namesakes = state.names.entry((namespace.to_owned(), pod.to_owned())).or_default();
        namesakes.logs.push(Arc::downgrade(origin));
        let awaited = namesakes.describe(origin, &self.plan);
        origin.set_awaited(if is_down { Awaited::Nothing } else { awaited });
    }

    /// A pod was added or changed. `deleted` is when it was deleted, if it was.
    pub(super) fn update(&self, object: PodObject, deleted: Option<Instant>) {
        let mut state = lock(&self.state);
        state.sweep();
        let namesakes =
            state.names.entry((object.metadata.namespace.clone(), object.metadata.name.clone())).or_default();
        let place = namesakes.pods.iter().position(|(pod, _)| pod.uid == object.metadata.uid);
        let pod = (Pod::new(object, place.map(|place| &namesakes.pods[place].0), &self.notifier), deleted);
        match place {
            Some(place) => namesakes.pods[place] = pod,
            None => namesakes.pods.push(pod),
        }
        for log in namesakes.logs().filter(|log| namesakes.describe(log, &self.plan) == Awaited::Nothing) {
            log.set_awaited(Awaited::Nothing);
        }
    }

    /// A whole list has had these uids, so the other pods were deleted while nothing watched.
    pub(super) fn end_list(&self, listed: &HashSet<String>) {
        let mut state = lock(&self.state);
        let pods = state.names.values_mut().flat_map(|namesakes| &mut namesakes.pods);
        pods.filter(|(pod, _)| !listed.contains(&pod.uid))
            .for_each(|(_, deleted)| _ = deleted.get_or_insert_with(Instant::now));
    }

    /// Tells whether that is news.
    pub(super) fn note_up(&self) -> bool {
        std::mem::take(&mut lock(&self.state).is_down)
    }

    /// Lets every log go on. Tells whether the API was up until now.
    pub(super) fn note_down(&self) -> bool {
        let mut state = lock(&self.state);
        state.names.values().flat_map(Namesakes::logs).for_each(|log| log.set_awaited(Awaited::Nothing));
        !std::mem::replace(&mut state.is_down, true)
    }

    pub(super) fn count(&self) -> usize {
        lock(&self.state)
            .names
            .values()
            .flat_map(|namesakes| &namesakes.pods)
            .filter(|(_, deleted)| deleted.is_none())
            .count()
    }
}

impl State {
    /// Forgets the logs that are gone, and the deleted pods that no log needs.
    fn sweep(&mut self) {
        if self.swept.elapsed() < SWEEP_INTERVAL {
            return;
        }
        self.swept = Instant::now();
        self.names.retain(|_, namesakes| {
            namesakes.logs.retain(|log| log.strong_count() > 0);
            let logs: Vec<_> = namesakes.logs().map(|log| log.attributes()).collect();
            namesakes.pods.retain(|(pod, deleted)| {
                deleted.is_none_or(|deleted| deleted.elapsed() < KEEP_DELETED)
                    || logs.iter().any(|attributes| attributes.get(POD_UID) == Some(&pod.uid))
            });
            !namesakes.pods.is_empty() || !namesakes.logs.is_empty()
        });
    }
}

impl Drop for Pods {
    fn drop(&mut self) {
        self.api.interrupt();
    }
}
