//! Trusting the certificates that OpenSSL makes by default, which the web's rules refuse.
//!
//! `openssl req -x509` gives a self-signed certificate that calls itself an authority, often with no other name than
//! its CN. `openssl x509 -req` gives one of version 1, which has no extensions at all. webpki judges first. Of what it
//! refuses, a certificate passes if it is in force and either is itself in the user's file of trusted ones, or is of
//! version 1 and was signed by one of those.

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use std::sync::Arc;
use x509_cert::der::asn1::{AnyRef, ObjectIdentifier};
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, Version};

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
const ALTERNATIVE_NAMES: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.17");
const NAME_CONSTRAINTS: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.30");

fn parse(der: &CertificateDer<'_>) -> Option<Certificate> {
    Certificate::from_der(der).ok()
}

fn has_extension(certificate: &Certificate, id: ObjectIdentifier) -> bool {
    certificate.tbs_certificate().extensions().into_iter().flatten().any(|extension| extension.extn_id == id)
}

/// The key of a certificate of any version.
pub(super) fn public_key(der: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    Some(parse(der)?.tbs_certificate().subject_public_key_info().to_der().ok()?.into())
}

/// Whether the key of `signer` made this signature, in one of the given ways.
fn has_signed<'a>(
    signer: &CertificateDer<'_>,
    mut algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let Some(key) = public_key(signer) else { return false };
    let Ok(key) = webpki::RawPublicKeyEntity::try_from(&key) else { return false };
    algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
}

/// Wraps one of webpki's verifiers.
#[derive(Debug)]
pub(super) struct Verifier<Strict: ?Sized> {
    /// The certificates of the user's file.
    named: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
    strict: Arc<Strict>,
}

impl<Strict: ?Sized> Verifier<Strict> {
    pub(super) fn new(
        strict: Arc<Strict>,
        named: Vec<CertificateDer<'static>>,
        provider: &CryptoProvider,
    ) -> Arc<Self> {
        Arc::new(Self { named, algorithms: provider.signature_verification_algorithms, strict })
    }

    /// Judges a certificate that webpki has refused with `refusal`.
    fn reconsider(&self, der: &CertificateDer<'_>, now: UnixTime, refusal: Error) -> Result<Certificate, Error> {
        let is_named = self.named.iter().any(|named| named == der);
        let is_trusted = |found: &Certificate| is_named || self.named.iter().any(|named| self.has_issued(named, found));
        let certificate = parse(der).filter(is_trusted).ok_or(refusal)?;
        let validity = certificate.tbs_certificate().validity();
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        Ok(certificate)
    }

    /// Whether `certificate` is of version 1, and `authority` has signed it.
    fn has_issued(&self, authority: &CertificateDer<'_>, certificate: &Certificate) -> bool {
        let check = || {
            let (issuer, signed) = (parse(authority)?, certificate.tbs_certificate());
            // Nothing here could hold the name to the constraints.
            let may_issue =
                issuer.tbs_certificate().subject() == signed.issuer() && !has_extension(&issuer, NAME_CONSTRAINTS);
            (signed.version() == Version::V1 && may_issue).then_some(())?;
            let algorithm = certificate.signature_algorithm().to_der().ok()?;
            let algorithm = AnyRef::from_der(&algorithm).ok()?.value();
            let fitting = self.algorithms.all.iter().filter(|known| *known.signature_alg_id() == *algorithm);
            Some(has_signed(authority, fitting, &signed.to_der().ok()?, certificate.signature().as_bytes()?))
        };
        check() == Some(true)
    }

    fn verify_tls12(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let is_valid = has_signed(certificate, of_scheme.flat_map(|(_, all)| *all), message, signed.signature());
        if is_valid {
            return Ok(HandshakeSignatureValid::assertion());
        }
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match public_key(certificate) {
            Some(key) => crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms),
            None => crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms),
        }
    }
}

/// Rustls asks the same of both kinds of verifier, through two traits.
macro_rules! verify_handshake_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.verify_tls12(message, certificate, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.verify_tls13(message, certificate, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier<WebPkiServerVerifier> {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.strict.verify_server_cert(end_entity, intermediates, name, ocsp_response, now).or_else(|refusal| {
            let certificate = self.reconsider(end_entity, now, refusal)?;
            if has_extension(&certificate, ALTERNATIVE_NAMES) {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(end_entity)?, name)?;
            } else {
                let mut parts = certificate.tbs_certificate().subject().iter();
                let host = name.to_str();
                let is_named = parts
                    .any(|part| part.oid == COMMON_NAME && part.value.value().eq_ignore_ascii_case(host.as_bytes()));
                is_named.then_some(()).ok_or(CertificateError::NotValidForName)?;
            }
            Ok(ServerCertVerified::assertion())
        })
    }

    verify_handshake_signatures!();
}

impl ClientCertVerifier for Verifier<dyn ClientCertVerifier> {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.strict.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let strict = self.strict.verify_client_cert(end_entity, intermediates, now);
        strict.or_else(|refusal| self.reconsider(end_entity, now, refusal).map(|_| ClientCertVerified::assertion()))
    }

    verify_handshake_signatures!();
}
