use crate::support::client::{answer, connect, get, post, send};
use crate::support::receiver::Receiver;
use crate::support::{Scratch, numbered, wait_until};

#[test]
fn the_status_has_each_position_and_last_error_and_no_secret() {
    let (scratch, up, down) = (Scratch::new(), Receiver::new(), Receiver::new());
    scratch.write("a.log", numbered(0..10));
    let with_login = down.answer(503).flag().replace("://", "://me:s3cret@");
    let running = scratch
        .start(&format!("lograil a.log absent.log -x 3 --admin 0 {} {with_login} --header Key=s3cret", up.flag()));
    let address = running.address("diagnostics");
    assert!(address.ip().is_loopback());
    running.reports("/outputs/1/retries", 1);
    let position = |status: &serde_json::Value, output: usize| {
        status["files"][0]["positions"][status["outputs"][output]["name"].as_str().unwrap()].clone()
    };
    wait_until(|| position(&running.status(), 0) == 70, || running.status().to_string());
    let status = running.status();
    let (good, bad) = (&status["outputs"][0], &status["outputs"][1]);
    assert_eq!(
        [&good["records_read"], &good["records_filtered"], &good["records_delivered"], &good["lag_bytes"]],
        [10, 1, 9, 0]
    );
    assert_eq!([&bad["lag_bytes"], &bad["output_failing"], &position(&status, 1)], [70, 1, 0]);
    assert!(bad["last_error"].as_str().unwrap().contains("503") && good["last_error"].is_null());
    assert!(status["files"][1]["last_error"].as_str().unwrap().contains("No such file"));
    for path in ["/", "/live", "/ready", "/metrics", "/status?pretty"] {
        let answer = get(address, path);
        assert!(answer.status == 200 && !answer.body.contains("s3cret"), "{path}: {}", answer.body);
    }
    running.signal(rustix::process::Signal::TERM);
    wait_until(|| get(address, "/ready").status == 503, || "it stays ready".to_owned());
    assert_eq!(get(address, "/live").status, 200);
}

#[test]
fn it_is_read_only_and_outlasts_bad_clients() {
    let scratch = Scratch::new();
    scratch.write("a.log", "");
    let running = scratch.start("lograil a.log --admin 0");
    let address = running.address("diagnostics");
    let _silent: Vec<_> = (0..100).map(|_| connect(address)).collect();
    assert_eq!(post(address, "", "x").status, 405);
    assert_eq!(get(address, "/../etc/passwd").status, 404);
    assert_eq!(get(address, &"/".repeat(20_000)).status, 400);
    assert_eq!(answer(send(address, "HEAD /live HTTP/1.0\r\n\r\n")).body, "");
    assert_eq!(get(address, "/live").body, "live\n");
    scratch.run(&format!("lograil a.log --admin {address}")).ends_with(74, "in use");
    scratch.run("lograil a.log --admin here").ends_with(64, "--admin");
}

#[test]
fn a_flood_of_messages_is_cut_short_and_counted() {
    let ended = Scratch::new().run("lograil --no-follow absent-{1..500}.log");
    ended.ends_with(2, "left out 480 messages like this last one: cannot read ");
    assert_eq!(ended.stderr.lines().count(), 21);
}
