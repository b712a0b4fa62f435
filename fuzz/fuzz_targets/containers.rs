#![no_main]

mod support;

use lograil_engine::{Format, Multiline, Pipeline};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let ((input, piece_len), mut pipeline) = (support::in_pieces(data), Pipeline::default());
    pipeline.format = [Format::Auto, Format::Cri, Format::Docker][piece_len % 3];
    pipeline.multiline = piece_len.is_multiple_of(2).then_some(Multiline::Auto);
    let whole = support::run(pipeline.clone(), input, usize::MAX).unwrap();
    assert_eq!(support::run(pipeline, input, piece_len).unwrap(), whole);
});
