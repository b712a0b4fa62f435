//! OTLP's records to lines of JSON that lose nothing, and back.

pub(crate) mod from_lines;
pub(crate) mod to_lines;
