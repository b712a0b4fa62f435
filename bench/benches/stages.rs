//! The stages of the fast path, each on one chunk.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use lograil_bench::workload::Workload;
use lograil_engine::internals::{ColumnStrings, build_columns, encoder};
use lograil_engine::{Output, Target};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::{Backend, Index};
use lograil_kernel::json::Scanner;
use lograil_kernel::otlp;
use lograil_kernel::shape::Shapes;
use lograil_kernel::tape::{Field, Row};
use std::hint::black_box;

struct Chunk {
    text: Buffer,
    len: usize,
    lines: Vec<Span>,
    scanner: Scanner,
    shapes: Shapes,
    tape: Vec<Field>,
}

impl Chunk {
    fn new(workload: Workload) -> Self {
        let (mut bytes, mut text) = (Vec::new(), Buffer::default());
        workload.write(&mut bytes, 2000, 1).unwrap();
        let lines = bytes
            .split_inclusive(|&byte| byte == b'\n')
            .map(|line| text.append(line).part(0..line.len() - 1))
            .collect();
        Self {
            text,
            len: bytes.len(),
            lines,
            scanner: Scanner::new(Backend::fastest()),
            shapes: Shapes::default(),
            tape: Vec::new(),
        }
    }

    fn scan(&mut self, mut visit: impl FnMut(&Buffer, &[Field])) {
        self.text.truncate(self.len);
        self.scanner.forget_text();
        for &line in &self.lines {
            assert!(self.scanner.scan(&mut self.text, line, &mut self.tape));
            black_box(self.shapes.resolve(&self.text, &mut self.tape, self.scanner.layout()));
            visit(&self.text, &self.tape);
        }
    }
}

fn encode_otlp(out: &mut Buffer, text: &Buffer, fields: &[Field]) {
    otlp::record(out, &Row { text, fields, time: Some(1), level: None, stream: None }, 1);
}

fn stages(criterion: &mut Criterion) {
    for workload in [Workload::App, Workload::Wide] {
        let (mut chunk, mut out, mut tapes) = (Chunk::new(workload), Buffer::default(), Vec::new());
        let mut group = criterion.benchmark_group(workload.name());
        group.throughput(Throughput::Bytes(chunk.len as u64));
        for backend in Backend::available() {
            let mut index = Index::new(backend);
            group.bench_function(format!("classify/{}", backend.name()), |bench| {
                bench.iter(|| index.classify(&chunk.text, 0..chunk.len))
            });
        }
        group.bench_function("scan", |bench| bench.iter(|| chunk.scan(|_, _| {})));

        chunk.scan(|_, fields| tapes.push(fields.to_vec()));
        let shared = arrow_buffer::Buffer::from(&chunk.text[..]);
        let keys = ["message", "status", "duration_ms"];
        for (name, strings) in [("build/shared", ColumnStrings::Shared), ("build/detached", ColumnStrings::Copied)] {
            group.bench_function(name, |bench| {
                bench.iter(|| build_columns(&keys, &mut chunk.text, &shared, &tapes, strings))
            });
        }
        let url = || "http://127.0.0.1/logs".to_owned();
        for (name, target) in [
            ("otlp", Target::Otlp(url())),
            ("loki", Target::Loki(url())),
            ("elasticsearch", Target::Elasticsearch(url())),
            ("json", Target::Http(url())),
        ] {
            let mut encode = encoder(Output::new(target), &chunk.text[..chunk.len]).unwrap();
            group.bench_function(format!("encode/{name}"), |bench| bench.iter(|| encode().unwrap()));
        }

        // Encoding each record as it is scanned, against handing a chunk's tape on to a later stage.
        group.bench_function("handover/each-record", |bench| {
            bench.iter(|| {
                out.clear();
                chunk.scan(|text, fields| encode_otlp(&mut out, text, fields));
            });
        });
        let (mut whole_tape, mut ranges) = (Vec::new(), Vec::new());
        group.bench_function("handover/whole-chunk", |bench| {
            bench.iter(|| {
                out.clear();
                whole_tape.clear();
                chunk.scan(|_, fields| {
                    ranges.push(whole_tape.len()..whole_tape.len() + fields.len());
                    whole_tape.extend_from_slice(fields);
                });
                ranges.drain(..).for_each(|range| encode_otlp(&mut out, &chunk.text, &whole_tape[range]));
            });
        });
    }
}

criterion_group!(benches, stages);
criterion_main!(benches);
