//! Where records go, and how.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// One place that records go to. A setting that its target has no use for is refused.
#[derive(Clone)]
#[non_exhaustive]
pub struct Output {
    /// Where its records go.
    pub target: Target,
    /// Its key in checkpoints, so that its target can change. By default its kind and target.
    pub name: Option<String>,
    /// Keep its position in the pipeline's state directory, if there is one. On by default.
    pub checkpoint: bool,
    /// SQL conditions for this output alone, on what the pipeline's query gives.
    pub conditions: Vec<String>,
    /// A query for this output alone. Its table `logs` holds what the pipeline's query and `conditions` give.
    pub sql: Option<String>,
    /// For stdout, files and sinks. The last two have JSON by default. Stdout has a table if there are patterns to
    /// extract or a select list, and otherwise a stream.
    pub layout: Option<Layout>,
    /// For stdout: one result for all the records, in their place.
    pub summary: Option<Summary>,
    /// The paths of the fields that stdout, a file or a sink leaves out. Their values may still be in other fields.
    pub hidden: Vec<String>,
    /// Whether stdout or a file gets colours.
    pub color: bool,
    /// For stdout, if that is a terminal.
    pub terminal: Option<Terminal>,
    /// Add `_log` to JSON records. By default on everywhere but stdout.
    pub meta: Option<bool>,
    /// The default is snappy for Loki, gzip for other URLs, and otherwise none.
    pub compression: Option<Compression>,
    /// Sent with each HTTP or gRPC request.
    pub headers: Vec<(String, String)>,
    /// How long each connect, write and reply may take. The default is 30 s.
    pub timeout: Option<Duration>,
    /// The most HTTP or gRPC requests to have in flight. The default is 16, or 1 where their order must be kept.
    pub max_in_flight: Option<usize>,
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
    /// Loki's tenant, which may be a template such as `{_namespace}`.
    pub tenant: Option<String>,
    /// How many different values the fields of a template may have at a time. Further ones go to its fallback.
    pub max_routes: Option<usize>,
    /// For stdout, files and sinks: a template for each record's line, in the place of a layout.
    pub line: Option<String>,
    /// The names that JSON records and documents have for their time, level, message and origin.
    pub schema: Option<Schema>,
    /// In JSON records and documents, the key of an object that gets the record's own fields.
    pub nest_under: Option<String>,
    /// The URL of an HTTP proxy for HTTP and gRPC requests.
    pub proxy: Option<String>,
    /// How long a record may wait under load, so that reads and requests are fewer. By default 100 ms, and none for stdout.
    pub max_delay: Option<Duration>,
    /// A rolling file is closed when its records have this many bytes, before compression. By default 256 MiB.
    pub roll_size: Option<u64>,
    /// A rolling file is closed at most this long after its first record. By default 5 minutes.
    pub roll_every: Option<Duration>,
    /// The URL of a store that is compatible with S3.
    pub s3_endpoint: Option<String>,
    /// The bucket's region. By default that of `AWS_REGION` or the profile, or else `us-east-1`.
    pub s3_region: Option<String>,
    /// A service of this machine to ask for credentials, in place of the `AWS_` variables and the profile.
    pub s3_credentials: Option<CredentialService>,
    /// The field that gives each Kafka message its key, or a template of several.
    pub kafka_key: Option<String>,
    /// Further settings of librdkafka.
    pub kafka_options: Vec<(String, String)>,
}

impl Output {
    /// An output with the default settings.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            name: None,
            checkpoint: true,
            conditions: Vec::new(),
            sql: None,
            layout: None,
            summary: None,
            hidden: Vec::new(),
            color: false,
            terminal: None,
            meta: None,
            compression: None,
            headers: Vec::new(),
            timeout: None,
            max_in_flight: None,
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
            tenant: None,
            max_routes: None,
            line: None,
            schema: None,
            nest_under: None,
            proxy: None,
            max_delay: None,
            roll_size: None,
            roll_every: None,
            s3_endpoint: None,
            s3_region: None,
            s3_credentials: None,
            kafka_key: None,
            kafka_options: Vec::new(),
        }
    }
}

super::setting::settings! {
    /// A setting that only some kinds of output have a use for.
    OutputSetting of Output {
        Layout: "layout", |output| output.layout.is_some(), "it is for stdout and files";
        Summary: "summary", |output| output.summary.is_some(), "it is for stdout";
        Hidden: "hidden", |output| !output.hidden.is_empty(), "it is for the records that stdout and files get; SQL's EXCEPT removes a field anywhere";
        Color: "color", |output| output.color, "it is for stdout and files";
        Terminal: "terminal", |output| output.terminal.is_some(), "it is for stdout";
        Meta: "meta", |output| output.meta == Some(true), "it is for outputs that write JSON";
        // The released API lets any output have this field set, so only the command line refuses it.
        Compression: "compression", |_| false, "this kind of output is never compressed";
        Headers: "headers", |output| !output.headers.is_empty(), "only an HTTP output has headers";
        Timeout: "timeout", |output| output.timeout.is_some(), "it is for network outputs";
        MaxInFlight: "max_in_flight", |output| output.max_in_flight.is_some(), "it is for HTTP and gRPC outputs";
        CaFile: "ca_file", |output| output.ca_file.is_some(), "it is for https:// and tls:// targets";
        ClientCert: "client_cert", |output| output.client_cert.is_some(), "it is for https:// and tls:// targets";
        ClientKey: "client_key", |output| output.client_key.is_some(), "it is for https:// and tls:// targets";
        ExactUrl: "exact_url", |output| output.exact_url, "it is for OTLP over HTTP";
        Resource: "resource", |output| !output.resource.is_empty(), "it is for OTLP";
        Labels: "labels", |output| !output.labels.is_empty(), "it is for Loki";
        Metadata: "metadata", |output| !output.metadata.is_empty(), "it is for Loki";
        MaxLine: "max_line", |output| output.max_line.is_some(), "it is for Loki";
        MaxLabelValues: "max_label_values", |output| output.max_label_values.is_some(), "it is for Loki";
        Tenant: "tenant", |output| output.tenant.is_some(), "it is for Loki";
        MaxRoutes: "max_routes", |output| output.max_routes.is_some(), "it is for Loki, and for a path or an index with {fields}";
        Line: "line", |output| output.line.is_some(), "it is for stdout and files";
        Schema: "schema", |output| output.schema.is_some(), "it is for outputs that write JSON";
        NestUnder: "nest_under", |output| output.nest_under.is_some(), "it is for outputs that write JSON";
        Proxy: "proxy", |output| output.proxy.is_some(), "it is for HTTP and gRPC outputs";
        RollSize: "roll_size", |output| output.roll_size.is_some(), "it is for s3, a Parquet file, and a file= that ends in /";
        RollEvery: "roll_every", |output| output.roll_every.is_some(), "it is for s3, a Parquet file, and a file= that ends in /";
        S3Endpoint: "s3_endpoint", |output| output.s3_endpoint.is_some(), "it is for s3";
        S3Region: "s3_region", |output| output.s3_region.is_some(), "it is for s3";
        S3Credentials: "s3_credentials", |output| output.s3_credentials.is_some(), "it is for s3";
        KafkaKey: "kafka_key", |output| output.kafka_key.is_some(), "it is for an output to Kafka";
        KafkaOptions: "kafka_options", |output| !output.kafka_options.is_empty(), "it is for Kafka";
        Dedot: "dedot", |output| output.dedot, "it is for Elasticsearch";
    }
}

/// Leaves out the URL and the headers, which may hold secrets.
impl fmt::Debug for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Output").field("layout", &self.layout).finish_non_exhaustive()
    }
}

/// The kind of an output, with its address.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The standard output of the process.
    Stdout,
    /// Counts records and drops them.
    Null,
    /// OTLP/HTTP at this URL. `/v1/logs` is added to one with no path.
    Otlp(String),
    /// OTLP/gRPC at this `http` or `https` URL.
    OtlpGrpc(String),
    /// `/loki/api/v1/push` is added to a URL with no path.
    Loki(String),
    /// Elasticsearch or OpenSearch. The URL ends in an index or data stream, which may be a template.
    Elasticsearch(String),
    /// JSON lines, posted to this URL.
    Http(String),
    /// JSON lines to `HOST:PORT` or `tls://HOST:PORT`.
    Tcp(String),
    /// RFC 5424 to `udp://HOST:PORT`, `tcp://HOST:PORT` or `tls://HOST:PORT`.
    Syslog(String),
    /// Appends to this file. The path may be a template, with `{field}`, `{field|fallback}` and `strftime` codes.
    /// One that ends in `/` is a directory of rolling files.
    File(PathBuf),
    /// Rolling files under `s3://BUCKET/PREFIX/`. The prefix may be a template.
    S3(String),
    /// `[tls://][USER:PASSWORD@]HOST:PORT,…/TOPIC`. The topic may be a template.
    Kafka(String),
    /// An embedder's own function.
    Custom(super::Sink),
}

/// How the command line and configs name a kind of target: `name=ARGUMENT`, or the name alone.
pub struct TargetKind {
    /// What comes before the `=`.
    pub name: &'static str,
    /// What the help calls the text after the `=`, if the kind takes any.
    pub argument: Option<&'static str>,
    /// Makes the target from that text.
    pub target: fn(&str) -> Target,
}

impl TargetKind {
    /// Every kind that `--to` can name.
    pub const ALL: &[Self] = &[
        Self { name: "otlp", argument: Some("URL"), target: |url| Target::Otlp(url.into()) },
        Self { name: "otlp-grpc", argument: Some("URL"), target: |url| Target::OtlpGrpc(url.into()) },
        Self { name: "loki", argument: Some("URL"), target: |url| Target::Loki(url.into()) },
        Self { name: "elasticsearch", argument: Some("URL/INDEX"), target: |url| Target::Elasticsearch(url.into()) },
        Self { name: "http", argument: Some("URL"), target: |url| Target::Http(url.into()) },
        Self { name: "tcp", argument: Some("ADDRESS"), target: |address| Target::Tcp(address.into()) },
        Self { name: "syslog", argument: Some("URL"), target: |url| Target::Syslog(url.into()) },
        Self { name: "file", argument: Some("PATH"), target: |path| Target::File(path.into()) },
        Self { name: "s3", argument: Some("URL"), target: |url| Target::S3(url.into()) },
        Self { name: "kafka", argument: Some("BROKERS/TOPIC"), target: |address| Target::Kafka(address.into()) },
        Self { name: "stdout", argument: None, target: |_| Target::Stdout },
        Self { name: "null", argument: None, target: |_| Target::Null },
    ];
}

/// How stdout, files and sinks get their records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Each record as it was written, after the label of its source.
    Stream,
    /// Fields lined up under a header.
    Table,
    /// The time, the level and the message, then the other fields as `key=value`.
    Pretty,
    /// Each record as it was written.
    Raw,
    /// A JSON object on each line.
    Json,
    /// Rows as in RFC 4180, under a header.
    Csv,
    /// An Arrow IPC stream.
    Arrow,
    /// A Parquet file, which can be read once it is closed.
    Parquet,
}

/// One result for all of an output's records. It is shown as a table or a chart, or as rows of JSON or CSV.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Summary {
    /// How many there are.
    Count,
    /// Their formats, times and levels, and what each of their fields holds.
    Describe,
    /// How many there are of each level over time.
    Histogram {
        /// The time that each bar stands for. By default a round one with which the bars fit the terminal.
        interval: Option<Duration>,
    },
    /// Their messages, grouped into templates.
    Patterns {
        /// Keeps only the patterns that first appear, or jump, from this time on.
        new_since: Option<SystemTime>,
    },
}

/// Where on an Amazon machine credentials are to be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CredentialService {
    /// EC2's metadata service, in its version 2.
    Instance,
    /// That of an ECS task, or of EKS Pod Identity.
    Container,
}

/// A standard set of names for what every record has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Schema {
    /// The Elastic Common Schema.
    Ecs,
}

/// Control characters are made harmless on a terminal, and tables are cut to its width.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Terminal {
    /// Its width in characters.
    pub columns: usize,
    /// Its height in lines.
    pub rows: usize,
}

impl Terminal {
    /// A terminal of this size.
    pub fn new(columns: usize, rows: usize) -> Self {
        Self { columns, rows }
    }
}

/// How an output compresses what it sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// The bytes go as they are.
    None,
    /// gzip, at its fastest level.
    Gzip,
    /// Zstandard, which Loki and Elasticsearch do not take.
    Zstd,
}
