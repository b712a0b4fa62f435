//! Certificates and keys from PEM files. `setting` is the field that an error blames.

use super::{Pem, verify};
use crate::base::error::Error;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use std::sync::Arc;

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider is far larger")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(super) fn certificates(pem: Pem<'_>, setting: &'static str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(&read(pem, setting)?).collect::<Result<Vec<_>, _>>();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| Error::invalid(setting, format!("{pem} holds no PEM certificate, or a damaged one")))
}

pub(super) fn trust(roots: &[CertificateDer<'static>], setting: &'static str) -> Result<RootCertStore, Error> {
    let mut store = RootCertStore::empty();
    match store.add_parsable_certificates(roots.iter().cloned()) {
        (0, _) => Err(Error::invalid(setting, "there is no usable certificate to trust")),
        _ => Ok(store),
    }
}

fn key(pem: Pem<'_>, setting: &'static str) -> Result<PrivateKeyDer<'static>, Error> {
    // A parser's error could quote the key.
    PrivateKeyDer::from_pem_slice(&read(pem, setting)?)
        .map_err(|_| Error::invalid(setting, format!("{pem} holds no unencrypted PEM key")))
}

/// A chain to present, with its key. That is in the chain's own file if it has no other.
pub(super) fn identity(
    (chain, chain_setting): (Pem<'_>, &'static str),
    (key_pem, key_setting): (Option<Pem<'_>>, &'static str),
) -> Result<Arc<SingleCertAndKey>, Error> {
    let (key_pem, chain) = (key_pem.unwrap_or(chain), certificates(chain, chain_setting)?);
    let key = provider().key_provider.load_private_key(key(key_pem, key_setting)?);
    let key = key.map_err(|error| Error::invalid(key_setting, format!("it can't be used: {error}")))?;
    // Rustls would make this check itself, but can't read a certificate of version 1.
    let certified = CertifiedKey::new(chain, key);
    let fits = verify::public_key(&certified.cert[0]).is_some_and(|public| certified.key.public_key() == Some(public));
    if !fits && certified.keys_match().is_err() {
        return Err(Error::invalid(key_setting, "it does not fit the certificate"));
    }
    Ok(Arc::new(certified.into()))
}

fn read(pem: Pem<'_>, setting: &'static str) -> Result<Vec<u8>, Error> {
    match pem {
        Pem::File(path) => {
            std::fs::read(path).map_err(|error| Error::invalid(setting, format!("cannot read {pem}: {error}")))
        }
        Pem::Given(text) => Ok(text.to_vec()),
    }
}
