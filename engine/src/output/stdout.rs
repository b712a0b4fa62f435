//! The standard output of the process.

use super::assembler::Assembler;
use super::kind::{Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, OutputRole, RequestSender};
use super::layouts::LayoutPlan;
use super::renderer::Renderer;
use super::splitter::Splitter;
use super::verdict::{Halt, Verdict};
use crate::base::fs::{OwnFile, regular_file};
use crate::base::output_state::OutputState;
use crate::base::sync::lock;
use crate::config::{Output, OutputSetting};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use std::io;
use std::sync::{Arc, Mutex};

/// Pipelines take turns at stdout, so that their lines stay whole. Like stdout itself, this is for the whole process.
static TURN: Mutex<()> = Mutex::new(());

pub(super) fn builder(output: &Output) -> Builder<'_> {
    if let Some(summary) = &output.summary {
        let settings =
            vec![OutputSetting::Summary, OutputSetting::Layout, OutputSetting::Color, OutputSetting::Terminal];
        return Builder::of_any_kind(settings, |pipeline| super::summary::kind(summary, output, pipeline));
    }
    let mut settings = LayoutPlan::settings(output, OutputRole::Shows);
    settings.push(OutputSetting::Terminal);
    Builder::new(settings, |pipeline| LayoutPlan::new(output, pipeline, OutputRole::Shows).map(StdoutKind))
}

struct StdoutKind(LayoutPlan);

impl OutputKind for StdoutKind {
    fn name(&self) -> String {
        "stdout".to_owned()
    }

    fn needs(&self) -> Needs {
        self.0.needs(Batching::Immediate)
    }

    fn renderer(&self, _: &Arc<OutputState>) -> Box<dyn Renderer> {
        self.0.renderer()
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        self.0.assembler()
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok(Box::new(Stdout))
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        None
    }
}

pub(super) struct Stdout;

impl Endpoint for Stdout {
    /// A write that has failed may have gone out in part, so it is not tried again.
    fn sender(&self) -> RequestSender<'_> {
        Box::new(|request| match write_all(request.wire) {
            Ok(()) => Verdict::Delivered,
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Verdict::Halt(Halt::PipeClosed),
            Err(error) => Verdict::Halt(Halt::Failed(error.to_string())),
        })
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        let own = OwnFile::default();
        own.set(regular_file(io::stdout())?, None);
        Some(Arc::new(own))
    }

    fn reopen(&self) {}

    fn interrupt(&self) {}
}

/// Goes past the standard library's buffer and lock, which a blocked write would hold at exit.
fn write_all(mut bytes: &[u8]) -> io::Result<()> {
    let (stdout, _turn) = (io::stdout(), lock(&TURN));
    while !bytes.is_empty() {
        match rustix::io::write(&stdout, bytes) {
            Ok(written) => bytes = &bytes[written..],
            // Another program may have left a shared terminal or pipe in non-blocking mode.
            Err(Errno::AGAIN) => drop(rustix::event::poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None)),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
