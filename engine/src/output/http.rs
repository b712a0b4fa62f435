//! JSON lines, posted to a URL.

use super::assembler::Assembler;
use super::http_endpoint::HttpTarget;
use super::json_lines::LineSplitter;
use super::kind::{Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, OutputRole, codec_of};
use super::layouts::json::JsonPlan;
use super::renderer::Renderer;
use super::splitter::Splitter;
use crate::base::compression::codec::Codec;
use crate::base::output_state::OutputState;
use crate::config::Output;
use crate::net::client::remote::{HTTP, Remote};
use std::io;
use std::sync::Arc;

pub(super) fn builder<'a>(url: &'a str, output: &'a Output) -> Builder<'a> {
    Builder::new(HttpTarget::settings(url, &JsonPlan::SETTINGS), |_| {
        let target = HttpTarget {
            remote: Arc::new(Remote::new(url, HTTP, output)?.with_default_path("/")),
            codec: codec_of(output, Codec::Gzip)?,
            content_type: "application/x-ndjson",
            key_header: None,
            judge: Arc::new(|reply| reply.usual_verdict()),
        };
        Ok(HttpKind { target, json: JsonPlan::new(output, OutputRole::Ships)? })
    })
}

struct HttpKind {
    target: HttpTarget,
    json: JsonPlan,
}

impl OutputKind for HttpKind {
    fn name(&self) -> String {
        format!("http={}", self.target.remote.name())
    }

    /// It has one connection, because nothing in these lines could restore their order.
    fn needs(&self) -> Needs {
        Needs { max_request_bytes: 4 << 20, ..self.json.needs(self.target.codec, Batching::Network) }
    }

    fn renderer(&self, _: &Arc<OutputState>) -> Box<dyn Renderer> {
        self.json.renderer()
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        None
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok(self.target.open())
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        Some(&LineSplitter)
    }
}
