//! The header of the format seam, tried with a format that is made for the purpose.

use super::framer::{Framer, FramingPlan, Occasion};
use crate::config::Format;
use crate::record::chunk::Chunk;
use crate::record::formats::Formats;
use crate::record::formats::entry::{Candidate, FormatEntry, Header, Values};
use crate::record::origin::Origin;
use crate::record::parser::{Depth, ParserPlan};
use crate::record::times::Times;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::classify::Backend;
use lograil_kernel::json;
use lograil_kernel::ledger::{GenerationId, Position};
use lograil_kernel::shape::Keys;
use lograil_kernel::tape::{Field, Kind};
use std::path::Path;

/// Words, under a line that starts with `#` and names them.
static WORDS: FormatEntry = FormatEntry {
    format: Format::Raw,
    parse,
    header: Some(|lines, _| {
        let first = str::from_utf8(lines).ok()?.lines().next()?;
        let columns = first.strip_prefix('#')?.split(' ').map(str::to_owned).collect();
        Some(Header { len: first.len() + 1, columns })
    }),
    keys: Keys::USUAL,
    other_level: |_, _| None,
    may_hide_time: |_, _| true,
    values: Values::Verbatim,
    has_free_text: false,
};

fn parse(Candidate { text, record, tape, columns, .. }: Candidate<'_>) -> bool {
    tape.clear();
    let lengths: Vec<usize> = text.at(record).split(|&byte| byte == b' ').map(<[u8]>::len).collect();
    let mut start = 0;
    for (column, len) in columns.iter().zip(lengths) {
        tape.push(Field::new(text.append(column.as_bytes()), record.part(start..start + len), Kind::Text));
        start += len + 1;
    }
    !tape.is_empty()
}

#[test]
fn a_header_names_the_columns_and_is_no_record_however_the_chunks_fall() {
    let formats = Formats::declared(&WORDS);
    let times = Times::new(Some("+00:00"), None).unwrap();
    let mut parser =
        ParserPlan { formats: formats.clone(), backend: Backend::fastest(), extractor: None, times }.parser();
    let framing = FramingPlan {
        formats,
        continuation: None,
        max_record: 1000,
        list_records: true,
        needs_time: false,
        needs_ids: false,
        needs_senders: false,
    };
    let log = "\u{FEFF}#user path\nann /a\nbob /b\n".as_bytes();
    for chunk_len in 1..=log.len() {
        let origin = Origin::of_path(Path::new("a.log"), "a.log".into(), 0);
        let (mut framer, mut chunk, mut out) = (Framer::default(), Chunk::default(), Buffer::default());
        for (bytes, offset) in log.chunks(chunk_len).zip((0..).step_by(chunk_len)) {
            chunk.start(bytes.len(), offset).copy_from_slice(bytes);
            chunk.text.advance(bytes.len());
            let start = Position { generation: GenerationId(1), offset };
            framer.frame(&framing, &mut parser, &mut chunk, Occasion { origin: &origin, start, flush: None, now: 0 });
            for record in &chunk.records {
                parser.parse(&mut chunk.text, record, Depth::Meaning);
                json::write::object(&mut out, &chunk.text, &parser.tape);
            }
        }
        assert_eq!(str::from_utf8(&out).unwrap(), r#"{"user":"ann","path":"/a"}{"user":"bob","path":"/b"}"#);
    }
}
