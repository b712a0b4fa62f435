//! What several targets share.
#![allow(dead_code, reason = "each target uses a part")]

use lograil_engine::internals::fuzz::Parsers;
use lograil_engine::{Engine, Input, Output, Pinning, Pipeline, Settings, Sink, Source, Target};
use std::cell::RefCell;
use std::io::{self, Cursor, Read};
use std::sync::mpsc;

pub(crate) const MAX_RECORD: usize = 400;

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
    (settings.max_record, settings.query_memory) = (MAX_RECORD, 1 << 20);
    let report = Engine::start(&[pipeline], &settings).ok()?.wait(drop).ok()?;
    let text = String::from_utf8(written.try_iter().flatten().collect()).unwrap();
    assert_eq!(text.lines().count() as u64, report.outputs[0].delivered);
    text.lines().for_each(|line| assert!(is_json(line.as_bytes()), "{line}"));
    Some(text)
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<&serde_json::value::RawValue>(text).is_ok()
}

/// Whatever any format makes of a record is a JSON object.
pub(crate) fn check_record(record: &[u8]) {
    thread_local!(static PARSERS: RefCell<Parsers> = RefCell::default());
    PARSERS.with_borrow_mut(|parsers| {
        parsers.each_json(record, |json| assert!(is_json(json) && str::from_utf8(json).is_ok()))
    });
}
