//! Certificates and keys from PEM files. `setting` is the field that an error blames.

use crate::Error;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::path::Path;
use std::sync::Arc;

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider is far larger")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(super) fn certificates(path: &Path, setting: &'static str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(&read(path, setting)?).collect::<Result<Vec<_>, _>>();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| {
        Error::invalid(setting, format!("{} holds no PEM certificate, or a damaged one", path.display()))
    })
}

pub(super) fn trust(roots: &[CertificateDer<'static>], setting: &'static str) -> Result<RootCertStore, Error> {
    let mut store = RootCertStore::empty();
    match store.add_parsable_certificates(roots.iter().cloned()) {
        (0, _) => Err(Error::invalid(setting, "there is no usable certificate to trust")),
        _ => Ok(store),
    }
}

pub(super) fn key(path: &Path, setting: &'static str) -> Result<PrivateKeyDer<'static>, Error> {
    // A parser's error could quote the key.
    PrivateKeyDer::from_pem_slice(&read(path, setting)?)
        .map_err(|_| Error::invalid(setting, format!("{} holds no unencrypted PEM key", path.display())))
}

pub(super) fn misfit(setting: &'static str) -> impl FnOnce(rustls::Error) -> Error {
    move |error| Error::invalid(setting, format!("it does not fit the certificate: {error}"))
}

fn read(path: &Path, setting: &'static str) -> Result<Vec<u8>, Error> {
    std::fs::read(path).map_err(|error| Error::invalid(setting, format!("cannot read {}: {error}", path.display())))
}
