//! What several targets share.
#![allow(dead_code, reason = "each target uses a part")]

use lograil_engine::{Engine, Input, Output, Pinning, Pipeline, Settings, Sink, Source, Target};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json;
use lograil_kernel::parse::Certainty;
use lograil_kernel::tape::Field;
use std::io::{self, Cursor, Read};
use std::sync::mpsc;

/// The first byte says how large the reads of the rest are.
pub(crate) fn in_pieces(data: &[u8]) -> (&[u8], usize) {
    data.split_first().map_or((data, 1), |(&len, rest)| (rest, usize::from(len) + 1))
}

struct Pieces(Cursor<Vec<u8>>, usize);

impl Read for Pieces {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(self.1 as u64).read(into)
    }
}

/// The pipeline's JSON lines for this input, if it can be run. Each must be JSON, and be accounted for.
pub(crate) fn run(mut pipeline: Pipeline, input: &[u8], piece_len: usize) -> Option<String> {
    let (sender, written) = mpsc::channel();
    let mut output = Output::new(Target::Custom(Sink::new("out", move |bytes| {
        sender.send(bytes.to_vec()).map_err(io::Error::other)
    })));
    output.meta = Some(false);
    pipeline.inputs = vec![Input::Custom(Source::new("in", Pieces(Cursor::new(input.to_vec()), piece_len)))];
    (pipeline.outputs, pipeline.follow, pipeline.time_zone) = (vec![output], false, Some("+00:00".to_owned()));
    let mut settings = Settings::default();
    (settings.threads, settings.pinning, settings.memory) = (Some(1), Pinning::Off, Some(256 << 10));
    (settings.max_record, settings.query_memory) = (400, 1 << 20);
    let report = Engine::start(&[pipeline], &settings).ok()?.wait(drop).ok()?;
    let text = String::from_utf8(written.try_iter().flatten().collect()).unwrap();
    assert_eq!(text.lines().count() as u64, report.outputs[0].delivered);
    text.lines().for_each(|line| assert!(is_json(line.as_bytes()), "{line}"));
    Some(text)
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<&serde_json::value::RawValue>(text).is_ok()
}

/// Whatever a record parser accepts makes a JSON object.
pub(crate) fn check_parser(parse: fn(&mut Buffer, Span, Certainty, &mut Vec<Field>) -> bool, record: &[u8]) {
    let record = String::from_utf8_lossy(record);
    for certainty in [Certainty::Guessed, Certainty::Declared] {
        let (mut text, mut tape, mut out) = (Buffer::from(record.as_bytes()), Vec::new(), Buffer::default());
        if parse(&mut text, Span::new(0, record.len()), certainty, &mut tape) {
            json::write::object(&mut out, &text, &tape);
            assert!(is_json(&out));
        }
    }
}
