//! Outputs that show one result for all their records: a count, a description, a histogram, or patterns.
//!
//! Each scanner keeps a [`Tally`] of its own and writes no bytes. The assembler adds the tallies up at the end, and for
//! each draft.

mod describe;
mod histogram;
mod masks;
mod novelty;
mod patterns;
mod rows;
mod screen;
mod sketches;
mod templates;
mod timeline;

use super::assembler::Assembler;
use super::kind::{Batching, Endpoint, Needs, OutputHistory, OutputKind, OutputRole, PipelineFacts};
use super::layouts::redraw::Canvas;
use super::payload::Payload;
use super::renderer::{Renderer, Rendering};
use super::splitter::Splitter;
use super::stdout::Stdout;
use crate::base::acknowledgements::Purpose;
use crate::base::clock::{MILLISECOND, Now, Tick, unix_nanoseconds};
use crate::base::compression::codec::Codec;
use crate::base::error::Error;
use crate::base::output_state::OutputState;
use crate::base::sync::lock;
use crate::config::{Layout, Output, OutputSetting, Summary};
use crate::record::origin::Origin;
use crate::record::parser::Depth;
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use rows::{Cell, Row};
use screen::Screen;
use std::collections::VecDeque;
use std::fmt::Write;
use std::io;
use std::sync::{Arc, Mutex};

/// While following on a terminal, this long passes between a record and the draft that shows it.
const DRAFT_DELAY: i64 = 500 * MILLISECOND;

/// What has been found in some records. It must come to the same however they are divided among tallies, and in whatever
/// order those are added up.
trait Tally: Clone + Send + Sync + 'static {
    /// What it asks of the stages before it.
    fn needs(&self) -> Needs;

    /// Takes a record that was read at the time `wall`.
    fn add(&mut self, view: &View<'_>, wall: i64);

    fn merge(&mut self, other: &Self);

    /// The result for a program.
    fn rows(&self, screen: &Screen) -> Result<Vec<Row>, Error>;

    /// The result for a person.
    fn draw(&self, screen: &Screen, out: &mut Buffer) -> Result<(), Error>;
}

/// The needs of a tally that looks at this much of each record.
fn needs(depth: Depth) -> Needs {
    Needs {
        role: OutputRole::Shows,
        is_summary: true,
        is_one_piece: true,
        ..Needs::new(depth, Codec::Plain, Batching::Immediate)
    }
}

pub(super) fn kind(summary: &Summary, output: &Output, pipeline: &PipelineFacts) -> Result<Box<dyn OutputKind>, Error> {
    if !matches!(output.layout, None | Some(Layout::Table | Layout::Pretty | Layout::Json | Layout::Csv)) {
        return Err(Error::invalid(OutputSetting::Layout.field(), "a summary is shown as a table, json or csv"));
    }
    let screen = Screen::new(output, pipeline);
    Ok(match *summary {
        Summary::Count => SummaryKind::boxed(Count(0), screen),
        Summary::Describe => SummaryKind::boxed(describe::Description::default(), screen),
        Summary::Histogram { interval } => SummaryKind::boxed(histogram::Histogram::new(interval)?, screen),
        Summary::Patterns { new_since } => {
            SummaryKind::boxed(patterns::Patterns::new(new_since.map(unix_nanoseconds)), screen)
        }
    })
}

#[derive(Clone)]
struct Count(u64);

impl Tally for Count {
    fn needs(&self) -> Needs {
        needs(Depth::Text)
    }

    fn add(&mut self, _: &View<'_>, _: i64) {
        self.0 += 1;
    }

    fn merge(&mut self, other: &Self) {
        self.0 += other.0;
    }

    fn rows(&self, _: &Screen) -> Result<Vec<Row>, Error> {
        Ok(vec![vec![("count", Cell::count(self.0))]])
    }

    fn draw(&self, _: &Screen, out: &mut Buffer) -> Result<(), Error> {
        let _ = writeln!(out, "{}", self.0);
        Ok(())
    }
}

/// The tallies of all of one output's renderers.
struct Tallies<T> {
    empty: T,
    all: Mutex<Vec<Arc<Mutex<T>>>>,
    screen: Screen,
}

impl<T: Tally> Tallies<T> {
    fn result(&self) -> Result<Buffer, Error> {
        let (mut sum, mut out) = (self.empty.clone(), Buffer::default());
        lock(&self.all).iter().for_each(|tally| sum.merge(&lock(tally)));
        match self.screen.layout {
            Some(Layout::Json) => rows::write_json(&mut out, &sum.rows(&self.screen)?),
            Some(Layout::Csv) => rows::write_csv(&mut out, &sum.rows(&self.screen)?, self.screen.controls()),
            _ => sum.draw(&self.screen, &mut out)?,
        }
        Ok(out)
    }
}

struct SummaryKind<T>(Arc<Tallies<T>>);

impl<T: Tally> SummaryKind<T> {
    fn boxed(empty: T, screen: Screen) -> Box<dyn OutputKind> {
        Box::new(Self(Arc::new(Tallies { empty, all: Mutex::default(), screen })))
    }
}

impl<T: Tally> OutputKind for SummaryKind<T> {
    fn name(&self) -> String {
        "stdout".to_owned()
    }

    fn needs(&self) -> Needs {
        self.0.empty.needs()
    }

    fn renderer(&self, _: &Arc<OutputState>) -> Box<dyn Renderer> {
        let tally = lock(&self.0.all).push_mut(Arc::new(Mutex::new(self.0.empty.clone()))).clone();
        Box::new(Tallying { tally, wall: 0 })
    }

    fn assembler(&self, _: OutputHistory) -> Option<Box<dyn Assembler>> {
        let canvas = self.0.screen.rows_for_drafts().map(Canvas::new);
        Some(Box::new(Summing { tallies: self.0.clone(), canvas, held: None, is_due: false, ready: VecDeque::new() }))
    }

    fn open(&self) -> io::Result<Box<dyn Endpoint>> {
        Ok(Box::new(Stdout))
    }

    fn splitter(&self) -> Option<&dyn Splitter> {
        None
    }
}

struct Tallying<T> {
    /// Another thread takes the lock only to add the tallies up.
    tally: Arc<Mutex<T>>,
    wall: i64,
}

impl<T: Tally> Renderer for Tallying<T> {
    fn begin(&mut self, _: &mut Buffer, _: &Arc<Origin>, wall: i64) {
        self.wall = wall;
    }

    fn record(&mut self, _: &mut Buffer, view: &View<'_>) -> Rendering {
        if view.is_blank() {
            return Rendering::Skipped;
        }
        lock(&self.tally).add(view, self.wall);
        Rendering::Written
    }
}

/// Passes on the empty payloads of the records, and puts the result into the last.
struct Summing<T> {
    tallies: Arc<Tallies<T>>,
    /// There is one if drafts are drawn.
    canvas: Option<Canvas>,
    /// The payload that is to carry the next draft, and when.
    held: Option<(Payload, Tick)>,
    is_due: bool,
    ready: VecDeque<Payload>,
}

impl<T: Tally> Assembler for Summing<T> {
    fn handle_input(&mut self, mut payload: Payload, now: Now) -> Result<(), Error> {
        let earlier = self.held.take();
        let due = earlier.as_ref().map_or(now.tick + DRAFT_DELAY, |(_, due)| *due);
        self.ready.extend(earlier.map(|(payload, _)| payload));
        match (payload.manifest.purpose, &mut self.canvas) {
            (Purpose::Last, canvas) => {
                let result = self.tallies.result()?;
                *payload.body = if let Some(canvas) = canvas { canvas.result(&result) } else { result };
                self.ready.push_back(payload);
            }
            (_, None) => self.ready.push_back(payload),
            (_, Some(_)) => {
                self.held = Some((payload, due));
                self.handle_timeout(now);
            }
        }
        Ok(())
    }

    fn handle_timeout(&mut self, now: Now) {
        self.is_due = self.deadline().is_some_and(|due| due <= now.tick);
    }

    fn poll_payload(&mut self) -> Result<Option<Payload>, Error> {
        if let Some(canvas) = self.canvas.as_mut().filter(|_| std::mem::take(&mut self.is_due))
            && let Some((mut payload, _)) = self.held.take()
        {
            *payload.body = canvas.draft(&self.tallies.result()?);
            self.ready.push_back(payload);
        }
        Ok(self.ready.pop_front())
    }

    fn deadline(&self) -> Option<Tick> {
        self.held.as_ref().map(|(_, due)| *due)
    }
}
