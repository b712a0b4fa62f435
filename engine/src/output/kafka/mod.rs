//! A message to a Kafka topic for each record.

mod messages;
mod producer;

use super::assembler::Assembler;
use super::kind::{Batching, Endpoint, Needs, OutputHistory, OutputKind, OutputRole, PipelineFacts};
use super::layouts::LayoutPlan;
use super::renderer::Renderer;
use super::routes::{Dates, RouteRules, Routes};
use super::splitter::Splitter;
use super::template::{Template, TimedTexts};
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::base::output_state::OutputState;
use crate::config::{Compression, Output, OutputSetting};
use crate::net::kafka::{Cluster, LONGEST_TOPIC, is_topic_character};
use crate::record::parser::Depth;
use jiff::tz::TimeZone;
use messages::{MessageSplitter, Messages};
use producer::KafkaEndpoint;
use std::io;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const ROUTES: RouteRules = RouteRules {
    escape: escape_for_topic,
    longest_name: LONGEST_TOPIC,
    longest_route: LONGEST_TOPIC,
    usual_limit: 100,
    dates: Dates::Filled,
};

/// A value can't start the name of one of Kafka's own topics, such as `__consumer_offsets`, nor be `.` or `..`.
fn escape_for_topic(out: &mut Vec<u8>, value: &[u8], longest: usize) {
    let safe = value.iter().map(|&byte| if is_topic_character(byte.into()) { byte } else { b'_' });
    out.extend(safe.skip_while(|byte| b"._".contains(byte)).take(longest));
}

pub(super) struct KafkaOutput {
    cluster: Arc<Cluster>,
    /// With none, there is one topic.
    routes: Option<Arc<Routes>>,
    key: Option<Template>,
    layout: LayoutPlan,
    timeout: Duration,
}

pub(super) fn plan(address: &str, output: &Output, pipeline: &PipelineFacts) -> Result<KafkaOutput, Error> {
    let mut cluster = Cluster::new(address, "target")?;
    let topic = Template::parse(&cluster.topic, &pipeline.rows)
        .map_err(|reason| Error::invalid("target", format!("the topic is no usable template: {reason}")))?;
    let fallbacks: String = topic.fields.iter().filter_map(|field| field.fallback.as_deref()).collect();
    let fixed = TimedTexts::new(&topic, TimeZone::UTC).at(0).concat() + &fallbacks;
    if fixed.len() > LONGEST_TOPIC || !fixed.chars().all(is_topic_character) {
        return Err(Error::invalid("target", "a topic has up to 249 letters, digits, dots, dashes and underscores"));
    }
    let layout = LayoutPlan::new(output, pipeline, OutputRole::Ships)?.without_gaps();
    if !layout.has_standalone_records() {
        return Err(Error::invalid(OutputSetting::Layout.field(), "a record must stand alone in a message"));
    }
    let timeout = output.timeout.unwrap_or(DEFAULT_TIMEOUT);
    if timeout.is_zero() {
        return Err(Error::invalid("timeout", "must be more than 0"));
    }
    configure(&mut cluster, output, timeout)?;
    Ok(KafkaOutput {
        cluster: Arc::new(cluster),
        routes: topic.constant().is_none().then(|| Routes::new(topic, ROUTES, output)).transpose()?,
        key: output.kafka_key.as_deref().map(|key| key_template(key, pipeline)).transpose()?,
        layout,
        timeout,
    })
}

fn key_template(key: &str, pipeline: &PipelineFacts) -> Result<Template, Error> {
    let invalid = |reason| Error::invalid(OutputSetting::KafkaKey.field(), reason);
    let key = if key.contains('{') { key.to_owned() } else { format!("{{{key}}}") };
    let template = Template::parse(&key, &pipeline.rows).map_err(invalid)?;
    if template.has_times() { Err(invalid("a key has no date codes".to_owned())) } else { Ok(template) }
}

fn configure(cluster: &mut Cluster, output: &Output, timeout: Duration) -> Result<(), Error> {
    let codec = match output.compression {
        None | Some(Compression::None) => "none",
        Some(Compression::Gzip) => "gzip",
        Some(Compression::Zstd) => "zstd",
    };
    cluster.set([
        ("enable.idempotence", "true"),
        ("compression.codec", codec),
        // A payload is already a batch.
        ("linger.ms", "2"),
        // A message stays in the queue until it is delivered, so that a retry is known for one and is no duplicate.
        ("message.timeout.ms", "0"),
        // Messages that went to a broker which hangs can't go to its successor sooner.
        ("socket.timeout.ms", &timeout.as_millis().clamp(10, 300_000).to_string()),
        // Only one payload is ever in the queue, and the broker says what is too large.
        ("queue.buffering.max.messages", "0"),
        ("message.max.bytes", "1000000000"),
        // A key then leads to the same partition as with Java's producers.
        ("partitioner", "murmur2_random"),
    ]);
    let key_file = output.client_key.as_ref().or(output.client_cert.as_ref());
    let files = [
        ("ssl.ca.location", output.ca_file.as_ref()),
        ("ssl.certificate.location", output.client_cert.as_ref()),
        ("ssl.key.location", key_file),
    ];
    for (option, path) in files {
        path.into_iter().for_each(|path| cluster.set([(option, &*path.to_string_lossy())]));
    }
    cluster.finish(
        OutputSetting::KafkaOptions.field(),
        &output.kafka_options,
        &[("acks", "all"), ("delivery.report.only.error", "false")],
    )
}

impl OutputKind for KafkaOutput {
    fn name(&self) -> String {
        format!("kafka={}/{}", self.cluster.brokers, self.cluster.topic)
    }

    /// One payload is in flight, so the records of a key stay in order. librdkafka does the compressing.
    fn needs(&self) -> Needs {
        Needs {
            senders: true,
            has_destinations: true,
            copies_requests: true,
            // It has a connection and a pipe for each broker.
            further_files: 64,
            ..Needs::new(Depth::Meaning, Codec::Plain, Batching::Disk)
        }
    }

    fn renderer(&self, output: &Arc<OutputState>) -> Box<dyn Renderer> {
        let messages = Box::new(Messages::new(self.layout.renderer(), self.key.clone()));
        match &self.routes {
            Some(routes) => routes.renderer(messages, output),
            None => messages,
        }
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        None
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok(Box::new(KafkaEndpoint::open(self.cluster.clone(), self.timeout)?))
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        Some(&MessageSplitter)
    }
}
