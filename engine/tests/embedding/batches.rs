//! Sinks that get each record with its origin.

use crate::{PATIENCE, finish, run, start, wait_until};
use lograil_engine::{
    Engine, Error, Input, Layout, Listener, Output, Pipeline, Protocol, Settings, Sink, SinkBatch, Target,
};
use std::io::Write;
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver};

/// A record, after what `describe` says of its batch.
type Taken = (String, String);

/// Its sink rejects the records that hold `poison`.
fn batching(describe: fn(&SinkBatch<'_>) -> String, poison: &'static str) -> (Pipeline, Receiver<Taken>) {
    let (sender, taken) = mpsc::channel();
    let sink = Sink::with_batches("own", move |batch| {
        for (index, record) in batch.records().iter().enumerate() {
            match String::from_utf8(record.to_vec()).unwrap() {
                record if record.contains(poison) => batch.reject(index, "it is poison"),
                record => sender.send((describe(batch), record)).unwrap(),
            }
        }
        Ok(())
    });
    let (mut pipeline, mut output) = (Pipeline::default(), Output::new(Target::Custom(sink)));
    output.layout = Some(Layout::Raw);
    pipeline.outputs.push(output);
    (pipeline, taken)
}

fn file_name(batch: &SinkBatch<'_>) -> String {
    batch.origin().source.unwrap().rsplit('/').next().unwrap().to_owned()
}

fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> [Taken; N] {
    pairs.map(|(origin, record)| (origin.to_owned(), record.to_owned()))
}

#[test]
fn each_batch_has_one_origin_even_when_sources_are_merged_by_time() {
    let directory = tempfile::tempdir().unwrap();
    let line = |second| format!("2026-01-01T00:00:0{second}Z line");
    for (name, seconds) in [("a.log", [1, 3]), ("b.log", [2, 4])] {
        std::fs::write(directory.path().join(name), seconds.map(|second| line(second) + "\n").concat()).unwrap();
    }
    let (mut pipeline, taken) = batching(file_name, "none");
    (pipeline.inputs, pipeline.follow, pipeline.sort) = (vec![Input::Path(directory.path().into())], false, true);
    assert_eq!(run(&pipeline).outputs[0].delivered, 4);
    let mut taken: Vec<_> = taken.try_iter().collect();
    taken.sort_by(|one, other| one.0.cmp(&other.0));
    assert_eq!(taken, pairs([("a.log", &line(1)), ("a.log", &line(3)), ("b.log", &line(2)), ("b.log", &line(4))]));
}

#[test]
fn a_record_of_a_container_has_its_kubernetes_names_and_may_have_several_lines() {
    let directory = tempfile::tempdir().unwrap();
    let container = directory.path().join("pods/shop_cart-1_0f8fad5b-d9cb-469f-a165-70867728950e/api");
    std::fs::create_dir_all(&container).unwrap();
    let lines = ["first", " second"].map(|text| format!("2026-01-01T00:00:00.0Z stdout F {text}\n"));
    std::fs::write(container.join("0.log"), lines.concat()).unwrap();
    let names = |batch: &SinkBatch<'_>| {
        let origin = batch.origin();
        [origin.namespace, origin.pod, origin.container].map(Option::unwrap).join(" ")
    };
    let (mut pipeline, taken) = batching(names, "none");
    (pipeline.inputs, pipeline.follow) = (vec![Input::Path(container.join("0.log"))], false);
    pipeline.multiline = Some(lograil_engine::Multiline::FirstLine("^first".to_owned()));
    run(&pipeline);
    assert_eq!(taken.try_iter().collect::<Vec<_>>(), pairs([("shop cart-1 api", "first\n second")]));
}

#[test]
fn a_rejected_record_is_kept_and_comes_again_with_its_origin() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("a.log"), "one\n\"bad\" two\nthree\n").unwrap();
    let with_poison = |poison| {
        let (mut pipeline, taken) = batching(file_name, poison);
        (pipeline.inputs, pipeline.follow) = (vec![Input::Path(directory.path().join("a.log"))], false);
        pipeline.state_dir = Some(directory.path().join("state"));
        (pipeline, taken)
    };
    let (pipeline, taken) = with_poison("bad");
    let output = run(&pipeline).outputs.remove(0);
    assert_eq!((output.delivered, output.rejected, output.undelivered), (2, 1, 0));
    assert_eq!(taken.try_iter().collect::<Vec<_>>(), pairs([("a.log", "one"), ("a.log", "three")]));

    let (pipeline, taken) = with_poison("none");
    for expected in [1, 0] {
        let report = Engine::replay_rejected(std::slice::from_ref(&pipeline), &Settings::default(), drop).unwrap();
        assert_eq!(report.outputs.iter().map(|output| output.delivered).sum::<u64>(), expected);
    }
    assert_eq!(taken.try_iter().collect::<Vec<_>>(), pairs([("a.log", "\"bad\" two")]));
}

#[test]
fn the_senders_to_one_listener_are_told_apart_through_its_spool() {
    let directory = tempfile::tempdir().unwrap();
    let (mut pipeline, taken) = batching(|batch| batch.origin().sender.unwrap().to_string(), "none");
    pipeline.inputs.push(Input::Listen(Box::new(Listener::new(Protocol::Tcp, "127.0.0.1:0"))));
    pipeline.state_dir = Some(directory.path().into());
    let engine = start(&pipeline);
    let address = engine.handle().report(PATIENCE).unwrap().listeners[0].address.unwrap();
    let mut clients = [(); 2].map(|()| TcpStream::connect_timeout(&address, PATIENCE).unwrap());
    for number in 0..100 {
        let client = &mut clients[number % 2];
        // A line that starts with an address can't pass for another sender's.
        writeln!(client, "10.0.0.1:1 {number} from {}", client.local_addr().unwrap()).unwrap();
    }
    let mut records = Vec::new();
    wait_until(|| {
        records.extend(taken.try_iter());
        records.len() == 100
    });
    for (sender, record) in records {
        assert!(record.starts_with("10.0.0.1:1 ") && record.ends_with(&format!(" from {sender}")), "{record}");
    }
    engine.handle().stop();
    finish(engine).unwrap();
}

#[test]
fn a_layout_with_a_header_is_refused_for_batches() {
    let (mut pipeline, _) = batching(file_name, "none");
    pipeline.inputs.push(Input::Stdin);
    pipeline.outputs[0].layout = Some(Layout::Csv);
    let refusal = Engine::check(&[pipeline], &Settings::default()).unwrap_err();
    assert!(matches!(refusal, Error::Invalid { setting: "layout", .. }), "{refusal}");
}

#[test]
fn a_sink_and_a_file_of_the_same_layout_each_get_their_own_form() {
    for place_of_file in [0, 1] {
        let directory = tempfile::tempdir().unwrap();
        let (log, out) = (directory.path().join("a.log"), directory.path().join("out"));
        std::fs::write(&log, "one\ntwo\n").unwrap();
        let (mut pipeline, taken) = batching(file_name, "none");
        let mut file = Output::new(Target::File(out.clone()));
        file.layout = Some(Layout::Raw);
        pipeline.outputs.insert(place_of_file, file);
        (pipeline.inputs, pipeline.follow) = (vec![Input::Path(log)], false);
        run(&pipeline);
        assert_eq!(taken.try_iter().collect::<Vec<_>>(), pairs([("a.log", "one"), ("a.log", "two")]));
        assert_eq!(std::fs::read_to_string(out).unwrap(), "one\ntwo\n");
    }
}
