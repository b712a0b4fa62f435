//! Where records go: a file or folder for each kind, and the one match that builds them. [`kind`] has the contract.

pub(crate) mod assembler;
mod elasticsearch;
pub(crate) mod feed;
mod file;
mod http;
mod http_endpoint;
mod json_lines;
pub(crate) mod kind;
pub(crate) mod layouts;
mod loki;
mod null;
mod otlp;
pub(crate) mod payload;
pub(crate) mod renderer;
mod sink;
pub(crate) mod splitter;
mod stdout;
mod summary;
mod tcp;
pub(crate) mod verdict;

use crate::base::error::Error;
use crate::config::{Output, OutputSetting, Target};
use kind::{Builder, OutputKind, PipelineFacts};

fn builder(output: &Output) -> Builder<'_> {
    match &output.target {
        Target::Stdout => stdout::builder(output),
        Target::Null => null::builder(),
        Target::Otlp(url) => otlp::over_http(url, output),
        Target::OtlpGrpc(url) => otlp::over_grpc(url, output),
        Target::Loki(url) => loki::builder(url, output),
        Target::Elasticsearch(url) => elasticsearch::builder(url, output),
        Target::Http(url) => http::builder(url, output),
        Target::Tcp(address) => tcp::builder(address, output),
        Target::File(path) => file::builder(path, output),
        Target::Custom(sink) => sink::builder(sink, output),
    }
}

/// Checks and compiles an output's description. It may read certificates, and changes nothing.
pub(crate) fn plan(output: &Output, pipeline: &PipelineFacts) -> Result<Box<dyn OutputKind>, Error> {
    let builder = builder(output);
    OutputSetting::allow_only(builder.settings(), output)?;
    builder.build(pipeline)
}

impl Output {
    /// Whether it has a use for this setting. This is for the command line, and not part of the API.
    #[doc(hidden)]
    pub fn takes(&self, setting: OutputSetting) -> bool {
        builder(self).settings().contains(&setting)
    }
}
