#![no_main]

mod support;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let ((input, piece_len), mut pipeline) = (support::in_pieces(data), lograil_engine::Pipeline::default());
    pipeline.format = lograil_engine::Format::Ebpf;
    let whole = support::run(pipeline.clone(), input, usize::MAX).unwrap();
    assert_eq!(support::run(pipeline, input, piece_len).unwrap(), whole);
});
