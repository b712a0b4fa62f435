//! What each kind of target comes to: a spelling of records, a compression, and a place to send bytes.

use super::compress::Codec;
use super::elasticsearch::{self, documents::BulkStyle};
use super::file::OutputFile;
use super::loki::{self, labels::LokiStyle};
use super::net::http::{Dialect, Http};
use super::net::remote::{HTTP, Remote};
use super::otlp;
use super::render::{Spelling, TextStyle};
use super::tcp::Tcp;
use super::verdict::Verdict;
use crate::Error;
use crate::counters::lock;
use crate::description::{Compression, Layout, Output, Sink, Target};
use crate::source::own::OwnFile;
use std::io;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    /// The body as it is sent.
    pub(crate) wire: &'a [u8],
    /// The body before compression, for finding the records that a reply speaks of.
    pub(crate) plain: &'a [u8],
    pub(crate) records: usize,
}

pub(crate) type Sender<'a> = Box<dyn FnMut(Request<'_>) -> Verdict + 'a>;

/// A place that may fail, and is then tried again.
pub(crate) trait Endpoint: Send + Sync {
    /// For one writer thread.
    fn sender(&self) -> Sender<'_>;

    /// How many requests may be in flight. More than one can overtake each other.
    fn connections(&self) -> usize {
        1
    }

    /// Before compression.
    fn max_request_bytes(&self) -> usize {
        usize::MAX
    }

    /// Runs before anything is read. Gives the file that it writes, if any.
    fn open(&self) -> io::Result<Option<Arc<OwnFile>>> {
        Ok(None)
    }

    fn reopen(&self) {}

    /// Breaks off the requests in flight.
    fn interrupt(&self) {}
}

impl Endpoint for Sink {
    fn sender(&self) -> Sender<'_> {
        Box::new(|request| lock(&self.take)(request.wire).into())
    }
}

pub(crate) enum Destination {
    Null,
    Stdout,
    Endpoint(Box<dyn Endpoint>),
}

pub(crate) struct Route {
    pub(crate) name: String,
    pub(crate) destination: Destination,
    pub(crate) spelling: Spelling,
    pub(crate) codec: Codec,
}

/// One connection, because nothing in these lines could restore their order.
fn json_lines() -> Dialect {
    Dialect {
        content_type: "application/x-ndjson",
        connections: 1,
        max_request_bytes: 4 << 20,
        judge: Box::new(|reply| reply.usual_verdict()),
    }
}

impl Route {
    pub(crate) fn new(output: &Output, text_style: impl FnOnce() -> Result<TextStyle, Error>) -> Result<Self, Error> {
        for setting in output.settings_in_use() {
            output.takes(setting).map_err(|reason| Error::invalid(setting, reason))?;
        }
        let (codec, has_meta) = (codec(output)?, output.meta.unwrap_or(true));
        let remote = |url: &str, default_path| {
            Remote::new(url, HTTP, output).map(|remote| remote.with_default_path(default_path))
        };
        let route = |name, destination, spelling| Self { name, destination, spelling, codec };
        let to = |kind: &str, name: String, endpoint: Box<dyn Endpoint>, spelling| {
            route(format!("{kind}={name}"), Destination::Endpoint(endpoint), spelling)
        };
        let post = |kind, remote: Remote, dialect, spelling| {
            to(kind, remote.name(), Box::new(Http::new(remote, codec, dialect)), spelling)
        };
        let otlp = || Spelling::Otlp { resource: output.resource[..].into() };
        Ok(match &output.target {
            Target::Null => route("null".to_owned(), Destination::Null, Spelling::Nothing),
            Target::Stdout => route("stdout".to_owned(), Destination::Stdout, Spelling::Text(text_style()?)),
            Target::Otlp(url) => {
                let default_path = if output.exact_url { "/" } else { "/v1/logs" };
                post("otlp", remote(url, default_path)?, otlp::over_http(), otlp())
            }
            #[cfg(not(feature = "grpc"))]
            Target::OtlpGrpc(_) => return Err(Error::left_out("target", "grpc")),
            #[cfg(feature = "grpc")]
            Target::OtlpGrpc(url) => {
                let remote = remote(url, "")?;
                to("otlp-grpc", remote.name(), Box::new(otlp::grpc::Grpc::new(remote, codec)?), otlp())
            }
            Target::Loki(url) => post(
                "loki",
                remote(url, "/loki/api/v1/push")?,
                loki::push(),
                Spelling::Loki(Arc::new(LokiStyle::new(output)?)),
            ),
            Target::Elasticsearch(url) => {
                let (name, http, index) = elasticsearch::connect(url, output, codec)?;
                to(
                    "elasticsearch",
                    name,
                    Box::new(http),
                    Spelling::Bulk(BulkStyle { index, dedot: output.dedot, has_meta }),
                )
            }
            Target::Http(url) => post("http", remote(url, "/")?, json_lines(), Spelling::Json { has_meta }),
            Target::Tcp(address) => {
                let (name, tcp) = Tcp::new(address, output)?;
                to("tcp", name, Box::new(tcp), Spelling::Json { has_meta })
            }
            Target::Custom(sink) => {
                route(sink.name.clone(), Destination::Endpoint(Box::new(sink.clone())), Spelling::Text(text_style()?))
            }
            Target::File(path) => {
                let (path, style) =
                    (std::path::absolute(path).map_err(|error| Error::invalid("target", error))?, text_style()?);
                to(
                    "file",
                    path.display().to_string(),
                    Box::new(OutputFile::new(path, &style, codec)),
                    Spelling::Text(style),
                )
            }
        })
    }
}

fn codec(output: &Output) -> Result<Codec, Error> {
    let refuse = |reason| Err(Error::invalid("compression", reason));
    match (&output.target, output.compression) {
        (_, Some(Compression::Gzip | Compression::Zstd)) if output.terminal.is_some() => {
            refuse("compressed output is not for a terminal")
        }
        (_, Some(Compression::Zstd)) if !cfg!(feature = "zstd") => Err(Error::left_out("compression", "zstd")),
        // These compress their own parts.
        _ if matches!(output.layout, Some(Layout::Arrow | Layout::Parquet)) => Ok(Codec::Plain),
        (Target::Loki(_), Some(Compression::Zstd)) => refuse("Loki takes no zstd"),
        (Target::Elasticsearch(_), Some(Compression::Zstd)) => refuse("Elasticsearch takes no zstd"),
        (Target::Loki(_), None) => Ok(Codec::Snappy),
        (Target::Loki(_), Some(Compression::None)) => Ok(Codec::StoredSnappy),
        (Target::Loki(_), Some(Compression::Gzip)) => Ok(Codec::GzipOfStoredSnappy),
        (_, Some(compression)) => Ok(compression.into()),
        (Target::Stdout | Target::Null | Target::Tcp(_) | Target::File(_) | Target::Custom(_), None) => {
            Ok(Codec::Plain)
        }
        (_, None) => Ok(Codec::Gzip),
    }
}
