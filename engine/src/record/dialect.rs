//! How the text of an input is read: its encoding, where its records end, their format, their keys and their times.

use super::formats::Formats;
use super::times::Times;
use crate::base::compression::coding::ByteOrder;
use crate::base::error::Error;
use crate::base::regex::{self, Case};
use crate::config::{Format, InputOptions, Multiline};
use encoding_rs::Encoding;
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::keys::{KeyTable, Meaning};
use regex_automata::meta::Regex;
use std::sync::Arc;

/// A dialect's place among those of its pipeline. The pipeline's own is the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct DialectId(pub(crate) u32);

/// What an input needs to know of its dialect.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Reading {
    pub(crate) dialect: DialectId,
    /// That of text with no byte order mark, if it is UTF-16.
    pub(crate) byte_order: Option<ByteOrder>,
}

#[derive(Clone)]
pub(crate) struct Dialect {
    pub(crate) formats: Formats,
    pub(crate) continuation: Option<Continuation>,
    /// There is none unless the user has named one.
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) keys: Arc<KeyTable>,
    pub(crate) times: Times,
}

#[derive(Clone)]
pub(crate) enum Continuation {
    StackTraces,
    FirstLine(Arc<Regex>),
}

impl Dialect {
    pub(crate) fn new(options: &InputOptions) -> Result<Self, Error> {
        let named = [
            ("time_field", Meaning::Time, &options.time_field),
            ("level_field", Meaning::LevelName, &options.level_field),
            ("message_field", Meaning::AnyMessage, &options.message_field),
        ];
        if let Some((setting, ..)) = named.iter().find(|(.., path)| path.as_deref() == Some("")) {
            return Err(Error::invalid(setting, "the key is empty"));
        }
        Ok(Self {
            formats: Formats::of(options.format.unwrap_or(Format::Auto)),
            continuation: (options.multiline.as_ref().map(continuation).transpose())
                .map_err(|reason| Error::invalid("multiline", reason))?,
            encoding: options.encoding.as_deref().map(encoding).transpose()?,
            keys: Arc::new(KeyTable::new(
                named.into_iter().filter_map(|(_, meaning, path)| Some((meaning, path.clone()?))),
            )),
            times: Times::new(options.time_zone.as_deref(), options.time_format.as_deref())?,
        })
    }

    /// UTF-16 is decoded as it is read, since its newlines are not single bytes.
    pub(crate) fn byte_order(&self) -> Option<ByteOrder> {
        ByteOrder::of(self.encoding?)
    }

    /// Any other encoding is decoded line by line. Positions then count the file's own bytes, so they hold whichever
    /// encoding is named, and a restart does not have to decode what came before.
    pub(crate) fn line_encoding(&self) -> Option<&'static Encoding> {
        self.encoding.filter(|&encoding| encoding != encoding_rs::UTF_8 && self.byte_order().is_none())
    }
}

/// Gives the place of a line as UTF-8. If that differs from the line, it is appended to `text`.
pub(super) fn decode(encoding: &'static Encoding, text: &mut Buffer, line: Span) -> Span {
    if encoding.is_ascii_compatible() && text.at(line).is_ascii() {
        return line;
    }
    let (mut decoder, start) = (encoding.new_decoder_without_bom_handling(), text.len());
    let most = decoder.max_utf8_buffer_length(line.len()).expect("a line is far shorter than memory is");
    let (before, room) = text.padded_mut(most).split_at_mut(start);
    let (_, _, written, _) = decoder.decode_to_utf8(&before[line.range()], room, true);
    text.advance(written);
    Span::new(start, start + written)
}

fn encoding(label: &str) -> Result<&'static Encoding, Error> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        let reason = format!("{label:?} names no encoding; some that do are windows-1252, shift_jis, gbk and utf-16le");
        Error::invalid("encoding", reason)
    })
}

fn continuation(multiline: &Multiline) -> Result<Continuation, String> {
    Ok(match multiline {
        Multiline::Auto => Continuation::StackTraces,
        Multiline::FirstLine(pattern) => {
            Continuation::FirstLine(Arc::new(regex::compile(&regex::parse(pattern, Case::Sensitive)?)?))
        }
    })
}
