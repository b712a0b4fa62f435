//! The parsers on damaged lines, and the quick readers against the general ones.

use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::classify::Backend;
use lograil_kernel::json::{self, Scanner};
use lograil_kernel::level::{Level, LevelReader};
use lograil_kernel::parse::{Certainty, container, logfmt, plain, syslog, trace::Trace};
use lograil_kernel::time::{self, Stamp, UtcReader};
use proptest::prelude::*;

const LINES: &[&str] = &[
    r#"<165>1 2003-10-11T22:14:15.003Z host app 12 ID47 [a@1 k="v\"\]" k="é"][b] message"#,
    "<34>Oct 11 22:14:15 host su[7]: failed",
    "2026-01-01T00:00:00.123456+01:00 host app: text",
    r#"ts=1767225600.5 level=warn msg="a \"b\" \u00e9" n=-1.5 flag"#,
    "2026-01-01T00:00:00.000000000Z stdout P:x part",
    r#"{"log":"text\r\n","stream":"stderr","time":"2026-01-01T00:00:00Z"}"#,
    "[Wed Oct 11 14:32:52.123456 2000] [core:error] [pid 1] text",
    "E0102 15:04:05.000000 1 file.go:1] text",
    "01-02 15:04:05.000 E/tag( 12): text",
    "[WARN] 02 Nov 2012 14:34:02,123 +0100 text",
    "9223372036854775807 1e400",
    "\tat é.Class(File.java:1)",
];

fn damaged(originals: &'static [&str]) -> impl Strategy<Value = String> {
    let edit = (any::<prop::sample::Index>(), 0..4usize, "[ \"\\\\\\[\\]<>=:.,+Z9é-]?");
    (prop::sample::select(originals), prop::collection::vec(edit, 0..3), any::<prop::sample::Index>(), any::<bool>())
        .prop_map(|(line, edits, end, cut)| {
            let mut line = line.to_owned();
            for (place, removed, inserted) in edits {
                let start = line.floor_char_boundary(place.index(line.len() + 1));
                line.replace_range(start..line.floor_char_boundary(start + removed), &inserted);
            }
            line.truncate(line.floor_char_boundary(if cut { end.index(line.len() + 1) } else { line.len() }));
            line
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30_000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_a_parser_accepts_is_valid_json_and_lies_in_the_line(line in damaged(LINES), certainty in prop_oneof![Just(Certainty::Declared), Just(Certainty::Guessed)]) {
        let (mut text, mut tape, span) = (Buffer::from(line.as_bytes()), Vec::new(), Span::new(0, line.len()));
        let header = |text: &mut Buffer, span, certainty, tape: &mut Vec<_>| syslog::header(text, span, certainty, tape).is_some();
        for parse in [header, logfmt::parse] {
            tape.clear();
            if parse(&mut text, span, certainty, &mut tape) {
                let mut out = Buffer::default();
                json::write::object(&mut out, &text, &tape);
                prop_assert!(serde_json::from_slice::<serde_json::Value>(&out).is_ok(), "{line}");
            }
        }
        let docker = container::docker(&mut text, span, &mut Scanner::new(Backend::fastest()), &mut tape);
        for part in container::cri(&text, span).into_iter().chain(docker.map(|(part, _)| part)) {
            prop_assert!(str::from_utf8(text.at(part.content)).is_ok());
        }
        let stamp_end = plain::stamp(line.as_bytes()).map_or(0, |(_, end)| end);
        prop_assert!(stamp_end <= line.len());
        plain::level(line.as_bytes(), stamp_end);
        time::whole(line.as_bytes());
        Trace::None.continues(line.as_bytes());
    }

    #[test]
    fn the_quick_readers_agree_with_the_general_ones(
        words in prop::collection::vec(damaged(&["2026-01-01T23:59:59Z", "2026-01-01T23:59:01.5Z", "2024-02-29T00:00:00.123456789Z", "WARN", "error", "fatal"]), 1..6)
    ) {
        let (mut times, mut levels) = (UtcReader::default(), LevelReader::default());
        for word in words {
            let (text, span) = (Buffer::from(word.as_bytes()), Span::new(0, word.len()));
            if let Some(instant) = times.read(text.padded(), span) {
                prop_assert_eq!(time::whole(word.as_bytes()), Some(Stamp::Instant(instant)), "{}", word);
            }
            prop_assert_eq!(levels.read(text.padded(), span), Level::of_field(word.as_bytes()));
        }
    }
}
