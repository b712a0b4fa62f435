//! What is known of an origin besides its place, and the columns that show it.

use super::dialect::Continuation;
use crate::base::identity::Name;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

pub(crate) const POD_UID: &str = "k8s.pod.uid";
pub(crate) const CONTAINER_ID: &str = "container.id";
pub(crate) const NODE: &str = "k8s.node.name";
pub(crate) const IMAGE_NAME: &str = "container.image.name";
pub(crate) const IMAGE_TAG: &str = "container.image.tag";
pub(crate) const RESTARTS: &str = "k8s.container.restart_count";

static LOCAL_HOST: LazyLock<String> =
    LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());

#[derive(Clone, Default)]
pub(crate) struct Attributes {
    /// They have OpenTelemetry's names for resource attributes, and are sorted by those.
    resource: Vec<(&'static str, Box<str>)>,
    /// What the Kubernetes API has told.
    pub(crate) container: Option<Arc<ContainerFacts>>,
}

#[derive(Default)]
pub(crate) struct ContainerFacts {
    pub(crate) labels: Arc<BTreeMap<String, String>>,
    pub(crate) annotations: Arc<BTreeMap<String, String>>,
    /// The annotations that the user has named, which alone go out with each record.
    pub(crate) named_annotations: BTreeMap<String, String>,
    /// The name of the outermost object that owns the pod, such as a Deployment.
    pub(crate) workload: Option<String>,
    pub(crate) image: Option<String>,
    /// Its pod has asked for its records to be left out.
    pub(crate) is_excluded: bool,
    /// How its pod wants its lines joined, in place of what the pipeline says.
    pub(crate) continuation: Option<Continuation>,
}

impl Attributes {
    /// Adds attributes, in the place of any with the same keys.
    pub(crate) fn add<'a>(&mut self, added: impl IntoIterator<Item = (&'static str, &'a str)>) {
        let mut all: BTreeMap<_, _> = self.resource.drain(..).collect();
        all.extend(added.into_iter().map(|(key, value)| (key, value.into())));
        self.resource = all.into_iter().collect();
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.resource.iter().find(|(known, _)| *known == key).map(|(_, value)| &**value)
    }

    /// Every origin has a host. Unless something has named another, it is this machine.
    pub(crate) fn name(&self, name: Name) -> Option<&str> {
        self.get(name.attribute()).or_else(|| (name == Name::Host).then_some(LOCAL_HOST.as_str()))
    }

    /// Those that were added.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.resource.iter().map(|(key, value)| (*key, &**value))
    }

    /// All that goes in an OTLP resource.
    pub(crate) fn resource(&self) -> BTreeMap<Cow<'_, str>, &str> {
        let host = self.name(Name::Host).map(|host| (Name::Host.attribute(), host));
        let mut resource: BTreeMap<_, _> = self.iter().chain(host).map(|(key, value)| (key.into(), value)).collect();
        if let Some(facts) = &self.container {
            for (kind, pairs) in [("label", &*facts.labels), ("annotation", &facts.named_annotations)] {
                resource.extend(pairs.iter().map(|(key, value)| (format!("k8s.pod.{kind}.{key}").into(), &**value)));
            }
        }
        resource
    }

    /// The value of a column such as `_pod`, or of one label or annotation, as in `_labels.app`.
    pub(crate) fn lookup(&self, name: &str) -> Option<Cow<'_, str>> {
        let facts = self.container.as_deref();
        match name.split_once('.') {
            Some(("_labels", key)) => facts?.labels.get(key).map(Cow::from),
            Some(("_annotations", key)) => facts?.annotations.get(key).map(Cow::from),
            _ => OriginColumn::named(name)?.value(self),
        }
    }
}

/// A built-in column whose value comes from a record's origin, so that no field can change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum OriginColumn {
    Name(Name),
    Workload,
    Image,
    Restarts,
    Labels,
    Annotations,
}

impl OriginColumn {
    pub(crate) const ALL: [(&str, Self); 10] = [
        ("_host", Self::Name(Name::Host)),
        ("_peer", Self::Name(Name::Peer)),
        ("_namespace", Self::Name(Name::Namespace)),
        ("_pod", Self::Name(Name::Pod)),
        ("_container", Self::Name(Name::Container)),
        ("_workload", Self::Workload),
        ("_image", Self::Image),
        ("_restarts", Self::Restarts),
        ("_labels", Self::Labels),
        ("_annotations", Self::Annotations),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(known, _)| *known == name).map(|(_, column)| column)
    }

    /// Whether `path` is one of these columns, or leads into one.
    pub(crate) fn is_root_of(path: &str) -> bool {
        path.split('.').next().and_then(Self::named).is_some()
    }

    /// Labels and annotations are a JSON object.
    pub(crate) fn value(self, attributes: &Attributes) -> Option<Cow<'_, str>> {
        let facts = attributes.container.as_deref();
        let object = |pairs: &BTreeMap<String, String>| serde_json::to_string(pairs).ok().map(Cow::from);
        match self {
            Self::Name(name) => attributes.name(name).map(Cow::from),
            Self::Workload => facts?.workload.as_deref().map(Cow::from),
            Self::Image => facts?.image.as_deref().map(Cow::from),
            Self::Restarts => attributes.get(RESTARTS).map(Cow::from),
            Self::Labels => object(&facts?.labels),
            Self::Annotations => object(&facts?.annotations),
        }
    }
}

/// The names in the path of a kubelet's log, and the pod's or the container's id.
pub(super) fn of_kubelet_path(path: &str) -> Option<[(&'static str, &str); 4]> {
    let names = |namespace, pod, container, id| {
        let [one, two, three] = [Name::Namespace, Name::Pod, Name::Container].map(Name::attribute);
        Some([(one, namespace), (two, pod), (three, container), id])
    };
    let mut components = path.rsplit('/');
    let (stem, _) = components.next()?.rsplit_once(".log")?;
    if restarts_in_path(path).is_some() {
        // <namespace>_<pod>_<uid>/<container>/<restart count>.log
        let container = components.next()?;
        let [namespace, pod, uid] = components.next()?.split('_').collect::<Vec<_>>()[..] else { return None };
        return names(namespace, pod, container, (POD_UID, uid));
    }
    // <pod>_<namespace>_<container>-<container id>.log
    let is_id = |id: &str| id.len() == 64 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    let (stem, id) = stem.rsplit_once('-').filter(|(_, id)| is_id(id))?;
    let [pod, namespace, container] = stem.split('_').collect::<Vec<_>>()[..] else { return None };
    names(namespace, pod, container, (CONTAINER_ID, id))
}

/// The kubelet names each of a container's logs by how often that had been restarted.
pub(crate) fn restarts_in_path(path: &str) -> Option<&str> {
    let (stem, _) = path.rsplit('/').next()?.rsplit_once(".log")?;
    (!stem.is_empty() && stem.bytes().all(|digit| digit.is_ascii_digit())).then_some(stem)
}
