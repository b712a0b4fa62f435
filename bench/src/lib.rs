//! What the benchmarks and the end-to-end tests share.

mod grpc;
pub mod http;
mod server;
pub mod workload;
