#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| lograil_engine::internals::fuzz::journal(data));
