//! Nodes prove the cluster's secret to each other without sending it.

use std::io::{self, ErrorKind};
use std::sync::{Arc, LazyLock};

use memchr::memmem;
use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::sign::any_eddsa_type;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{CipherSuite, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use tallyd::node::ClusterTls;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::join;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;

const SECRET: &[u8] = b"correct horse battery staple";
const MESSAGE: &[u8] = b"a message between two nodes";
static OURS: LazyLock<ClusterTls> = LazyLock::new(|| ClusterTls::new(SECRET));

async fn socket_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await;
    (client.unwrap(), listener.accept().await.unwrap().0)
}

async fn talk(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    stream.write_all(MESSAGE).await.unwrap();
    stream.shutdown().await.unwrap();
    let mut heard = Vec::new();
    stream.read_to_end(&mut heard).await.unwrap();
    assert_eq!(heard, MESSAGE);
}

async fn relay(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> Vec<u8> {
    let (mut seen, mut buffer) = (Vec::new(), [0; 4096]);
    while let len @ 1.. = from.read(&mut buffer).await.unwrap() {
        seen.extend(&buffer[..len]);
        to.write_all(&buffer[..len]).await.unwrap();
    }
    seen
}

#[tokio::test]
async fn nodes_with_one_secret_talk_and_a_proxy_sees_neither_it_nor_their_words() {
    let ((client, mut near), (mut far, server)) = (socket_pair().await, socket_pair().await);
    let ((from_client, to_client), (from_server, to_server)) = (near.split(), far.split());
    let (sent, received, (), ()) = join!(
        relay(from_client, to_server),
        relay(from_server, to_client),
        async {
            let stream = ClusterTls::new(SECRET).connect(client).await.unwrap();
            let suite = stream.get_ref().1.negotiated_cipher_suite().unwrap();
            assert_eq!(suite.suite(), CipherSuite::TLS13_AES_128_GCM_SHA256);
            talk(stream).await;
        },
        async { talk(OURS.accept(server).await.unwrap()).await },
    );
    for seen in [sent, received] {
        assert!(seen.len() > MESSAGE.len());
        assert_eq!(memmem::find(&seen, SECRET), None);
        assert_eq!(memmem::find(&seen, MESSAGE), None);
    }
}

#[tokio::test]
async fn another_secret_is_refused_in_both_directions() {
    let theirs = ClusterTls::new(b"correct horse battery stapler");
    for (caller, callee) in [(&*OURS, &theirs), (&theirs, &*OURS)] {
        let (client, server) = socket_pair().await;
        let (connected, accepted) = join!(caller.connect(client), callee.accept(server));
        assert_eq!(connected.unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_eq!(accepted.unwrap_err().kind(), ErrorKind::PermissionDenied);
    }
}

#[tokio::test]
async fn a_peer_that_is_no_node_does_not_pass_for_a_wrong_secret() {
    // The last is TLS's alert `access_denied`.
    for reply in [&b""[..], b"ERROR\r\n", b"\x15\x03\x03\x00\x02\x02\x31"] {
        let (client, mut server) = socket_pair().await;
        server.write_all(reply).await.unwrap();
        server.shutdown().await.unwrap();
        let error = OURS.connect(client).await.unwrap_err();
        assert_ne!(error.kind(), ErrorKind::PermissionDenied, "{error}");
    }
}

/// Lets a client get as far as the server's check of it.
#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

async fn refusal_of(key: Option<CertifiedKey>) -> io::Error {
    #[expect(deprecated, reason = "the server has the same provider")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyServer));
    let config = match key.map(|key| AlwaysResolvesClientRawPublicKeys::new(key.into())) {
        Some(resolver) => builder.with_client_cert_resolver(Arc::new(resolver)),
        None => builder.with_no_client_auth(),
    };
    let (client, server) = socket_pair().await;
    let connected =
        TlsConnector::from(Arc::new(config)).connect("node".try_into().unwrap(), client);
    join!(connected, OURS.accept(server)).1.unwrap_err()
}

#[tokio::test]
async fn a_client_without_the_private_key_is_refused() {
    let (client, server) = socket_pair().await;
    let connected = join!(OURS.connect(client), OURS.accept(server)).0.unwrap();
    let ours = connected.get_ref().1.peer_certificates().unwrap().to_vec();
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let signer = any_eddsa_type(&pair.serialize_der().into()).unwrap();
    let theirs = vec![signer.public_key().unwrap().to_vec().into()];

    let no_key = refusal_of(None).await;
    assert_eq!(no_key.kind(), ErrorKind::InvalidData, "{no_key}");
    let no_key = refusal_of(Some(CertifiedKey::new(Vec::new(), signer.clone()))).await;
    assert!(no_key.to_string().contains("no certificates"), "{no_key}");
    let other_key = refusal_of(Some(CertifiedKey::new(theirs, signer.clone()))).await;
    assert_eq!(other_key.kind(), ErrorKind::PermissionDenied);
    let unproven = refusal_of(Some(CertifiedKey::new(ours, signer))).await;
    assert!(unproven.to_string().contains("BadSignature"), "{unproven}");
}
