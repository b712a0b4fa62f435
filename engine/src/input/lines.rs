//! `tcp://`, `udp://` and their Unix twins: lines or syslog. A stream is cut into records as in RFC 6587.

use super::InputSettings;
use super::decoder::{AfterReply, Answers, Decoded, Decoder, ListenerKind, Rules, Transport};
use crate::base::error::Error;
use crate::config::{Framing, Listener, ListenerSetting};
use crate::net::server::{Refusal, datagrams};
use crate::record::chunk::BOM;
use crate::record::framing::spool_line::{Extent, SpoolLines};

const MAX_LENGTH_DIGITS: usize = 9;

pub(super) static TCP: ListenerKind = ListenerKind {
    settings: &[
        ListenerSetting::Framing,
        ListenerSetting::TlsCert,
        ListenerSetting::TlsKey,
        ListenerSetting::TlsClientCa,
        ListenerSetting::IdleTimeout,
        ListenerSetting::MaxConnections,
    ],
    transport: stream,
};

pub(super) static UNIX: ListenerKind = ListenerKind {
    settings: &[ListenerSetting::Framing, ListenerSetting::IdleTimeout, ListenerSetting::MaxConnections],
    transport: stream,
};

pub(super) static UDP: ListenerKind = ListenerKind { settings: &[ListenerSetting::SocketBuffer], transport: datagrams };

/// Its senders wait while it is not read, so it drops nothing and has no use for a large buffer.
pub(super) static UNIX_DATAGRAM: ListenerKind = ListenerKind { settings: &[], transport: datagrams };

fn stream(listener: &Listener, settings: InputSettings) -> Result<Transport, Error> {
    let framing = listener.framing;
    Transport::stream(listener, Answers::Never, move || Frames::new(framing, settings.max_record))
}

fn datagrams(listener: &Listener, _: InputSettings) -> Result<Transport, Error> {
    Transport::datagram(listener, |datagram, lines| {
        let extent = if datagram.len() < datagrams::LARGEST { Extent::Whole } else { Extent::Cut };
        split_datagram(datagram, |record| lines.push(record, extent));
    })
}

#[derive(Clone, Copy, PartialEq)]
enum FrameState {
    /// Between frames. `partial` has too few bytes to tell what the next is.
    Start,
    Line,
    /// In a counted frame, which has this many bytes left.
    Counted(usize),
}

pub(crate) struct Frames {
    /// If it was not given, it becomes `Counted` with the first frame that surely is.
    framing: Option<Framing>,
    state: FrameState,
    partial: Vec<u8>,
    /// The frame's record has been given, cut short.
    is_skipping: bool,
    is_first: bool,
    /// An empty line here is a separator, and no record.
    follows_frame: bool,
    /// A few bytes past the record limit, which show where the last character ends.
    longest: usize,
}

/// Takes a record, and whether its end is missing.
pub(crate) trait Take: FnMut(&[u8], Extent) {}

impl<F: FnMut(&[u8], Extent)> Take for F {}

impl Frames {
    pub(crate) fn new(framing: Option<Framing>, max_record: usize) -> Self {
        Self {
            framing,
            state: FrameState::Start,
            partial: Vec::new(),
            is_skipping: false,
            is_first: true,
            follows_frame: false,
            longest: max_record + BOM.len() + 4,
        }
    }

    pub(crate) fn feed(&mut self, mut bytes: &[u8], take: &mut impl Take) {
        while !bytes.is_empty() {
            match self.state {
                FrameState::Start if self.partial.is_empty() => match self.classify(bytes) {
                    Some(header) => bytes = &bytes[header..],
                    None => return self.partial.extend_from_slice(bytes),
                },
                FrameState::Start => {
                    let mut start = std::mem::take(&mut self.partial);
                    start.push(bytes[0]);
                    bytes = &bytes[1..];
                    self.feed(&start, take);
                }
                FrameState::Line => {
                    let Some(end) = memchr::memchr2(b'\n', 0, bytes) else { return self.keep(bytes, take) };
                    let is_separator = (self.follows_frame || bytes[end] == 0)
                        && self.partial.len() + end <= 1
                        && self.partial.iter().chain(&bytes[..end]).all(|&byte| byte == b'\r');
                    self.is_skipping |= is_separator;
                    self.complete(&bytes[..end], take);
                    self.follows_frame = bytes[end] == 0;
                    bytes = &bytes[end + 1..];
                }
                FrameState::Counted(left) if left > bytes.len() => {
                    self.state = FrameState::Counted(left - bytes.len());
                    return self.keep(bytes, take);
                }
                FrameState::Counted(left) => {
                    self.complete(&bytes[..left], take);
                    (self.follows_frame, bytes) = (true, &bytes[left..]);
                }
            }
        }
    }

    /// The stream has ended. A counted frame that is not complete is cut, however that came about.
    pub(crate) fn finish(&mut self, extent: Extent, take: &mut impl Take) {
        if !self.partial.is_empty() {
            self.give_partial(if matches!(self.state, FrameState::Counted(_)) { Extent::Cut } else { extent }, take);
        }
    }

    /// Gives the unfinished record as it is, and drops the rest of it.
    fn cut(&mut self, take: &mut impl Take) {
        self.give_partial(Extent::Cut, take);
        self.is_skipping = true;
    }

    /// Sets the state, and tells how long the frame's header is. `None` if more bytes are needed.
    #[inline]
    fn classify(&mut self, bytes: &[u8]) -> Option<usize> {
        let digits = |bytes: &[u8], most| bytes.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let len = digits(bytes, MAX_LENGTH_DIGITS);
        let mut is_counted = self.framing != Some(Framing::Newline) && len > 0 && bytes[0] != b'0';
        is_counted = is_counted && *bytes.get(len)? == b' ';
        if is_counted && self.framing.is_none() {
            // Many a line starts with a number and a space, but none goes on with a syslog priority.
            let text = &bytes[len + 1..];
            is_counted = *text.first()? == b'<' && {
                let priority = digits(&text[1..], 3);
                *text.get(1 + priority)? == b'>' && priority > 0
            };
        }
        if !is_counted {
            self.state = FrameState::Line;
            return Some(0);
        }
        self.framing = Some(Framing::Counted);
        self.state =
            FrameState::Counted(bytes[..len].iter().fold(0, |count, digit| 10 * count + usize::from(digit - b'0')));
        Some(len + 1)
    }

    fn keep(&mut self, bytes: &[u8], take: &mut impl Take) {
        if !self.is_skipping {
            self.partial.extend_from_slice(&bytes[..bytes.len().min(self.longest - self.partial.len())]);
            if self.partial.len() == self.longest {
                self.cut(take);
            }
        }
    }

    #[inline]
    fn complete(&mut self, last: &[u8], take: &mut impl Take) {
        if self.partial.is_empty() && !self.is_skipping && last.len() < self.longest {
            self.give(last, Extent::Whole, take);
        } else {
            self.keep(last, take);
            if !self.is_skipping {
                self.give_partial(Extent::Whole, take);
            }
            self.partial = Vec::new();
        }
        (self.state, self.is_skipping) = (FrameState::Start, false);
    }

    fn give_partial(&mut self, extent: Extent, take: &mut impl Take) {
        let partial = std::mem::take(&mut self.partial);
        self.give(&partial, extent, take);
    }

    #[inline]
    fn give(&mut self, mut record: &[u8], extent: Extent, take: &mut impl Take) {
        if std::mem::take(&mut self.is_first) {
            record = record.strip_prefix(BOM).unwrap_or(record);
        }
        take(record.strip_suffix(b"\n").unwrap_or(record), extent);
    }
}

impl Decoder for Frames {
    fn handle_bytes(&mut self, bytes: &[u8], _: &Rules, lines: &mut SpoolLines) -> Result<Decoded, Refusal> {
        self.feed(bytes, &mut |record: &[u8], extent| lines.push(record, extent));
        Ok(Decoded::NeedsBytes)
    }

    fn reply(&mut self, _: Result<(), &Refusal>, wanted: AfterReply) -> (Vec<u8>, AfterReply) {
        (Vec::new(), wanted)
    }

    fn handle_end(&mut self, extent: Extent, lines: &mut SpoolLines) {
        self.finish(extent, &mut |record: &[u8], extent| lines.push(record, extent));
    }

    fn buffered(&self) -> usize {
        self.partial.len()
    }

    fn shed(&mut self, lines: &mut SpoolLines) -> Result<(), Refusal> {
        self.cut(&mut |record: &[u8], extent| lines.push(record, extent));
        Ok(())
    }
}

/// A syslog message is one record, whatever it holds. Any other datagram has lines.
pub(crate) fn split_datagram(datagram: &[u8], mut take: impl FnMut(&[u8])) {
    let text = &datagram[..datagram.iter().rposition(|byte| !b"\n\0".contains(byte)).map_or(0, |last| last + 1)];
    match text.strip_prefix(BOM).unwrap_or(text) {
        [] => {}
        text @ [b'<', b'0'..=b'9', ..] => take(text),
        text => text.split(|&byte| byte == b'\n').for_each(take),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records(stream: &[u8], mut piece_len: impl FnMut() -> usize) -> Vec<(String, bool)> {
        let (mut frames, mut found, mut rest) = (Frames::new(None, 20), Vec::new(), stream);
        let mut take =
            |record: &[u8], extent| found.push((String::from_utf8_lossy(record).into_owned(), extent == Extent::Cut));
        while let Some(piece) = rest.split_off(..piece_len().min(rest.len())).filter(|piece| !piece.is_empty()) {
            frames.feed(piece, &mut take);
            assert!(frames.buffered() <= frames.longest);
        }
        frames.finish(Extent::Whole, &mut take);
        found
    }

    #[test]
    fn only_a_count_before_a_priority_starts_counted_framing() {
        let found = records(b"404 not found\n12 <b>\n\n<1>a\0\n7 <13>a\nb\r\n3 abc9 cut", || 1);
        let whole = ["404 not found", "12 <b>", "", "<1>a", "<13>a\nb", "abc"].map(|text| (text.to_owned(), false));
        assert_eq!(found, [&whole[..], &[("cut".to_owned(), true)]].concat());
    }

    #[test]
    fn records_do_not_depend_on_where_reads_end() {
        let mut random = fastrand::Rng::with_seed(1);
        let words: [&[u8]; 10] = [b"1", b"30 ", b"5 ", b"<1>", b"\n", b"\r", b"\0", b" ", BOM, b"a long stretch"];
        for _ in 0..20_000 {
            let stream: Vec<u8> = (0..random.usize(..16)).flat_map(|_| words[random.usize(..10)]).copied().collect();
            assert_eq!(records(&stream, || random.usize(1..9)), records(&stream, || usize::MAX), "{stream:?}");
        }
    }
}
