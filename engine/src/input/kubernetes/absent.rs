//! Stands in for the Kubernetes client in a build without it. No value of these types can exist.

use super::KubernetesPlan;
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::config::Kubernetes;
use crate::record::origin::Origin;
use std::sync::Arc;

pub(crate) enum Pods {}
pub(crate) enum PodsTask {}

impl Pods {
    pub(super) fn check(_: &Kubernetes) -> Result<(), Error> {
        Err(Error::left_out("kubernetes", "kubernetes"))
    }

    pub(super) fn open(plan: KubernetesPlan, _: Notifier) -> Result<Arc<Self>, Error> {
        Self::check(&plan.settings).map(|()| unreachable!("the check always fails"))
    }

    pub(crate) fn take_task(self: &Arc<Self>) -> Option<PodsTask> {
        match **self {}
    }

    pub(crate) fn describe(&self, _: &Arc<Origin>) {}
}

impl PodsTask {
    pub(crate) fn run(self) {}
}
