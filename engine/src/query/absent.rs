//! Stands in for the query engine in a build without it. No value of these types can exist.

use super::{Outline, Scan, Surroundings};
use crate::filter::Filter;
use crate::notice::{Notice, Notifier};
use crate::pipeline::job::Content;
use crate::pipeline::mailbox::Mailbox;
use crate::pipeline::plan::OutputPlan;
use crate::sink::collate::{Holder, Payload};
use crate::sink::columns::Columns;
use crate::sink::feed::Feed;
use crate::source::origin::Origin;
use crate::{Error, Pipeline};
use std::convert::Infallible;
use std::sync::Arc;

pub(crate) struct Query {
    pub(crate) outline: Outline,
    never: Infallible,
}

pub(crate) enum Partial {}
pub(crate) enum Head {}
pub(crate) enum Tail {}
pub(crate) enum Windows {}

impl Query {
    pub(crate) fn new(_: &Pipeline, _: Surroundings) -> Result<Option<Arc<Self>>, Error> {
        Err(Error::left_out("sql", "sql"))
    }

    pub(crate) fn hints(&self) -> Vec<Notice> {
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

    pub(crate) fn run(&mut self, _: Scan<'_, '_>, _: &OutputPlan) -> Result<Option<Partial>, Error> {
        match *self {}
    }

    pub(crate) fn decide_columns(&mut self, _: &mut Partial, _: &Columns) {}

    pub(crate) fn render(&mut self, _: Partial, _: &Arc<Origin>, _: &mut Feed<'_>) {}
}

impl Tail {
    pub(crate) fn new(query: &Arc<Query>, _: &Arc<OutputPlan>, _: &Mailbox, _: &Notifier) -> Self {
        match query.never {}
    }
}

impl Holder for Tail {
    fn add(&mut self, _: Content) -> Result<(), Error> {
        match *self {}
    }

    fn next_payload(&mut self) -> Result<Option<Payload>, Error> {
        match *self {}
    }
}
