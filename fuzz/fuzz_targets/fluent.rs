#![no_main]

mod support;

use lograil_engine::internals::fuzz::{Requests, requests};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (bytes, piece_len) = support::in_pieces(data);
    requests(Requests::Fluent, bytes, piece_len);
});
