//! Whom an output trusts, and who it says that it is.

use crate::Error;
use crate::description::Output;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use std::path::Path;
use std::sync::Arc;
use ureq::tls::{Certificate, ClientCert, PrivateKey, TlsConfig};

/// The same settings in the forms that rustls and ureq take.
pub(crate) struct Tls {
    pub(super) for_sockets: ClientConfig,
    pub(super) for_http: TlsConfig,
}

impl Tls {
    pub(super) fn new(output: &Output) -> Result<Self, Error> {
        let roots = match &output.ca_file {
            Some(path) => certificates(path, "ca_file")?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut store = RootCertStore::empty();
        if store.add_parsable_certificates(roots.iter().cloned()).0 == 0 {
            return Err(Error::invalid("ca_file", "there is no usable certificate to trust"));
        }
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider is far larger")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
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
                None => Ok(Self { for_sockets: for_sockets.with_no_client_auth(), for_http: for_http.build() }),
            };
        };
        let (chain, key_path) =
            (certificates(chain_path, "client_cert")?, output.client_key.as_ref().unwrap_or(chain_path));
        let pem = read(key_path, "client_key")?;
        // A parser's error could quote the key.
        let (Ok(key), Ok(same_key)) = (PrivateKeyDer::from_pem_slice(&pem), PrivateKey::from_pem(&pem)) else {
            return Err(Error::invalid("client_key", format!("{} holds no unencrypted PEM key", key_path.display())));
        };
        Ok(Self {
            for_http: for_http.client_cert(Some(ClientCert::new_with_certs(&for_ureq(&chain), same_key))).build(),
            for_sockets: for_sockets
                .with_client_auth_cert(chain, key)
                .map_err(|error| Error::invalid("client_key", format!("it does not fit the certificate: {error}")))?,
        })
    }
}

fn for_ureq(certificates: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|certificate| Certificate::from_der(certificate).to_owned()).collect()
}

fn read(path: &Path, setting: &'static str) -> Result<Vec<u8>, Error> {
    std::fs::read(path).map_err(|error| Error::invalid(setting, format!("cannot read {}: {error}", path.display())))
}

fn certificates(path: &Path, setting: &'static str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(&read(path, setting)?).collect::<Result<Vec<_>, _>>();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| {
        Error::invalid(setting, format!("{} holds no PEM certificate, or a damaged one", path.display()))
    })
}
