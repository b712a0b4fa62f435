//! Records as Loki's entries, within its limits. Each run of records with the same labels is one stream message.

use super::labels::{LokiPlan, SERVICE, ValueSource};
use super::streams::{TIME_BYTES, put_metadata, put_time};
use super::{ENTRY_LINE, REQUEST_STREAM, STREAM_ENTRY, STREAM_LABELS};
use crate::base::identity::Name;
use crate::base::notice::Notice;
use crate::base::output_state::OutputState;
use crate::output::layouts::painter::TRUNCATED;
use crate::output::renderer::{Renderer, Rendering};
use crate::record::attributes::Attributes;
use crate::record::origin::{Origin, PerOrigin};
use crate::record::view::View;
use hashbrown::HashSet;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::lines::cut;
use lograil_kernel::protobuf::{self, BYTES, Nested, tag};
use std::sync::Arc;

// Loki's default limits.
const MAX_VALUE_BYTES: usize = 2048;
const MAX_METADATA_BYTES: usize = 64 << 10;
/// Left for the metadata that Loki adds.
const METADATA_RESERVE: usize = 256;

struct OfOrigin {
    /// The fixed value of each label, then of each item of metadata, and the service's name.
    fixed: Vec<String>,
    /// The names of a sender that has no stream of its own.
    metadata: Buffer,
}

pub(crate) struct Entries {
    plan: Arc<LokiPlan>,
    output: Arc<OutputState>,
    wall: i64,
    cut_records: u64,
    origin: PerOrigin<OfOrigin>,
    /// For each label, this thread's copy of the values that it may take.
    admitted: Vec<HashSet<Vec<u8>>>,
    has_field_labels: bool,
    stream: Option<Nested<4>>,
    stream_labels: Buffer,
    labels: Buffer,
    metadata: Buffer,
    /// How many bytes each item of metadata may take, so that none crowds another out.
    metadata_share: usize,
    scratch: Buffer,
}

impl Entries {
    pub(crate) fn new(plan: &Arc<LokiPlan>, output: &Arc<OutputState>) -> Self {
        let field_labels = plan.labels.iter().filter(|label| matches!(label.source, ValueSource::Field(_))).count();
        let (stream_labels, labels, metadata, scratch) = Default::default();
        Self {
            plan: plan.clone(),
            output: output.clone(),
            wall: 0,
            cut_records: 0,
            origin: PerOrigin::default(),
            admitted: vec![HashSet::new(); plan.labels.len()],
            has_field_labels: field_labels > 0,
            stream: None,
            metadata_share: (MAX_METADATA_BYTES - METADATA_RESERVE) / (field_labels + plan.metadata.len()).max(1),
            stream_labels,
            labels,
            metadata,
            scratch,
        }
    }

    fn metadata_share(&self) -> usize {
        self.metadata_share.saturating_sub(self.origin.current().metadata.len())
    }

    /// Fills `labels`. A value that would make one stream too many goes to `metadata` instead.
    fn choose_labels(&mut self, view: &View<'_>) {
        self.labels.clear();
        let (all_fixed, share, mut names_file) = (&self.origin.current().fixed, self.metadata_share(), false);
        for ((label, fixed), admitted) in self.plan.labels.iter().zip(all_fixed).zip(&mut self.admitted) {
            let Some(value) = label.own_value(view, &mut self.scratch).filter(|value| !value.is_empty()) else {
                let is_for_file = label.falls_back_on_file();
                if !(names_file && matches!(label.source, ValueSource::File(_)) && is_for_file) {
                    add_label(&mut self.labels, &label.name, fixed.as_bytes());
                }
                names_file |= is_for_file;
                continue;
            };
            let as_label = cut(value, MAX_VALUE_BYTES);
            if !admitted.contains(as_label) && admitted.len() < self.plan.max_values {
                let mut shared = label.values.lock().expect("no scanner panicked");
                if shared.len() < self.plan.max_values {
                    shared.insert(as_label.to_vec());
                    admitted.insert(as_label.to_vec());
                } else {
                    admitted.clone_from(&shared);
                }
            }
            if admitted.contains(as_label) {
                add_label(&mut self.labels, &label.name, as_label);
                continue;
            }
            add_metadata(&mut self.metadata, share, &label.name, value);
            if !label.has_overflowed.is_raised() && label.has_overflowed.raise() {
                let (output, label, limit) = (self.output.name.clone(), label.name.clone(), self.plan.max_values);
                self.output.notifier.tell(Notice::ManyLabelValues { output, label, limit });
            }
        }
        if self.labels.is_empty() {
            add_label(&mut self.labels, SERVICE, all_fixed[all_fixed.len() - 1].as_bytes());
        }
        self.labels.push(b'}');
    }
}

impl Renderer for Entries {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        let Self { plan, output, metadata_share, .. } = self;
        self.origin.change_to(origin, |attributes| {
            let values = |attributes| -> Vec<_> {
                let values =
                    plan.labels.iter().chain(&plan.metadata).map(|pair| plan.fixed_value(pair, origin, attributes));
                values.chain(plan.of_origin(SERVICE, origin, attributes)).collect()
            };
            let mut own = OfOrigin { fixed: values(attributes), metadata: Buffer::default() };
            // A sender can say anything of itself, and Loki takes only so many streams.
            if origin.is_spool() && !plan.senders.admit(own.fixed.join("\0").as_bytes(), wall, output) {
                own.fixed = values(&Attributes::default());
                for (name, value) in Name::ALL.into_iter().filter_map(|name| Some((name, attributes.name(name)?))) {
                    add_metadata(
                        &mut own.metadata,
                        *metadata_share,
                        &format!("sender_{}", name.key()),
                        value.as_bytes(),
                    );
                }
            }
            own
        });
        self.wall = wall;
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        if view.is_blank() {
            return Rendering::Skipped;
        }
        let text = view.row.text.at(view.record.text);
        self.metadata.clear();
        if self.has_field_labels || self.stream.is_none() {
            self.choose_labels(view);
            if self.stream.is_none() || self.labels[..] != self.stream_labels[..] {
                self.end(out);
                self.stream = Some(Nested::begin(out, REQUEST_STREAM));
                protobuf::bytes(out, STREAM_LABELS, &self.labels);
                std::mem::swap(&mut self.labels, &mut self.stream_labels);
            }
        }
        let (origin, share) = (self.origin.current(), self.metadata_share());
        if !origin.metadata.is_empty() {
            self.metadata.extend(&origin.metadata);
        }
        for (item, fixed) in self.plan.metadata.iter().zip(&origin.fixed[self.plan.labels.len()..]) {
            let value = item.own_value(view, &mut self.scratch).unwrap_or(fixed.as_bytes());
            add_metadata(&mut self.metadata, share, &item.name, value);
        }
        let is_cut = view.record.truncated || text.len() > self.plan.max_line;
        let (line, mark) =
            if is_cut { (cut(text, self.plan.max_line - TRUNCATED.len()), TRUNCATED) } else { (text, &[][..]) };
        self.cut_records += u64::from(is_cut && !view.record.truncated);
        let entry = Nested::<2>::begin(out, STREAM_ENTRY);
        put_time(out.spare(TIME_BYTES), view.row.time.unwrap_or(self.wall));
        out.advance(TIME_BYTES);
        out.push(tag(ENTRY_LINE, BYTES));
        protobuf::varint(out, (line.len() + mark.len()) as u64);
        [line, mark, &self.metadata].into_iter().filter(|part| !part.is_empty()).for_each(|part| out.extend(part));
        entry.end(out);
        Rendering::Written
    }

    fn take_cut_records(&mut self) -> u64 {
        std::mem::take(&mut self.cut_records)
    }

    fn end(&mut self, out: &mut Buffer) {
        if let Some(stream) = self.stream.take() {
            stream.end(out);
        }
    }
}

/// Continues `{a="b", c="d"`. Loki treats an empty value as none.
fn add_label(labels: &mut Buffer, name: &str, value: &[u8]) {
    if value.is_empty() {
        return;
    }
    labels.extend(if labels.is_empty() { b"{" } else { b", " });
    labels.extend(name.as_bytes());
    labels.extend(b"=\"");
    let mut rest = cut(value, MAX_VALUE_BYTES);
    while let [byte, after @ ..] = rest {
        match (byte, after) {
            // Loki can't parse U+FFFD in a label.
            (0xEF, [0xBF, 0xBD, ..]) => {
                labels.push(b'?');
                rest = &rest[2..];
            }
            (b'"' | b'\\', _) => labels.extend(&[b'\\', *byte]),
            (b'\n', _) => labels.extend(b"\\n"),
            _ => labels.push(*byte),
        }
        rest = &rest[1..];
    }
    labels.push(b'"');
}

fn add_metadata(metadata: &mut Buffer, share: usize, name: &str, value: &[u8]) {
    let value = cut(value, share.saturating_sub(name.len()));
    if !value.is_empty() {
        put_metadata(metadata, name, value);
    }
}
