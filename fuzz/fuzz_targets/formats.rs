//! One line, under `auto` and under the name of each format that a line shows by itself.
#![no_main]

mod support;

libfuzzer_sys::fuzz_target!(|data: &[u8]| support::check_record(data));
