#![no_main]

#[path = "../../engine/kernel/tests/oracle/mod.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let lines: Vec<String> = String::from_utf8_lossy(data).split('\n').map(str::to_owned).collect();
    if lines.iter().all(|line| line.matches(['[', '{']).count() <= lograil_kernel::json::MAX_DEPTH) {
        oracle::check_every_backend(&lines, data.len() % 64);
    } else {
        oracle::scan(lograil_kernel::classify::Backend::fastest(), &lines, 0);
    }
});
