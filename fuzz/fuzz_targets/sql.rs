#![no_main]

mod support;

const RECORDS: &str = r#"{"ts":"2026-01-01T00:00:00Z","level":"warn","s":"é a,b","n":9223372036854775807,"f":-0.5,"o":{"a":[1,"x"]}}
{"ts":1767225661,"s":"","n":-9223372036854775808,"f":1e308,"o":null}
<11>1 2026-01-01T00:00:02Z host app 7 - [a k="v"] text
s="a b" n=0 f=true
plain
"#;

libfuzzer_sys::fuzz_target!(|query: &str| {
    let mut pipeline = lograil_engine::Pipeline::default();
    pipeline.sql = Some(query.to_owned());
    support::run(pipeline, RECORDS.as_bytes(), 150);
});
