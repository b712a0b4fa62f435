//! Who a listener says that it is, and whom it lets in.

use super::verify::Verifier;
use super::{Pem, Session, pem};
use crate::base::error::Error;
use crate::config::Listener;
use rustls::server::WebPkiClientVerifier;
use rustls::{ServerConfig, ServerConnection};
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) struct Server(Arc<ServerConfig>);

impl Server {
    /// `protocol` is offered in its handshakes.
    pub(crate) fn new(chain_path: &Path, listener: &Listener, protocol: Option<&str>) -> Result<Self, Error> {
        let builder = ServerConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions");
        let builder = match &listener.tls_client_ca {
            None => builder.with_no_client_auth(),
            Some(path) => {
                let named = pem::certificates(Pem::File(path), "tls_client_ca")?;
                let roots = pem::trust(&named, "tls_client_ca")?;
                let strict = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), pem::provider()).build();
                let strict = strict.map_err(|error| Error::invalid("tls_client_ca", error))?;
                builder.with_client_cert_verifier(Verifier::new(strict, named, &pem::provider()))
            }
        };
        let identity = pem::identity(
            (Pem::File(chain_path), "tls_cert"),
            (listener.tls_key.as_deref().map(Pem::File), "tls_key"),
        )?;
        let mut config = builder.with_cert_resolver(identity);
        // A sender that closes with a ticket unread resets the connection, and its last records are lost.
        config.send_tls13_tickets = 0;
        config.alpn_protocols.extend(protocol.map(Vec::from));
        Ok(Self(Arc::new(config)))
    }

    pub(crate) fn accept(&self) -> io::Result<Session> {
        ServerConnection::new(self.0.clone()).map(Session::new).map_err(io::Error::other)
    }
}
