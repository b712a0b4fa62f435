//! Pushes lines in, takes the errors out as JSON, reads the counters, and stops with a deadline.

use lograil_engine::{Engine, Input, Output, Pipeline, Settings, Sink, Source, Target};
use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ((reader, mut log), (sender, delivered)) = (io::pipe()?, mpsc::channel());
    let sink = Sink::new("alerts", move |lines| sender.send(lines.to_vec()).map_err(io::Error::other));

    let mut pipeline = Pipeline::default();
    pipeline.inputs.push(Input::Custom(Source::new("sensor", reader)));
    pipeline.matches.push("level=error".into());
    pipeline.outputs.push(Output::new(Target::Custom(sink)));
    let engine = Engine::start(&[pipeline], &Settings::default())?;

    log.write_all(b"level=info msg=fine celsius=41\nlevel=error msg=overheated celsius=97\n")?;
    io::stdout().write_all(&delivered.recv()?)?;

    let handle = engine.handle();
    let report = handle.report(Duration::from_secs(5)).ok_or("the engine does not answer")?;
    println!("read so far: {}", report.outputs[0].read);

    handle.stop_within(Duration::from_secs(1));
    let report = engine.wait(|notice| eprintln!("{notice}"))?;
    println!("delivered: {}, filtered: {}", report.outputs[0].delivered, report.outputs[0].filtered);
    Ok(())
}
