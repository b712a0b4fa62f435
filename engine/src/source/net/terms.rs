//! A listener's description, checked and compiled.

use crate::clock::nanoseconds;
use crate::description::{Framing, Listener, Protocol};
use crate::{Error, tls};
use lograil_kernel::classify::Backend;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

/// Its records' JSON may be four times as large, and must fit a spooled line.
const LARGEST_REQUEST: usize = 128 << 20;

pub(crate) struct Terms {
    pub(crate) name: String,
    pub(super) protocol: Protocol,
    pub(super) address: SocketAddr,
    pub(super) framing: Option<Framing>,
    pub(super) tls: Option<tls::Server>,
    pub(super) token: Option<String>,
    pub(super) socket_buffer: Option<usize>,
    pub(super) idle_timeout: i64,
    pub(super) max_connections: usize,
    pub(super) max_request: usize,
    pub(super) max_record: usize,
    pub(super) backend: Backend,
}

impl Terms {
    pub(crate) fn new(listener: &Listener, max_record: usize, backend: Backend) -> Result<Self, Error> {
        for setting in listener.settings_in_use() {
            listener.takes(setting).map_err(|reason| Error::invalid(setting, reason))?;
        }
        let terms = Self {
            name: listener.to_string(),
            protocol: listener.protocol,
            address: resolve(&listener.address)
                .map_err(|reason| Error::invalid("inputs", format!("{listener}: {reason}")))?,
            framing: listener.framing,
            tls: tls_server(listener)?,
            token: listener.token.clone(),
            socket_buffer: listener.socket_buffer,
            idle_timeout: nanoseconds(listener.idle_timeout.unwrap_or(Duration::from_secs(300))),
            max_connections: listener.max_connections.unwrap_or(1024),
            max_request: listener.max_request.unwrap_or(32 << 20),
            max_record,
            backend,
        };
        let faults = [
            ("token", terms.token.as_ref().is_some_and(String::is_empty), "it is empty"),
            ("idle_timeout", terms.idle_timeout == 0, "must be more than 0"),
            ("max_connections", terms.max_connections == 0, "must be at least 1"),
            ("max_request", !(1..=LARGEST_REQUEST).contains(&terms.max_request), "must be from 1 byte to 128 MiB"),
            ("socket_buffer", terms.socket_buffer.is_some_and(|size| size > 1 << 30), "must be at most 1 GiB"),
        ];
        let fault = faults.into_iter().find(|(_, is_at_fault, _)| *is_at_fault);
        fault.map_or(Ok(terms), |(setting, _, reason)| Err(Error::invalid(setting, reason)))
    }
}

fn resolve(address: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = address.trim_start_matches(':').parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = address.to_socket_addrs().map_err(|error| format!("{error}; write HOST:PORT, or a port alone"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

fn tls_server(listener: &Listener) -> Result<Option<tls::Server>, Error> {
    let Some(chain_path) = &listener.tls_cert else {
        let stray = listener.settings_in_use().find(|setting| setting.starts_with("tls_"));
        return stray.map_or(Ok(None), |setting| Err(Error::invalid(setting, "the listener has no certificate")));
    };
    tls::Server::new(chain_path, listener).map(Some)
}
