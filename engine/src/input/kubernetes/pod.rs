//! The little of a Pod that lograil reads, and the attributes that it gives a container's log.

use super::KubernetesPlan;
use crate::base::identity::Name;
use crate::base::notice::{Notice, Notifier};
use crate::base::regex::{self, Case};
use crate::record::attributes::{Attributes, CONTAINER_ID, ContainerFacts, IMAGE_NAME, IMAGE_TAG, POD_UID, RESTARTS};
use crate::record::dialect::Continuation;
use regex_automata::meta::Regex;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::Arc;

const EXCLUDE: &str = "lograil/exclude";
const MULTILINE: &str = "lograil/multiline";
/// It holds the whole manifest, with the values of its variables.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Whoever can make a pod can give it a pattern, so that may take only this much memory.
const MAX_PATTERN_BYTES: usize = 256 << 10;
const MINUTES_IN_A_MONTH: u64 = 31 * 24 * 60;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodObject {
    pub(super) metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) uid: String,
    pub(super) resource_version: String,
    creation_timestamp: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    ephemeral_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    container_statuses: Vec<Container>,
    init_container_statuses: Vec<Container>,
    ephemeral_container_statuses: Vec<Container>,
}

/// An entry of a spec, or of a status.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    restart_count: u64,
    /// It starts with the runtime's name and `://`.
    #[serde(rename = "containerID")]
    id: String,
}

pub(super) struct Pod {
    pub(super) uid: String,
    labels: Arc<BTreeMap<String, String>>,
    annotations: Arc<BTreeMap<String, String>>,
    /// The objects that own it, from the outermost in, each under its attribute. Some kinds have none.
    owners: Vec<(Option<&'static str>, String)>,
    containers: Vec<Container>,
    statuses: Vec<Container>,
    continuation: Option<Continuation>,
}

impl Pod {
    /// `earlier` is what was known of the same pod.
    pub(super) fn new(object: PodObject, earlier: Option<&Self>, notifier: &Notifier) -> Self {
        let PodObject { mut metadata, spec, status } = object;
        let (labels, mut annotations) =
            (metadata.labels.take().unwrap_or_default(), metadata.annotations.take().unwrap_or_default());
        annotations.remove(LAST_APPLIED);
        let continuation =
            match earlier.filter(|earlier| earlier.annotations.get(MULTILINE) == annotations.get(MULTILINE)) {
                Some(earlier) => earlier.continuation.clone(),
                None => annotations.get(MULTILINE).and_then(|value| {
                    let pod = format!("{}/{}", metadata.namespace, metadata.name);
                    continuation(value)
                        .map_err(|reason| notifier.tell(Notice::BadAnnotation { pod, annotation: MULTILINE, reason }))
                        .ok()?
                }),
            };
        let all = |lists: [Vec<Container>; 3]| lists.into_iter().flatten().collect();
        Self {
            owners: owners(&metadata, &labels),
            uid: metadata.uid,
            labels: labels.into(),
            annotations: annotations.into(),
            containers: all([spec.containers, spec.init_containers, spec.ephemeral_containers]),
            statuses: all([
                status.container_statuses,
                status.init_container_statuses,
                status.ephemeral_container_statuses,
            ]),
            continuation,
        }
    }

    /// The directory of a static pod's logs has the hash of its manifest, in the place of its uid.
    pub(super) fn has_uid(&self, uid: &str) -> bool {
        self.uid == uid || self.annotations.get("kubernetes.io/config.mirror").is_some_and(|hash| hash == uid)
    }

    pub(super) fn has_container(&self, id: &str) -> bool {
        self.statuses.iter().any(|status| status.id.rsplit('/').next() == Some(id))
    }

    /// Adds to the attributes that the path of a container's log has given.
    pub(super) fn describe(&self, attributes: &mut Attributes, restarts_in_path: Option<&str>, plan: &KubernetesPlan) {
        let [pod, container] =
            [Name::Pod, Name::Container].map(|name| attributes.name(name).unwrap_or_default().to_owned());
        let image = self.containers.iter().find(|known| known.name == container).map(|known| &*known.image);
        // A status is that of the latest container, and a log may be an earlier one's.
        let status = self
            .statuses
            .iter()
            .find(|status| status.name == container)
            .filter(|status| attributes.get(CONTAINER_ID).is_none_or(|id| status.id.ends_with(id)));
        let restarts =
            restarts_in_path.map(str::to_owned).or_else(|| status.map(|status| status.restart_count.to_string()));
        let (image_name, tag) = image.map(name_and_tag).unzip();
        let annotation = |key: &str| self.annotations.get(key).map(String::as_str);
        let label = |key: &str| self.labels.get(key).map(String::as_str);
        let workload = self.owners.first().map(|(_, name)| &**name);
        let service = annotation("resource.opentelemetry.io/service.name")
            .or(label("app.kubernetes.io/instance"))
            .or(label("app.kubernetes.io/name"))
            .or(self.owners.iter().find_map(|(attribute, name)| attribute.map(|_| &**name)));
        let version = annotation("resource.opentelemetry.io/service.version").or(label("app.kubernetes.io/version"));
        let known = [
            (POD_UID, Some(&*self.uid)),
            (Name::Service.attribute(), service.or(Some(&pod))),
            ("service.version", version),
            (IMAGE_NAME, image_name),
            (IMAGE_TAG, tag.flatten()),
            (RESTARTS, restarts.as_deref()),
        ];
        attributes.add(known.into_iter().filter_map(|(key, value)| Some((key, value?))));
        attributes.add(self.owners.iter().filter_map(|(attribute, name)| Some(((*attribute)?, &**name))));
        let named = plan.settings.annotations.iter().filter_map(|key| Some((key.clone(), annotation(key)?.to_owned())));
        let excludes =
            |value: &str| value.eq_ignore_ascii_case("true") || value.split(',').any(|name| name.trim() == container);
        attributes.container = Some(Arc::new(ContainerFacts {
            labels: self.labels.clone(),
            annotations: self.annotations.clone(),
            named_annotations: named.collect(),
            workload: workload.map(str::to_owned),
            image: image.map(str::to_owned),
            is_excluded: annotation(EXCLUDE).is_some_and(excludes),
            continuation: self.continuation.clone(),
        }));
    }
}

fn continuation(value: &str) -> Result<Option<Continuation>, String> {
    Ok(match value {
        "" | "false" => None,
        "auto" | "true" => Some(Continuation::StackTraces),
        pattern => {
            let config =
                Regex::config().nfa_size_limit(Some(MAX_PATTERN_BYTES)).hybrid_cache_capacity(MAX_PATTERN_BYTES);
            let regex = Regex::builder().configure(config).build_from_hir(&regex::parse(pattern, Case::Sensitive)?);
            Some(Continuation::FirstLine(Arc::new(regex.map_err(|_| "the regex is too large")?)))
        }
    })
}

/// A Deployment and a CronJob are known by the names that they give to what they make, so only pods need to be read.
fn owners(metadata: &Metadata, labels: &BTreeMap<String, String>) -> Vec<(Option<&'static str>, String)> {
    let owners = &metadata.owner_references;
    let Some(Owner { kind, name, .. }) = owners.iter().find(|owner| owner.controller).or(owners.first()) else {
        return Vec::new();
    };
    let (stem, suffix) = name.rsplit_once('-').unwrap_or_default();
    // A CronJob adds the minute for which it has scheduled a job.
    let is_recent_minute = || {
        let created = metadata.creation_timestamp.as_ref()?.parse::<jiff::Timestamp>().ok()?;
        Some((created.as_second() / 60).abs_diff(suffix.parse().ok()?) < MINUTES_IN_A_MONTH)
    };
    let (outer, own) = match &**kind {
        "ReplicaSet" => {
            let is_deployments = labels.get("pod-template-hash").is_some_and(|hash| hash == suffix);
            (is_deployments.then_some("k8s.deployment.name"), Some("k8s.replicaset.name"))
        }
        "Job" => ((is_recent_minute() == Some(true)).then_some("k8s.cronjob.name"), Some("k8s.job.name")),
        "StatefulSet" => (None, Some("k8s.statefulset.name")),
        "DaemonSet" => (None, Some("k8s.daemonset.name")),
        // A static pod has its node for an owner.
        "Node" => return Vec::new(),
        _ => (None, None),
    };
    outer.map(|outer| (Some(outer), stem.to_owned())).into_iter().chain([(own, name.clone())]).collect()
}

/// Splits `registry:5000/app:1.2@sha256:...`.
fn name_and_tag(image: &str) -> (&str, Option<&str>) {
    let image = image.split('@').next().unwrap_or(image);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or((image, None), |(name, tag)| (name, Some(tag)))
}
