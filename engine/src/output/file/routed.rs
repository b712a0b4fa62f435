//! A file for each value of a template, as in `/logs/{host}/{app}-%F.log`.

use super::OutputFile;
use crate::base::error::Error;
use crate::base::fs::OwnFile;
use crate::base::output_state::OutputState;
use crate::base::sync::lock;
use crate::config::{Layout, Output};
use crate::output::assembler::Assembler;
use crate::output::kind::{
    Batching, Endpoint, Needs, OutputHistory, OutputKind, PipelineFacts, Request, RequestSender,
};
use crate::output::layouts::LayoutPlan;
use crate::output::paths::{ROUTES, base_of, files_of, make_directories};
use crate::output::renderer::Renderer;
use crate::output::routes::Routes;
use crate::output::splitter::Splitter;
use crate::output::template::Template;
use crate::record::parser::Depth;
use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Yesterday's file must not be held open, or deleting it would free no space.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

/// The logs that are read need descriptors too.
pub(super) fn max_open_files() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    (limit.unwrap_or(u64::MAX) / 8).clamp(1, 512) as usize
}

#[derive(Clone)]
pub(super) struct RoutedOutput {
    /// The template, as an absolute path.
    name: PathBuf,
    /// A relative path starts here.
    base: PathBuf,
    template: Template,
    routes: Arc<Routes>,
    layout: LayoutPlan,
    max_open: usize,
    /// The pipeline reads these, so no value may lead to one.
    named_inputs: Vec<PathBuf>,
}

impl RoutedOutput {
    pub(super) fn new(
        path: &Path,
        template: Template,
        layout: LayoutPlan,
        output: &Output,
        pipeline: &PipelineFacts,
    ) -> Result<Self, Error> {
        if matches!(layout.layout(), Layout::Table | Layout::Arrow | Layout::Parquet) {
            return Err(Error::invalid(
                "layout",
                "this layout can't be appended to; end the path in / for a directory of whole files",
            ));
        }
        Ok(Self {
            name: std::path::absolute(path).map_err(|error| Error::invalid("target", error))?,
            base: base_of(path)?,
            routes: Routes::new(template.clone(), ROUTES, output)?,
            template,
            layout: layout.without_gaps(),
            max_open: max_open_files(),
            named_inputs: pipeline.named_files.clone(),
        })
    }
}

impl OutputKind for RoutedOutput {
    fn name(&self) -> String {
        format!("file={}", self.name.display())
    }

    fn needs(&self) -> Needs {
        Needs {
            depth: Depth::Meaning,
            senders: true,
            encoding: None,
            further_files: self.max_open,
            exclusive_file: Some(self.name.clone()),
            ..self.layout.needs(Batching::Disk)
        }
    }

    fn renderer(&self, output: &Arc<OutputState>) -> Box<dyn Renderer> {
        self.routes.renderer(self.layout.renderer(), output)
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        None
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        let (root, files) = files_of(&self.base, &self.template, "")?;
        let own = Arc::new(OwnFile::matching(root, &[files])?);
        Ok(Box::new(RoutedFiles { plan: self.clone(), own, open: Mutex::default() }))
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        None
    }
}

struct RoutedFiles {
    plan: RoutedOutput,
    own: Arc<OwnFile>,
    /// Each has the time of its last write. The latest comes last.
    open: Mutex<VecDeque<(OutputFile, Instant)>>,
}

impl RoutedFiles {
    fn append(&self, request: Request<'_>) -> io::Result<()> {
        let Some(route) = request.key.values().first() else { return Ok(()) };
        let mut path = self.plan.base.join(route);
        while self.plan.named_inputs.contains(&path) {
            path.as_mut_os_string().push("_");
        }
        let kept = {
            let mut open = lock(&self.open);
            let kept = open.iter().rposition(|(file, _)| file.path == path).and_then(|place| open.remove(place));
            while open.len() >= self.plan.max_open
                || open.front().is_some_and(|(_, used)| used.elapsed() > LONGEST_IDLE)
            {
                open.pop_front();
            }
            kept
        };
        let file = match kept {
            Some((file, _)) => file,
            None => {
                path.parent().map_or(Ok(()), make_directories)?;
                OutputFile::new(path, &self.plan.layout)
            }
        };
        // The error names no path, since that has log text in it.
        let appended = file.append(request.wire);
        let mut open = lock(&self.open);
        match appended {
            Ok(()) => open.push_back((file, Instant::now())),
            // It may have been for want of descriptors.
            Err(_) => open.clear(),
        }
        appended
    }
}

impl Endpoint for RoutedFiles {
    fn sender(&self) -> RequestSender<'_> {
        Box::new(|request| self.append(request).into())
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        Some(self.own.clone())
    }

    fn reopen(&self) {
        lock(&self.open).clear();
    }

    fn interrupt(&self) {}
}
