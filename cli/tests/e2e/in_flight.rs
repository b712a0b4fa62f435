//! How many requests are in flight, and how large they are, when a server is far away or pushes back.

use crate::support::Scratch;
use lograil_bench::http::{Request, Server};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Default)]
struct Traffic {
    in_flight: usize,
    /// For each request: how many were in flight with it, its size, and its status.
    requests: Vec<(usize, usize, u16)>,
    bodies: Vec<u8>,
}

const LINES: usize = 30_000;

/// Ships a backlog of 30 MB to a server that answers after 100 ms, with the status that `judge` gives for the number
/// of requests in flight.
fn ship(kind: &str, flags: &str, judge: fn(usize) -> u16) -> Traffic {
    let (scratch, traffic) = (Scratch::new(), Arc::<Mutex<Traffic>>::default());
    scratch.write("a.log", (0..LINES).map(|n| format!("n<{n}> {}\n", "x".repeat(1000))).collect::<String>());
    let shared = traffic.clone();
    let answer = move |request: &Request<'_>| {
        let mut traffic = shared.lock().unwrap();
        traffic.in_flight += 1;
        let (in_flight, status) = (traffic.in_flight, judge(traffic.in_flight));
        traffic.requests.push((in_flight, request.body.len(), status));
        traffic.bodies.extend(if status == 200 { request.body } else { &[] });
        drop(traffic);
        std::thread::sleep(Duration::from_millis(100));
        shared.lock().unwrap().in_flight -= 1;
        status.into()
    };
    let server = Server::start(0, answer).unwrap();
    scratch.shell(&format!("lograil --no-follow a.log --to {kind}=http://{} --compress none {flags}", server.address));
    std::mem::take(&mut traffic.lock().unwrap())
}

impl Traffic {
    fn most(&self, figure: fn(&(usize, usize, u16)) -> usize) -> usize {
        self.requests.iter().map(figure).max().unwrap()
    }

    fn numbers(&self) -> Vec<usize> {
        let text = String::from_utf8_lossy(&self.bodies);
        let before_padding = text.split("> xxx").filter_map(|part| part.rsplit_once('<'));
        before_padding.filter_map(|(_, number)| number.parse().ok()).collect()
    }

    fn assert_has_each_line_once(&self) {
        let mut numbers = self.numbers();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..LINES));
    }
}

#[test]
fn a_far_server_gets_more_requests_at_once_up_to_the_cap() {
    for (flags, allowed) in [("", 5..=16), ("--max-in-flight 2", 2..=2)] {
        let traffic = ship("otlp", flags, |_| 200);
        traffic.assert_has_each_line_once();
        assert!(allowed.contains(&traffic.most(|request| request.0)), "{:?}", traffic.requests);
    }
    Scratch::new().run("lograil a.log --to otlp=http://127.0.0.1:1 --max-in-flight 0").ends_with(64, "--max-in-flight");
    Scratch::new().run("lograil a.log --to null --max-in-flight 2").ends_with(64, "for HTTP and gRPC");
}

#[test]
fn a_far_server_that_needs_order_gets_larger_requests_one_at_a_time() {
    for (kind, flags) in [("http", "--max-in-flight 8"), ("otlp", "--max-in-flight 1")] {
        let traffic = ship(kind, flags, |_| 200);
        assert!(traffic.numbers().into_iter().eq(0..LINES));
        assert_eq!(traffic.most(|request| request.0), 1);
        assert!((1 << 20..=4 << 20).contains(&traffic.most(|request| request.1)), "{:?}", traffic.requests);
    }
}

#[test]
fn a_server_that_throttles_gets_fewer_requests_at_once() {
    let traffic = ship("otlp", "", |in_flight| if in_flight > 3 { 429 } else { 200 });
    traffic.assert_has_each_line_once();
    // It overshoots at first, and from then on only probes a little above the limit.
    let (early, late) = traffic.requests.split_at(traffic.requests.len() / 2);
    assert!(early.iter().any(|request| request.2 == 429), "{early:?}");
    assert!(late.iter().all(|request| request.0 <= 5), "{late:?}");
}
