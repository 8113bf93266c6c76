//! TLS between nodes, by which each proves that it has the cluster's secret without sending it.
//!
//! Every node derives the same key pair from the secret. It shows the public key as it is
//! (RFC 7250), and accepts only a peer that shows the same one and signs the handshake with it.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::num::NonZeroU32;
use std::sync::Arc;

use ring::pbkdf2;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::ring::{cipher_suite, sign};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName,
    Error, PeerIncompatible, ServerConfig, SignatureScheme,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use crate::client::tls::provider;

/// Whoever reaches the port sees the public key, and can test guesses of the secret against it.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
const SALT: &[u8] = b"tallyd cluster key 1";
/// What comes before an Ed25519 seed in PKCS #8 (RFC 8410, section 7).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
const OTHER_KEY: Error =
    Error::InvalidCertificate(CertificateError::ApplicationVerificationFailure);

#[derive(Clone)]
pub struct ClusterTls {
    connector: TlsConnector,
    acceptor: TlsAcceptor,
}

impl ClusterTls {
    /// Slow on purpose, so clone the result rather than call this again.
    pub fn new(secret: &[u8]) -> ClusterTls {
        let key = Arc::new(derive_key(secret));
        let provider = Arc::new(CryptoProvider {
            cipher_suites: vec![cipher_suite::TLS13_AES_128_GCM_SHA256],
            ..Arc::unwrap_or_clone(provider())
        });
        let verifier = Arc::new(SameKey {
            public_key: key.cert[0].clone(),
            algorithms: provider.signature_verification_algorithms,
        });

        let mut client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])
            .expect("the suite is of TLS 1.3")
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                key.clone(),
            )));
        client.resumption = Resumption::disabled();

        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])
            .expect("the suite is of TLS 1.3")
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;

        ClusterTls {
            connector: Arc::new(client).into(),
            acceptor: Arc::new(server).into(),
        }
    }

    /// Fails with `PermissionDenied` if the peer has another secret, and for nothing else.
    pub async fn connect(&self, socket: TcpStream) -> io::Result<client::TlsStream<TcpStream>> {
        // The name is not checked, and an address is not sent.
        let name = ServerName::from(Ipv4Addr::UNSPECIFIED);
        let connected = self.connector.connect(name, socket).await;
        connected.map_err(|error| explain(error, &[OTHER_KEY]))
    }

    /// Fails with `PermissionDenied` if the peer has another secret, or says so.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<server::TlsStream<TcpStream>> {
        // The client checks first, so it is usually the one to refuse.
        let refused = Error::AlertReceived(AlertDescription::AccessDenied);
        let accepted = self.acceptor.accept(socket).await;
        accepted.map_err(|error| explain(error, &[OTHER_KEY, refused]))
    }
}

fn derive_key(secret: &[u8]) -> CertifiedKey {
    let mut seed = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, SALT, secret, &mut seed);
    let pkcs8 = [PKCS8_PREFIX, &seed].concat().into();
    let signer = sign::any_eddsa_type(&pkcs8).expect("any seed is a key");
    let public_key = signer.public_key().expect("ring gives it").to_vec();
    CertifiedKey::new(vec![public_key.into()], signer)
}

fn explain(error: io::Error, signs_of_another_secret: &[Error]) -> io::Error {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    if cause.is_some_and(|cause| signs_of_another_secret.contains(cause)) {
        let message = "the peer has another cluster secret";
        io::Error::new(ErrorKind::PermissionDenied, message)
    } else if error.kind() == ErrorKind::PermissionDenied {
        // A firewall's refusal must not pass for a wrong secret.
        io::Error::other(error)
    } else {
        error
    }
}

#[derive(Debug)]
struct SameKey {
    public_key: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl SameKey {
    fn check_key(&self, shown: &CertificateDer) -> Result<(), Error> {
        (*shown == self.public_key).then_some(()).ok_or(OTHER_KEY)
    }

    fn check_signature(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = self.public_key.as_ref().into();
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }
}

impl ServerCertVerifier for SameKey {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check_key(shown)
            .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        _: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.check_signature(message, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

impl ClientCertVerifier for SameKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check_key(shown)
            .map(|()| ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        _: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.check_signature(message, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
