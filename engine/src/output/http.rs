//! JSON lines, posted to a URL.

use super::assembler::Assembler;
use super::http_endpoint::HttpTarget;
use super::json_lines::LineSplitter;
use super::kind::{Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, codec_of};
use super::layouts::json::{self, JsonLines, LogKey};
use super::renderer::Renderer;
use super::splitter::Splitter;
use crate::base::compression::codec::Codec;
use crate::base::output_state::OutputState;
use crate::config::{Output, OutputSetting};
use crate::net::client::remote::{HTTP, Remote};
use std::io;
use std::sync::Arc;

pub(super) fn builder<'a>(url: &'a str, output: &'a Output) -> Builder<'a> {
    Builder::new(HttpTarget::settings(url, &[OutputSetting::Meta]), |_| {
        let target = HttpTarget {
            remote: Arc::new(Remote::new(url, HTTP, output)?.with_default_path("/")),
            codec: codec_of(output, Codec::Gzip)?,
            content_type: "application/x-ndjson",
            judge: Arc::new(|reply| reply.usual_verdict()),
        };
        Ok(HttpKind { target, log_key: LogKey::for_shipping(output) })
    })
}

struct HttpKind {
    target: HttpTarget,
    log_key: LogKey,
}

impl OutputKind for HttpKind {
    fn name(&self) -> String {
        format!("http={}", self.target.remote.name())
    }

    /// It has one connection, because nothing in these lines could restore their order.
    fn needs(&self) -> Needs {
        Needs {
            encoding: Some(self.log_key.encoding()),
            max_request_bytes: 4 << 20,
            ..Needs::new(json::depth(self.log_key), self.target.codec, Batching::Network)
        }
    }

    fn renderer(&self, _: &Arc<OutputState>) -> Box<dyn Renderer> {
        Box::new(JsonLines::new(self.log_key))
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
