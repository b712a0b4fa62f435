#![no_main]

mod support;

use lograil_engine::internals::fuzz::{Requests, requests};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (bytes, piece_len) = support::in_pieces(data);
    requests(Requests::Otlp, bytes, piece_len);
    // A mutation seldom keeps a length right, so the bytes serve as a body too.
    for (kind, body) in [(Requests::Otlp, "json"), (Requests::Otlp, "x-protobuf"), (Requests::Http, "json")] {
        let head = format!(
            "POST /v1/logs HTTP/1.1\r\nContent-Type: application/{body}\r\nContent-Length: {}\r\n\r\n",
            bytes.len()
        );
        requests(kind, &[head.as_bytes(), bytes].concat(), usize::MAX);
    }
});
