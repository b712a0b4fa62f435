//! `kafka://`: a topic, read as a member of a consumer group.
//!
//! The group's committed offsets are the position. One is stored only when every output has the records before it, so
//! whichever member gets the partition next repeats records at worst. A cursor in the spool only names a pull of this run.

mod undelivered;

use super::InputSettings;
use super::files::identity::Growth;
use crate::base::error::Error;
use crate::base::identity::Identity;
use crate::base::notice::Notice;
use crate::base::sync::lock;
use crate::config::{Envelope, Kafka, Pulled, PulledRecords, Puller, Start};
use crate::net::kafka::{Cluster, Trouble, identity_of, is_topic_character, origin_header, split_origin};
use percent_encoding::percent_decode_str;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use undelivered::UndeliveredPulls;

const POLL: Duration = Duration::from_millis(100);
const FULL_PULL: usize = 512 << 10;
const MESSAGES_PER_PULL: usize = 20_000;
const MOST_KNOWN_ORIGINS: usize = 4096;
/// A run that does not follow gives up when it has had only errors for this long.
/// It waits as long for partitions, since a member that joins others is given none at first.
const PATIENCE: Duration = Duration::from_secs(30);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The error of a partition that can't go on comes again within this time.
const STUCK_ERROR_INTERVAL: Duration = Duration::from_secs(5);

struct Observer {
    trouble: Trouble,
    /// The topic, if a new group is to start at its end, and that is yet to be seen to.
    starts_at_end_of: Mutex<Option<String>>,
    start_failure: Mutex<Option<KafkaError>>,
    assigned_at: Mutex<Option<Instant>>,
    /// What librdkafka has said of offsets that the broker no longer has.
    resets: Mutex<Vec<String>>,
}

impl ClientContext for Observer {
    fn error(&self, error: KafkaError, reason: &str) {
        if !matches!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::PartitionEOF) | None) {
            self.trouble.note(&error, reason);
        }
    }

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "OFFSET" && message.contains("offset reset") {
            lock(&self.resets).push(message.to_owned());
        }
    }
}

impl ConsumerContext for Observer {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let Rebalance::Assign(_) = rebalance else { return };
        let topic = lock(&self.starts_at_end_of).take();
        if let Some(Err(error)) = topic.map(|topic| start_new_group_at_end(consumer, &topic)) {
            *lock(&self.start_failure) = Some(error);
        }
    }

    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(_) = rebalance {
            *lock(&self.assigned_at) = Some(Instant::now());
            self.trouble.clear();
        }
    }
}

/// Commits the end of each partition, unless the group has a position. With `auto.offset.reset=latest`, a partition would
/// have none until its first delivery, and each new owner would skip what had come by then.
fn start_new_group_at_end(consumer: &BaseConsumer<Observer>, topic: &str) -> KafkaResult<()> {
    let (metadata, mut ends) = (consumer.fetch_metadata(Some(topic), REQUEST_TIMEOUT)?, TopicPartitionList::new());
    for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
        ends.add_partition_offset(topic, partition.id(), Offset::End)?;
    }
    let committed = consumer.committed_offsets(ends.clone(), REQUEST_TIMEOUT)?;
    if committed.elements().iter().any(|partition| matches!(partition.offset(), Offset::Offset(_))) {
        return Ok(());
    }
    consumer.commit(&consumer.offsets_for_times(ends, REQUEST_TIMEOUT)?, CommitMode::Sync)
}

pub(super) struct KafkaPuller {
    pub(super) name: String,
    cluster: Cluster,
    growth: Growth,
    start: Start,
    /// There is one while the puller's thread runs.
    consumer: Option<BaseConsumer<Observer>>,
    undelivered: UndeliveredPulls,
    exhausted: HashSet<i32>,
    failing_since: Option<Instant>,
    /// When a partition last had an error that the progress of the others says nothing about.
    stuck_at: Option<Instant>,
    origins: Origins,
}

impl KafkaPuller {
    pub(super) fn new(described: &Kafka, settings: InputSettings) -> Result<Self, Error> {
        let (address, query) = described.address.split_once('?').unwrap_or((&described.address, ""));
        let mut cluster = Cluster::new(address, "inputs")?;
        if !cluster.topic.chars().all(is_topic_character) {
            return Err(Error::invalid("inputs", "a topic has only letters, digits, dots, dashes and underscores"));
        }
        let group = query.strip_prefix("group=").filter(|group| !group.is_empty() && !group.contains('&'));
        let group = group.ok_or_else(|| {
            Error::invalid("inputs", "name the consumer group, as in kafka://HOST:PORT/TOPIC?group=NAME")
        })?;
        let group = percent_decode_str(group).decode_utf8_lossy();
        cluster.set([
            ("auto.offset.reset", "earliest"),
            ("auto.commit.interval.ms", "1000"),
            // The other members keep their partitions when one comes or goes, and so repeat nothing.
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("queued.max.messages.kbytes", "4096"),
            ("fetch.max.bytes", "4194304"),
            ("fetch.queue.backoff.ms", "5"),
            // This bounds how long it misses a new topic or partition.
            ("topic.metadata.refresh.interval.ms", "10000"),
        ]);
        let ends = if settings.growth == Growth::Over { "true" } else { "false" };
        let fixed = [
            ("group.id", &*group),
            ("enable.auto.offset.store", "false"),
            ("enable.auto.commit", "true"),
            ("enable.partition.eof", ends),
        ];
        cluster.finish("consumer_options", &described.options, &fixed)?;
        Ok(Self {
            // All the brokers could be too long for the name of a spool.
            name: format!(
                "kafka://{}/{}?group={group}",
                cluster.brokers.split(',').next().unwrap_or_default(),
                cluster.topic
            ),
            cluster,
            growth: settings.growth,
            consumer: None,
            start: settings.start,
            undelivered: UndeliveredPulls::new(),
            stuck_at: None,
            exhausted: HashSet::new(),
            failing_since: None,
            origins: Origins::default(),
        })
    }

    fn failed(&self, error: &KafkaError) -> io::Error {
        io::Error::other(self.cluster.describe(error))
    }

    /// Tells once of each spell of errors.
    fn report(&mut self, trouble: Option<String>, records: &mut PulledRecords) -> io::Result<()> {
        match (trouble, self.failing_since) {
            (None, _) => self.failing_since = None,
            (Some(reason), None) => {
                records.notices.push(Notice::SourceFails { input: self.name.clone(), reason });
                self.failing_since = Some(Instant::now());
            }
            (Some(reason), Some(since)) if self.growth == Growth::Over && since.elapsed() >= PATIENCE => {
                return Err(io::Error::other(reason));
            }
            (Some(_), Some(_)) => {}
        }
        Ok(())
    }
}

impl Puller for KafkaPuller {
    fn resume(&mut self, _: Option<&[u8]>) -> io::Result<()> {
        let observer = Observer {
            trouble: self.cluster.trouble(),
            starts_at_end_of: Mutex::new((self.start == Start::LastLines(0)).then(|| self.cluster.topic.clone())),
            start_failure: Mutex::default(),
            assigned_at: Mutex::default(),
            resets: Mutex::default(),
        };
        let consumer: BaseConsumer<_> =
            self.cluster.config.create_with_context(observer).map_err(|error| self.failed(&error))?;
        consumer.subscribe(&[&self.cluster.topic]).map_err(|error| self.failed(&error))?;
        self.consumer = Some(consumer);
        Ok(())
    }

    fn pull(&mut self, records: &mut PulledRecords) -> io::Result<Pulled> {
        let Some(consumer) = &self.consumer else { return Ok(Pulled::End) };
        let (observer, mut offsets) = (consumer.context(), BTreeMap::new());
        for count in 0..MESSAGES_PER_PULL {
            let polled = consumer.poll(if count == 0 { POLL } else { Duration::ZERO });
            if let Some(error) = lock(&observer.start_failure).take() {
                return Err(self.failed(&error));
            }
            match polled {
                Some(Ok(message)) => {
                    offsets.insert(message.partition(), message.offset() + 1);
                    // A tombstone has no value, and counts as a blank line.
                    let value = message.payload().unwrap_or_default();
                    records.push_in(self.origins.envelope(&message), value.strip_suffix(b"\n").unwrap_or(value));
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(self.exhausted.insert(partition)),
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(self.failed(&error)),
                // The observer has it, with its reason.
                Some(Err(error)) if stops_partition(&error) => self.stuck_at = Some(Instant::now()),
                Some(Err(_)) => {}
                None => break,
            }
            if records.size() >= FULL_PULL {
                break;
            }
        }
        let resets = std::mem::take(&mut *lock(&observer.resets));
        records
            .notices
            .extend(resets.into_iter().map(|reason| Notice::SourceSkipped { input: self.name.clone(), reason }));
        if !offsets.is_empty() {
            if self.stuck_at.is_none_or(|at| at.elapsed() > STUCK_ERROR_INTERVAL) {
                observer.trouble.clear();
            }
            records.set_cursor(self.undelivered.push(offsets));
        }
        let assigned_at = *lock(&observer.assigned_at);
        if let Some(assigned_at) = assigned_at.filter(|_| self.growth == Growth::Over) {
            let assignment = consumer.assignment().map_err(|error| self.failed(&error))?;
            if assignment.elements().iter().all(|assigned| self.exhausted.contains(&assigned.partition()))
                && (assignment.count() > 0 || assigned_at.elapsed() >= PATIENCE)
            {
                return Ok(Pulled::End);
            }
        }
        self.report(observer.trouble.latest(), records).map(|()| Pulled::More)
    }

    fn delivered(&mut self, cursor: &[u8]) -> io::Result<()> {
        for (partition, offset) in self.undelivered.take_until(cursor) {
            let mut list = TopicPartitionList::new();
            list.add_partition_offset(&self.cluster.topic, partition, Offset::Offset(offset))
                .map_err(|error| self.failed(&error))?;
            // This fails if the partition has gone to another member, which then reads these records again.
            self.consumer.iter().for_each(|consumer| drop(consumer.store_offsets(&list)));
        }
        Ok(())
    }

    /// Leaving the group commits what was stored.
    fn close(&mut self) {
        self.consumer = None;
    }
}

/// Whether librdkafka can't get past a batch, and so fetches it again and again.
fn stops_partition(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{BadCompression, BadMessage, InvalidMessage, MessageSizeTooLarge, NotImplemented};
    matches!(
        error.rdkafka_error_code(),
        Some(BadCompression | BadMessage | InvalidMessage | MessageSizeTooLarge | NotImplemented)
    )
}

/// The origins that headers have named, by the text that named them.
#[derive(Default)]
struct Origins(HashMap<Vec<u8>, Option<Arc<Identity>>>);

impl Origins {
    fn envelope(&mut self, message: &BorrowedMessage<'_>) -> Envelope {
        let Some((time, names)) = origin_header(message).and_then(split_origin) else {
            let time = message.timestamp().to_millis().and_then(|time| time.checked_mul(1_000_000));
            return Envelope { time, ..Envelope::default() };
        };
        if !self.0.contains_key(names) {
            if self.0.len() == MOST_KNOWN_ORIGINS || names.len() > 4096 {
                self.0.clear();
            }
            self.0.insert(names.to_vec(), identity_of(names).map(Arc::new));
        }
        Envelope { identity: self.0[names].clone(), time: Some(time), sender: None }
    }
}
