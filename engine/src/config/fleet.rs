//! What a pipeline asks of Kubernetes, and what it keeps from its outputs.

use std::path::PathBuf;
use std::time::Duration;

/// How to get the metadata of the pods whose logs are read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kubernetes {
    /// With none, the service account of the pod that this runs in is used.
    pub kubeconfig: Option<PathBuf>,
    /// The node whose pods to watch. By default it has this machine's host name.
    pub node: Option<String>,
    /// The annotations that go out with each record. Queries see the others too.
    pub annotations: Vec<String>,
}

/// A kind of text that is replaced wherever it is found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mask {
    /// Email addresses.
    Email,
    /// Numbers of payment cards, with a right check digit.
    Card,
    /// IPv4 and IPv6 addresses.
    Ip,
    /// Credentials of well-known forms, such as JWTs, bearer tokens and the passwords in URLs.
    Token,
    /// Whatever this regex matches.
    Pattern(String),
}

/// How many records a source may write in a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RateLimit {
    /// Further ones are dropped.
    pub records: u64,
    /// The count starts anew after each of these.
    pub per: Duration,
}

impl RateLimit {
    /// This many records in each such time.
    pub fn new(records: u64, per: Duration) -> Self {
        Self { records, per }
    }
}

/// The files of systemd's journal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Journal {
    /// It has the files, or a directory of them for each machine. By default /var/log/journal and /run/log/journal.
    pub directory: Option<PathBuf>,
    /// Only entries of these units are read, if there are any. A name with no suffix is a service's. Globs work.
    pub units: Vec<String>,
}

/// A Kafka topic, to be read as a member of a consumer group.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kafka {
    /// `[tls://][USER:PASSWORD@]HOST:PORT,…/TOPIC?group=NAME`
    pub address: String,
    /// Further settings of librdkafka.
    pub options: Vec<(String, String)>,
}

impl Kafka {
    /// The topic at this address, with no further settings.
    pub fn new(address: impl Into<String>) -> Self {
        Self { address: address.into(), options: Vec::new() }
    }
}

/// Leaves out the address and the options, which may hold secrets.
impl std::fmt::Debug for Kafka {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Kafka").finish_non_exhaustive()
    }
}
