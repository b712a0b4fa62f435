//! Handing a request's messages to librdkafka, and judging it by their delivery reports.

use super::messages::messages;
use crate::base::fs::OwnFile;
use crate::base::sync::{OnceFlag, lock};
use crate::net::kafka::{Cluster, ORIGIN_HEADER, Trouble};
use crate::output::kind::{Endpoint, Request, RequestSender};
use crate::output::payload::Key;
use crate::output::verdict::{Halt, Item, Reason, Verdict};
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext, PurgeConfig};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_128;

/// librdkafka's own wait does not end when a report comes, so reports are looked for this often, and less often later.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// After this long, an error of a connection is taken for the reason that reports are missing.
const PATIENCE_WITH_TROUBLE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Reports {
    missing: usize,
    /// The messages that have failed, each by its place in the request.
    failures: Vec<(usize, Code)>,
}

struct Observer {
    reports: Mutex<Reports>,
    trouble: Trouble,
    /// How many reports, errors and warnings it has had. They all come through one queue.
    events: AtomicU64,
}

impl Observer {
    fn report(&self, place: usize, error: Option<&KafkaError>) {
        let mut reports = lock(&self.reports);
        reports.missing -= 1;
        reports.failures.extend(error.map(|error| (place, error.rdkafka_error_code().unwrap_or(Code::Unknown))));
    }
}

impl ClientContext for Observer {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {
        self.events.fetch_add(1, Relaxed);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.events.fetch_add(1, Relaxed);
        self.trouble.note(&error, reason);
    }
}

impl ProducerContext for Observer {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, place: usize) {
        self.events.fetch_add(1, Relaxed);
        self.report(place, result.as_ref().err().map(|(error, _)| error));
    }
}

struct Session {
    producer: BaseProducer<Observer>,
    /// The request whose messages are still in the queue. Its retry only goes on waiting for them.
    unanswered: Option<(Key, u128)>,
}

impl Session {
    fn new(cluster: &Cluster) -> io::Result<Self> {
        let producer = cluster.config.create_with_context(Observer {
            reports: Mutex::default(),
            trouble: cluster.trouble(),
            events: 0.into(),
        });
        Ok(Self { producer: producer.map_err(|error| io::Error::other(cluster.describe(&error)))?, unanswered: None })
    }

    fn enqueue(&self, topic: &str, request: Request<'_>) {
        let (observer, name) = (self.producer.context(), &*ORIGIN_HEADER.to_string_lossy());
        *lock(&observer.reports) = Reports { missing: request.records, failures: Vec::new() };
        for (place, (_, message)) in messages(request.plain).enumerate() {
            let origin = Header { key: name, value: Some(message.origin) };
            let mut record = BaseRecord::with_opaque_to(topic, place).payload(message.value);
            record.key = Some(message.key).filter(|key| !key.is_empty());
            if let Err((error, _)) =
                self.producer.send(record.headers(OwnedHeaders::new_with_capacity(1).insert(origin)))
            {
                observer.report(place, Some(&error));
            }
        }
    }

    /// Takes the reports that have come, and tells how many are still missing.
    fn collect_reports(&self) -> usize {
        let observer = self.producer.context();
        // A poll takes one event, and does not tell whether there was any.
        loop {
            let before = observer.events.load(Relaxed);
            self.producer.poll(Duration::ZERO);
            if observer.events.load(Relaxed) == before {
                return lock(&observer.reports).missing;
            }
        }
    }
}

/// What is still in the queue was never acknowledged, so nothing waits for it.
impl Drop for Session {
    fn drop(&mut self) {
        self.producer.purge(PurgeConfig::default().queue().inflight().non_blocking());
    }
}

pub(super) struct KafkaEndpoint {
    cluster: Arc<Cluster>,
    timeout: Duration,
    session: Mutex<Option<Session>>,
    is_interrupted: OnceFlag,
}

impl KafkaEndpoint {
    pub(super) fn open(cluster: Arc<Cluster>, timeout: Duration) -> io::Result<Self> {
        let session = Mutex::new(Some(Session::new(&cluster)?));
        Ok(Self { cluster, timeout, session, is_interrupted: OnceFlag::default() })
    }

    fn send(&self, request: Request<'_>) -> io::Result<Verdict> {
        let identify = || (request.key.clone(), xxh3_128(request.plain));
        let mut kept = lock(&self.session);
        kept.take_if(|session| {
            let is_busy_with_another = session.unanswered.as_ref().is_some_and(|unanswered| *unanswered != identify());
            is_busy_with_another || session.producer.client().fatal_error().is_some()
        });
        let session = match &mut *kept {
            Some(session) => session,
            None => kept.insert(Session::new(&self.cluster)?),
        };
        let topic = request.key.values().first().unwrap_or(&self.cluster.topic);
        if session.unanswered.take().is_none() {
            session.enqueue(topic, request);
        }

        let (observer, began) = (session.producer.context().clone(), Instant::now());
        while session.collect_reports() > 0 {
            let waited = began.elapsed();
            let trouble = observer.trouble.latest().filter(|_| waited >= PATIENCE_WITH_TROUBLE);
            if self.is_interrupted.is_raised() {
                return Ok(Verdict::Halt(Halt::Abandoned));
            } else if trouble.is_some() || waited >= self.timeout {
                session.unanswered = Some(identify());
                return Ok(Verdict::retry(
                    trouble.unwrap_or_else(|| "the brokers have not confirmed the records".to_owned()),
                ));
            }
            std::thread::sleep((waited / 8).clamp(FIRST_PAUSE, LONGEST_PAUSE));
        }
        observer.trouble.clear();
        Ok(judge(&lock(&observer.reports).failures, request.records))
    }
}

/// A broker refuses a whole batch for one message. So once only refused messages are left, the writer halves them.
fn judge(failures: &[(usize, Code)], records: usize) -> Verdict {
    let reason = |code: Code| Reason::from(code.to_string());
    let is_too_large = |code| matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge);
    let is_refusal = |code| is_too_large(code) || code == Code::InvalidRecord;
    match failures {
        [] => Verdict::Delivered,
        &[(_, first), ..] if failures.len() == records && failures.iter().all(|&(_, code)| is_refusal(code)) => {
            if is_too_large(first) {
                Verdict::TooLarge { reason: reason(first) }
            } else {
                Verdict::Refused { reason: reason(first) }
            }
        }
        _ => {
            let mut items = vec![Item::Delivered; records];
            for &(place, code) in failures {
                items[place] = if is_refusal(code) { Item::Unjudged } else { Item::Retry(reason(code)) };
            }
            Verdict::Itemised(items)
        }
    }
}

impl Endpoint for KafkaEndpoint {
    fn sender(&self) -> RequestSender<'_> {
        Box::new(|request| self.send(request).unwrap_or_else(|error| Verdict::retry(error.to_string())))
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        None
    }

    fn reopen(&self) {}

    fn interrupt(&self) {
        self.is_interrupted.raise();
    }
}
