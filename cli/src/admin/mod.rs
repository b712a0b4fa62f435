//! The read-only diagnostics server.

mod metrics;
mod status;

use crate::messages;
use crate::service::spawn;
use lograil_engine::{Error, Handle, Report};
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

/// A further client pushes out the oldest, so silent ones can't keep a probe waiting.
const MAX_CLIENTS: usize = 32;
const MAX_HEAD: usize = 16 << 10;
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
const ENGINE_PATIENCE: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const TEXT: &str = "text/plain; charset=utf-8";
const POLICY: &str =
    "default-src 'none'; connect-src 'self'; img-src data:; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

/// What the server has to tell of.
pub(crate) struct Vitals {
    pub(crate) engine: Handle,
    started: Instant,
    reloads: Mutex<Reloads>,
}

#[derive(Clone, Default)]
struct Reloads {
    succeeded: u64,
    failed: u64,
    /// Of the last reload, if that failed.
    error: Option<String>,
}

struct Snapshot {
    report: Report,
    uptime: Duration,
    reloads: Reloads,
}

impl Vitals {
    pub(crate) fn new(engine: Handle, started: Instant) -> Self {
        Self { engine, started, reloads: Mutex::default() }
    }

    pub(crate) fn note_reload(&self, error: Option<String>) {
        let mut reloads = self.reloads.lock().unwrap_or_else(PoisonError::into_inner);
        *(if error.is_some() { &mut reloads.failed } else { &mut reloads.succeeded }) += 1;
        reloads.error = error;
    }

    fn snapshot(&self) -> Option<Snapshot> {
        let report = self.engine.report(ENGINE_PATIENCE)?;
        let reloads = self.reloads.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Some(Snapshot { report, uptime: self.started.elapsed(), reloads })
    }
}

impl Snapshot {
    /// Why senders should go elsewhere. An output that is down is no reason while its records can be kept.
    fn unreadiness(&self) -> Option<String> {
        let of_listeners = self.report.listeners.iter().find_map(|listener| match listener.address {
            None if listener.last_error.is_some() => Some(format!("{} is not bound", listener.name)),
            _ => listener.full.then(|| format!("the spool of {} is full", listener.name)),
        });
        self.report.stopping.then(|| "stopping".to_owned()).or(of_listeners)
    }
}

pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let on_loopback = text.trim_start_matches(':').parse::<u16>().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let found = on_loopback.or_else(|| text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| format!("{text:?} is not a port or HOST:PORT"))
}

pub(crate) fn start(port: TcpListener, vitals: Arc<Vitals>) -> Result<(), Error> {
    port.local_addr().iter().for_each(|address| messages::say(&format!("diagnostics are at http://{address}/")));
    spawn("admin", move || {
        let mut clients = VecDeque::<Weak<TcpStream>>::new();
        loop {
            let Ok(client) = port.accept().map(|(client, _)| Arc::new(client)) else {
                std::thread::sleep(ACCEPT_RETRY);
                continue;
            };
            clients.retain(|client| client.strong_count() > 0);
            clients.push_back(Arc::downgrade(&client));
            if clients.len() > MAX_CLIENTS
                && let Some(oldest) = clients.pop_front().and_then(|oldest| oldest.upgrade())
            {
                let _ = oldest.shutdown(Shutdown::Both);
            }
            let vitals = vitals.clone();
            // A client that fails, or gets no thread, harms only itself.
            let _ = spawn("admin-client", move || _ = serve(&client, &vitals));
        }
    })
}

fn serve(mut client: &TcpStream, vitals: &Vitals) -> io::Result<()> {
    client.set_read_timeout(Some(CLIENT_PATIENCE))?;
    client.set_write_timeout(Some(CLIENT_PATIENCE))?;
    let (mut head, mut len) = (vec![0; MAX_HEAD], 0);
    let ((status, kind, body), wants_body) = loop {
        let count = client.read(&mut head[len..])?;
        len += count;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        break match (request.parse(&head[..len]), request.method, request.path) {
            (Ok(httparse::Status::Partial), ..) if count > 0 => continue,
            (Ok(httparse::Status::Complete(_)), Some(method @ ("GET" | "HEAD")), Some(target)) => {
                (answer(target.split('?').next().unwrap_or_default(), vitals), method == "GET")
            }
            (Ok(httparse::Status::Complete(_)), ..) => {
                (("405 Method Not Allowed", TEXT, "this server is read-only\n".to_owned()), true)
            }
            _ => (("400 Bad Request", TEXT, "this is no HTTP request of at most 16 KiB\n".to_owned()), true),
        };
    };
    let reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\nCache-Control: no-store\r\n\
         X-Content-Type-Options: nosniff\r\nContent-Security-Policy: {POLICY}\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if wants_body { &body } else { "" },
    );
    client.write_all(reply.as_bytes())?;
    // Closing with bytes unread would reset the connection before the reply is read.
    client.shutdown(Shutdown::Write)?;
    io::copy(&mut client.take(1 << 20), &mut io::sink()).map(drop)
}

/// The status, the content type and the body.
fn answer(path: &str, vitals: &Vitals) -> (&'static str, &'static str, String) {
    type View = fn(&Snapshot) -> Result<String, String>;
    let (kind, view): (_, View) = match path {
        "/" => return ("200 OK", "text/html; charset=utf-8", include_str!("page.html").to_owned()),
        "/live" => (TEXT, |_| Ok("live\n".to_owned())),
        "/ready" => (TEXT, |snapshot| snapshot.unreadiness().map_or(Ok("ready\n".to_owned()), Err)),
        "/metrics" => ("text/plain; version=0.0.4; charset=utf-8", |snapshot| Ok(metrics::text(snapshot))),
        "/status" => ("application/json", |snapshot| Ok(format!("{:#}\n", status::json(snapshot)))),
        _ => return ("404 Not Found", TEXT, "try /, /live, /ready, /metrics or /status\n".to_owned()),
    };
    match vitals.snapshot().ok_or_else(|| "the engine does not answer".to_owned()).and_then(|snapshot| view(&snapshot))
    {
        Ok(body) => ("200 OK", kind, body),
        Err(reason) => ("503 Service Unavailable", TEXT, reason + "\n"),
    }
}
