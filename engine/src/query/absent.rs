//! Stands in for the query engine in a build without it. No value of these types can exist.

use super::{EndOfInput, Outline, OutputQuery, Provenance, QuerySettings, Scan, WindowHandover};
use crate::base::acknowledgements::{Ack, InFlight, Manifest, SourceId};
use crate::base::clock::Now;
use crate::base::error::Error;
use crate::base::notice::{Notice, Notifier};
use crate::base::output_state::OutputState;
use crate::config::Pipeline;
use crate::record::filter::Filter;
use crate::record::origin::Origin;
use crate::record::view::RecordSink;
use std::convert::Infallible;
use std::sync::Arc;

pub(crate) struct Query {
    pub(crate) outline: Outline,
    never: Infallible,
}

#[derive(Clone)]
pub(crate) enum Partial {}
pub(crate) enum Head {}
pub(crate) enum Tail {}
pub(crate) enum Windows {}

impl Query {
    pub(crate) fn new(_: &Pipeline, _: OutputQuery<'_>, _: QuerySettings) -> Result<Option<Arc<Self>>, Error> {
        Err(Error::left_out("sql", "sql"))
    }

    pub(crate) fn longest_chunk(&self) -> usize {
        match self.never {}
    }

    pub(crate) fn has_hints(&self) -> bool {
        match self.never {}
    }

    pub(crate) fn take_hints(&self) -> Vec<Notice> {
        match self.never {}
    }
}

impl Partial {
    pub(crate) fn rows(&self) -> usize {
        match *self {}
    }

    pub(crate) fn memory(&self) -> usize {
        match *self {}
    }
}

impl Head {
    pub(crate) fn new(query: &Arc<Query>, _: &Notifier) -> Self {
        match query.never {}
    }

    pub(crate) fn prefilter(&mut self) -> Option<&mut Filter> {
        match *self {}
    }

    pub(crate) fn run(&mut self, _: &mut Scan<'_, '_>) -> Result<Option<Partial>, Error> {
        match *self {}
    }

    pub(crate) fn first_keys(&mut self, _: &mut Partial, _: &Arc<Origin>) -> Vec<String> {
        match *self {}
    }

    pub(crate) fn write_rows(&mut self, _: Partial, _: &Arc<Origin>, _: &mut impl RecordSink) {}
}

impl Tail {
    pub(crate) fn new(query: &Arc<Query>, _: &Arc<OutputState>, _: Arc<WindowHandover>, _: i64) -> Self {
        match query.never {}
    }

    pub(crate) fn handle_partial(
        &mut self,
        _: Partial,
        _: InFlight,
        _: Ack,
        _: &Provenance,
    ) -> Result<Option<Ack>, Error> {
        match *self {}
    }

    pub(crate) fn release_spools(&mut self) -> [Ack; 0] {
        match *self {}
    }

    pub(crate) fn handle_tick(&mut self, _: &[SourceId], _: Now) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn handle_end(&mut self, _: EndOfInput) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn poll_ready(&mut self) -> Result<Option<i64>, Error> {
        match *self {}
    }

    pub(crate) fn write_rows(&mut self, _: &mut impl RecordSink) -> Result<Manifest, Error> {
        match *self {}
    }
}
