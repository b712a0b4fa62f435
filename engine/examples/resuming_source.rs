//! Pulls rows from a table, takes them in batches, and goes on from its cursor in a second run.

use lograil_engine::{
    Engine, Input, Layout, Output, Pipeline, Pulled, PulledRecords, Puller, Settings, Sink, Source, Target,
};
use std::io;

/// Its cursor is the number of the next row.
struct Table {
    rows: &'static [&'static str],
    next: usize,
}

fn row_number(cursor: &[u8]) -> io::Result<usize> {
    String::from_utf8_lossy(cursor).parse().map_err(io::Error::other)
}

impl Puller for Table {
    fn resume(&mut self, cursor: Option<&[u8]>) -> io::Result<()> {
        self.next = cursor.map_or(Ok(0), row_number)?;
        Ok(())
    }

    fn pull(&mut self, records: &mut PulledRecords) -> io::Result<Pulled> {
        self.rows.iter().skip(self.next).for_each(|row| records.push(row.as_bytes()));
        records.set_cursor(self.rows.len().to_string());
        Ok(Pulled::End)
    }

    fn delivered(&mut self, cursor: &[u8]) -> io::Result<()> {
        println!("the first {} rows may be deleted", row_number(cursor)?);
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sink = Sink::with_batches("printer", |batch| {
        for record in batch.records() {
            println!("{}: {}", batch.origin().source.unwrap_or_default(), String::from_utf8_lossy(record));
        }
        Ok(())
    });
    let mut output = Output::new(Target::Custom(sink));
    output.layout = Some(Layout::Raw);
    let state = tempfile::tempdir()?;

    // The table has grown by the second run, which prints only the new row.
    for rows in [&["door opened", "door closed"][..], &["door opened", "door closed", "alarm set"]] {
        let mut pipeline = Pipeline::default();
        pipeline.inputs.push(Input::Custom(Source::pulled("events", Table { rows, next: 0 })));
        pipeline.outputs.push(output.clone());
        pipeline.state_dir = Some(state.path().to_owned());
        Engine::start(&[pipeline], &Settings::default())?.wait(|notice| eprintln!("{notice}"))?;
    }
    Ok(())
}
