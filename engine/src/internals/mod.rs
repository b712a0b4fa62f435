//! For lograil's own benchmarks and fuzz targets. Not part of the API: anything here may change.

pub mod fuzz;

#[cfg(feature = "sql")]
pub use crate::query::columns::{ColumnStrings, build_columns};

use crate::base::acknowledgements::Manifest;
use crate::base::clock::Clock;
use crate::base::error::Error;
use crate::base::notice::Notifier;
use crate::output::kind::OutputHistory;
use crate::output::payload::{Key, Payload};
use crate::record::chunk::Record;
use crate::record::origin::Origin;
use crate::record::parser::Parsed;
use crate::record::view::View;
use crate::runtime::live::{LivePipeline, new_budget};
use crate::runtime::mailbox::{Alarm, Mailbox};
use crate::runtime::plan::Plan;
use crate::{Output, Pipeline, Settings};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::ledger::{GenerationId, Position};
use lograil_kernel::lines::Splitter;
use lograil_kernel::tape::{Field, Row};
use std::path::Path;
use std::sync::Arc;

/// Parses `lines`, and gives a function that encodes them for `output` and tells the size of the result.
pub fn encoder(output: Output, lines: &[u8]) -> Result<impl FnMut() -> Result<usize, Error> + use<>, Error> {
    let pipeline = Pipeline { outputs: vec![output], ..Pipeline::default() };
    let plan = Arc::new(Plan::new(&pipeline, &Settings::default(), 1, 0)?);
    let (mut parser, mut text) = (plan.parser.parser(), Buffer::from(lines));
    let mailbox = Mailbox::new(Alarm::silent()).0;
    let live = LivePipeline::open(plan.clone(), None, &new_budget(&plan, &mailbox), &mailbox, &Notifier::new(0).0)?;
    let output = live.outputs[0].clone();
    let parse = |line: Span| {
        let mut record = Record::of_line(lines, line);
        record.id.start = Position { generation: GenerationId(1), offset: line.start.into() };
        (record, parser.parse(&mut text, &record, output.plan.depth), parser.tape.clone())
    };
    let records: Vec<(Record, Parsed, Vec<Field>)> =
        Splitter::default().split(&lines.into(), Span::new(0, lines.len())).map(parse).collect();
    let origin = Arc::new(Origin::of_path(Path::new("/var/log/app.log"), "app.log".into(), 0));
    let mut renderer = output.plan.kind.renderer(&output.state);
    let mut assembler = output.plan.kind.assembler(OutputHistory::New);
    Ok(move || {
        let mut payload = Payload::new(output.state.pool.lease(), Key::default(), Manifest::default());
        renderer.begin(&mut payload.body, &origin, 0);
        for (record, parsed, fields) in &records {
            let row = Row { text: &text, fields, time: parsed.time, level: parsed.level, stream: None };
            renderer.record(&mut payload.body, &View { row, record, parsed: *parsed, cells: &[] });
        }
        renderer.end(&mut payload.body);
        let Some(assembler) = &mut assembler else { return Ok(payload.body.len()) };
        assembler.handle_input(payload, Clock::start().now())?;
        Ok(assembler.poll_payload()?.map_or(0, |payload| payload.body.len()))
    })
}
