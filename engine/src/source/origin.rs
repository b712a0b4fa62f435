//! What outputs say about where a record came from.

use crate::counters::Flag;
use std::borrow::Cow;
use std::path::{Path, PathBuf};

pub(crate) struct Origin {
    /// `None` for standard input and listeners.
    pub(crate) path: Option<PathBuf>,
    /// As in `tcp://0.0.0.0:514`.
    listener: Option<String>,
    /// `None` for a lone standard input.
    pub(crate) label: Option<String>,
    /// Picks the label's colour.
    pub(crate) ordinal: u64,
    pub(crate) reported_no_times: Flag,
    pub(crate) reported_carriage_returns: Flag,
    /// False for rows that many records went into.
    pub(crate) is_source: bool,
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Origin {
    pub(crate) fn new(path: Option<PathBuf>, label: Option<String>, ordinal: u64) -> Self {
        Self {
            path,
            listener: None,
            label,
            ordinal,
            reported_no_times: Flag::default(),
            reported_carriage_returns: Flag::default(),
            is_source: true,
        }
    }

    pub(crate) fn of_listener(name: &str, ordinal: u64) -> Self {
        Self { listener: Some(name.to_owned()), ..Self::new(None, Some(name.to_owned()), ordinal) }
    }

    pub(crate) fn is_listener(&self) -> bool {
        self.listener.is_some()
    }

    pub(crate) fn is_otlp(&self) -> bool {
        self.listener.as_ref().is_some_and(|name| name.starts_with("otlp:"))
    }

    pub(crate) fn nowhere() -> Self {
        Self { is_source: false, ..Self::new(None, None, 0) }
    }

    /// The namespace, pod and container, by those names, if the path gives them.
    pub(crate) fn kubernetes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let names = self.path.as_deref().and_then(Path::to_str).and_then(kubernetes_names);
        ["namespace", "pod", "container"].into_iter().zip(names.into_iter().flatten().map(|(_, value)| value))
    }

    pub(crate) fn name(&self) -> PathBuf {
        self.path.clone().unwrap_or_else(|| self.listener.as_deref().unwrap_or("standard input").into())
    }

    /// As records give it.
    pub(crate) fn source_name(&self) -> Cow<'_, str> {
        self.path.as_ref().map_or(self.listener.as_deref().unwrap_or("stdin").into(), |path| path.to_string_lossy())
    }

    /// The OpenTelemetry resource attributes that the path gives.
    pub(crate) fn attributes(&self) -> Vec<(&'static str, String)> {
        let Some(path) = &self.path else { return Vec::new() };
        let mut attributes = vec![("log.file.path", path.to_string_lossy().into_owned())];
        attributes.extend(path.file_name().map(|name| ("log.file.name", name.to_string_lossy().into_owned())));
        let kubernetes = path.to_str().and_then(kubernetes_names).into_iter().flatten();
        attributes.extend(kubernetes.map(|(key, value)| (key, value.to_owned())));
        attributes
    }
}

fn kubernetes_names(path: &str) -> Option<[(&'static str, &str); 4]> {
    let names = |namespace, pod, container, id| {
        Some([("k8s.namespace.name", namespace), ("k8s.pod.name", pod), ("k8s.container.name", container), id])
    };
    let is_number = |text: &str, radix| !text.is_empty() && text.chars().all(|digit| digit.is_digit(radix));
    let mut components = path.rsplit('/');
    let (stem, _) = components.next()?.rsplit_once(".log")?;
    if is_number(stem, 10) {
        // <namespace>_<pod>_<uid>/<container>/<restart count>.log
        let container = components.next()?;
        let [namespace, pod, uid] = components.next()?.split('_').collect::<Vec<_>>()[..] else { return None };
        return names(namespace, pod, container, ("k8s.pod.uid", uid));
    }
    // <pod>_<namespace>_<container>-<container id>.log
    let (stem, id) = stem.rsplit_once('-').filter(|(_, id)| id.len() == 64 && is_number(id, 16))?;
    let [pod, namespace, container] = stem.split('_').collect::<Vec<_>>()[..] else { return None };
    names(namespace, pod, container, ("container.id", id))
}
