//! The formats whose records don't end with their lines, or that need a header.
#![no_main]

mod support;

use lograil_engine::{Format, Multiline, Pipeline};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let ((input, piece_len), mut pipeline) = (support::in_pieces(data), Pipeline::default());
    pipeline.format = [Format::Auto, Format::Json, Format::Csv, Format::Tsv, Format::W3c][piece_len % 5];
    pipeline.multiline = piece_len.is_multiple_of(2).then_some(Multiline::Auto);
    pipeline.encoding = piece_len.is_multiple_of(3).then(|| "shift_jis".to_owned());
    let whole = support::run(pipeline.clone(), input, usize::MAX).unwrap();
    let in_pieces = support::run(pipeline, input, piece_len).unwrap();
    // A header that only its rows bear out is a record if it comes by itself, and a run that is too long is cut.
    // An array's objects go out as they arrive, before the rest of their line can show that it was no array.
    let may_be_array = input.contains(&b',') && whole.contains(r#"{"message":"#);
    if piece_len % 5 == 1 && input.len() <= support::MAX_RECORD && !may_be_array {
        assert_eq!(in_pieces, whole);
    }
});
