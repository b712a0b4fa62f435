//! Where records come from. Their text can't change any of this.

use super::dialect::DialectId;
use super::learned::{Annex, Header, Learned};
use crate::base::sync::{OnceFlag, lock};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};

/// One generation of a file, a pipe, a spool, or one sender to a spool.
///
/// Its attributes and its header may become known after its first records were read.
pub(crate) struct Origin {
    place: OriginPlace,
    /// What the stream layout shows before each record. A lone standard input has none.
    label: Option<Box<str>>,
    /// The width of the widest label among its pipeline's files.
    widest_label: Option<Arc<AtomicUsize>>,
    /// The label's colour follows from this.
    ordinal: u64,
    sender: Option<Box<SocketAddr>>,
    /// Most origins have none, and a run may have very many origins.
    attributes: Mutex<Option<Arc<Attributes>>>,
    dialect: DialectId,
    header: OnceLock<Option<Box<Header>>>,
    learned: OnceLock<Arc<Mutex<Learned>>>,
    /// It starts with a byte order mark, so its text is UTF-8 by now, whatever encoding was named.
    pub(crate) has_bom: OnceFlag,
    /// It starts with a JSON array of objects.
    pub(crate) is_array: OnceFlag,
    pub(crate) reported_invalid_text: OnceFlag,
    pub(crate) reported_date_order: OnceFlag,
    pub(crate) reported_no_times: OnceFlag,
    pub(crate) reported_carriage_returns: OnceFlag,
}

#[derive(Clone)]
enum OriginPlace {
    /// A file, a named pipe, or an embedder's reader.
    Path(Arc<Path>),
    Stdin,
    /// A listener, as in `tcp://0.0.0.0:514`, or a puller.
    Spool(String),
    /// The rows were made of many records.
    Nowhere,
}

/// What is known of an origin besides its name, under OpenTelemetry's names for resource attributes.
#[derive(Clone, Default)]
pub(crate) struct Attributes(Vec<(&'static str, Box<str>)>);

impl Attributes {
    /// They are sorted by their keys.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (*key, &**value))
    }

    /// Those of the namespace, the pod and the container that are known, under these short names.
    pub(crate) fn kubernetes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let names = [("namespace", NAMESPACE), ("pod", POD), ("container", CONTAINER)];
        names.into_iter().filter_map(|(short, key)| Some((short, self.iter().find(|(known, _)| *known == key)?.1)))
    }
}

const NAMESPACE: &str = "k8s.namespace.name";
const POD: &str = "k8s.pod.name";
const CONTAINER: &str = "k8s.container.name";

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// An origin is equal only to itself.
impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Origin {
    fn new(place: OriginPlace, label: Option<String>, ordinal: u64) -> Self {
        Self {
            place,
            label: label.map(String::into_boxed_str),
            widest_label: None,
            ordinal,
            sender: None,
            attributes: Mutex::default(),
            dialect: DialectId::default(),
            header: OnceLock::new(),
            learned: OnceLock::new(),
            has_bom: OnceFlag::default(),
            is_array: OnceFlag::default(),
            reported_invalid_text: OnceFlag::default(),
            reported_date_order: OnceFlag::default(),
            reported_no_times: OnceFlag::default(),
            reported_carriage_returns: OnceFlag::default(),
        }
    }

    pub(crate) fn of_path(path: impl Into<Arc<Path>>, label: String, ordinal: u64) -> Self {
        let origin = Self::new(OriginPlace::Path(path.into()), Some(label), ordinal);
        if let Some(names) = origin.path().and_then(Path::to_str).and_then(kubernetes_names) {
            origin.add_attributes(names);
        }
        origin
    }

    pub(crate) fn of_stdin(label: Option<String>, ordinal: u64) -> Self {
        Self::new(OriginPlace::Stdin, label, ordinal)
    }

    pub(crate) fn of_spool(name: &str, ordinal: u64) -> Self {
        Self::new(OriginPlace::Spool(name.to_owned()), Some(name.to_owned()), ordinal)
    }

    /// The origin of rows that many records went into.
    pub(crate) fn nowhere() -> Self {
        Self::new(OriginPlace::Nowhere, None, 0)
    }

    /// The origin of what one sender has sent to this one.
    pub(crate) fn with_sender(&self, sender: SocketAddr) -> Self {
        let shared = Self::new(self.place.clone(), self.label().map(str::to_owned), self.ordinal);
        Self {
            sender: Some(Box::new(sender)),
            attributes: Mutex::new(lock(&self.attributes).clone()),
            dialect: self.dialect,
            learned: self.learned.get_or_init(Arc::default).clone().into(),
            ..shared
        }
    }

    /// The same origin, for an input that is read in this dialect.
    pub(crate) fn in_dialect(self, dialect: DialectId) -> Self {
        Self { dialect, ..self }
    }

    /// Takes the header of the generation before it. After `copytruncate`, a writer goes on with rows and no header.
    pub(crate) fn inherit_header(&self, earlier: &Self) {
        let Some(Header::Row { line, columns, .. }) = earlier.header() else { return };
        let Some(Annex::Columns(columns)) = earlier.learned().annexes.get(*columns).cloned() else { return };
        self.learned().inherited = Some((line.clone(), columns));
    }

    pub(crate) fn dialect(&self) -> DialectId {
        self.dialect
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.shared_path().map(|path| &**path)
    }

    pub(crate) fn shared_path(&self) -> Option<&Arc<Path>> {
        if let OriginPlace::Path(path) = &self.place { Some(path) } else { None }
    }

    pub(crate) fn is_spool(&self) -> bool {
        matches!(self.place, OriginPlace::Spool(_))
    }

    /// Whether it stands for one source. The origin of rows that many records went into does not.
    pub(crate) fn is_source(&self) -> bool {
        !matches!(self.place, OriginPlace::Nowhere)
    }

    pub(crate) fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    pub(crate) fn among_labels(self, widest: Arc<AtomicUsize>) -> Self {
        Self { widest_label: Some(widest), ..self }
    }

    pub(crate) fn widest_label(&self) -> usize {
        self.widest_label.as_ref().map_or(0, |widest| widest.load(Relaxed))
    }

    pub(crate) fn ordinal(&self) -> u64 {
        self.ordinal
    }

    /// It is known only if the output has asked for senders.
    pub(crate) fn sender(&self) -> Option<SocketAddr> {
        self.sender.as_deref().copied()
    }

    /// Its name in notices.
    pub(crate) fn name(&self) -> PathBuf {
        match &self.place {
            OriginPlace::Path(path) => path.to_path_buf(),
            OriginPlace::Spool(name) => name.into(),
            OriginPlace::Stdin | OriginPlace::Nowhere => "standard input".into(),
        }
    }

    /// Its name in records.
    pub(crate) fn source_name(&self) -> Cow<'_, str> {
        match &self.place {
            OriginPlace::Path(path) => path.to_string_lossy(),
            OriginPlace::Spool(name) => name.into(),
            OriginPlace::Stdin | OriginPlace::Nowhere => "stdin".into(),
        }
    }

    /// What is known of it now.
    pub(crate) fn attributes(&self) -> Arc<Attributes> {
        static NONE: LazyLock<Arc<Attributes>> = LazyLock::new(Arc::default);
        lock(&self.attributes).as_ref().unwrap_or(&NONE).clone()
    }

    /// Adds or replaces attributes, from any thread. The chunks that are rendered from then on have them.
    pub(crate) fn add_attributes<'a>(&self, added: impl IntoIterator<Item = (&'static str, &'a str)>) {
        let mut current = lock(&self.attributes);
        let mut attributes: BTreeMap<_, _> = current.iter().flat_map(|current| current.0.clone()).collect();
        attributes.extend(added.into_iter().map(|(key, value)| (key, value.into())));
        *current = Some(Arc::new(Attributes(attributes.into_iter().collect())));
    }

    /// Whether its first lines have been searched for a header.
    pub(crate) fn is_header_settled(&self) -> bool {
        self.header.get().is_some()
    }

    pub(crate) fn header(&self) -> Option<&Header> {
        self.header.get()?.as_deref()
    }

    /// Only the first call has an effect, so all outputs read the source under one header.
    pub(super) fn settle_header(&self, header: Option<Header>) {
        self.header.get_or_init(|| header.map(Box::new));
    }

    pub(crate) fn learned(&self) -> MutexGuard<'_, Learned> {
        lock(self.learned.get_or_init(Arc::default))
    }

    /// The same, unless nothing was ever learned.
    pub(super) fn learned_so_far(&self) -> Option<MutexGuard<'_, Learned>> {
        self.learned.get().map(|learned| lock(learned))
    }
}

/// Tells a renderer when what it has encoded of an origin is out of date.
#[derive(Default)]
pub(crate) struct LastOrigin(Option<(Arc<Origin>, Arc<Attributes>)>);

impl LastOrigin {
    /// Gives the attributes of `origin`, unless both it and they are those of the last call.
    pub(crate) fn change_to(&mut self, origin: &Arc<Origin>) -> Option<Arc<Attributes>> {
        let attributes = origin.attributes();
        let is_same = |last: &(_, _)| Arc::ptr_eq(&last.0, origin) && Arc::ptr_eq(&last.1, &attributes);
        if self.0.as_ref().is_some_and(is_same) {
            return None;
        }
        self.0 = Some((origin.clone(), attributes.clone()));
        Some(attributes)
    }
}

/// The names in the path of a kubelet's log, and the pod's or the container's id.
fn kubernetes_names(path: &str) -> Option<[(&'static str, &str); 4]> {
    let names = |namespace, pod, container, id| Some([(NAMESPACE, namespace), (POD, pod), (CONTAINER, container), id]);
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
