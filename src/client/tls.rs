//! TLS for the client. The server's certificate and name are always verified.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{AlertDescription, CertificateError, ClientConfig, ClientConnection, RootCertStore};

pub const SUPPORTED_KEYS: &str = "RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519";

#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("cannot read certificates from {0:?}: {1}")]
    Unreadable(PathBuf, pem::Error),
    #[error("{0:?} holds no certificate in PEM form")]
    Empty(PathBuf),
    #[error("this system has no trusted certificates; name the server's CA with --tls-ca")]
    NoSystemRoots,
}

/// The authorities whose certificates are accepted.
#[derive(Clone, Debug)]
pub struct Trust(Arc<ClientConfig>);

impl Trust {
    pub fn system() -> Result<Trust, TrustError> {
        Trust::of(rustls_native_certs::load_native_certs().certs).ok_or(TrustError::NoSystemRoots)
    }

    /// Only the authorities in this PEM file.
    pub fn file(path: &Path) -> Result<Trust, TrustError> {
        let certificates = CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| TrustError::Unreadable(path.into(), error))?;
        Trust::of(certificates).ok_or_else(|| TrustError::Empty(path.into()))
    }

    fn of(certificates: Vec<CertificateDer>) -> Option<Trust> {
        let mut roots = RootCertStore::empty();
        let (accepted, _) = roots.add_parsable_certificates(certificates);
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(roots);
        (accepted > 0).then(|| Trust(Arc::new(config.with_no_client_auth())))
    }

    /// Shakes hands with `server`, a `HOST:PORT`, over a blocking socket.
    pub(super) fn handshake(&self, server: &str, socket: &mut TcpStream) -> io::Result<Session> {
        let tls = ClientConnection::new(self.0.clone(), name_of(server)?);
        let mut tls = tls.map_err(io::Error::other)?;
        while tls.is_handshaking() {
            tls.complete_io(socket).map_err(explained)?;
        }
        Ok(Session(Box::new(tls)))
    }

    pub(super) fn config(&self) -> Arc<ClientConfig> {
        self.0.clone()
    }
}

/// The cryptography for clients and the server alike.
#[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// Says what is unsupported, for the errors in which rustls gives only a code.
pub fn explain(error: &rustls::Error) -> Option<String> {
    use rustls::Error::{AlertReceived, InvalidCertificate};
    Some(match error {
        InvalidCertificate(CertificateError::Other(cause))
            if cause.0.downcast_ref() == Some(&webpki::Error::UnsupportedCertVersion) =>
        {
            "X.509 version 1 certificates are not supported; issue one with a subjectAltName, \
             which makes it version 3"
                .to_owned()
        }
        InvalidCertificate(
            CertificateError::UnsupportedSignatureAlgorithmContext { .. }
            | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => format!(
            "the certificate is signed in a way that is not supported, such as with a P-521 or \
             RSA-PSS key, or with SHA-1; its authority must use {SUPPORTED_KEYS}"
        ),
        // The server gives up before it shows its certificate, so the cause cannot be seen here.
        AlertReceived(AlertDescription::HandshakeFailure) => format!(
            "the server found no algorithm in common. P-521 and RSA-PSS keys are not supported; \
             its certificate must use {SUPPORTED_KEYS}"
        ),
        _ => return None,
    })
}

fn explained(error: io::Error) -> io::Error {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    cause.and_then(explain).map_or(error, io::Error::other)
}

fn name_of(server: &str) -> io::Result<ServerName<'static>> {
    let host = server.rsplit_once(':').map_or(server, |(host, _)| host);
    ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)
}

/// An established session over a socket that does not block.
pub(super) struct Session(Box<ClientConnection>);

impl Session {
    /// Takes what there is room for, which `flush` then sends.
    pub fn queue(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.writer().write(bytes)
    }

    pub fn flush(&mut self, socket: &mut TcpStream) -> io::Result<usize> {
        self.0.write_tls(socket)
    }

    pub fn has_unsent(&self) -> bool {
        self.0.wants_write()
    }

    /// Decrypts all of `records`, so that nothing waits here while the socket is polled.
    pub fn decrypt(&mut self, mut records: &[u8], out: &mut bytes::BytesMut) -> io::Result<()> {
        while !records.is_empty() && self.0.read_tls(&mut records)? > 0 {
            let state = self.0.process_new_packets().map_err(io::Error::other)?;
            let start = out.len();
            out.resize(start + state.plaintext_bytes_to_read(), 0);
            self.0.reader().read_exact(&mut out[start..])?;
        }
        Ok(())
    }
}
