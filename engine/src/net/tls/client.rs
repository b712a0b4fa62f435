//! Whom an output trusts, and who it says that it is.

use super::verify::Verifier;
use super::{Credentials, Session, pem};
use crate::base::error::Error;
use rustls::client::WebPkiServerVerifier;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};
use std::io;
use std::net::TcpStream;
use std::sync::Arc;

pub(crate) struct Client(Arc<ClientConfig>);

impl Client {
    pub(crate) fn new(credentials: Credentials<'_>) -> Result<Self, Error> {
        let roots = match credentials.roots {
            Some(roots) => pem::certificates(roots, "ca_file")?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let strict =
            WebPkiServerVerifier::builder_with_provider(pem::trust(&roots, "ca_file")?.into(), pem::provider());
        let strict = strict.build().map_err(|error| Error::invalid("ca_file", error))?;
        let named = if credentials.roots.is_some() { roots } else { Vec::new() };
        let builder = ClientConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .dangerous()
            .with_custom_certificate_verifier(Verifier::new(strict, named, &pem::provider()));
        let Some(chain) = credentials.chain else {
            return match credentials.key {
                Some(_) => Err(Error::invalid("client_key", "there is no client certificate for it")),
                None => Ok(Self(builder.with_no_client_auth().into())),
            };
        };
        let identity = pem::identity((chain, "client_cert"), (credentials.key, "client_key"))?;
        Ok(Self(builder.with_client_cert_resolver(identity).into()))
    }

    /// Gives a client that offers this protocol in its handshakes.
    pub(crate) fn offering(&self, protocol: Option<&str>) -> Self {
        let mut config = ClientConfig::clone(&self.0);
        config.alpn_protocols.extend(protocol.map(Vec::from));
        Self(config.into())
    }

    pub(crate) fn connect(&self, host: &str, mut socket: &TcpStream) -> io::Result<Session> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut connection = ClientConnection::new(self.0.clone(), name).map_err(io::Error::other)?;
        while connection.is_handshaking() {
            connection.complete_io(&mut socket)?;
        }
        Ok(Session::new(connection))
    }
}
