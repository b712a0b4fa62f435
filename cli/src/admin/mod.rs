//! The read-only diagnostics server.

mod metrics;
mod state;
mod status;

pub(crate) use state::ServiceState;

use crate::messages;
use crate::threads::spawn;
use lograil_engine::command::http::{Method, Response, StatusCode, header};
use lograil_engine::command::{HttpEvent, HttpServer};
use lograil_engine::{Error, Handle};
use state::StatusSnapshot;
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// A further client pushes out the oldest, so silent ones can't keep a probe waiting.
const MAX_CLIENTS: usize = 32;

const CLIENT_PATIENCE: Duration = Duration::from_secs(10);

const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const TEXT: &str = "text/plain; charset=utf-8";
const POLICY: &str =
    "default-src 'none'; connect-src 'self'; img-src data:; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

pub(crate) fn start(port: TcpListener, state: Arc<ServiceState>) -> Result<(), Error> {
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
            let state = state.clone();
            // A client that fails, or gets no thread, harms only itself.
            let _ = spawn("admin-client", move || _ = serve(&client, &state));
        }
    })
}

/// Answers one request, and closes the connection.
fn serve(mut client: &TcpStream, state: &ServiceState) -> io::Result<()> {
    client.set_read_timeout(Some(CLIENT_PATIENCE))?;
    client.set_write_timeout(Some(CLIENT_PATIENCE))?;
    let mut server = HttpServer::default();
    let mut bytes = [0; 4096];
    let (status, kind, body) = loop {
        let count = client.read(&mut bytes)?;
        break match server.handle_bytes(&bytes[..count]) {
            Ok(HttpEvent::Incomplete) if count > 0 => continue,
            Ok(HttpEvent::Head(head)) if matches!(*head.method(), Method::GET | Method::HEAD) => {
                answer(head.uri().path(), state)
            }
            Ok(HttpEvent::Head(_)) => (StatusCode::METHOD_NOT_ALLOWED, TEXT, "this server is read-only\n".to_owned()),
            _ => (StatusCode::BAD_REQUEST, TEXT, "this is no HTTP request of at most 16 KiB\n".to_owned()),
        };
    };
    let head = Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, kind)
        .header(header::ALLOW, "GET, HEAD")
        .header(header::CACHE_CONTROL, "no-store")
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(header::CONTENT_SECURITY_POLICY, POLICY)
        .body(())
        .map_err(io::Error::other)?;
    server.give_up();
    client.write_all(&server.respond(head, body.as_bytes()))?;
    // Closing with bytes unread would reset the connection before the reply is read.
    client.shutdown(Shutdown::Write)?;
    io::copy(&mut client.take(1 << 20), &mut io::sink()).map(drop)
}

/// Gives the status, the content type and the body.
fn answer(path: &str, state: &ServiceState) -> (StatusCode, &'static str, String) {
    type View = fn(&StatusSnapshot) -> Result<String, String>;
    let (kind, view): (_, View) = match path {
        "/" => return (StatusCode::OK, "text/html; charset=utf-8", include_str!("page.html").to_owned()),
        "/live" => (TEXT, |_| Ok("live\n".to_owned())),
        "/ready" => (TEXT, |snapshot| snapshot.unreadiness().map_or(Ok("ready\n".to_owned()), Err)),
        "/metrics" => ("text/plain; version=0.0.4; charset=utf-8", |snapshot| Ok(metrics::text(snapshot))),
        "/status" => ("application/json", |snapshot| Ok(format!("{:#}\n", status::json(snapshot)))),
        _ => return (StatusCode::NOT_FOUND, TEXT, "try /, /live, /ready, /metrics or /status\n".to_owned()),
    };
    let ask = if path == "/status" { Handle::report } else { Handle::summary };
    match state
        .snapshot(ask)
        .ok_or_else(|| "the engine does not answer".to_owned())
        .and_then(|snapshot| view(&snapshot))
    {
        Ok(body) => (StatusCode::OK, kind, body),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, reason + "\n"),
    }
}
