//! Certificates as OpenSSL makes them by default, with OpenSSL's own client as the other side where it can be.

use crate::support::{Running, Scratch, wait_until};

const KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

fn self_signed(scratch: &Scratch, name: &str, flags: &str) {
    scratch.shell(&format!("openssl req -x509 {KEY} -keyout {name}.key -out {name}.pem {flags}"));
}

/// With no extensions, OpenSSL 3.0 makes a certificate of version 1.
fn signed(scratch: &Scratch, name: &str, authority: &str, days: u32) {
    scratch.shell(&format!(
        "openssl req -new {KEY} -keyout {name}.key -subj /CN={name} |
         openssl x509 -req -CA {authority}.pem -CAkey {authority}.key -set_serial 1 -days {days} -out {name}.pem"
    ));
}

fn listen(scratch: &Scratch, name: &str, flags: &str) -> (Running, u16) {
    let running = scratch.start(&format!("lograil tcp://0 -o raw --tls-cert {name}.pem --tls-key {name}.key {flags}"));
    let port = running.address("tcp://").port();
    (running, port)
}

#[test]
fn a_self_signed_server_is_trusted_if_it_is_named_and_has_the_hosts_name() {
    let scratch = Scratch::new();
    self_signed(&scratch, "alternative", "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1");
    self_signed(&scratch, "common", "-subj /CN=localhost");
    self_signed(&scratch, "impostor", "-subj /CN=localhost");
    for (server, trusted, host, refusal) in [
        ("alternative", "alternative", "127.0.0.1", None),
        ("alternative", "alternative", "localhost", Some("not valid for name")),
        ("common", "common", "localhost", None),
        ("common", "common", "127.0.0.1", Some("NotValidForName")),
        ("impostor", "common", "localhost", Some("invalid peer certificate")),
    ] {
        let (running, port) = listen(&scratch, server, "");
        let line = format!("echo hi | lograil --retry-for 1ms --to tcp=tls://{host}:{port} --ca-file {trusted}.pem");
        scratch.run(&line).ends_with(if refusal.is_some() { 74 } else { 0 }, refusal.unwrap_or_default());
        assert_eq!(running.stop().stdout.contains("hi"), refusal.is_none());
    }
}

#[test]
fn a_client_certificate_with_no_extensions_is_presented_and_verified() {
    let scratch = Scratch::new();
    self_signed(&scratch, "ca", "-subj /CN=localhost");
    self_signed(&scratch, "impostor", "-subj /CN=localhost");
    signed(&scratch, "good", "ca", 1);
    signed(&scratch, "forged", "impostor", 1);
    // Newer versions of OpenSSL make no certificate that has already expired, so this one lasts for its first second.
    signed(&scratch, "expired", "ca", 0);
    let last_second = jiff::Timestamp::now().as_second();
    wait_until(|| jiff::Timestamp::now().as_second() > last_second, String::new);
    let (running, port) = listen(&scratch, "ca", "--tls-client-ca ca.pem");
    let mut expected = String::new();
    for version in ["-tls1_2", "-tls1_3"] {
        for name in ["forged", "expired", "good"] {
            let identity = format!("-cert {name}.pem -key {name}.key");
            scratch.run(&format!("echo {name} | openssl s_client {version} {identity} -connect 127.0.0.1:{port}"));
        }
        expected += "good\n";
        running.shows(&expected);
    }
    running.says_times("TLS failed", 4);
    let send =
        format!("echo hi | lograil --meta off --to tcp=tls://localhost:{port} --ca-file ca.pem --client-cert good.pem");
    scratch.shell(&format!("{send} --client-key good.key"));
    running.shows(&(expected + "{\"message\":\"hi\"}\n"));
    scratch.run(&format!("{send} --client-key forged.key")).ends_with(64, "does not fit the certificate");
}
