//! The parts of lograil that touch every byte, with no I/O and no clock.
//!
//! This crate is an implementation detail of `lograil-engine`. Its items may change in any release.
#![no_std]

extern crate alloc;

pub mod buffer;
pub mod capture;
pub mod caseless;
pub mod classify;
pub mod deflate;
pub mod json;
pub mod keys;
pub mod ledger;
pub mod level;
pub mod lines;
pub mod mask;
pub mod number;
pub mod otlp;
pub mod parse;
mod prefetch;
pub mod protobuf;
pub mod ranges;
pub mod shape;
pub mod tape;
pub mod time;
