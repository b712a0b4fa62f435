use crate::support::client::{connect, send, send_until_blocked};
use crate::support::receiver::Receiver;
use crate::support::{Running, Scratch, json_lines, numbered, wait_until};
use serde_json::json;
use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};

#[test]
fn counted_frames_sent_a_byte_at_a_time_are_whole_records() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil tcp://0 -o json");
    let mut stream = connect(running.address("tcp://"));
    for message in ["<11>1 2026-01-02T03:04:05Z host app 7 - - one\ntwo", "<14>1 2026-01-02T03:04:06Z host app 7 - - é"]
    {
        format!("{} {message}", message.len()).bytes().for_each(|byte| stream.write_all(&[byte]).unwrap());
    }
    running.shows_among("é\"}\n");
    let records = running.stop().json();
    assert_eq!(records.iter().map(|record| &record["message"]).collect::<Vec<_>>(), ["one\ntwo", "é"]);
}

#[test]
fn a_frame_with_newlines_is_matched_across_them_and_repaired_at_its_end() {
    let cut: &[u8] = b"<13>one\ntwo \xE2\x82";
    for (filter, expected) in [("", 3), (r"-m 'one\s+two|last'", 2), (r"-x 'three\nfour'", 2)] {
        let scratch = Scratch::new();
        let running = scratch.start(&format!("lograil tcp://0 -o json {filter}"));
        let frames = [cut, b"<13>three\nfour", b"<13>last"]
            .map(|frame| [format!("{} ", frame.len()).as_bytes(), frame].concat());
        send(running.address("tcp://"), frames.concat());
        running.shows_among("last");
        let records = running.stop().json();
        assert_eq!((records.len(), &records[0]["message"]), (expected, &json!("one\ntwo \u{FFFD}")), "{filter}");
    }
}

#[test]
fn lines_as_people_send_them_are_records_and_long_ones_are_cut() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil tcp://0 -o raw --max-record 10");
    let address = running.address("tcp://");
    send(address, "\u{FEFF}a\r\n404 b\n0123456789abc\nlast");
    running.shows("a\n404 b\n0123456789[truncated]\nlast\n");
    send(address, "999999999 <1>no such length");
    running.shows_among("last\n<1>no such[truncated]\n");
}

#[test]
fn syslog_datagrams_get_their_fields() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil udp://0 -o json --sql 'SELECT _level, _message, _source FROM logs'");
    let (address, socket) = (running.address("udp://"), UdpSocket::bind("127.0.0.1:0").unwrap());
    socket.send_to(b"<11>Jan  2 03:04:05 host app[7]: first\nsecond\n", address).unwrap();
    socket.send_to(b"a\nb", address).unwrap();
    running.shows_among("\"b\"");
    let records = running.stop().json();
    assert_eq!(records[0], json!({"_level": "error", "_message": "first\nsecond", "_source": "udp://0"}));
    assert_eq!(records.len(), 3);
}

#[test]
fn each_datagram_of_a_burst_is_delivered_or_counted_as_dropped() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    receiver.answer(503);
    let running = scratch
        .start(&format!("lograil udp://0 --socket-buffer 32KiB --memory 256KiB --admin 0 --stats {}", receiver.flag()));
    let (address, socket) = (running.address("udp://"), UdpSocket::bind("127.0.0.1:0").unwrap());
    (0..5000).for_each(|number| _ = socket.send_to(format!("line {number:<200}").as_bytes(), address).unwrap());
    running.says("datagrams that the kernel had no room for");
    receiver.answer(200);
    let accounted = || {
        let status = running.status();
        status["listeners"][0]["dropped"].as_u64().unwrap()
            + status["outputs"][0]["records_delivered"].as_u64().unwrap()
    };
    wait_until(|| accounted() == 5000, || running.status().to_string());
    let ended = running.stop();
    assert_eq!(ended.stat("delivered") as usize, receiver.numbers().len());
}

#[test]
fn a_failing_output_holds_the_sender_back_in_flat_memory_and_loses_nothing() {
    for state in ["", "--state-dir state --max-spool 1MiB"] {
        let (scratch, receiver) = (Scratch::new(), Receiver::new());
        receiver.answer(503);
        let running = scratch
            .start(&format!("lograil tcp://0 --memory 2MiB --admin 0 {state} {} --compress none", receiver.flag()));
        let (stream, sent) = send_until_blocked(running.address("tcp://"));
        running.says("is full");
        assert!(running.status()["listeners"][0]["spool_bytes"].as_u64().unwrap() < 1200 << 10);
        assert_eq!(running.status()["ready"], false);
        assert!(running.peak_memory() < 16 << 10, "{} KiB", running.peak_memory());
        receiver.answer(200);
        receiver.gets(0..sent / 100);
        drop(stream);
    }
}

#[test]
fn silent_and_slow_clients_harm_no_other() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil tcp://0 -o raw");
    let address = running.address("tcp://");
    let _silent: Vec<_> = (0..100).map(|_| connect(address)).collect();
    let mut slow = send(address, "half a");
    send(address, numbered(0..10_000));
    running.shows(&numbered(0..10_000));
    slow.write_all(b" line\n").unwrap();
    running.shows_among("\nhalf a line\n");
}

#[test]
fn clients_with_endless_lines_share_a_budget() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil tcp://0 -m '^small' -o raw");
    let address = running.address("tcp://");
    let _hoarders: Vec<_> = (0..40)
        .map(|_| {
            let mut stream = connect(address);
            stream.set_write_timeout(Some(std::time::Duration::from_millis(20))).unwrap();
            let _ = stream.write_all(&vec![b'x'; 3 << 20]);
            stream
        })
        .collect();
    send(address, "small\n");
    running.shows("small\n");
    assert!(running.peak_memory() < 64 << 10, "{} KiB", running.peak_memory());
}

#[test]
fn past_the_limit_a_client_waits_until_an_idle_one_is_closed() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil tcp://0 -o raw --max-connections 1 --idle-timeout 200ms");
    let address = running.address("tcp://");
    let mut first = send(address, "one\nunfinished");
    send(address, "two\n");
    running.shows("one\nunfinished[truncated]\ntwo\n");
    assert_eq!(first.read(&mut [0]).unwrap(), 0);
    running.says("--max-connections");
}

#[test]
fn a_stop_delivers_what_was_sent() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil tcp://0 --to file=out.json");
    let _open = send(running.address("tcp://"), numbered(0..20_000));
    running.stop().success();
    let records = json_lines(&scratch.read("out.json"));
    assert_eq!((records.len(), &records[19_999]["message"]), (20_000, &json!("line 19999")));
}

#[test]
fn a_port_in_use_is_status_2_and_is_retried_beside_other_sources() {
    let (scratch, taken) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    scratch.run(&format!("lograil tcp://{address}")).ends_with(2, "in use");
    scratch.write("a.log", "one\n");
    let running = scratch.start(&format!("lograil tcp://{address} a.log -o raw"));
    running.says("will keep trying");
    running.shows("one\n");
    drop(taken);
    running.says("listening on");
    send(address, "two\n");
    running.shows("one\ntwo\n");
}

#[test]
fn a_setting_that_a_listener_cannot_use_is_refused() {
    for (flags, message) in [
        ("tcp://nowhere", "write HOST:PORT"),
        ("ftp://127.0.0.1:1", "there is no source ftp://"),
        ("unix://", "write the socket's path"),
        ("tcp://0 --unit a", "it is for journal://"),
        ("tcp://0 --no-follow", "must be followed"),
        ("tcp://0 tcp://0", "given twice"),
        ("tcp://0 --token x", "--token: it is for otlp://"),
        ("--socket-buffer 1MiB tcp://0", "--socket-buffer: it is for udp://"),
        ("a.log --idle-timeout 1s", "it is for listeners"),
        ("tcp://0 --tls-key k.pem", "--tls-key: the listener has no certificate"),
        ("tcp://0 --tls-cert absent.pem", "--tls-cert: cannot read absent.pem"),
        ("otlp://0 --max-request 1GiB", "--max-request: must be"),
    ] {
        Scratch::new().run(&format!("lograil {flags}")).ends_with(64, message);
    }
}

#[test]
fn a_quiet_connection_is_closed_only_for_a_waiting_one_and_never_with_unread_data() {
    let scratch = Scratch::new();
    let running = scratch.start("lograil tcp://0 -o raw --max-connections 2 --idle-timeout 1ms");
    let address = running.address("tcp://");
    let mut first = send(address, "line 0\n");
    running.shows(&numbered(0..1));
    let mut second = send(address, "line 1\n");
    running.shows(&numbered(0..2));
    first.write_all(b"line 2\n").unwrap();
    running.shows(&numbered(0..3));
    running.unaware_of(|| {
        second.write_all(b"line 3\n").unwrap();
        send(address, "line 4\n");
    });
    running.shows(&numbered(0..5));
    assert_eq!(first.read(&mut [0]).unwrap(), 0);
    // The timer in the table of sockets is 2 while keepalive is on.
    let own = format!(":{:04X} 0100007F:{:04X} 01 ", address.port(), second.local_addr().unwrap().port());
    let sockets = std::fs::read_to_string(running.proc("net/tcp")).unwrap();
    assert!(sockets.lines().any(|socket| socket.contains(&own) && socket.contains(" 02:")), "{sockets}");
}

#[test]
fn a_stop_does_not_wait_for_a_stderr_that_nobody_reads() {
    let (scratch, (_reader, mut writer)) = (Scratch::new(), std::io::pipe().unwrap());
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    while writer.write(&[0; 4096]).is_ok() {}
    rustix::io::ioctl_fionbio(&writer, false).unwrap();
    scratch.write("a.log", "one\n");
    let running = Running::new(scratch.command("lograil a.log absent.log -o raw --stats").stderr(writer));
    running.shows("one\n");
    assert_eq!(running.stop().status, Some(2));
}
