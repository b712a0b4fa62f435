#![no_main]

mod support;

libfuzzer_sys::fuzz_target!(|data: &[u8]| support::check_parser(lograil_kernel::parse::logfmt::parse, data));
