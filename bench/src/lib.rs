//! What the benchmarks and the end-to-end tests share.

pub mod http;
pub mod workload;
