//! Whom an output trusts, and who it says that it is.

use super::{HttpSettings, Session, pem};
use crate::{Error, Output};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection};
use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use ureq::tls::{Certificate, ClientCert, TlsConfig};

/// The same settings in the forms that rustls and ureq take.
pub(crate) struct Client {
    for_sockets: Arc<ClientConfig>,
    for_http: TlsConfig,
}

impl Client {
    pub(crate) fn new(output: &Output) -> Result<Self, Error> {
        let roots = match &output.ca_file {
            Some(path) => pem::certificates(path, "ca_file")?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let (store, provider) = (pem::trust(&roots, "ca_file")?, pem::provider());
        let for_http = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider.clone())
            .root_certs(for_ureq(&roots).into());
        let for_sockets = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .with_root_certificates(store);
        let Some(chain_path) = &output.client_cert else {
            return match output.client_key {
                Some(_) => Err(Error::invalid("client_key", "there is no client certificate for it")),
                None => Ok(Self { for_sockets: for_sockets.with_no_client_auth().into(), for_http: for_http.build() }),
            };
        };
        let chain = pem::certificates(chain_path, "client_cert")?;
        let (key, same_key) = pem::key(output.client_key.as_ref().unwrap_or(chain_path), "client_key")?;
        Ok(Self {
            for_http: for_http.client_cert(Some(ClientCert::new_with_certs(&for_ureq(&chain), same_key))).build(),
            for_sockets: for_sockets.with_client_auth_cert(chain, key).map_err(pem::misfit("client_key"))?.into(),
        })
    }

    pub(crate) fn secure(&self, settings: HttpSettings) -> HttpSettings {
        settings.tls_config(self.for_http.clone())
    }

    /// One that offers this protocol in its handshakes.
    pub(crate) fn offering(&self, protocol: Option<&str>) -> Self {
        let mut config = ClientConfig::clone(&self.for_sockets);
        config.alpn_protocols.extend(protocol.map(Vec::from));
        Self { for_sockets: config.into(), for_http: self.for_http.clone() }
    }

    pub(crate) fn connect(&self, host: &str, mut socket: &TcpStream) -> io::Result<Session> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut connection = ClientConnection::new(self.for_sockets.clone(), name).map_err(io::Error::other)?;
        while connection.is_handshaking() {
            connection.complete_io(&mut socket)?;
        }
        Ok(Session::new(connection))
    }
}

fn for_ureq(certificates: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|certificate| Certificate::from_der(certificate).to_owned()).collect()
}
