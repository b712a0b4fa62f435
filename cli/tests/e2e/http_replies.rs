//! The ways in which a server may spell a reply, and treat its connection.

use crate::support::{Ended, PATIENCE, Scratch, piped};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;

/// Gives the length of the body that follows, or `None` at the connection's end.
fn read_head(stream: &mut BufReader<&TcpStream>) -> Option<u64> {
    let head: Vec<_> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
}

fn serve(mut handle: impl FnMut(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flag = format!("--to http=http://{} --compress none", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(|stream| handle(stream.unwrap())));
    flag
}

/// Each request gets this reply, a few bytes at a time, and then its connection is closed.
fn answered_with(reply: impl Into<Vec<u8>>, flags: &str) -> Ended {
    let reply = reply.into();
    let flag = serve(move |stream| {
        let mut reader = BufReader::new(&stream);
        let len = read_head(&mut reader).unwrap();
        reader.take(len).read_to_end(&mut Vec::new()).unwrap();
        stream.set_nodelay(true).unwrap();
        let _ = reply.chunks(3).try_for_each(|piece| (&stream).write_all(piece));
    });
    piped("one\n", &format!("lograil {flag} {flags} --stats --retry-for 1ms"))
}

#[test]
fn a_reply_is_understood_however_it_is_framed() {
    for reply in [
        "HTTP/1.1 204 No Content\r\n\r\n",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut",
    ] {
        for flags in ["", "--header expect=100-continue"] {
            assert_eq!(answered_with(reply, flags).stat("delivered"), 1, "{reply}");
        }
    }
    for reply in [
        "HTTP/1.1 400 Bad\r\nContent-Length: 7\r\n\r\nno good",
        "HTTP/1.1 400 Bad\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nno \r\n4;x=y\r\ngood\r\n0\r\nA: b\r\n\r\n",
        "HTTP/1.0 400 Bad\r\n\r\nno good",
    ] {
        answered_with(reply, "").ends_with(74, "HTTP 400 Bad Request: no good");
    }
}

#[test]
fn what_is_no_reply_acknowledges_nothing() {
    let endless = format!("HTTP/1.1 200 OK\r\nA: {}", "b".repeat(200_000));
    for (reply, cause) in [("SSH-2.0\r\n\r\n", "parse"), ("HTTP/1.1 200 OK\r\n", "closed"), (&endless, "too long")] {
        let ended = answered_with(reply, "");
        ended.ends_with(74, cause);
        assert_eq!(ended.stat("undelivered"), 1);
    }
}

#[test]
fn an_answer_before_the_whole_request_counts_only_if_it_refuses() {
    let line = format!("{}\n", "x".repeat(30 << 20));
    for (status, is_heard) in [(400, true), (200, false)] {
        let flag = serve(move |mut stream| {
            read_head(&mut BufReader::new(&stream));
            // In one piece: the reset that follows drops whatever has not left yet.
            stream.write_all(format!("HTTP/1.1 {status} Early\r\nContent-Length: 0\r\n\r\n").as_bytes()).unwrap();
        });
        let ended = piped(&line, &format!("lograil {flag} --max-record 32MiB --stats --retry-for 1ms"));
        assert_eq!((ended.stat("undelivered"), ended.stderr.contains(&format!("HTTP {status}"))), (1, is_heard));
    }
}

#[test]
fn a_connection_that_the_server_has_closed_costs_no_retry() {
    let (closed, was_closed) = mpsc::channel();
    let flag = serve(move |stream| {
        let mut reader = BufReader::new(&stream);
        let len = read_head(&mut reader).unwrap();
        reader.take(len).read_to_end(&mut Vec::new()).unwrap();
        (&stream).write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        // A drop would leave it open while another test's child, not yet past `exec`, holds a copy.
        stream.shutdown(Shutdown::Both).unwrap();
        closed.send(()).unwrap();
    });
    let scratch = Scratch::new();
    scratch.write("a.log", "");
    let running = scratch.start(&format!("lograil a.log {flag} --stats"));
    for _ in 0..10 {
        scratch.append("a.log", "one\n");
        was_closed.recv_timeout(PATIENCE).unwrap();
    }
    let ended = running.stop();
    assert_eq!((ended.stat("delivered"), ended.stat("retries")), (10, 0));
}
