//! The shape in which a document is sent once more, after the index's mapping has refused it.

use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use serde::Deserialize;

/// No other document has these two keys, so nothing can have mapped them to another type than text.
pub(super) const RECORD_KEY: &str = "_refused_record";
pub(super) const REASON_KEY: &str = "_refused_reason";

/// The `@timestamp` of a document that lograil made.
pub(super) fn time_of(document: &[u8]) -> Option<&str> {
    #[derive(Deserialize)]
    struct Timed<'a> {
        #[serde(rename = "@timestamp")]
        time: &'a str,
    }
    serde_json::from_slice::<Timed<'_>>(document).ok().map(|timed| timed.time)
}

/// Writes a document that holds all of `document` as one string. It keeps its time, which a data stream requires.
pub(crate) fn write(out: &mut Buffer, document: &[u8], reason: &str) {
    let time = time_of(document).map(|time| ("@timestamp", time.as_bytes()));
    let members = time.into_iter().chain([(RECORD_KEY, document.trim_ascii_end()), (REASON_KEY, reason.as_bytes())]);
    for (index, (key, value)) in members.enumerate() {
        out.push(if index == 0 { b'{' } else { b',' });
        write::string(out, key.as_bytes());
        out.push(b':');
        write::string(out, value);
    }
    out.extend(b"}\n");
}
