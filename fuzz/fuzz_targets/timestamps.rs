#![no_main]

use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::parse::plain;
use lograil_kernel::time::{self, Stamp, UtcReader};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut quick = UtcReader::default();
    for line in data.split(|&byte| byte == b'\n') {
        let general = time::whole(line);
        if let Some(instant) = quick.read(Buffer::from(line).padded(), Span::new(0, line.len())) {
            assert_eq!(general, Some(Stamp::Instant(instant)));
            // jiff knows no second 60.
            let theirs = String::from_utf8_lossy(line).parse::<jiff::Timestamp>().ok().filter(|_| line[17] != b'6');
            assert!(theirs.is_none_or(|theirs| theirs.as_nanosecond() == instant.into()));
        }
        time::epoch(line);
        let stamp_end = plain::stamp(line).map_or(0, |(_, end)| end);
        assert!(stamp_end <= line.len());
        plain::level(line, stamp_end);
    }
});
