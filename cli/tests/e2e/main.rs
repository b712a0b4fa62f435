//! The real binary, with real files, sockets, terminals and signals.

mod checkpoints;
mod command_line;
mod discovery;
mod extraction;
mod failing_outputs;
mod filtering;
mod following;
mod formats;
mod layouts;
mod otlp;
mod reassembly;
mod rotation;
mod sql;
mod sql_streams;
mod support;
mod times;
