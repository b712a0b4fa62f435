#![no_main]

mod support;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (stream, piece_len) = support::in_pieces(data);
    for record in lograil_engine::internals::fuzz::frames(stream, piece_len) {
        support::check_record(&record);
    }
});
