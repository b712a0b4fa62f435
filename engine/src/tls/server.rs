//! Who a listener says that it is, and whom it lets in.

use super::{Session, pem};
use crate::{Error, Listener};
use rustls::server::WebPkiClientVerifier;
use rustls::{ServerConfig, ServerConnection};
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) struct Server(Arc<ServerConfig>);

impl Server {
    pub(crate) fn new(chain_path: &Path, listener: &Listener) -> Result<Self, Error> {
        let builder = ServerConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions");
        let builder = match &listener.tls_client_ca {
            None => builder.with_no_client_auth(),
            Some(path) => {
                let roots = pem::trust(&pem::certificates(path, "tls_client_ca")?, "tls_client_ca")?;
                let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), pem::provider()).build();
                builder.with_client_cert_verifier(verifier.map_err(|error| Error::invalid("tls_client_ca", error))?)
            }
        };
        let chain = pem::certificates(chain_path, "tls_cert")?;
        let key = pem::key(listener.tls_key.as_deref().unwrap_or(chain_path), "tls_key")?;
        let mut config = builder.with_single_cert(chain, key).map_err(pem::misfit("tls_key"))?;
        // A sender that closes with a ticket unread resets the connection, and its last records are lost.
        config.send_tls13_tickets = 0;
        Ok(Self(Arc::new(config)))
    }

    pub(crate) fn accept(&self) -> io::Result<Session> {
        ServerConnection::new(self.0.clone()).map(Session::new).map_err(io::Error::other)
    }
}
