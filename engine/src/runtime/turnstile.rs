//! Lets threads at a value one at a time, in an order that was fixed beforehand.

use std::sync::{Condvar, Mutex};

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
    /// Waits until every earlier turn was taken. Turns must be handed to threads in order, or this could wait forever.
    pub(crate) fn take_turn<R>(&self, turn: u64, step: impl FnOnce(&mut T) -> R) -> R {
        const POISONED: &str = "an earlier turn did not panic";
        let mut state = self.state.lock().expect(POISONED);
        state.waiting += 1;
        state = self.turn_changed.wait_while(state, |state| state.turn != turn).expect(POISONED);
        state.waiting -= 1;
        // Nobody can start to wait while the lock is held. Waking on drop also tells them of a panic.
        let _wake = (state.waiting > 0).then(|| WakeAll(&self.turn_changed));
        state.turn += 1;
        step(&mut state.value)
    }
}

struct WakeAll<'a>(&'a Condvar);

impl Drop for WakeAll<'_> {
    fn drop(&mut self) {
        self.0.notify_all();
    }
}
