//! What both directions of Kafka share: a cluster's address and settings, its errors, and the header with a record's origin.

use crate::base::error::Error;
use crate::base::identity::{Identity, Name};
use crate::base::sync::lock;
use percent_encoding::percent_decode_str;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, bindings};
use std::collections::HashMap;
use std::ffi::CStr;
use std::ptr;
use std::sync::Mutex;

/// Its value is a JSON object: `time` in nanoseconds, and then the names that `_log` has for an origin.
pub(crate) const ORIGIN_HEADER: &CStr = c"lograil.origin";
pub(crate) const ORIGIN_START: &[u8] = br#"{"time":"#;
pub(crate) const LONGEST_TOPIC: usize = 249;
const USUAL_PORT: u16 = 9092;

/// The value of a message's origin header. The crate's own way to it panics on any header whose name is not UTF-8.
#[allow(unsafe_code)]
pub(crate) fn origin_header<'a>(message: &'a BorrowedMessage<'_>) -> Option<&'a [u8]> {
    let (mut headers, mut value, mut len) = (ptr::null_mut(), ptr::null(), 0);
    let found = |error| error == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
    // SAFETY: The message is alive, and owns its headers and their values. Each call sets its pointers if it succeeds, the
    // name ends in a NUL, and a value that is not null has `len` bytes.
    unsafe {
        let has_value = found(bindings::rd_kafka_message_headers(message.ptr(), &mut headers))
            && found(bindings::rd_kafka_header_get_last(headers, ORIGIN_HEADER.as_ptr(), &mut value, &mut len))
            && !value.is_null();
        has_value.then(|| std::slice::from_raw_parts(value.cast(), len))
    }
}

/// Splits the header's value into the time and the names. Neighbours mostly have the same names.
pub(crate) fn split_origin(header: &[u8]) -> Option<(i64, &[u8])> {
    let rest = header.strip_prefix(ORIGIN_START)?;
    let comma = memchr::memchr(b',', rest)?;
    Some((str::from_utf8(&rest[..comma]).ok()?.parse().ok()?, &rest[comma + 1..]))
}

pub(crate) fn identity_of(names: &[u8]) -> Option<Identity> {
    let names: HashMap<String, serde_json::Value> = serde_json::from_slice(&[b"{", names].concat()).ok()?;
    let mut identity = Identity::default();
    for name in Name::ALL {
        names
            .get(name.key())
            .and_then(|value| value.as_str())
            .into_iter()
            .for_each(|value| identity.set(name, value.as_bytes()));
    }
    Some(identity)
}

pub(crate) fn is_topic_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

pub(crate) struct Cluster {
    /// The brokers as they were written, with no login.
    pub(crate) brokers: String,
    pub(crate) topic: String,
    pub(crate) config: ClientConfig,
    /// What librdkafka might quote.
    secrets: Vec<String>,
}

impl Cluster {
    /// Reads `[tls://][USER:PASSWORD@]HOST:PORT,…/TOPIC`. Errors are about `setting`.
    pub(crate) fn new(address: &str, setting: &'static str) -> Result<Self, Error> {
        let malformed = || Error::invalid(setting, "a Kafka address must look like HOST:PORT,HOST:PORT/TOPIC");
        let secure = address.strip_prefix("tls://");
        let (servers, topic) = secure.unwrap_or(address).split_once('/').ok_or_else(malformed)?;
        let (login, brokers) =
            servers.rsplit_once('@').map_or((None, servers), |(login, brokers)| (Some(login), brokers));
        let is_broker = |broker: &str| {
            let (host, port) = broker.rsplit_once(':').filter(|_| !broker.ends_with(']')).unzip();
            let is_host =
                |host: &str| host.chars().all(|character| is_topic_character(character) || "[]:".contains(character));
            !host.unwrap_or(broker).is_empty() && is_host(broker) && port.map_or(Ok(USUAL_PORT), str::parse).is_ok()
        };
        if topic.is_empty() || topic.contains('@') || !brokers.split(',').all(is_broker) {
            return Err(malformed());
        }
        let mut cluster = Self {
            brokers: brokers.to_owned(),
            topic: topic.to_owned(),
            config: ClientConfig::new(),
            secrets: Vec::new(),
        };
        cluster.config.set_log_level(RDKafkaLogLevel::Warning);
        let protocol = ["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"]
            [usize::from(secure.is_some()) + 2 * usize::from(login.is_some())];
        // The built-in OpenSSL does not know where this system keeps its certificates.
        cluster.set([("bootstrap.servers", brokers), ("security.protocol", protocol), ("ssl.ca.location", "probe")]);
        // librdkafka would otherwise send its metrics to any broker that asks.
        cluster.set([("client.id", "lograil"), ("enable.metrics.push", "false"), ("socket.keepalive.enable", "true")]);
        if let Some(login) = login {
            let (user, password) =
                login.split_once(':').ok_or_else(|| Error::invalid(setting, "write the login as USER:PASSWORD@"))?;
            let [user, password] = [user, password].map(|part| percent_decode_str(part).decode_utf8_lossy());
            cluster.set([("sasl.mechanisms", "SCRAM-SHA-512"), ("sasl.username", &user), ("sasl.password", &password)]);
        }
        Ok(cluster)
    }

    pub(crate) fn set<'a>(&mut self, options: impl IntoIterator<Item = (&'a str, &'a str)>) {
        for (key, value) in options {
            // Of two names for one setting, librdkafka would take either. It also ignores `topic.` before most.
            let is_about_topics = |rest: &&str| rest.starts_with("metadata.") || *rest == "blacklist";
            let key = match key.strip_prefix("topic.").filter(|rest| !is_about_topics(rest)).unwrap_or(key) {
                "sasl.mechanism" => "sasl.mechanisms",
                "metadata.broker.list" => "bootstrap.servers",
                "compression.type" => "compression.codec",
                "queue.buffering.max.ms" => "linger.ms",
                "delivery.timeout.ms" => "message.timeout.ms",
                "request.required.acks" => "acks",
                "max.partition.fetch.bytes" => "fetch.message.max.bytes",
                other => other,
            };
            self.config.set(key, value);
            if ["password", "secret", "key.pem", "oauthbearer.config"].iter().any(|word| key.contains(word))
                && !value.is_empty()
            {
                self.secrets.push(value.to_owned());
            }
        }
    }

    /// Adds the user's options. Those in `fixed` are what keeps records from being lost, so they can't be changed.
    pub(crate) fn finish(
        &mut self,
        setting: &'static str,
        options: &[(String, String)],
        fixed: &[(&str, &str)],
    ) -> Result<(), Error> {
        self.set(options.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        for &(key, value) in fixed {
            if self.config.get(key).is_some_and(|given| given != value && (key, given) != ("acks", "-1")) {
                return Err(Error::invalid(setting, format!("{key} must stay {value}, or records could be lost")));
            }
            self.config.set(key, value);
        }
        self.config.create_native_config().map(drop).map_err(|error| Error::invalid(setting, self.describe(&error)))
    }

    pub(crate) fn describe(&self, error: &KafkaError) -> String {
        match error {
            // The error's own text has the value, which may be a secret under a misspelt key.
            KafkaError::ClientConfig(_, description, ..) => masked(description, &self.secrets),
            other => masked(&other.to_string(), &self.secrets),
        }
    }

    pub(crate) fn trouble(&self) -> Trouble {
        Trouble { secrets: self.secrets.clone(), latest: Mutex::default() }
    }
}

fn masked(text: &str, secrets: &[String]) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
}

/// What a client has lately said of its connections. It keeps trying by itself.
pub(crate) struct Trouble {
    secrets: Vec<String>,
    latest: Mutex<Option<String>>,
}

impl Trouble {
    pub(crate) fn note(&self, error: &KafkaError, reason: &str) {
        let mut latest = lock(&self.latest);
        // That all brokers are down says less than the error before it, which tells why.
        if latest.is_none() || error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *latest = Some(masked(reason, &self.secrets));
        }
    }

    pub(crate) fn latest(&self) -> Option<String> {
        lock(&self.latest).clone()
    }

    pub(crate) fn clear(&self) {
        *lock(&self.latest) = None;
    }
}
