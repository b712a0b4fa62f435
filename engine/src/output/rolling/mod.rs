//! An archive of whole files, in a directory or a bucket.
//!
//! ```text
//! payloads ─► Roller: a pile for each file ─► its layout ─► compression ─► appended in Staging ─► published by a Store
//! ```
//!
//! Invariant: a record is acknowledged only when its file is whole, has its final name, and is safe in the store.

pub(super) mod disk;
mod pile;
mod roller;
mod staging;

use super::assembler::Assembler;
use super::kind::{Batching, Endpoint, Holding, Needs, OutputHistory, OutputKind, Request, RequestSender};
use super::layouts::LayoutPlan;
use super::layouts::column_types::{ColumnAgreement, ColumnList, PROPOSAL};
use super::payload::Key;
use super::renderer::Renderer;
use super::routes::Routes;
use super::splitter::Splitter;
use super::verdict::{Halt, Verdict};
use crate::base::clock::nanoseconds;
use crate::base::error::Error;
use crate::base::fs::OwnFile;
use crate::base::output_state::OutputState;
use crate::config::{Output, OutputSetting};
use crate::record::parser::Depth;
use roller::Roller;
use staging::Staging;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(super) const SETTINGS: [OutputSetting; 2] = [OutputSetting::RollSize, OutputSetting::RollEvery];
/// The name of the list of an archive's Parquet columns.
pub(super) const COLUMN_LIST: &str = ".lograil-columns";
const USUAL_SIZE: u64 = 256 << 20;
const USUAL_INTERVAL: Duration = Duration::from_secs(300);

/// Where whole files go.
pub(super) trait Store: Send + Sync {
    /// Makes the staged file a part of the archive for good. `route` is its directory, and `stem` is unique. After a
    /// retry, this is called again with the same file.
    fn publish(&self, staged: &Path, route: &str, stem: &str) -> Verdict;

    /// Gives the archive's list of columns, once that has what it can take of `proposed`. Other writers may be at it too.
    fn agree_on(&self, proposed: &ColumnList) -> io::Result<ColumnList>;

    fn own_files(&self) -> Option<Arc<OwnFile>>;

    /// See [`Endpoint::interrupt`].
    fn interrupt(&self);
}

/// Whether files are closed by size and time when the user has named neither.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rolling {
    ByDefault,
    OnlyIfAsked,
}

/// What is particular to one kind of archive.
pub(super) struct Archive {
    pub(super) name: String,
    pub(super) routes: Option<Arc<Routes>>,
    /// The directory in which to keep partial files.
    pub(super) staging: PathBuf,
    pub(super) exclusive_file: Option<PathBuf>,
    pub(super) rolling: Rolling,
    pub(super) open: Box<dyn Fn() -> io::Result<Box<dyn Store>> + Send + Sync>,
}

struct RollingPlan {
    layout: LayoutPlan,
    largest_file: u64,
    interval: Option<i64>,
    staging: Arc<Staging>,
    agreement: Arc<ColumnAgreement>,
}

pub(super) struct RollingOutput {
    archive: Archive,
    plan: Arc<RollingPlan>,
}

impl RollingOutput {
    pub(super) fn new(archive: Archive, layout: LayoutPlan, output: &Output) -> Result<Self, Error> {
        if output.roll_size == Some(0) {
            return Err(Error::invalid(OutputSetting::RollSize.field(), "must be more than 0"));
        }
        if output.roll_every == Some(Duration::ZERO) {
            return Err(Error::invalid(OutputSetting::RollEvery.field(), "must be more than 0"));
        }
        let (rolls, agreement) = (archive.rolling == Rolling::ByDefault, Arc::<ColumnAgreement>::default());
        let plan = RollingPlan {
            layout: layout.for_archive(agreement.clone()),
            largest_file: output.roll_size.unwrap_or(if rolls { USUAL_SIZE } else { u64::MAX }),
            interval: output.roll_every.or(rolls.then_some(USUAL_INTERVAL)).map(nanoseconds),
            staging: Arc::new(Staging::new(archive.staging.clone())),
            agreement,
        };
        Ok(Self { archive, plan: Arc::new(plan) })
    }
}

impl OutputKind for RollingOutput {
    fn name(&self) -> String {
        self.archive.name.clone()
    }

    fn needs(&self) -> Needs {
        Needs {
            depth: Depth::Meaning,
            senders: true,
            encoding: None,
            further_files: 3,
            exclusive_file: self.archive.exclusive_file.clone(),
            is_one_piece: false,
            holding: Holding::UntilReleased,
            // A job is not divided between two files.
            largest_job: usize::try_from(self.plan.largest_file / 4).unwrap_or(usize::MAX),
            ..self.plan.layout.needs(Batching::Immediate)
        }
    }

    fn renderer(&self, output: &Arc<OutputState>) -> Box<dyn Renderer> {
        match &self.archive.routes {
            Some(routes) => routes.renderer(self.plan.layout.renderer(), output),
            None => self.plan.layout.renderer(),
        }
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        Some(Box::new(Roller::new(self.plan.clone())))
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        let store = (self.archive.open)()?;
        self.plan.staging.prepare().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot make files in {}: {error}", self.archive.staging.display()))
        })?;
        Ok(Box::new(RollingFiles { plan: self.plan.clone(), store }))
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        None
    }
}

/// What the writer is to do with a payload. It travels as that payload's key.
#[derive(Clone, Copy)]
enum Step<'a> {
    Append {
        file: &'a str,
    },
    Publish {
        file: &'a str,
        route: &'a str,
    },
    AgreeOnColumns,
    /// It only settles records whose files are published.
    Nothing,
}

impl<'a> Step<'a> {
    fn key(self) -> Key {
        let values = match self {
            Self::Append { file } => &["append", file][..],
            Self::Publish { file, route } => &["publish", file, route],
            Self::AgreeOnColumns => &[PROPOSAL],
            Self::Nothing => &[],
        };
        Key::new(values.iter().map(|&value| value.to_owned()).collect())
    }

    fn of(key: &'a Key) -> Self {
        match key.values() {
            [] => Self::Nothing,
            [_] => Self::AgreeOnColumns,
            [_, file] => Self::Append { file },
            [_, file, route, ..] => Self::Publish { file, route },
        }
    }
}

struct RollingFiles {
    plan: Arc<RollingPlan>,
    store: Box<dyn Store>,
}

impl RollingFiles {
    fn carry_out(
        &self,
        request: Request<'_>,
        PartialFiles { sizes, .. }: &mut PartialFiles<'_>,
    ) -> io::Result<Verdict> {
        // Its records are in no buffer any more. They are not acknowledged, so the next run reads them again.
        let vanished = || Verdict::Halt(Halt::Failed("a partial file was removed before it was whole".to_owned()));
        match Step::of(request.key) {
            Step::Append { file } => {
                let size = sizes.entry(file.to_owned()).or_default();
                match staging::append(&self.plan.staging.path(file)?, *size, request.wire) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(vanished()),
                    appended => appended.map(|()| *size += request.wire.len() as u64)?,
                }
            }
            Step::Publish { file, route } if sizes.contains_key(file) => {
                let staged = self.plan.staging.path(file)?;
                let verdict = if staged.try_exists()? { self.store.publish(&staged, route, file) } else { vanished() };
                if verdict != Verdict::Delivered {
                    return Ok(verdict);
                }
                sizes.remove(file);
            }
            Step::AgreeOnColumns => {
                self.plan.agreement.answer(self.store.agree_on(&ColumnList::parse(request.plain)?)?)
            }
            Step::Publish { .. } | Step::Nothing => {}
        }
        Ok(Verdict::Delivered)
    }
}

/// The partial files of a writer, which are removed when it ends.
struct PartialFiles<'a> {
    staging: &'a Staging,
    /// How much of each is written.
    sizes: HashMap<String, u64>,
}

impl Drop for PartialFiles<'_> {
    fn drop(&mut self) {
        self.staging.remove();
    }
}

impl Endpoint for RollingFiles {
    fn sender(&self) -> RequestSender<'_> {
        let mut partial = PartialFiles { staging: &self.plan.staging, sizes: HashMap::new() };
        Box::new(move |request| {
            self.carry_out(request, &mut partial).unwrap_or_else(|error| Verdict::retry(error.to_string()))
        })
    }

    fn own_file(&self) -> Option<Arc<OwnFile>> {
        self.store.own_files()
    }

    fn reopen(&self) {}

    fn interrupt(&self) {
        self.plan.agreement.give_up();
        self.store.interrupt();
    }
}
