//! Appending to a file. What is acknowledged is on disk.

mod routed;
mod torn;

use super::assembler::Assembler;
use super::kind::{
    Batching, Builder, Endpoint, Needs, OutputHistory, OutputKind, OutputRole, PipelineFacts, RequestSender,
};
use super::layouts::LayoutPlan;
use super::layouts::columns::Columns;
use super::layouts::csv::{self, Controls};
use super::paths::MODE;
use super::renderer::Renderer;
use super::rolling::{self, Rolling, RollingOutput};
use super::splitter::Splitter;
use super::template::Template;
use crate::base::compression::codec::{Codec, Compressor};
use crate::base::error::Error;
use crate::base::fs::{FileKind, LogFile, OwnFile};
use crate::base::output_state::OutputState;
use crate::base::sync::lock;
use crate::config::{Layout, Output, OutputSetting};
use lograil_kernel::buffer::Buffer;
use rustix::fs::OFlags;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// Left in the page cache for whoever follows the file.
#[cfg(target_os = "linux")]
const CACHED_TAIL: u64 = 8 << 20;

pub(super) fn builder<'a>(path: &'a Path, output: &'a Output) -> Builder<'a> {
    let mut settings = LayoutPlan::settings(output, OutputRole::Ships);
    settings.extend(path.to_string_lossy().contains('{').then_some(OutputSetting::MaxRoutes));
    let is_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    settings.extend(rolling::SETTINGS.into_iter().filter(|_| is_directory || output.layout == Some(Layout::Parquet)));
    Builder::of_any_kind(settings, move |pipeline| {
        let invalid = |reason| Error::invalid("target", format!("the path is no usable template: {reason}"));
        let mut layout = LayoutPlan::new(output, pipeline, OutputRole::Ships)?;
        let template = path.to_str().map(|path| Template::parse(path, &pipeline.rows)).transpose().map_err(invalid)?;
        if is_directory {
            let template = template.ok_or_else(|| invalid("it is not UTF-8".to_owned()))?;
            let archive = rolling::disk::directory(path, template, layout.extension(), output)?;
            return Ok(Box::new(RollingOutput::new(archive, layout, output)?));
        }
        let path = match template.map(|template| template.constant().ok_or(template)) {
            None => path.to_owned(),
            Some(Ok(constant)) => constant.into(),
            Some(Err(template)) => {
                return Ok(Box::new(routed::RoutedOutput::new(path, template, layout, output, pipeline)?));
            }
        };
        if layout.layout() == Layout::Parquet
            && let Some(rolling) = rolling_of_parquet(&path, output, pipeline)?
        {
            return Ok(Box::new(RollingOutput::new(rolling::disk::beside(&path, rolling)?, layout, output)?));
        }
        if layout.layout() == Layout::Csv
            && let Some(header) = csv::read_header(&path)
        {
            let cannot_append =
                |reason| Error::invalid("target", format!("cannot append to {}: {reason}", path.display()));
            layout.continue_under_header(header).map_err(cannot_append)?;
        }
        Ok(Box::new(FileOutput {
            path: std::path::absolute(path).map_err(|error| Error::invalid("target", error))?,
            layout,
        }))
    })
}

/// Whether a Parquet file may go on in others. That of a run which ends by itself and is not resumed stays one file.
fn rolling_of_parquet(path: &Path, output: &Output, pipeline: &PipelineFacts) -> Result<Option<Rolling>, Error> {
    let (is_asked, resumes) =
        (output.roll_size.is_some() || output.roll_every.is_some(), output.checkpoint && pipeline.state_dir.is_some());
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return if is_asked {
            Err(Error::invalid("target", "only a regular file can go on in another"))
        } else {
            Ok(None)
        };
    }
    let rolling = if resumes && pipeline.never_ends { Rolling::ByDefault } else { Rolling::OnlyIfAsked };
    Ok((is_asked || resumes || pipeline.never_ends).then_some(rolling))
}

struct FileOutput {
    path: PathBuf,
    layout: LayoutPlan,
}

impl OutputKind for FileOutput {
    fn name(&self) -> String {
        format!("file={}", self.path.display())
    }

    fn needs(&self) -> Needs {
        // Several outputs may write to one FIFO or device.
        let is_regular = self.path.metadata().ok().is_none_or(|metadata| metadata.is_file());
        Needs { exclusive_file: is_regular.then(|| self.path.clone()), ..self.layout.needs(Batching::Disk) }
    }

    fn renderer(&self, _: &Arc<OutputState>) -> Box<dyn Renderer> {
        self.layout.renderer()
    }

    /// A CSV header is written by the file itself, each time that a new one is opened.
    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        self.layout.assembler().filter(|_| self.layout.layout() != Layout::Csv)
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        let file = OutputFile::new(self.path.clone(), &self.layout);
        *lock(&file.open) = Some(file.open_file()?);
        Ok(Box::new(file))
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        None
    }
}

struct OutputFile {
    path: PathBuf,
    codec: Codec,
    /// The columns of CSV, whose header every file needs.
    columns: Option<Arc<Columns>>,
    /// Arrow and Parquet can't go on in another file, or after another run.
    is_one_piece: bool,
    own: Arc<OwnFile>,
    open: Mutex<Option<Open>>,
    must_reopen: AtomicBool,
}

struct Open {
    file: File,
    is_written: bool,
}

impl OutputFile {
    /// It is opened by its first write.
    fn new(path: PathBuf, layout: &LayoutPlan) -> Self {
        let Needs { codec, columns, is_one_piece, .. } = layout.needs(Batching::Disk);
        Self {
            path,
            codec,
            columns: columns.filter(|_| layout.layout() == Layout::Csv),
            is_one_piece,
            own: Arc::default(),
            open: Mutex::default(),
            must_reopen: AtomicBool::new(false),
        }
    }

    fn open_file(&self) -> io::Result<Open> {
        // Opening a FIFO must not wait for a reader. Writing to one may.
        let file = File::options()
            .append(true)
            .create(true)
            .mode(MODE)
            .custom_flags(OFlags::NONBLOCK.bits() as i32)
            .open(&self.path)?;
        rustix::fs::fcntl_setfl(&file, OFlags::APPEND)?;
        let meta = file.meta()?;
        if meta.kind == FileKind::Regular {
            if self.is_one_piece && meta.size > 0 {
                return Err(io::Error::other("it is not empty, and this layout can't be appended to"));
            }
            let place = self.path.canonicalize()?;
            // The name must be on disk too. A directory that can't be read can't be synced.
            place
                .parent()
                .filter(|_| meta.size == 0)
                .and_then(|directory| File::open(directory).ok())
                .map_or(Ok(()), |directory| directory.sync_all())?;
            self.own.set(meta.id, Some(place));
        }
        Ok(Open { file, is_written: false })
    }

    /// Cuts off what a crash left of a compressed write, and gives the size that remains. This waits for the first
    /// write, because at a reload the file is opened while the old pipeline still writes to it.
    fn cut_torn_member(&self, file: &File, size: u64) -> io::Result<u64> {
        // A file that may only be written to can't be checked.
        let readable = File::open(&self.path).ok().filter(|_| self.codec != Codec::Plain && !self.is_one_piece);
        let Some(readable) = readable.filter(|readable| is_same_file(readable, file)) else { return Ok(size) };
        let whole = torn::whole_size(&readable, size, self.codec)?;
        if whole < size {
            file.set_len(whole)?;
        }
        Ok(whole)
    }

    /// What must come before the first records: the end of a line that a crash tore, and a header.
    fn preamble(&self, size: u64) -> io::Result<Buffer> {
        let (mut preamble, mut last) = (Buffer::default(), [0]);
        if self.codec == Codec::Plain && size > 0 {
            let readable = match File::open(&self.path) {
                // A file that may only be written to can't be checked.
                Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
                readable => readable,
            };
            if readable.as_ref().ok().and_then(|file| file.fill_at(&mut last, size - 1).ok()).is_none()
                || last != *b"\n"
            {
                // An open quote would swallow the rows that follow.
                let is_in_quotes = self.columns.is_some() && readable.and_then(csv::ends_in_quotes).unwrap_or(false);
                preamble.extend(if is_in_quotes { b"\"\n" } else { b"\n" });
            }
        }
        if let Some(names) = self.columns.as_ref().and_then(|columns| columns.names())
            && (size == 0 || csv::read_header(&self.path).as_deref() != Some(names))
        {
            preamble.extend(
                Compressor::new(self.codec)?.encode(&csv::header(names, Controls::Kept), &mut Buffer::default())?,
            );
        }
        Ok(preamble)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut kept = self.open.lock().expect("no writer panicked");
        let is_stale =
            |open: &mut Open| self.must_reopen.swap(false, Relaxed) || open.file.meta().is_ok_and(|meta| meta.deleted);
        kept.take_if(|open| !self.is_one_piece && is_stale(open));
        let Open { file, is_written } = match &mut *kept {
            Some(open) => open,
            None => kept.insert(self.open_file()?),
        };
        let mut meta = file.meta()?;
        let is_regular = meta.kind == FileKind::Regular;
        if is_regular && !*is_written {
            meta.size = self.cut_torn_member(file, meta.size)?;
        }
        let needs_preamble = !*is_written || (is_regular && meta.size == 0);
        let preamble = if needs_preamble { self.preamble(meta.size)? } else { Buffer::default() };
        let written = file.write_all(&preamble).and_then(|()| file.write_all(bytes));
        let result = written.and_then(|()| if is_regular { file.sync_data() } else { Ok(()) });
        if result.is_err() && is_regular {
            // The next try writes it all again. If this fails too, a new line at least starts it.
            *is_written &= file.set_len(meta.size).is_ok();
        }
        #[cfg(target_os = "linux")]
        if let Some(synced) = std::num::NonZero::new(meta.size.saturating_sub(CACHED_TAIL)) {
            // Recycling these pages is cheaper than taking new ones, and leaves the cache to other programs.
            let _ = rustix::fs::fadvise(&*file, 0, Some(synced), rustix::fs::Advice::DontNeed);
        }
        *is_written |= result.is_ok();
        result
    }
}

fn is_same_file(one: &File, other: &File) -> bool {
    one.meta().ok().zip(other.meta().ok()).is_some_and(|(one, other)| one.id == other.id)
}

impl Endpoint for OutputFile {
    fn sender(&self) -> RequestSender<'_> {
        Box::new(|request| self.append(request.wire).into())
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        Some(self.own.clone())
    }

    fn interrupt(&self) {}

    fn reopen(&self) {
        match self.open.try_lock() {
            _ if self.is_one_piece => {}
            // The next write reports a failure.
            Ok(mut open) => *open = self.open_file().ok(),
            Err(_) => self.must_reopen.store(true, Relaxed),
        }
    }
}
