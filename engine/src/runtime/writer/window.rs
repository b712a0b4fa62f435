//! How many requests an output has in flight, and how large they are: a state machine with no clock of its own.
//!
//! What is in flight must cover a round trip. So the window, in bytes, grows with the time that a reply takes. It is
//! spread over more requests where they may overtake each other, and makes one request larger where they may not. Like
//! TCP's, it halves when the server pushes back or does not answer, and then grows by one small request each round trip.
//!
//! ```text
//! round trip    window     with 16 at most    in order
//!    1 ms       1 MiB      4 of 256 KiB       1 of 256 KiB
//!   30 ms       3 MiB      5 of 625 KiB       1 of 3 MiB
//!  100 ms      12 MiB     16 of 768 KiB       1 of 3 MiB
//! ```

use crate::base::clock::{MILLISECOND, SECOND};
use crate::runtime::plan::output::WindowLimits;

/// This many requests keep a server that is near busy.
pub(crate) const USUAL_IN_FLIGHT: usize = 4;
/// The window is sized for this many bytes a second.
const WANTED_RATE: i64 = 160_000_000;
/// This much of a round trip is taken for the work of the server, which a larger window would not hide.
const NEAR: i64 = 10 * MILLISECOND;
/// Requests grow to this size before there are more than the usual number of them.
const AMPLE_REQUEST: usize = 640 << 10;
/// Several requests in flight grow no further than this.
const LARGEST_OF_SEVERAL: usize = 768 << 10;
/// A slow reply raises the estimate of the round trip only by this part of the difference.
const RISE: i64 = 64;

/// What a reply says of the load on its server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Load {
    Coped,
    /// It was a rate limit, a timeout or another failure that is worth a retry.
    PushedBack,
    /// It was about the request.
    Unknown,
}

/// One request in flight. It remembers how often the window had shrunk when it began.
pub(super) struct Slot(u64);

pub(super) struct Window {
    limits: WindowLimits,
    round_trip: Option<i64>,
    /// What pushing back has lowered the window to, in bytes.
    ceiling: usize,
    shrinkings: u64,
    in_flight: usize,
}

impl Window {
    pub(super) fn new(limits: WindowLimits) -> Self {
        Self { limits, round_trip: None, ceiling: usize::MAX, shrinkings: 0, in_flight: 0 }
    }

    fn largest_request(&self) -> usize {
        let WindowLimits { most_in_flight, usual_request, largest_request } = self.limits;
        let fitting = if most_in_flight < USUAL_IN_FLIGHT { largest_request } else { LARGEST_OF_SEVERAL };
        fitting.min(largest_request).max(usual_request)
    }

    fn usual_bytes(&self) -> usize {
        self.limits.usual_request * self.limits.most_in_flight.min(USUAL_IN_FLIGHT)
    }

    fn bytes(&self) -> usize {
        let distance = self.round_trip.map_or(0, |round_trip| (round_trip - NEAR).clamp(0, SECOND));
        let wanted = (distance * WANTED_RATE / SECOND) as usize;
        wanted.clamp(self.usual_bytes(), self.limits.most_in_flight * self.largest_request()).min(self.ceiling)
    }

    /// How many requests may be in flight.
    pub(super) fn requests(&self) -> usize {
        let usual = (self.bytes() / self.limits.usual_request).clamp(1, USUAL_IN_FLIGHT);
        self.bytes().div_ceil(AMPLE_REQUEST).max(usual).min(self.limits.most_in_flight)
    }

    /// The size at which a payload is full.
    pub(super) fn request_bytes(&self) -> usize {
        (self.bytes() / self.requests()).clamp(self.limits.usual_request, self.largest_request())
    }

    /// How much more than for a server that is near must be read ahead, to fill the window and have the next ready.
    pub(super) fn extra_read_ahead(&self) -> usize {
        self.bytes().saturating_sub(self.usual_bytes()) + 3 * (self.request_bytes() - self.limits.usual_request)
    }

    /// How much longer a payload may wait to be filled. Beside the round trip, that is little.
    pub(super) fn extra_linger(&self) -> i64 {
        let has_grown = self.request_bytes() > self.limits.usual_request;
        self.round_trip.filter(|_| has_grown).map_or(0, |round_trip| (round_trip / 8).min(25 * MILLISECOND))
    }

    /// Gives a slot for a request, if another may be in flight.
    pub(super) fn begin(&mut self) -> Option<Slot> {
        (self.in_flight < self.requests()).then(|| {
            self.in_flight += 1;
            Slot(self.shrinkings)
        })
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(super) fn end(&mut self, slot: Slot, load: Load, took: i64) {
        self.in_flight -= 1;
        match load {
            Load::Coped => {
                self.round_trip = Some(self.round_trip.map_or(took, |known| took.min(known + (took - known) / RISE)));
                self.ceiling = self.ceiling.saturating_add(self.limits.usual_request / self.requests());
            }
            // The requests that were in flight together count as one sign.
            Load::PushedBack if slot.0 == self.shrinkings => {
                self.ceiling = (self.bytes() / 2).max(self.limits.usual_request);
                self.shrinkings += 1;
            }
            Load::PushedBack | Load::Unknown => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(most_in_flight: usize) -> Window {
        Window::new(WindowLimits { most_in_flight, usual_request: 256 << 10, largest_request: 3 << 20 })
    }

    /// Fills the window, answers every request alike, and gives the number and the size in KiB that follow.
    fn round(window: &mut Window, load: Load, milliseconds: i64) -> (usize, usize) {
        let slots: Vec<Slot> = std::iter::from_fn(|| window.begin()).collect();
        slots.into_iter().for_each(|slot| window.end(slot, load, milliseconds * MILLISECOND));
        (window.requests(), window.request_bytes() >> 10)
    }

    #[test]
    fn it_grows_with_the_round_trip() {
        let after = |most, milliseconds| round(&mut window(most), Load::Coped, milliseconds);
        assert_eq!([after(16, 1), after(16, 30), after(16, 100)], [(4, 256), (5, 625), (16, 768)]);
        assert_eq!([after(1, 1), after(1, 100), after(2, 100)], [(1, 256), (1, 3072), (2, 3072)]);
    }

    #[test]
    fn it_halves_once_for_each_round_that_is_pushed_back_and_then_recovers() {
        let mut far = window(16);
        round(&mut far, Load::Coped, 100);
        let shrunk: Vec<usize> = (0..7).map(|_| round(&mut far, Load::PushedBack, 100).0).collect();
        assert_eq!((shrunk, far.request_bytes()), (vec![10, 5, 4, 3, 1, 1, 1], 256 << 10));
        assert_eq!(round(&mut far, Load::Coped, 100).0, 2);
        assert_eq!((0..60).map(|_| round(&mut far, Load::Coped, 100)).last(), Some((16, 768)));
    }
}
