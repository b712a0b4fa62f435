//! The real binary, with real files, sockets, terminals and signals.

mod checkpoints;
mod command_line;
mod discovery;
mod elasticsearch;
mod extraction;
mod failing_outputs;
mod filtering;
mod following;
mod formats;
mod grpc;
mod json_lines;
mod layouts;
mod loki;
mod otlp;
mod reassembly;
mod rotation;
mod sql;
mod sql_streams;
mod support;
mod times;
