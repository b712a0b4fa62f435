//! Where records go, and how.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// A setting that its target has no use for is refused.
#[derive(Clone)]
#[non_exhaustive]
pub struct Output {
    pub target: Target,
    /// Its key in checkpoints, so that its target can change. By default its kind and target.
    pub name: Option<String>,
    /// Keep its position in the pipeline's state directory, if there is one. On by default.
    pub checkpoint: bool,
    /// For stdout, files and sinks. The last two have JSON by default. Stdout has a table if there are patterns to extract or a
    /// select list, and otherwise a stream.
    pub layout: Option<Layout>,
    /// For stdout and files.
    pub color: bool,
    /// For stdout, if that is a terminal.
    pub terminal: Option<Terminal>,
    /// Add `_log` to JSON records. By default on everywhere but stdout.
    pub meta: Option<bool>,
    /// By default snappy for Loki, gzip for other URLs, and otherwise none.
    pub compression: Option<Compression>,
    /// Sent with each HTTP or gRPC request.
    pub headers: Vec<(String, String)>,
    /// For each connect, write and reply. By default 30 s.
    pub timeout: Option<Duration>,
    /// PEM certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM certificate chain to present.
    pub client_cert: Option<PathBuf>,
    /// Its PEM key, unless that is in the same file.
    pub client_key: Option<PathBuf>,
    /// For OTLP over HTTP: a URL with no path stands for `/`, and `/v1/logs` is not added to it.
    pub exact_url: bool,
    /// OTLP resource attributes. Of equal keys the last wins.
    pub resource: Vec<(String, String)>,
    /// Loki's labels: a name and a constant, or the name of a field.
    pub labels: Vec<(String, Option<String>)>,
    /// Loki's structured metadata, like `labels`.
    pub metadata: Vec<(String, Option<String>)>,
    /// Loki gets longer lines cut. By default 256 KiB.
    pub max_line: Option<usize>,
    /// How many values a field may give a label. Further ones become metadata. By default 100.
    pub max_label_values: Option<usize>,
    /// For Elasticsearch: replace the dots in keys with underscores.
    pub dedot: bool,
}

impl Output {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            name: None,
            checkpoint: true,
            layout: None,
            color: false,
            terminal: None,
            meta: None,
            compression: None,
            headers: Vec::new(),
            timeout: None,
            ca_file: None,
            client_cert: None,
            client_key: None,
            exact_url: false,
            resource: Vec::new(),
            labels: Vec::new(),
            metadata: Vec::new(),
            max_line: None,
            max_label_values: None,
            dedot: false,
        }
    }

    /// Whether it has a use for the field of this name. If not, the error says which outputs do.
    /// For the command line, and not part of the API.
    #[doc(hidden)]
    pub fn takes(&self, setting: &str) -> Result<(), &'static str> {
        use Target::*;
        let address = match &self.target {
            Otlp(address)
            | OtlpGrpc(address)
            | Loki(address)
            | Elasticsearch(address)
            | Http(address)
            | Tcp(address) => Some(address),
            Stdout | Null | File(_) | Custom(_) => None,
        };
        let (takes, refusal) = match setting {
            "layout" | "color" => (matches!(self.target, Stdout | File(_) | Custom(_)), "it is for stdout and files"),
            "terminal" => (self.target == Stdout, "it is for stdout"),
            "meta" => {
                let is_json = match self.target {
                    Stdout => self.layout == Some(Layout::Json),
                    File(_) | Custom(_) => matches!(self.layout, None | Some(Layout::Json)),
                    _ => matches!(self.target, Elasticsearch(_) | Http(_) | Tcp(_)),
                };
                (is_json, "it is for outputs that write JSON")
            }
            "headers" => (address.is_some() && !matches!(self.target, Tcp(_)), "only an HTTP output has headers"),
            "timeout" => (address.is_some(), "it is for network outputs"),
            "ca_file" | "client_cert" | "client_key" => {
                let scheme =
                    address.and_then(|address| address.split_once("://")).map(|(scheme, _)| scheme.to_lowercase());
                (matches!(scheme.as_deref(), Some("https" | "tls")), "it is for https:// and tls:// targets")
            }
            "exact_url" => (matches!(self.target, Otlp(_)), "it is for OTLP over HTTP"),
            "resource" => (matches!(self.target, Otlp(_) | OtlpGrpc(_)), "it is for OTLP"),
            "labels" | "metadata" | "max_line" | "max_label_values" => {
                (matches!(self.target, Loki(_)), "it is for Loki")
            }
            "dedot" => (matches!(self.target, Elasticsearch(_)), "it is for Elasticsearch"),
            "compression" => (self.target != Null, "null writes nothing"),
            _ => (matches!(setting, "target" | "name" | "checkpoint"), "no output has that setting"),
        };
        if takes { Ok(()) } else { Err(refusal) }
    }

    pub(crate) fn settings_in_use(&self) -> impl Iterator<Item = &'static str> {
        let settings = [
            ("layout", self.layout.is_some()),
            ("color", self.color),
            ("terminal", self.terminal.is_some()),
            ("meta", self.meta == Some(true)),
            ("headers", !self.headers.is_empty()),
            ("timeout", self.timeout.is_some()),
            ("ca_file", self.ca_file.is_some()),
            ("client_cert", self.client_cert.is_some()),
            ("client_key", self.client_key.is_some()),
            ("exact_url", self.exact_url),
            ("resource", !self.resource.is_empty()),
            ("labels", !self.labels.is_empty()),
            ("metadata", !self.metadata.is_empty()),
            ("max_line", self.max_line.is_some()),
            ("max_label_values", self.max_label_values.is_some()),
            ("dedot", self.dedot),
        ];
        settings.into_iter().filter_map(|(setting, is_used)| is_used.then_some(setting))
    }
}

/// Leaves out the URL and the headers, which may hold secrets.
impl fmt::Debug for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Output").field("layout", &self.layout).finish_non_exhaustive()
    }
}

#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    Stdout,
    /// Counts records and drops them.
    Null,
    /// OTLP/HTTP at this URL. `/v1/logs` is added to one with no path.
    Otlp(String),
    /// OTLP/gRPC at this `http` or `https` URL.
    OtlpGrpc(String),
    /// `/loki/api/v1/push` is added to a URL with no path.
    Loki(String),
    /// Elasticsearch or OpenSearch. The URL ends in an index or data stream, which may have `strftime` codes.
    Elasticsearch(String),
    /// JSON lines, posted to this URL.
    Http(String),
    /// JSON lines to `HOST:PORT` or `tls://HOST:PORT`.
    Tcp(String),
    /// Appends to this file.
    File(PathBuf),
    Custom(super::Sink),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    Stream,
    Table,
    Pretty,
    Raw,
    Json,
    Csv,
    /// An Arrow IPC stream.
    Arrow,
    Parquet,
}

/// Control characters are made harmless on a terminal, and tables are cut to its width.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Terminal {
    pub columns: usize,
    pub rows: usize,
}

impl Terminal {
    pub fn new(columns: usize, rows: usize) -> Self {
        Self { columns, rows }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}
