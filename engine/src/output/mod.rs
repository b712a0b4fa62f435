//! Where records go: a file or folder for each kind, and the one match that builds them. [`kind`] has the contract.

pub(crate) mod assembler;
mod elasticsearch;
pub(crate) mod feed;
mod file;
mod http;
mod http_endpoint;
mod json_lines;
#[cfg(feature = "kafka")]
mod kafka;
pub(crate) mod kind;
pub(crate) mod layouts;
mod loki;
mod null;
mod otlp;
mod paths;
pub(crate) mod payload;
pub(crate) mod renderer;
mod rolling;
mod routes;
#[cfg(feature = "s3")]
mod s3;
mod sink;
pub(crate) mod splitter;
mod stdout;
mod summary;
mod syslog;
mod tcp;
mod template;
pub(crate) mod verdict;

use crate::base::error::Error;
use crate::config::{Output, OutputSetting, Target};
use crate::net::client::remote::Remote;
use kind::{Builder, OutputKind, OutputRole, PipelineFacts};
use layouts::LayoutPlan;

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
        Target::Syslog(url) => syslog::builder(url, output),
        Target::File(path) => file::builder(path, output),
        Target::S3(url) => s3_builder(url, output),
        Target::Kafka(address) => kafka_builder(address, output),
        Target::Custom(sink) => sink::builder(sink, output),
    }
}

#[cfg_attr(not(feature = "s3"), allow(unused_variables))]
fn s3_builder<'a>(url: &'a str, output: &'a Output) -> Builder<'a> {
    use OutputSetting::{Headers, MaxRoutes, Proxy, S3Credentials, S3Endpoint, S3Region};
    let own = [Headers, Proxy, S3Endpoint, S3Region, S3Credentials];
    let remote = Remote::settings(output.s3_endpoint.as_deref().unwrap_or("https://"));
    let mut settings =
        [&LayoutPlan::settings(output, OutputRole::Ships)[..], &rolling::SETTINGS, &remote, &own].concat();
    settings.extend(url.contains('{').then_some(MaxRoutes));
    Builder::of_any_kind(settings, |pipeline| {
        std::cfg_select! {
            feature = "s3" => { Ok(Box::new(s3::plan(url, output, pipeline)?)) }
            _ => { Err(Error::left_out("target", "s3")) }
        }
    })
}

#[cfg_attr(not(feature = "kafka"), allow(unused_variables))]
fn kafka_builder<'a>(address: &'a str, output: &'a Output) -> Builder<'a> {
    let own = [OutputSetting::KafkaKey, OutputSetting::KafkaOptions];
    let mut settings =
        [&LayoutPlan::settings(output, OutputRole::Ships)[..], &Remote::settings(address), &own].concat();
    settings.extend(address.contains('{').then_some(OutputSetting::MaxRoutes));
    Builder::of_any_kind(settings, |pipeline| {
        std::cfg_select! {
            feature = "kafka" => { Ok(Box::new(kafka::plan(address, output, pipeline)?)) }
            _ => { Err(Error::left_out("target", "kafka")) }
        }
    })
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
