//! Sources that resume from a cursor.

use crate::{collecting, finish, pipeline, run, start, wait_until};
use lograil_engine::{Input, Notice, Pulled, PulledRecords, Puller, Settings, Source};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// A queue of numbered records. A cursor is the number of the next one.
#[derive(Clone, Default)]
struct Queue(Arc<Mutex<QueueState>>);

#[derive(Default)]
struct QueueState {
    len: usize,
    stays_open: bool,
    fails_at: Option<usize>,
    next: usize,
    resumed_from: Vec<Option<usize>>,
    delivered: usize,
}

impl Queue {
    fn of(len: usize) -> Self {
        Self(Arc::new(Mutex::new(QueueState { len, ..QueueState::default() })))
    }

    fn state(&self) -> MutexGuard<'_, QueueState> {
        self.0.lock().unwrap()
    }

    fn input(&self) -> Input {
        Input::Custom(Source::pulled("orders/eu", self.clone()))
    }
}

fn number(cursor: &[u8]) -> usize {
    str::from_utf8(cursor).unwrap().parse().unwrap()
}

fn lines(numbers: std::ops::Range<usize>) -> Vec<u8> {
    numbers.flat_map(|number| format!("record {number}\n").into_bytes()).collect()
}

impl Puller for Queue {
    fn resume(&mut self, cursor: Option<&[u8]>) -> io::Result<()> {
        let mut state = self.state();
        state.next = cursor.map_or(0, number);
        state.resumed_from.push(cursor.map(number));
        Ok(())
    }

    fn pull(&mut self, records: &mut PulledRecords) -> io::Result<Pulled> {
        let mut state = self.state();
        if state.fails_at == Some(state.next) {
            return Err(io::Error::other("the broker is gone"));
        }
        if state.next < state.len {
            records.push(format!("record {}", state.next).as_bytes());
            state.next += 1;
            records.set_cursor(state.next.to_string());
        } else if state.stays_open {
            drop(state);
            std::thread::sleep(Duration::from_millis(1));
        } else {
            return Ok(Pulled::End);
        }
        Ok(Pulled::More)
    }

    fn delivered(&mut self, cursor: &[u8]) -> io::Result<()> {
        self.state().delivered = number(cursor);
        Ok(())
    }
}

#[test]
fn a_second_run_resumes_from_the_cursor_of_the_first() {
    let (directory, queue) = (tempfile::tempdir().unwrap(), Queue::of(100));
    let (mut pipeline, taken) = collecting(queue.input());
    pipeline.state_dir = Some(directory.path().into());
    for len in [100, 130, 130] {
        queue.state().len = len;
        assert!(!run(&pipeline).source_failed);
        assert_eq!(queue.state().delivered, len);
    }
    assert_eq!(taken.try_iter().flatten().collect::<Vec<_>>(), lines(0..130));
    assert_eq!(queue.state().resumed_from, [None, Some(100), Some(130)]);
}

#[test]
fn a_puller_hears_of_no_delivery_while_an_output_fails_and_its_records_wait_in_the_spool() {
    let (directory, queue) = (tempfile::tempdir().unwrap(), Queue::of(20));
    queue.state().stays_open = true;
    let mut failing = pipeline(queue.input(), |_| Err(io::Error::other("busy")));
    failing.state_dir = Some(directory.path().into());
    let engine = start(&failing);
    wait_until(|| engine.handle().report(crate::PATIENCE).unwrap().listeners[0].records == 20);
    engine.handle().stop_within(Duration::from_millis(400));
    assert_eq!(finish(engine).unwrap().outputs[0].delivered, 0);
    assert_eq!(queue.state().delivered, 0);

    queue.state().stays_open = false;
    let (mut working, taken) = collecting(queue.input());
    working.state_dir = failing.state_dir;
    run(&working);
    assert_eq!(taken.try_iter().flatten().collect::<Vec<_>>(), lines(0..20));
    let state = queue.state();
    assert_eq!((state.resumed_from.as_slice(), state.delivered), ([None, Some(20)].as_slice(), 20));
}

#[test]
fn a_puller_goes_on_through_a_reload_and_needs_no_state_directory() {
    let queue = Queue::of(10);
    queue.state().stays_open = true;
    let (mut pipeline, taken) = collecting(queue.input());
    let engine = start(&pipeline);
    wait_until(|| queue.state().delivered == 10);
    pipeline.excludes.push("record 1[5-9]".to_owned());
    engine.handle().reload(&[pipeline], &Settings::default()).unwrap();
    queue.state().len = 20;
    wait_until(|| queue.state().delivered == 20);
    engine.handle().stop();
    finish(engine).unwrap();
    assert_eq!(taken.try_iter().flatten().collect::<Vec<_>>(), lines(0..15));
    assert_eq!(queue.state().resumed_from, [None]);
}

#[test]
fn the_error_of_a_puller_is_a_notice_that_can_be_had_without_waiting() {
    let queue = Queue::of(10);
    queue.state().fails_at = Some(3);
    let (pipeline, taken) = collecting(queue.input());
    let engine = start(&pipeline);
    wait_until(|| engine.is_finished());
    let notices: Vec<Notice> = engine.try_notices().collect();
    assert!(notices.iter().any(|notice| notice.to_string().contains("the broker is gone")), "{notices:?}");
    assert_eq!(engine.try_notices().count(), 0);
    assert!(finish(engine).unwrap().source_failed);
    assert_eq!(taken.try_iter().flatten().collect::<Vec<_>>(), lines(0..3));
}
