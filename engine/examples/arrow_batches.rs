//! Takes a query's result as Arrow batches. They come as IPC, so any version of Arrow can read them.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_ipc::reader::StreamDecoder;
use lograil_engine::{Engine, Input, Layout, Output, Pipeline, Settings, Sink, Source, Target};
use std::io;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut decoder = StreamDecoder::new();
    let sink = Sink::new("table", move |bytes| {
        let mut buffer = bytes.into();
        while let Some(batch) = decoder.decode(&mut buffer).map_err(io::Error::other)? {
            let (services, counts) = (batch.column(0).as_string::<i32>(), batch.column(1).as_primitive::<Int64Type>());
            (0..batch.num_rows()).for_each(|row| println!("{}: {}", services.value(row), counts.value(row)));
        }
        Ok(())
    });
    let mut output = Output::new(Target::Custom(sink));
    output.layout = Some(Layout::Arrow);

    let mut pipeline = Pipeline::default();
    pipeline.inputs.push(Input::Custom(Source::new("log", &b"service=web\nservice=db\nservice=web\n"[..])));
    pipeline.sql = Some("SELECT service, count(*) FROM logs GROUP BY 1 ORDER BY 1".into());
    pipeline.outputs.push(output);
    Engine::start(&[pipeline], &Settings::default())?.wait(|notice| eprintln!("{notice}"))?;
    Ok(())
}
