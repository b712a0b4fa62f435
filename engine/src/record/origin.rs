//! Where records come from. Their text can't change any of this.

use super::attributes::{self, Attributes};
use super::dialect::DialectId;
use super::learned::{Annex, Header, Learned};
use crate::base::clock::Tick;
use crate::base::identity::{Identity, Name};
use crate::base::sync::{OnceFlag, lock};
use hashbrown::HashMap;
use std::borrow::Cow;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};

/// Past this many senders a table of them starts afresh, since anyone can forge an address over UDP.
pub(super) const MAX_KNOWN_SENDERS: usize = 1024;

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
    /// It is `Tick::MAX` if attributes are on their way, and nothing has waited for them yet.
    awaited_until: AtomicI64,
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaited {
    Attributes,
    Nothing,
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
            awaited_until: AtomicI64::new(Tick::MIN),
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
        if let Some(names) = origin.path().and_then(Path::to_str).and_then(attributes::of_kubelet_path) {
            origin.change_attributes(|attributes| attributes.add(names));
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

    /// The origin of what one sender has sent to this one. A sender that names no host is known by its address.
    pub(crate) fn with_sender(&self, sender: Option<SocketAddr>, identity: &Identity) -> Self {
        let shared = Self::new(self.place.clone(), self.label().map(str::to_owned), self.ordinal);
        let mut attributes = Attributes::clone(&self.attributes());
        if let Some(address) = sender.map(|sender| sender.ip().to_canonical().to_string()) {
            attributes.add([Name::Host, Name::Peer].map(|name| (name.attribute(), &*address)));
        }
        attributes.add(identity.iter().map(|(name, value)| (name.attribute(), value)));
        Self {
            sender: sender.map(Box::new).or_else(|| self.sender.clone()),
            attributes: Mutex::new(Some(Arc::new(attributes))),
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

    /// The program that has written its records: the service, the container, or else the start of the file's name.
    pub(crate) fn program(&self, attributes: &Attributes) -> Option<String> {
        let named = attributes.name(Name::Service).or(attributes.name(Name::Container));
        named.map(str::to_owned).or_else(|| Some(self.path()?.file_prefix()?.to_string_lossy().into_owned()))
    }

    /// Changes its attributes, from any thread. The chunks that are rendered from then on have the new ones.
    pub(crate) fn change_attributes(&self, change: impl FnOnce(&mut Attributes)) {
        change(Arc::make_mut(lock(&self.attributes).get_or_insert_default()));
    }

    /// Says whether its records should wait for attributes that are on their way.
    pub(crate) fn set_awaited(&self, awaited: Awaited) {
        self.awaited_until.store(if awaited == Awaited::Attributes { Tick::MAX } else { Tick::MIN }, Release);
    }

    /// Whether its records are to wait. The first call starts the `patience` that there is for that.
    pub(crate) fn is_awaited(&self, now: Tick, patience: i64) -> bool {
        let started = self.awaited_until.compare_exchange(Tick::MAX, now + patience, Acquire, Acquire);
        let (Ok(until) | Err(until)) = started;
        now < until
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

/// What a renderer has worked out for each origin. It does that again only when the origin's attributes have changed.
pub(crate) struct PerOrigin<T> {
    current: Option<Derived<T>>,
    /// The records of a listener's senders take turns, so theirs are kept. Each is under the address of its origin.
    senders: HashMap<usize, Derived<T>>,
}

struct Derived<T> {
    origin: Arc<Origin>,
    attributes: Arc<Attributes>,
    value: T,
}

impl<T> Default for PerOrigin<T> {
    fn default() -> Self {
        Self { current: None, senders: HashMap::new() }
    }
}

impl<T> PerOrigin<T> {
    /// The records that follow are from `origin`.
    pub(crate) fn change_to(&mut self, origin: &Arc<Origin>, derive: impl FnOnce(&Attributes) -> T) -> &T {
        let address = |origin: &Arc<Origin>| Arc::as_ptr(origin).addr();
        if let Some(last) = self.current.take_if(|last| !Arc::ptr_eq(&last.origin, origin)) {
            self.current = self.senders.remove(&address(origin));
            if last.origin.is_spool() {
                if self.senders.len() == MAX_KNOWN_SENDERS {
                    self.senders.clear();
                }
                self.senders.insert(address(&last.origin), last);
            }
        }
        let attributes = origin.attributes();
        self.current.take_if(|current| !Arc::ptr_eq(&current.attributes, &attributes));
        let derived = || Derived { value: derive(&attributes), origin: origin.clone(), attributes };
        &self.current.get_or_insert_with(derived).value
    }

    #[inline(always)]
    pub(crate) fn current(&self) -> &T {
        &self.current.as_ref().expect("a run of records begins with its origin").value
    }
}
