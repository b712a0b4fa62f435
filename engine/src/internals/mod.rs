//! For lograil's own benchmarks and fuzz targets. Not part of the API: anything here may change.

pub mod fuzz;

#[cfg(feature = "sql")]
pub use crate::query::columns::build_columns;

use crate::format::chunk::Record;
use crate::format::parser::Parsed;
use crate::notice::Notifier;
use crate::pipeline::plan::{Company, Plan};
use crate::sink::collate::Payload;
use crate::sink::render::View;
use crate::source::origin::Origin;
use crate::{Error, Output, Pipeline, Settings};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::ledger::{GenerationId, Hold};
use lograil_kernel::lines::Splitter;
use lograil_kernel::tape::{Field, Row};
use std::sync::Arc;

/// Parses `lines`, and gives a function that encodes them for `output` and tells the size of the result.
pub fn encoder(output: Output, lines: &[u8]) -> Result<impl FnMut() -> Result<usize, Error> + use<>, Error> {
    let pipeline = Pipeline { outputs: vec![output], ..Pipeline::default() };
    let plan = Plan::new(&pipeline, &Settings::default(), Company::default(), 0)?;
    let (output, mut parser, mut text) = (plan.outputs[0].clone(), plan.parser.parser(), Buffer::from(lines));
    let parse = |line: Span| {
        let mut record = Record::of_line(lines, line);
        record.place.start = Hold { generation: GenerationId(1), offset: line.start.into() };
        (record, parser.parse(&mut text, &record, output.depth), parser.tape.clone())
    };
    let records: Vec<(Record, Parsed, Vec<Field>)> =
        Splitter::default().split(&lines.into(), Span::new(0, lines.len())).map(parse).collect();
    let origin = Arc::new(Origin::new(Some("/var/log/app.log".into()), None, 0));
    let (mut renderer, mut finisher) =
        (output.spelling.renderer(&output, &Notifier::new(0).0), output.spelling.finisher(false));
    Ok(move || {
        let mut payload = Payload::new(output.pool.lease());
        renderer.begin(&mut payload.body, &origin, 0);
        for (record, parsed, fields) in &records {
            let row = Row { text: &text, fields, time: parsed.time, level: parsed.level, stream: None };
            renderer.record(&mut payload.body, &View { row, record, parsed: *parsed, cells: &[] });
        }
        renderer.end(&mut payload.body);
        finisher.as_mut().map_or(Ok(()), |finisher| finisher.finish(&mut payload))?;
        Ok(payload.body.len())
    })
}
