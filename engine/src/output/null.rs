//! Counts records and drops them.

use super::assembler::Assembler;
use super::kind::{Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, OutputRole, RequestSender};
use super::renderer::{Renderer, Rendering};
use super::splitter::Splitter;
use super::verdict::Verdict;
use crate::base::compression::codec::Codec;
use crate::base::fs::OwnFile;
use crate::base::output_state::OutputState;
use crate::record::parser::Depth;
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use std::io;
use std::sync::Arc;

pub(super) fn builder<'a>() -> Builder<'a> {
    Builder::new(Vec::new(), |_| Ok(Null))
}

struct Null;

impl OutputKind for Null {
    fn name(&self) -> String {
        "null".to_owned()
    }

    fn needs(&self) -> Needs {
        Needs { role: OutputRole::Discards, ..Needs::new(Depth::Text, Codec::Plain, Batching::Immediate) }
    }

    fn renderer(&self, _: &Arc<OutputState>) -> Box<dyn Renderer> {
        Box::new(Self)
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        None
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok(Box::new(Self))
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        None
    }
}

impl Renderer for Null {
    fn record(&mut self, _: &mut Buffer, _: &View<'_>) -> Rendering {
        Rendering::Written
    }
}

impl Endpoint for Null {
    fn sender(&self) -> RequestSender<'_> {
        Box::new(|_| Verdict::Delivered)
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        None
    }

    fn reopen(&self) {}

    fn interrupt(&self) {}
}
