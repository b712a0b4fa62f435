//! The metadata of pods, from the Kubernetes API.
//!
//! One thread lists and watches the pods of a node. The tracker shows [`Pods`] each new origin, which gets its pod's
//! attributes then, or as soon as the pod is heard of. An origin keeps them, so its pod may be deleted before it is read.

std::cfg_select! {
    feature = "kubernetes" => {
        mod access;
        mod pod;
        mod pods;
        mod watch;

        pub(crate) use {pods::Pods, watch::PodsTask};
    }
    _ => {
        mod absent;

        pub(crate) use absent::{Pods, PodsTask};
    }
}

use crate::base::error::Error;
use crate::base::identity::Name;
use crate::base::notice::Notifier;
use crate::config::Kubernetes;
use crate::record::attributes::Attributes;
use std::sync::Arc;

#[derive(Clone, PartialEq)]
pub(crate) struct KubernetesPlan {
    settings: Kubernetes,
    node: String,
}

impl KubernetesPlan {
    /// A config for a cluster can be checked outside it, so this reads only a kubeconfig.
    pub(crate) fn new(settings: &Kubernetes) -> Result<Self, Error> {
        Pods::check(settings)?;
        let node = settings.node.clone().or_else(|| Attributes::default().name(Name::Host).map(str::to_lowercase));
        let is_name = |node: &String| {
            !node.is_empty() && node.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        };
        let node = node
            .filter(is_name)
            .ok_or_else(|| Error::invalid("node", "a node's name has letters, digits, dashes and dots"))?;
        Ok(Self { settings: settings.clone(), node })
    }

    pub(crate) fn open(&self, notifier: &Notifier) -> Result<Arc<Pods>, Error> {
        Pods::open(self.clone(), notifier.clone())
    }
}
