//! A store of messages that a puller reads from a cursor.
//!
//! A message that is pulled twice makes two records, with a number each. So the receivers judge what the spool
//! repeats, and the queue judges what is lost.

use super::records::{QUEUE, first_number, record};
use super::trace;
use super::world::SharedWorld;
use crate::config::{Pulled, PulledRecords, Puller};
use fastrand::Rng;
use std::io;

pub(super) struct Queue {
    random: Rng,
    /// For each message, the records that it has been pulled as. A cursor is a place in this list.
    messages: Vec<Vec<usize>>,
    next_message: usize,
    next_number: usize,
    /// The furthest cursor that the agent has called delivered.
    delivered: usize,
}

impl Queue {
    pub(super) fn new(random: Rng) -> Self {
        Self { random, messages: Vec::new(), next_message: 0, next_number: first_number(QUEUE), delivered: 0 }
    }

    pub(super) fn grow(&mut self) {
        self.messages.push(Vec::new());
    }

    /// How many records it has given.
    pub(super) fn pulled(&self) -> usize {
        self.next_number - first_number(QUEUE)
    }

    pub(super) fn assert_all_delivered(&self) {
        assert_eq!(self.delivered, self.messages.len(), "the puller was not told of every delivery");
    }
}

fn place(cursor: &[u8]) -> usize {
    str::from_utf8(cursor).unwrap().parse().unwrap()
}

impl Puller for SharedWorld {
    fn resume(&mut self, cursor: Option<&[u8]>) -> io::Result<()> {
        trace(format_args!("resume from {:?}", cursor.map(place)));
        self.lock().queue.next_message = cursor.map_or(0, place);
        Ok(())
    }

    fn pull(&mut self, records: &mut PulledRecords) -> io::Result<Pulled> {
        let queue = &mut self.lock().queue;
        for message in queue.messages[queue.next_message..].iter_mut().take(queue.random.usize(1..5)) {
            trace(format_args!("pull message {} as {}", queue.next_message, queue.next_number));
            records.push(record(queue.next_number).as_bytes());
            message.push(queue.next_number);
            queue.next_number += 1;
            queue.next_message += 1;
            records.set_cursor(queue.next_message.to_string());
        }
        Ok(Pulled::More)
    }

    fn delivered(&mut self, cursor: &[u8]) -> io::Result<()> {
        let world = &mut *self.lock();
        for (index, numbers) in world.queue.messages[..place(cursor)].iter().enumerate() {
            let has_arrived = world.receivers.iter().all(|receiver| numbers.iter().any(|&number| receiver.has(number)));
            assert!(has_arrived, "message {index} is called delivered, and an output does not have it");
        }
        world.queue.delivered = world.queue.delivered.max(place(cursor));
        Ok(())
    }
}
