//! Lets threads at a value one at a time, in an order that was fixed beforehand.

use crate::base::sync::lock;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex, MutexGuard};

#[derive(Default)]
pub(crate) struct Turnstile<T> {
    state: Mutex<State<T>>,
    turn_changed: Condvar,
}

#[derive(Default)]
struct State<T> {
    turn: u64,
    waiting: usize,
    value: T,
}

impl<T> Turnstile<T> {
    /// Its first turn is 0.
    pub(crate) fn new(value: T) -> Self {
        Self { state: Mutex::new(State { turn: 0, waiting: 0, value }), turn_changed: Condvar::new() }
    }

    /// Waits until every earlier turn was taken. Turns must be handed to threads in order, or this could wait forever.
    pub(crate) fn take_turn(&self, turn: u64) -> Access<'_, T> {
        const POISONED: &str = "an earlier turn did not panic";
        let mut state = self.state.lock().expect(POISONED);
        state.waiting += 1;
        state = self.turn_changed.wait_while(state, |state| state.turn != turn).expect(POISONED);
        state.waiting -= 1;
        state.turn += 1;
        Access { state, turn_changed: &self.turn_changed }
    }

    /// Gives the value while no turn is out.
    pub(crate) fn between_turns(&self) -> Access<'_, T> {
        Access { state: lock(&self.state), turn_changed: &self.turn_changed }
    }
}

/// The next turn begins when this is dropped.
pub(crate) struct Access<'a, T> {
    state: MutexGuard<'a, State<T>>,
    turn_changed: &'a Condvar,
}

impl<T> Deref for Access<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.state.value
    }
}

impl<T> DerefMut for Access<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.state.value
    }
}

/// Waking on drop also tells the others of a panic.
impl<T> Drop for Access<'_, T> {
    fn drop(&mut self) {
        if self.state.waiting > 0 {
            self.turn_changed.notify_all();
        }
    }
}
