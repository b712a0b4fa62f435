//! An OTLP receiver that decodes with the official message definitions.

use super::wait_until;
use lograil_bench::http::{Reply, Request, Server};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use prost::Message;
use serde_json::{Map, Value, json};
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub(crate) struct Received {
    pub(crate) record: LogRecord,
    pub(crate) resource: Value,
}

impl Received {
    pub(crate) fn body(&self) -> Value {
        to_json(self.record.body.as_ref())
    }

    pub(crate) fn attributes(&self) -> Value {
        object(&self.record.attributes)
    }
}

fn object(pairs: &[KeyValue]) -> Value {
    let object: Map<_, _> = pairs.iter().map(|pair| (pair.key.clone(), to_json(pair.value.as_ref()))).collect();
    assert_eq!(object.len(), pairs.len(), "a key is repeated");
    object.into()
}

fn to_json(value: Option<&AnyValue>) -> Value {
    match value.and_then(|value| value.value.as_ref()) {
        None => Value::Null,
        Some(any_value::Value::StringValue(text)) => json!(text),
        Some(any_value::Value::BoolValue(flag)) => json!(flag),
        Some(any_value::Value::IntValue(integer)) => json!(integer),
        Some(any_value::Value::DoubleValue(double)) => json!(double),
        Some(any_value::Value::ArrayValue(array)) => {
            array.values.iter().map(|element| to_json(Some(element))).collect()
        }
        Some(any_value::Value::KvlistValue(list)) => object(&list.values),
        Some(any_value::Value::BytesValue(bytes)) => json!(bytes),
        Some(other) => panic!("lograil sends no {other:?}"),
    }
}

pub(crate) struct Receiver {
    server: Server,
    received: Arc<Mutex<Vec<Received>>>,
    requests: Arc<AtomicUsize>,
    status: Arc<AtomicU16>,
}

#[derive(PartialEq)]
enum Transport {
    Http,
    Grpc,
}

impl Receiver {
    pub(crate) fn new() -> Self {
        Self::judging(|_, _| 200.into())
    }

    /// Keeps the records of each request that `judge` answers with 200.
    pub(crate) fn judging(judge: impl Fn(&Request<'_>, &[Received]) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Transport::Http, judge)
    }

    /// Answers 400 to each request that has a record which `is_bad`.
    pub(crate) fn refusing(is_bad: impl Fn(&Received) -> bool + Send + Sync + 'static) -> Self {
        Self::judging(move |_, records| if records.iter().any(&is_bad) { 400 } else { 200 }.into())
    }

    /// Keeps the records of each call that `judge` answers with 200 and no trailers.
    pub(crate) fn judging_grpc(judge: impl Fn(&Request<'_>, &[Received]) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Transport::Grpc, judge)
    }

    fn start(transport: Transport, judge: impl Fn(&Request<'_>, &[Received]) -> Reply + Send + Sync + 'static) -> Self {
        let is_grpc = transport == Transport::Grpc;
        let (received, requests, status) =
            (Arc::<Mutex<Vec<Received>>>::default(), Arc::<AtomicUsize>::default(), Arc::new(AtomicU16::new(200)));
        let shared = (received.clone(), requests.clone(), status.clone());
        let handler = move |request: &Request<'_>| -> Reply {
            let (received, requests, status) = &shared;
            let status = status.load(Relaxed);
            requests.fetch_add(1, Relaxed);
            if status != 200 {
                return status.into();
            }
            let mut records = Vec::new();
            for group in ExportLogsServiceRequest::decode(request.body).unwrap().resource_logs {
                let resource = object(&group.resource.unwrap().attributes);
                let in_group = group.scope_logs.into_iter().flat_map(|scope| scope.log_records);
                records.extend(in_group.map(|record| Received { record, resource: resource.clone() }));
            }
            let reply = judge(request, &records);
            received
                .lock()
                .unwrap()
                .extend(records.into_iter().filter(|_| reply.status == 200 && (!is_grpc || reply.headers.is_empty())));
            reply
        };
        let server = if is_grpc { Server::start_grpc(0, handler) } else { Server::start(0, handler) };
        Self { server: server.unwrap(), received, requests, status }
    }

    /// Answers every request with this status from now on.
    pub(crate) fn answer(&self, status: u16) -> &Self {
        self.status.store(status, Relaxed);
        self
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    pub(crate) fn flag(&self) -> String {
        format!("--to otlp={}", self.url())
    }

    pub(crate) fn requests(&self) -> usize {
        self.requests.load(Relaxed)
    }

    pub(crate) fn records(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// The numbers of the whole `line N` records, sorted.
    pub(crate) fn numbers(&self) -> Vec<usize> {
        let number =
            |received: &Received| received.body().as_str().unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        let is_whole = |received: &&Received| received.record.attributes.iter().all(|pair| pair.key != "_truncated");
        let mut numbers: Vec<usize> = self.received.lock().unwrap().iter().filter(is_whole).map(number).collect();
        numbers.sort_unstable();
        numbers
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, records: usize) {
        let count = || self.received.lock().unwrap().len();
        wait_until(|| count() >= records, || format!("{} of {records} records came", count()));
    }

    /// Waits until it has each of these lines, and checks that it has each once.
    #[track_caller]
    pub(crate) fn gets(&self, numbers: std::ops::Range<usize>) {
        self.wait_for(numbers.len());
        assert!(
            self.numbers().into_iter().eq(numbers.clone()),
            "{} records came for {numbers:?}",
            self.numbers().len()
        );
    }

    #[track_caller]
    pub(crate) fn wait_for_requests(&self, more: usize) {
        let target = self.requests.load(Relaxed) + more;
        wait_until(|| self.requests.load(Relaxed) >= target, || "too few requests came".to_owned());
    }
}
