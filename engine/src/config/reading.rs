//! How an input's text is read.

use super::Pipeline;

/// How one input is read. Each field that is set takes the place of the [`Pipeline`]'s of the same name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct InputOptions {
    /// How to find the fields of a record.
    pub format: Option<Format>,
    /// Which lines continue the record before them.
    pub multiline: Option<Multiline>,
    /// The encoding of text that has no byte order mark.
    pub encoding: Option<String>,
    /// The zone of times that name none.
    pub time_zone: Option<String>,
    /// A `strptime` format, tried before the built-in ones.
    pub time_format: Option<String>,
    /// The key of a record's time.
    pub time_field: Option<String>,
    /// The key of a record's level.
    pub level_field: Option<String>,
    /// The key of a record's message.
    pub message_field: Option<String>,
}

impl InputOptions {
    /// These options, and the pipeline's where they leave something open.
    pub(crate) fn or_those_of(&self, pipeline: &Pipeline) -> Self {
        let either = |own: &Option<String>, shared: &Option<String>| own.as_ref().or(shared.as_ref()).cloned();
        Self {
            format: self.format.or(Some(pipeline.format)),
            multiline: self.multiline.as_ref().or(pipeline.multiline.as_ref()).cloned(),
            encoding: either(&self.encoding, &pipeline.encoding),
            time_zone: either(&self.time_zone, &pipeline.time_zone),
            time_format: either(&self.time_format, &pipeline.time_format),
            time_field: either(&self.time_field, &pipeline.time_field),
            level_field: either(&self.level_field, &pipeline.level_field),
            message_field: either(&self.message_field, &pipeline.message_field),
        }
    }
}

/// How to find the fields of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Decide line by line.
    Auto,
    /// JSON objects: one on each line, indented, or in an array.
    Json,
    /// `key=value` pairs.
    Logfmt,
    /// The lines of containerd and CRI-O, around records of any format.
    Cri,
    /// The lines of Docker's `json-file` driver, around records of any format.
    Docker,
    /// RFC 5424, or the older form of RFC 3164.
    Syslog,
    /// The common and combined access logs of web servers.
    Access,
    /// nginx's error log.
    NginxError,
    /// Apache's error log.
    ApacheError,
    /// HAProxy's HTTP and TCP logs.
    Haproxy,
    /// The default access logs of Envoy and Istio.
    Envoy,
    /// The access logs of AWS's application, network and classic load balancers.
    AwsElb,
    /// The W3C's extended format, in which a `#Fields` line names the columns.
    W3c,
    /// Comma-separated values under a header. Semicolons, tabs and bars do as well.
    Csv,
    /// Tab-separated values under a header.
    Tsv,
    /// ArcSight's Common Event Format.
    Cef,
    /// No fields: the whole text is the message.
    Raw,
    /// Experimental: records of captured writes. Each input is read once, as a pipe is.
    Ebpf,
}

impl Format {
    /// Every format with its name, for the command line. This is not part of the API.
    #[doc(hidden)]
    pub const NAMES: &[(&str, Self)] = &[
        ("auto", Self::Auto),
        ("json", Self::Json),
        ("logfmt", Self::Logfmt),
        ("cri", Self::Cri),
        ("docker", Self::Docker),
        ("syslog", Self::Syslog),
        ("access", Self::Access),
        ("nginx-error", Self::NginxError),
        ("apache-error", Self::ApacheError),
        ("haproxy", Self::Haproxy),
        ("envoy", Self::Envoy),
        ("aws-elb", Self::AwsElb),
        ("w3c", Self::W3c),
        ("csv", Self::Csv),
        ("tsv", Self::Tsv),
        ("cef", Self::Cef),
        ("raw", Self::Raw),
        ("ebpf", Self::Ebpf),
    ];
}

/// Which lines continue the record before them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Multiline {
    /// The stack traces of Java, .NET, Node, PHP, Ruby, Python, Go and Rust.
    Auto,
    /// A regex that matches each record's first line.
    FirstLine(String),
}
