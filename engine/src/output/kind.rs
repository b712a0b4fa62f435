//! The output seam: all that the engine knows of one kind of output.
//!
//! | Who | Calls | When |
//! |---|---|---|
//! | The plan | [`Builder::build`], [`OutputKind::name`], [`OutputKind::needs`] | At a start, a reload or `--check` |
//! | The start | [`OutputKind::open`] | Once all pipelines are known to be valid, before anything is read |
//! | Each scanner | [`OutputKind::renderer`] | Once; the renderer is then called once for each record |
//! | The encoder | [`OutputKind::assembler`] | Once; the assembler then gets each payload in order |
//! | Each writer | [`Endpoint::sender`] | Once; the sender is then called for each request |
//!
//! A kind never retries, counts or acknowledges. Its sender says what a reply means, and the writer does the rest.
//! No method has a default, so that the compiler lists what a new kind lacks.

use super::assembler::Assembler;
use super::layouts::columns::Columns;
use super::payload::Key;
use super::renderer::Renderer;
use super::splitter::Splitter;
use super::verdict::Verdict;
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::base::fs::OwnFile;
use crate::base::output_state::OutputState;
use crate::config::{Compression, Output, OutputSetting};
use crate::record::parser::Depth;
use crate::record::times::Zone;
use regex_automata::meta::Regex;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// One output's settings, checked and compiled.
pub(crate) trait OutputKind: Send + Sync {
    /// Its kind and target, as in `tcp=host:5140`. It is shown in messages and is the output's key in checkpoints, so it
    /// holds no secret and is the same in every release.
    fn name(&self) -> String;

    fn needs(&self) -> Needs;

    fn renderer(&self, output: &Arc<OutputState>) -> Box<dyn Renderer>;

    /// A last step on its payloads, if it has work that needs them in order. With one, only one request is in flight,
    /// and the end of the run comes to it as a last payload.
    fn assembler(&self, history: OutputHistory) -> Option<Box<dyn Assembler>>;

    /// Makes what its writers share. It may open a file, and must not wait for a server. An error ends the start.
    fn open(&self) -> io::Result<Box<dyn Endpoint>>;

    /// How its requests are taken apart. With none, its sender must give only the verdicts that are about a whole
    /// request and blame no record: delivered, retry and halt.
    fn splitter(&self) -> Option<&dyn Splitter>;
}

/// An open output.
pub(crate) trait Endpoint: Send + Sync {
    /// Makes the sender of one writer thread, which may keep a connection between its calls.
    fn sender(&self) -> RequestSender<'_>;

    /// The file that it writes, which its pipeline must not read.
    fn own_file(&self) -> Option<Arc<OwnFile>>;

    /// Opens its path again, as is needed after a rotation. This is called from any thread, and must not wait long.
    fn reopen(&self);

    /// Breaks off the requests in flight, because the output is abandoned. This is called from the watcher, and must
    /// not wait at all.
    fn interrupt(&self);
}

/// Sends one request, waits for the reply, and says what that means. It may block.
pub(crate) type RequestSender<'a> = Box<dyn FnMut(Request<'_>) -> Verdict + 'a>;

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    /// The body as it is sent.
    pub(crate) wire: &'a [u8],
    /// The body before compression, for finding the records that a reply speaks of.
    pub(crate) plain: &'a [u8],
    /// How many records it holds. With none it may still hold a header, or ask whether the server takes anything.
    pub(crate) records: usize,
    pub(crate) key: &'a Key,
}

/// Whether an earlier run, or the pipeline before a reload, has sent to the same output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutputHistory {
    New,
    Resumed,
}

/// What an output asks of the stages before it.
pub(crate) struct Needs {
    pub(crate) role: OutputRole,
    /// How much of each record its renderer looks at.
    pub(crate) depth: Depth,
    /// Its renderer looks at each record's [`RecordId`](crate::record::chunk::RecordId).
    pub(crate) ids: bool,
    /// Its renderer tells the senders to one listener apart.
    pub(crate) senders: bool,
    /// Its fixed columns, if it has any.
    pub(crate) columns: Option<Arc<Columns>>,
    /// It shows drafts of a result that is not complete.
    pub(crate) drafts: bool,
    /// Stands for all that its renderer's bytes depend on. Outputs for which this is the same share one rendering of a
    /// job, so a renderer with keys, or with state that its output keeps, has none.
    pub(crate) encoding: Option<String>,
    pub(crate) codec: Codec,
    pub(crate) batching: Batching,
    pub(crate) overtaking: Overtaking,
    /// The size of its largest request, before compression. A limit needs a splitter.
    pub(crate) max_request_bytes: usize,
    /// Each key is a destination of its own, such as a tenant. What one of them takes says nothing of the others.
    pub(crate) has_destinations: bool,
    /// How many files it may hold open besides its first.
    pub(crate) further_files: usize,
    /// A file that no other output may write.
    pub(crate) exclusive_file: Option<PathBuf>,
    /// What it writes is one piece, which a reload would break in two.
    pub(crate) is_one_piece: bool,
    pub(crate) holding: Holding,
    /// How much memory a job may take, if that is less than usual.
    pub(crate) largest_job: usize,
    /// Its assembler leaves the making of bodies to the encoders, so several of those can work side by side.
    pub(crate) defers_bodies: bool,
    /// Its renderer can pass on records that came as OTLP, without their being parsed.
    pub(crate) takes_otlp: bool,
    /// Its sender keeps a copy of each request, which counts against the memory budget.
    pub(crate) copies_requests: bool,
    /// It has one result for all its records, which is wrong unless it has had them all.
    pub(crate) is_summary: bool,
    /// Its result depends on the records' times, so a lack of them is reported.
    pub(crate) own_times: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutputRole {
    /// It writes to stdout, where a person may be watching. So following starts near the end of each file, and records
    /// that a stop leaves unread are no failure.
    Shows,
    /// Every record is wanted.
    Ships,
    Discards,
}

/// How long its assembler holds records back. A spool has no room for new ones until it has let go of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holding {
    Briefly,
    /// It gives all that it holds after an input whose purpose is `Release`.
    UntilReleased,
    /// What it writes is of no use without the end of the run, so no other run could go on with it.
    UntilTheEnd,
}

/// Whether several requests may be in flight, of which a later one can arrive first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overtaking {
    Never,
    /// Each record has its time, by which the destination puts it in its place.
    Harmless,
}

/// How records are gathered into requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Batching {
    /// Whatever is ready goes at once.
    Immediate,
    /// A request is costly, so it waits a moment to be filled.
    Network,
    /// Each write waits for the disk, so it takes all that is ready, up to a large size.
    Disk,
}

impl Needs {
    /// The needs of an output that ships over one connection, with no limit to a request's size.
    pub(crate) fn new(depth: Depth, codec: Codec, batching: Batching) -> Self {
        Self {
            role: OutputRole::Ships,
            depth,
            ids: false,
            senders: false,
            columns: None,
            drafts: false,
            encoding: None,
            codec,
            batching,
            overtaking: Overtaking::Never,
            max_request_bytes: usize::MAX,
            has_destinations: false,
            further_files: 0,
            exclusive_file: None,
            is_one_piece: false,
            holding: Holding::Briefly,
            largest_job: usize::MAX,
            defers_bodies: false,
            takes_otlp: false,
            copies_requests: false,
            is_summary: false,
            own_times: false,
        }
    }
}

/// What a layout needs to know of its pipeline.
pub(crate) struct PipelineFacts {
    pub(crate) rows: RowShape,
    /// What `-m` matches.
    pub(crate) highlight: Option<Regex>,
    pub(crate) zone: Zone,
    pub(crate) may_have_many_sources: bool,
    /// The absolute paths of the inputs that name one file.
    pub(crate) named_files: Vec<PathBuf>,
    /// Records are left out between the matches and their context.
    pub(crate) has_gaps: bool,
    /// The input may go on without end.
    pub(crate) is_live: bool,
    /// Only a stop ends the run.
    pub(crate) never_ends: bool,
    pub(crate) state_dir: Option<PathBuf>,
    /// The query has no result before the input ends.
    pub(crate) has_result_only_at_end: bool,
}

/// What the records that come to an output are made of.
pub(crate) enum RowShape {
    /// They have the fields that they came with.
    AsRead,
    /// They have these fields from `-e` too.
    Extracted(Vec<String>),
    /// A query has changed some of their fields.
    Edited,
    /// They have just the columns of a select list, each with whether it holds times.
    Selected(Vec<(String, bool)>),
}

type Build<'a> = Box<dyn FnOnce(&PipelineFacts) -> Result<Box<dyn OutputKind>, Error> + 'a>;

/// The settings that an output has a use for, and the way to build it. Making one costs nothing.
pub(crate) struct Builder<'a> {
    settings: Vec<OutputSetting>,
    build: Build<'a>,
}

impl<'a> Builder<'a> {
    /// `build` is called only for a description that sets nothing but `settings`.
    pub(crate) fn new<K: OutputKind + 'static>(
        settings: Vec<OutputSetting>,
        build: impl FnOnce(&PipelineFacts) -> Result<K, Error> + 'a,
    ) -> Self {
        Self::of_any_kind(settings, |pipeline| Ok(Box::new(build(pipeline)?)))
    }

    /// The same, for a builder that chooses among several kinds.
    pub(crate) fn of_any_kind(
        settings: Vec<OutputSetting>,
        build: impl FnOnce(&PipelineFacts) -> Result<Box<dyn OutputKind>, Error> + 'a,
    ) -> Self {
        Self { settings, build: Box::new(build) }
    }

    pub(crate) fn settings(&self) -> &[OutputSetting] {
        &self.settings
    }

    pub(crate) fn build(self, pipeline: &PipelineFacts) -> Result<Box<dyn OutputKind>, Error> {
        (self.build)(pipeline)
    }
}

/// The codec that a description asks for, or else `usual`.
pub(crate) fn codec_of(output: &Output, usual: Codec) -> Result<Codec, Error> {
    let setting = OutputSetting::Compression.field();
    match output.compression {
        None => Ok(usual),
        Some(Compression::None) => Ok(Codec::Plain),
        Some(Compression::Gzip | Compression::Zstd) if output.terminal.is_some() => {
            Err(Error::invalid(setting, "compressed output is not for a terminal"))
        }
        Some(Compression::Gzip) => Ok(Codec::Gzip),
        Some(Compression::Zstd) if cfg!(feature = "zstd") => Ok(Codec::Zstd),
        Some(Compression::Zstd) => Err(Error::left_out(setting, "zstd")),
    }
}
