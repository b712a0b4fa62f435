//! What the fuzz targets assert of parsers that the API reaches only through sockets and state directories.

use crate::config::{Format, InputOptions, Mask};
use crate::input::decoder::{AfterReply, Decoded, Decoder, Rules};
use crate::input::fluent::FluentDecoder;
use crate::input::http::LogPosts;
use crate::input::journal;
use crate::input::lines::{Frames, split_datagram};
use crate::input::otlp::OtlpPosts;
use crate::input::otlp_grpc::GrpcDecoder;
use crate::input::posts::PostDecoder;
use crate::record::chunk::{Chunk, Record};
use crate::record::dialect::Dialect;
use crate::record::framing::spool_line::{self, Extent, SpoolLines};
use crate::record::origin::Origin;
use crate::record::otlp::to_lines::{self, MAX_NESTING, Malformed};
use crate::record::parser::{Depth, Parser, ParserPlan};
use crate::record::redaction::RedactionPlan;
use crate::state::checkpoint::encoding::{
    DeltaChecksum, JsonPieces, LazySnapshot, SnapshotChecksum, apply_deltas, decode_snapshot,
};
use crate::state::checkpoint::snapshot::Snapshot;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::json::Scanner;
use lograil_kernel::lines::Splitter;
use std::sync::LazyLock;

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

/// A kind of listener that answers its senders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requests {
    /// `otlp://`
    Otlp,
    /// `otlp-grpc://`
    OtlpGrpc,
    /// `http://`
    Http,
    /// `fluent://`
    Fluent,
}

/// The same holds for a connection's requests. Each that is taken gives whole lines, which are JSON unless they came as text.
pub fn requests(kind: Requests, stream: &[u8], piece_len: usize) {
    let rules = Rules { token: None, max_request: 64 << 10, bodies: Default::default() };
    let outcome = |piece_len| {
        let mut decoder: Box<dyn Decoder> = match kind {
            Requests::Otlp => Box::new(PostDecoder::new(OtlpPosts::new(Backend::fastest()))),
            Requests::OtlpGrpc => Box::new(GrpcDecoder::default()),
            Requests::Http => Box::new(PostDecoder::new(LogPosts::default())),
            Requests::Fluent => Box::new(FluentDecoder::default()),
        };
        let (mut lines, mut replies) = (SpoolLines::default(), Vec::new());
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
    let in_pieces = outcome(piece_len);
    match kind {
        Requests::Otlp | Requests::Http => assert!(whole == in_pieces),
        // Messages that come together are answered together.
        Requests::Fluent => assert!(whole.0 == in_pieces.0 || stream.len() > rules.max_request),
        // A call that is cancelled or broken in the same read as its end is never submitted.
        Requests::OtlpGrpc => {}
    }
    for record in unspooled(&in_pieces.0).into_iter().filter(|record| kind != Requests::Http || record.is_none()) {
        let mut text = Buffer::from(String::from_utf8_lossy(&record.expect("a line is whole")).as_bytes());
        let all = Span::new(0, text.len());
        assert!(Scanner::new(Backend::fastest()).scan(&mut text, all, &mut Vec::new()));
    }
}

/// Whatever a journal's file holds, each of its entries that can be read gives an object of JSON.
pub fn journal(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().expect("there is room for a file");
    std::fs::write(file.path(), bytes).expect("there is room for a file");
    journal::read_file(file.path(), |record| {
        assert!(serde_json::from_slice::<serde_json::Value>(record).is_ok_and(|json| json.is_object()))
    });
}

/// No text makes redaction fail, and a secret that follows it as a pair of its own is gone.
pub fn redaction(line: &[u8]) {
    static RULES: LazyLock<([RedactionPlan; 2], ParserPlan)> = LazyLock::new(|| {
        let keys = ["password", "user", "a.key"].map(String::from);
        let plan = |keys, masks| {
            RedactionPlan::new(keys, masks, Backend::fastest()).ok().flatten().expect("the rules are valid")
        };
        let plans = [plan(&keys[..], &[Mask::Email, Mask::Card, Mask::Ip, Mask::Token][..]), plan(&keys[..2], &[])];
        let dialect = Dialect::new(&InputOptions::default()).expect("the options are valid");
        (plans, ParserPlan::new(vec![dialect], Backend::fastest(), None))
    });
    const SECRET: &str = "k7Qz9w";
    let has_secret = |text: &[u8]| memchr::memmem::find(text, SECRET.as_bytes()).is_some();
    for plan in &RULES.0 {
        let mut chunk = Chunk::new(Backend::fastest());
        for text in [line.to_vec(), [line, b"\n;\n password=", SECRET.as_bytes()].concat()] {
            chunk.records.push(Record { text: chunk.text.append(&text), ..Record::default() });
        }
        chunk.listed = true;
        plan.redactor(&RULES.1).apply(&mut chunk, &Origin::nowhere());
        assert!(has_secret(line) || !has_secret(chunk.text.at(chunk.records[1].text)));
    }
}

fn unspooled(segment: &[u8]) -> Vec<Option<Vec<u8>>> {
    let mut text = Buffer::from(segment);
    let lines: Vec<Span> = Splitter::default().split(&text, Span::new(0, segment.len())).collect();
    let mut records = Vec::new();
    for line in lines {
        match spool_line::read(&mut text, line) {
            Some(found) if found.is_protobuf() => {
                let ((request, count), before) = (found.take_request(&mut text), records.len());
                let converted = to_lines::as_json::<Malformed>(text.at(request), 1, MAX_NESTING, |json, _, _| {
                    records.push(Some(json.to_vec()));
                    Ok(())
                });
                assert!(converted.is_ok() && records.len() == before + count);
            }
            found => records.push(found.map(|found| text.at(found.text).to_vec())),
        }
    }
    records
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
