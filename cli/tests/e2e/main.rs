//! The real binary, with real files, sockets, terminals and signals.

mod admin;
mod checkpoints;
mod command_line;
mod config;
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
mod listeners;
mod loki;
mod otlp;
mod otlp_input;
mod reassembly;
mod reload;
mod rotation;
mod spool;
mod sql;
mod sql_streams;
mod support;
mod times;
