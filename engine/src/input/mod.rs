//! Where records come from: a file or folder for each kind, and the two matches that plan them.
//!
//! Files and pipes are read in place. Every other kind appends to a spool, through one of two seams: a listener has a
//! [`Decoder`](decoder::Decoder), and whatever must be asked for its records is a [`Puller`](crate::Puller).

mod body;
mod capture;
pub(crate) mod decoder;
pub(crate) mod files;
#[cfg(feature = "fluent")]
pub(crate) mod fluent;
pub(crate) mod http;
#[cfg(feature = "journal")]
pub(crate) mod journal;
#[cfg(feature = "kafka")]
mod kafka;
pub(crate) mod kubernetes;
pub(crate) mod lines;
mod listener;
pub(crate) mod otlp;
#[cfg(feature = "grpc")]
pub(crate) mod otlp_grpc;
mod pending;
pub(crate) mod pipe;
pub(crate) mod posts;
pub(crate) mod probe;
pub(crate) mod puller;
pub(crate) mod spool_input;
pub(crate) mod spool_task;

use crate::base::error::Error;
use crate::config::{Format, Input, Listener, ListenerSetting, Protocol, Source, SourceKind, Start};
use crate::record::dialect::Reading;
use crate::record::formats::Formats;
use crate::state::spool;
use decoder::{ListenerKind, ListenerPlan};
use files::identity::Growth;
use files::pattern::{Pattern, has_wildcard};
use lograil_kernel::classify::Backend;
use pipe::{PipePlan, PipeSource};
use puller::PullerPlan;
use std::fs::FileType;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;

/// One input of a pipeline, checked and compiled.
pub(crate) enum InputPlan {
    Files(Pattern),
    Pipe(PipePlan),
    Listener(Arc<ListenerPlan>),
    Puller(PullerPlan),
}

/// What an input needs to know of its pipeline.
#[derive(Clone, Copy)]
pub(crate) struct InputSettings {
    /// The input's place among those of the pipeline.
    pub(crate) index: u32,
    pub(crate) format: Format,
    pub(crate) reading: Reading,
    pub(crate) max_record: usize,
    /// Where to start in a store that has no cursor, and whether to wait for more at its end.
    pub(crate) start: Start,
    pub(crate) growth: Growth,
    pub(crate) backend: Backend,
}

impl InputPlan {
    /// `kind` is that of the file which it names, if it names one that exists.
    pub(crate) fn new(input: &Input, kind: Option<FileType>, settings: InputSettings) -> Result<Self, Error> {
        let pipe = |source| Self::Pipe(PipePlan::new(source, settings));
        let files = |pattern: Pattern| Self::Files(pattern.read_as(settings.reading));
        let plan = match input {
            Input::Stdin => pipe(PipeSource::Stdin),
            Input::Path(path) => match kind {
                _ if settings.format == Format::Ebpf => pipe(PipeSource::Path(path.clone())),
                Some(kind) if kind.is_fifo() || kind.is_char_device() => pipe(PipeSource::Path(path.clone())),
                Some(kind) if kind.is_dir() => files(Pattern::directory(settings.index, path)?),
                None if has_wildcard(path.as_os_str()) => files(Pattern::glob(settings.index, path)?),
                Some(_) | None => files(Pattern::file(settings.index, path)?),
            },
            Input::Listen(listener) => {
                let kind = listener_kind(listener.protocol);
                ListenerSetting::allow_only(kind.settings, listener)?;
                Self::Listener(Arc::new(ListenerPlan::new(listener, (kind.transport)(listener, settings)?)?))
            }
            #[cfg(feature = "journal")]
            Input::Journal(described) => {
                let puller = journal::JournalPuller::new(described, settings)?;
                Self::Puller(PullerPlan::of_input(input, &journal::name(described), puller, settings))
            }
            #[cfg(not(feature = "journal"))]
            Input::Journal(_) => return Err(Error::left_out("inputs", "journal")),
            #[cfg(feature = "kafka")]
            Input::Kafka(described) => {
                let puller = kafka::KafkaPuller::new(described, settings)?;
                Self::Puller(PullerPlan::of_input(input, &puller.name.clone(), puller, settings))
            }
            #[cfg(not(feature = "kafka"))]
            Input::Kafka(_) => return Err(Error::left_out("inputs", "kafka")),
            Input::Custom(Source { name, kind }) => match kind {
                SourceKind::Reader(reader) => pipe(PipeSource::Reader { name: name.clone(), reader: reader.clone() }),
                SourceKind::Puller(puller) => Self::Puller(PullerPlan::new(name, puller.clone(), settings)),
            },
        };
        if let Some(name) = plan.spool_name() {
            spool::check_name(name).map_err(|reason| Error::invalid("inputs", reason))?;
            if settings.format == Format::Ebpf {
                return Err(Error::invalid("format", "captured writes are read from files and pipes"));
            }
            if Formats::of(settings.format).needs_header() {
                return Err(Error::invalid("format", "a header can name the columns only of a file or a pipe"));
            }
            if settings.reading.byte_order.is_some() {
                return Err(Error::invalid("encoding", "UTF-16 is read only from files and pipes"));
            }
        }
        Ok(plan)
    }

    /// The name of the spool that it appends to, if it has one.
    pub(crate) fn spool_name(&self) -> Option<&str> {
        match self {
            Self::Files(_) | Self::Pipe(_) => None,
            Self::Listener(listener) => Some(&listener.name),
            Self::Puller(puller) => Some(&puller.name),
        }
    }

    pub(crate) fn is_stdin(&self) -> bool {
        matches!(self, Self::Pipe(pipe) if pipe.is_stdin())
    }
}

fn listener_kind(protocol: Protocol) -> &'static ListenerKind {
    match protocol {
        Protocol::Tcp => &lines::TCP,
        Protocol::Udp => &lines::UDP,
        Protocol::Otlp => &otlp::OVER_HTTP,
        Protocol::OtlpGrpc => std::cfg_select! {
            feature = "grpc" => { &otlp_grpc::OVER_GRPC }
            _ => { &ListenerKind { settings: decoder::REQUEST_SETTINGS, transport: |_, _| Err(Error::left_out("inputs", "grpc")) } }
        },
        Protocol::Http => &http::HTTP,
        Protocol::Fluent => std::cfg_select! {
            feature = "fluent" => { &fluent::FLUENT }
            _ => { &ListenerKind { settings: decoder::REQUEST_SETTINGS, transport: |_, _| Err(Error::left_out("inputs", "fluent")) } }
        },
        Protocol::Unix => &lines::UNIX,
        Protocol::UnixDatagram => &lines::UNIX_DATAGRAM,
    }
}

impl Listener {
    /// Whether it has a use for this setting. This is for the command line, and not part of the API.
    #[doc(hidden)]
    pub fn takes(&self, setting: ListenerSetting) -> bool {
        listener_kind(self.protocol).settings.contains(&setting)
    }
}
