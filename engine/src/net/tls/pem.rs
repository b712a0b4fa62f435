//! Certificates and keys from PEM files. `setting` is the field that an error blames.

use super::verify;
use crate::base::error::Error;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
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

fn key(path: &Path, setting: &'static str) -> Result<PrivateKeyDer<'static>, Error> {
    // A parser's error could quote the key.
    PrivateKeyDer::from_pem_slice(&read(path, setting)?)
        .map_err(|_| Error::invalid(setting, format!("{} holds no unencrypted PEM key", path.display())))
}

/// A chain to present, with its key. That is in the chain's own file if it has no other.
pub(super) fn identity(
    (chain_path, chain_setting): (&Path, &'static str),
    (key_path, key_setting): (Option<&Path>, &'static str),
) -> Result<Arc<SingleCertAndKey>, Error> {
    let chain = certificates(chain_path, chain_setting)?;
    let key = provider().key_provider.load_private_key(key(key_path.unwrap_or(chain_path), key_setting)?);
    let key = key.map_err(|error| Error::invalid(key_setting, format!("it can't be used: {error}")))?;
    // Rustls would make this check itself, but can't read a certificate of version 1.
    let certified = CertifiedKey::new(chain, key);
    let fits = verify::public_key(&certified.cert[0]).is_some_and(|public| certified.key.public_key() == Some(public));
    if !fits && certified.keys_match().is_err() {
        return Err(Error::invalid(key_setting, "it does not fit the certificate"));
    }
    Ok(Arc::new(certified.into()))
}

fn read(path: &Path, setting: &'static str) -> Result<Vec<u8>, Error> {
    std::fs::read(path).map_err(|error| Error::invalid(setting, format!("cannot read {}: {error}", path.display())))
}
