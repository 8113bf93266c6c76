//! The server's side of TLS.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use memchr::memmem;
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::client::tls::{SUPPORTED_KEYS, explain, provider};

/// Kinds of key that `ring` cannot sign with, each with its object identifier in DER.
const UNSUPPORTED_KEYS: [(&str, &[u8]); 3] = [
    ("P-521", b"\x06\x05\x2b\x81\x04\x00\x23"),
    ("RSA-PSS", b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0a"),
    ("Ed448", b"\x06\x03\x2b\x65\x71"),
];

/// A certificate chain and the private key that matches it.
pub struct Certificate(CertifiedKey);

impl Certificate {
    /// Reads two PEM files.
    pub fn read(chain: &Path, key: &Path) -> Result<Certificate> {
        let certificates = CertificateDer::pem_file_iter(chain)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .with_context(|| format!("cannot read certificates from {}", chain.display()))?;
        ensure!(
            !certificates.is_empty(),
            "{} holds no PEM certificate",
            chain.display()
        );
        let private_key = PrivateKeyDer::from_pem_file(key).with_context(|| {
            format!("cannot read an unencrypted PEM key from {}", key.display())
        })?;
        Certificate::new(certificates, private_key)
            .with_context(|| format!("cannot use {} with {}", key.display(), chain.display()))
    }

    fn new(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer) -> Result<Certificate> {
        let signer = provider().key_provider.load_private_key(key.clone_key());
        let signer = signer.map_err(|_| {
            let is_kind = |(_, id): &(&str, &[u8])| memmem::find(key.secret_der(), id).is_some();
            match UNSUPPORTED_KEYS.into_iter().find(is_kind) {
                Some((kind, _)) => anyhow!("{kind} keys are not supported; use {SUPPORTED_KEYS}"),
                None => anyhow!("the key is damaged, or is not {SUPPORTED_KEYS}"),
            }
        })?;
        let certified = CertifiedKey::new(chain, signer);
        (certified.keys_match())
            .map_err(|error| explain(&error).map_or(error.into(), anyhow::Error::msg))?;
        Ok(Certificate(certified))
    }
}

/// Accepts TLS with a certificate that can be replaced while the node runs.
pub struct Tls {
    current: Arc<CurrentCertificate>,
    acceptor: TlsAcceptor,
}

#[derive(Debug)]
struct CurrentCertificate(RwLock<Arc<CertifiedKey>>);

impl ResolvesServerCert for CurrentCertificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

impl Tls {
    pub fn new(certificate: Certificate) -> Tls {
        let current = Arc::new(CurrentCertificate(RwLock::new(certificate.0.into())));
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_no_client_auth()
            .with_cert_resolver(current.clone());
        let acceptor = Arc::new(config).into();
        Tls { current, acceptor }
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.clone()
    }

    pub fn replace_certificate(&self, certificate: Certificate) {
        *self.current.0.write() = certificate.0.into();
    }
}
