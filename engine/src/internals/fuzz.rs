//! What the fuzz targets assert of parsers that the API reaches only through sockets and state directories.

use crate::config::{Format, InputOptions};
use crate::input::decoder::{AfterReply, Decoded, Decoder, Rules};
use crate::input::lines::{Frames, split_datagram};
use crate::input::otlp::OtlpDecoder;
use crate::record::chunk::Record;
use crate::record::dialect::Dialect;
use crate::record::framing::spool_line::{self, Extent, SpoolLines};
use crate::record::parser::{Depth, Parser, ParserPlan};
use crate::state::checkpoint::encoding::{
    DeltaChecksum, JsonPieces, LazySnapshot, SnapshotChecksum, apply_deltas, decode_snapshot,
};
use crate::state::checkpoint::snapshot::Snapshot;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::json::Scanner;
use lograil_kernel::lines::Splitter;

/// The records of a TCP stream don't depend on where its reads end.
pub fn frames(stream: &[u8], piece_len: usize) -> Vec<Vec<u8>> {
    let records = |piece_len| {
        let (mut frames, mut found) = (Frames::new(None, 200), Vec::new());
        let mut take = |record: &[u8], extent| found.push((record.to_vec(), extent));
        stream.chunks(piece_len).for_each(|piece| frames.feed(piece, &mut take));
        frames.finish(Extent::Whole, &mut take);
        found
    };
    split_datagram(stream, |record| assert!(record.len() <= stream.len()));
    assert_eq!(records(piece_len), records(usize::MAX));
    records(usize::MAX).into_iter().map(|(record, _)| record).collect()
}

/// The same holds for a connection's requests, and each that is taken gives whole lines of JSON.
pub fn requests(stream: &[u8], piece_len: usize) {
    let rules = Rules { token: None, max_request: 64 << 10 };
    let outcome = |piece_len| {
        let (mut decoder, mut lines, mut replies) =
            (OtlpDecoder::new(Backend::fastest()), SpoolLines::default(), Vec::new());
        'connection: for mut piece in stream.chunks(piece_len) {
            loop {
                let answer = match decoder.handle_bytes(std::mem::take(&mut piece), &rules, &mut lines) {
                    Ok(Decoded::NeedsBytes) => break,
                    Ok(Decoded::Interim(_)) => continue,
                    Ok(Decoded::Submission(submission)) => lines.all_or_none(|lines| submission.decode(lines, 1)),
                    Err(refusal) => Err(refusal),
                };
                // The words for malformed bytes depend on how many of them the library has seen.
                let (_, after) = decoder.reply(answer.as_ref().map(drop), AfterReply::KeepOpen);
                replies.push(answer.ok());
                if after == AfterReply::Close {
                    break 'connection;
                }
            }
        }
        (lines.bytes().to_vec(), replies)
    };
    let whole = outcome(usize::MAX);
    assert!(whole == outcome(piece_len));
    for record in unspooled(&whole.0) {
        let mut text = Buffer::from(String::from_utf8_lossy(&record.expect("a line is whole")).as_bytes());
        let all = Span::new(0, text.len());
        assert!(Scanner::new(Backend::fastest()).scan(&mut text, all, &mut Vec::new()));
    }
}

fn unspooled(segment: &[u8]) -> Vec<Option<Vec<u8>>> {
    let mut text = Buffer::from(segment);
    let lines: Vec<Span> = Splitter::default().split(&text, Span::new(0, segment.len())).collect();
    lines.into_iter().map(|span| spool_line::read(&mut text, span).map(|found| text.at(found.text).to_vec())).collect()
}

/// Damage in a spool spoils no record around it. A checkpoint that is read is written back as it was.
pub fn state(bytes: &[u8]) {
    let mut line = SpoolLines::default();
    line.push(bytes, Extent::Whole);
    let segment = [line.bytes(), bytes, b"\n", line.bytes()].concat();
    spool_line::last_cursor(&segment);
    let records = unspooled(&segment);
    assert!([records.first(), records.last()].iter().all(|record| *record == Some(&Some(bytes.to_vec()))));

    let as_body = serde_json::from_slice::<Snapshot>(bytes).ok();
    for snapshot in decode_snapshot(bytes).ok().into_iter().chain(as_body) {
        let sources = Box::new(snapshot.sources.clone().into_iter());
        let lazy = LazySnapshot { head: Snapshot { sources: Vec::new(), ..snapshot.clone() }, sources };
        let (json, mut checksum) = (JsonPieces::new(lazy, 1).flatten().collect::<Vec<u8>>(), SnapshotChecksum::new());
        checksum.add(&json);
        assert_eq!(decode_snapshot(&[checksum.header().as_bytes(), &json].concat()), Ok(snapshot));
    }
    // The bytes come as a delta with the right checksum, and then as they are.
    let mut checksum = DeltaChecksum(0);
    checksum.add(bytes);
    let _ = apply_deltas(&mut Snapshot::default(), &[bytes, checksum.line_end().as_bytes(), bytes].concat()[..]);
}

/// A parser for each value of `--format`.
pub struct Parsers(Vec<Parser>);

impl Default for Parsers {
    fn default() -> Self {
        let parser = |&(_, format): &(&str, Format)| {
            let options =
                InputOptions { format: Some(format), time_zone: Some("+00:00".to_owned()), ..InputOptions::default() };
            ParserPlan::new(vec![Dialect::new(&options).expect("the options are valid")], Backend::fastest(), None)
                .parser()
        };
        Self(Format::NAMES.iter().map(parser).collect())
    }
}

impl Parsers {
    /// Finds the fields, the time and the level of `record` with each parser, and gives `take` the fields as JSON.
    pub fn each_json(&mut self, record: &[u8], mut take: impl FnMut(&[u8])) {
        let record = String::from_utf8_lossy(record);
        for parser in &mut self.0 {
            let (mut text, mut json) = (Buffer::from(record.as_bytes()), Buffer::default());
            parser.forget_text();
            parser.parse(&mut text, &Record { text: Span::new(0, record.len()), ..Record::default() }, Depth::Meaning);
            lograil_kernel::json::write::object(&mut json, &text, &parser.tape);
            take(&json);
        }
    }
}
