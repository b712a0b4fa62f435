#![no_main]

mod support;

use lograil_engine::internals::fuzz::requests;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (bytes, piece_len) = support::in_pieces(data);
    requests(bytes, piece_len);
    // A mutation seldom keeps a length right, so the bytes serve as a body too.
    for kind in ["json", "x-protobuf"] {
        let head = format!(
            "POST /v1/logs HTTP/1.1\r\nContent-Type: application/{kind}\r\nContent-Length: {}\r\n\r\n",
            bytes.len()
        );
        requests(&[head.as_bytes(), bytes].concat(), usize::MAX);
    }
});
