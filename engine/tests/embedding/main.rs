//! The public API, as an embedder uses it.

mod batches;
mod pullers;

use lograil_engine::{Engine, Error, Input, Layout, Output, Pipeline, Report, Settings, Sink, Source, Target};
use std::cell::Cell;
use std::io::{self, Cursor, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(30);

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "what the test waits for does not happen");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
fn finish(engine: Engine) -> Result<Report, Error> {
    wait_until(|| engine.is_finished());
    engine.wait(drop)
}

fn start(pipeline: &Pipeline) -> Engine {
    Engine::start(std::slice::from_ref(pipeline), &Settings::default()).unwrap()
}

#[track_caller]
fn run(pipeline: &Pipeline) -> Report {
    finish(start(pipeline)).unwrap()
}

fn pipeline(input: Input, take: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static) -> Pipeline {
    let (mut pipeline, mut output) = (Pipeline::default(), Output::new(Target::Custom(Sink::new("own", take))));
    output.layout = Some(Layout::Raw);
    (pipeline.inputs, pipeline.outputs) = (vec![input], vec![output]);
    pipeline
}

fn collecting(input: Input) -> (Pipeline, Receiver<Vec<u8>>) {
    let (sender, taken) = mpsc::channel();
    (pipeline(input, move |bytes| sender.send(bytes.to_vec()).map_err(io::Error::other)), taken)
}

fn source(text: &str) -> Input {
    Input::Custom(Source::new("own", Cursor::new(text.to_owned())))
}

#[test]
fn two_engines_run_side_by_side() {
    let begin = || {
        let (reader, writer) = io::pipe().unwrap();
        let (pipeline, taken) = collecting(Input::Custom(Source::new("own", reader)));
        (start(&pipeline), writer, taken)
    };
    let ((first, mut to_first, of_first), (second, mut to_second, of_second)) = (begin(), begin());
    to_first.write_all(b"one\n").unwrap();
    assert_eq!(of_first.recv_timeout(PATIENCE).unwrap(), b"one\n");
    first.handle().stop();
    assert_eq!(finish(first).unwrap().outputs[0].delivered, 1);
    to_second.write_all(b"two\nthree").unwrap();
    drop(to_second);
    assert_eq!(finish(second).unwrap().outputs[0].delivered, 2);
    assert_eq!(of_second.try_iter().flatten().collect::<Vec<_>>(), b"two\nthree\n");
}

#[test]
fn the_thread_of_a_source_that_ended_is_gone_when_the_run_ends() {
    thread_local!(static HELD: Cell<Option<Arc<()>>> = const { Cell::new(None) });
    struct HoldsInItsThread(Arc<()>);
    impl io::Read for HoldsInItsThread {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            HELD.set(Some(self.0.clone()));
            Ok(0)
        }
    }
    for _ in 0..200 {
        let token = Arc::new(());
        let (pipeline, _) = collecting(Input::Custom(Source::new("own", HoldsInItsThread(token.clone()))));
        run(&pipeline);
        assert_eq!(Arc::strong_count(&token), 1);
    }
}

#[test]
fn a_sink_that_fails_gets_the_same_records_again_and_is_checkpointed() {
    let directory = tempfile::tempdir().unwrap();
    let (path, (sender, taken)) = (directory.path().join("a.log"), mpsc::channel());
    std::fs::write(&path, "one\n").unwrap();
    let mut outcomes = [Err(io::Error::other("busy")), Ok(())].into_iter();
    let mut pipeline = pipeline(Input::Path(path), move |bytes| {
        sender.send(bytes.to_vec()).unwrap();
        outcomes.next().unwrap()
    });
    (pipeline.follow, pipeline.state_dir) = (false, Some(directory.path().join("state")));
    for expected in [1, 0] {
        let report = run(&pipeline);
        assert_eq!((report.outputs[0].delivered, report.outputs[0].retries), (expected, expected));
    }
    assert_eq!(taken.try_iter().collect::<Vec<_>>(), [b"one\n", b"one\n"]);
}

#[test]
fn a_stop_does_not_wait_past_its_deadline_for_a_sink_that_hangs() {
    let ((entered, has_entered), (_never, hang)) = (mpsc::channel(), mpsc::channel::<()>());
    let pipeline = pipeline(source("one\n"), move |_| {
        entered.send(()).unwrap();
        hang.recv_timeout(2 * PATIENCE).map_err(io::Error::other)
    });
    let mut settings = Settings::default();
    settings.drain_timeout = Duration::MAX;
    let engine = Engine::start(&[pipeline], &settings).unwrap();
    has_entered.recv_timeout(PATIENCE).unwrap();
    engine.handle().stop_within(Duration::from_millis(10));
    let output = finish(engine).unwrap().outputs.remove(0);
    assert!(output.failed && output.undelivered == 1);
}

#[test]
fn a_panic_in_a_sink_or_source_is_an_error_and_no_hang() {
    struct Broken;
    impl io::Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("a bug of the embedder's")
        }
    }
    for input in [source("one\n"), Input::Custom(Source::new("own", Broken))] {
        let engine = Engine::start(&[pipeline(input, |_| panic!("a bug of the embedder's"))], &Settings::default());
        assert!(matches!(finish(engine.unwrap()), Err(Error::Panicked(_))));
    }
}

#[test]
fn a_check_leaves_a_source_unread_and_a_second_run_is_told_that_it_was_read() {
    let (pipeline, _taken) = collecting(source("one\n"));

    Engine::check(std::slice::from_ref(&pipeline), &Settings::default()).unwrap();
    assert_eq!(run(&pipeline).outputs[0].delivered, 1);
    assert!(run(&pipeline).source_failed);
}

#[test]
fn the_last_report_lists_each_file_unless_that_is_turned_off() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("a.log"), "line\n").unwrap();
    let mut pipeline = pipeline(Input::Path(directory.path().into()), |_| Ok(()));
    pipeline.follow = false;
    assert_eq!(run(&pipeline).files[0].size, 5);
    let mut settings = Settings::default();
    settings.last_report_lists_files = false;
    let report = finish(Engine::start(&[pipeline], &settings).unwrap()).unwrap();
    assert_eq!((report.files.len(), report.readable_files), (0, 1));
}
