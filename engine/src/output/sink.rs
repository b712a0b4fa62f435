//! An embedder's function.

use super::assembler::Assembler;
use super::kind::{Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, OutputRole, Request, RequestSender};
use super::layouts::LayoutPlan;
use super::payload::Key;
use super::renderer::{Renderer, Rendering};
use super::splitter::{FoundRecord, Splitter};
use super::verdict::{Item, Reason, Verdict};
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::base::fs::OwnFile;
use crate::base::identity::Name;
use crate::base::output_state::OutputState;
use crate::base::sync::lock;
use crate::config::{Output, OutputSetting, Sink, SinkBatch, SinkFunction, SinkOrigin, TakeBatch};
use crate::record::attributes::Attributes;
use crate::record::origin::{Origin, PerOrigin};
use crate::record::parser::Parser;
use crate::record::view::View;
use crate::state::rejected::KeptRequest;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::protobuf::{self, Nested};
use std::io;
use std::sync::Arc;

/// A kept record is a JSON string that holds what the sink was given.
const KEPT_FORM: &str = "sink";

/// In the body of a batch, each record is a protobuf field with this number. That gives each its length.
const RECORD: u8 = 1;

pub(super) fn builder<'a>(sink: &'a Sink, output: &'a Output) -> Builder<'a> {
    Builder::new(LayoutPlan::settings(output, OutputRole::Ships), |pipeline| {
        let mut layout = LayoutPlan::new(output, pipeline, OutputRole::Ships)?;
        if let SinkFunction::Batches(_) = sink.function {
            layout = layout.without_gaps();
            let needs = layout.needs(Batching::Immediate);
            if !layout.has_standalone_records() {
                return Err(Error::invalid(OutputSetting::Layout.field(), "a record must stand alone in a batch"));
            }
            if needs.codec != Codec::Plain {
                return Err(Error::invalid(OutputSetting::Compression.field(), "a batch is not compressed"));
            }
        }
        Ok(SinkKind { sink: sink.clone(), layout })
    })
}

struct SinkKind {
    sink: Sink,
    layout: LayoutPlan,
}

impl SinkKind {
    fn takes_batches(&self) -> bool {
        matches!(self.sink.function, SinkFunction::Batches(_))
    }
}

impl OutputKind for SinkKind {
    fn name(&self) -> String {
        self.sink.name.clone()
    }

    fn needs(&self) -> Needs {
        let needs = self.layout.needs(Batching::Immediate);
        // A batch has more than the bytes of its layout, so no other output can render it.
        if self.takes_batches() { Needs { senders: true, encoding: None, ..needs } } else { needs }
    }

    fn renderer(&self, _: &Arc<OutputState>) -> Box<dyn Renderer> {
        let layout = self.layout.renderer();
        if !self.takes_batches() {
            return layout;
        }
        Box::new(BatchRenderer { layout, origin: PerOrigin::default(), key: Key::default(), next_key: None })
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        self.layout.assembler()
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok(Box::new(self.sink.clone()))
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        self.takes_batches().then_some(&BatchSplitter)
    }
}

impl Endpoint for Sink {
    fn sender(&self) -> RequestSender<'_> {
        match &self.function {
            SinkFunction::Bytes(take) => Box::new(|request| lock(take)(request.wire).into()),
            SinkFunction::Batches(take) => Box::new(|request| send_batch(&mut *lock(take), request)),
        }
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        None
    }

    fn reopen(&self) {}

    fn interrupt(&self) {}
}

fn send_batch(take: &mut TakeBatch, request: Request<'_>) -> Verdict {
    let records: Vec<&[u8]> = protobuf::repeated(request.plain, RECORD).collect();
    let mut batch = SinkBatch::new(origin_of(request.key), &records);
    if let Err(error) = take(&mut batch) {
        return Verdict::retry(error.to_string());
    }
    let rejected = batch.into_rejected();
    if rejected.is_empty() {
        return Verdict::Delivered;
    }
    // The embedder's words may quote the record.
    let reason =
        |words: &String| Reason { summary: "the sink has refused it".to_owned(), server_message: words.clone() };
    let item = |index| rejected.get(&index).map(reason).map_or(Item::Delivered, Item::Rejected);
    Verdict::Itemised((0..records.len()).map(item).collect())
}

/// The source, the sender and the three Kubernetes names. Each is empty if it is not known.
fn key_of(origin: &Origin, attributes: &Attributes) -> Key {
    let source = if origin.is_source() { origin.source_name().into_owned() } else { String::new() };
    let sender = origin.sender().map_or(String::new(), |sender| sender.to_string());
    let names =
        [Name::Namespace, Name::Pod, Name::Container].map(|name| attributes.name(name).unwrap_or_default().to_owned());
    Key::new([source, sender].into_iter().chain(names).collect())
}

/// Undoes [`key_of`].
fn origin_of(key: &Key) -> SinkOrigin<'_> {
    let [source, sender, namespace, pod, container] =
        std::array::from_fn(|index| key.values().get(index).map(String::as_str).filter(|value| !value.is_empty()));
    SinkOrigin { source, sender: sender.and_then(|sender| sender.parse().ok()), namespace, pod, container }
}

/// Gives each record of a layout its length, and the key of its origin.
struct BatchRenderer {
    layout: Box<dyn Renderer>,
    origin: PerOrigin<Key>,
    key: Key,
    /// The key of the current origin, until its first record has made the change.
    next_key: Option<Key>,
}

impl Renderer for BatchRenderer {
    fn begin(&mut self, out: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        let key = self.origin.change_to(origin, |attributes| key_of(origin, attributes));
        self.next_key = (*key != self.key).then(|| key.clone());
        self.layout.begin(out, origin, wall);
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        if let Some(key) = self.next_key.take() {
            self.key = key;
            return Rendering::NewKey;
        }
        let start = out.len();
        let record = Nested::<4>::begin(out, RECORD);
        let rendering = self.layout.record(out, view);
        if rendering == Rendering::Written {
            // Each of these layouts ends a record with a newline.
            out.truncate(out.len() - 1);
            record.end(out);
        } else {
            out.truncate(start);
        }
        rendering
    }

    fn end(&mut self, out: &mut Buffer) {
        self.layout.end(out);
    }

    fn key(&self) -> Key {
        self.key.clone()
    }
}

struct BatchSplitter;

impl Splitter for BatchSplitter {
    fn find(&self, body: &[u8], count: usize) -> Vec<FoundRecord> {
        protobuf::repeated(body, RECORD).take(count).map(|record| FoundRecord::new(body, record, &[])).collect()
    }

    fn join(&self, body: &[u8], records: &[(FoundRecord, Option<&Reason>)]) -> Buffer {
        let mut joined = Buffer::default();
        records.iter().for_each(|(record, _)| protobuf::bytes(&mut joined, RECORD, record.own(body)));
        joined
    }

    fn keep(&self, body: &[u8], record: FoundRecord) -> io::Result<KeptRequest> {
        Ok(KeptRequest::new(KEPT_FORM, serde_json::to_string(&String::from_utf8_lossy(record.own(body)))?))
    }

    fn restore(&self, kept: &KeptRequest, _: &mut Parser, body: &mut Buffer) -> bool {
        let text = serde_json::from_str::<String>(&kept.record).ok().filter(|_| kept.may_be(KEPT_FORM));
        text.map(|text| protobuf::bytes(body, RECORD, text.as_bytes())).is_some()
    }

    fn divide_restored(&self, _: &[u8]) -> Vec<Vec<usize>> {
        Vec::new()
    }
}
