//! TLS on both ports, and in the subcommands.

use std::fs;
use std::io::BufReader;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedKey, IsCa, KeyPair};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::starting::refusal;
use super::*;
use crate::events::{INGEST, lines, run, run_at};
use crate::support::{Response, connect};

struct Identity {
    made: CertifiedKey<KeyPair>,
    certificate: NamedTempFile,
    key: NamedTempFile,
}

impl Identity {
    fn of(name: &str) -> Identity {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        Identity {
            certificate: file(made.cert.pem()),
            key: file(made.signing_key.serialize_pem()),
            made,
        }
    }

    fn serve(&self, variables: &[(&str, &str)]) -> Tallyd {
        Tallyd::start_with(
            &[
                "--tls-cert",
                path(&self.certificate),
                "--tls-key",
                path(&self.key),
            ],
            variables,
        )
    }

    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    fn connect(&self, address: SocketAddr) -> impl Read + Write + use<> {
        let mut roots = RootCertStore::empty();
        roots.add(self.made.cert.der().clone()).unwrap();
        let config =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth();
        let session = ClientConnection::new(Arc::new(config), address.ip().into());
        StreamOwned::new(session.unwrap(), connect(address))
    }
}

#[test]
fn both_ports_speak_tls_and_nothing_else() {
    let identity = Identity::of("127.0.0.1");
    let server = identity.serve(&[]);
    let mut telnet = Telnet(BufReader::new(identity.connect(server.address)));
    let value = "x".repeat(5 << 20);
    assert_eq!(telnet.set("k", &value), "STORED");
    assert!(
        call(
            &mut identity.connect(server.address),
            Packet::request("get", "k")
        )
        .value
            == value.as_bytes()
    );
    let response = Response::get_over(identity.connect(server.http_address()), "/metrics", &[]);
    assert!(response.body.contains("tallyd_items 1\n"));

    for (address, request) in [
        (server.address, "version\r\n"),
        (server.http_address(), "GET /health HTTP/1.0\r\n\r\n"),
    ] {
        let mut stranger = Telnet(BufReader::new(connect(address)));
        stranger.send(request);
        let reply = stranger.rest();
        assert!(
            reply.is_empty() || reply.starts_with('\x15'),
            "not a TLS alert: {reply:?}"
        );
    }
}

#[test]
fn the_subcommands_log_in_over_tls() {
    let identity = Identity::of("127.0.0.1");
    let (source, target) = (identity.serve(&APP), identity.serve(&APP));
    let variables = [
        APP[0],
        APP[1],
        ("TALLYD_TLS_CA", path(&identity.certificate)),
    ];
    let on =
        |server: &Tallyd, command, input: &str| run_at(server.address, command, &variables, input);
    let large = format!(
        r#"{{"type":"E","t":1434988800,"pad":"{}"}}"#,
        "x".repeat(5 << 20)
    );
    on(&source, INGEST, &(lines(1..=5000) + &large)).expect(0, &["5001 stored"]);
    on(&target, "restore", on(&source, "dump", "").expect(0, &[])).expect(0, &[]);
    assert!(
        on(&target, "last E --hour 2015062216", "")
            .expect(0, &[])
            .contains(&large)
    );
}

#[test]
fn the_subcommands_verify_the_certificate_and_its_name() {
    let (ours, other) = (Identity::of("127.0.0.1"), Identity::of("other.example"));
    let (server, misnamed) = (ours.serve(&[]), other.serve(&[]));
    let trusting = |identity: &Identity| format!("dump --tls-ca {}", path(&identity.certificate));
    run(&server, &trusting(&other), "").expect(1, &["invalid peer certificate"]);
    run(&misnamed, &trusting(&other), "").expect(1, &["not valid for name"]);
    let with_system = |identity: &Identity| {
        run_at(
            server.address,
            "dump --tls",
            &[("SSL_CERT_FILE", path(&identity.certificate))],
            "",
        )
    };
    with_system(&ours).expect(0, &[]);
    with_system(&other).expect(1, &["invalid peer certificate"]);

    for command in ["dump", "counts E --day 2015-06-22"] {
        run(&server, command, "").expect(1, &["speaks TLS"]);
    }
    run(&Tallyd::start(&[]), &(trusting(&ours) + " --timeout 1"), "")
        .expect(1, &["does not answer in TLS"]);
}

#[test]
fn a_certificate_marked_as_an_authority_is_explained() {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::generate().unwrap();
    let certificate = file(params.self_signed(&key).unwrap().pem());
    let key = file(key.serialize_pem());
    let server = Tallyd::start(&["--tls-cert", path(&certificate), "--tls-key", path(&key)]);
    run(
        &server,
        &format!("dump --tls-ca {}", path(&certificate)),
        "",
    )
    .expect(1, &["CA:FALSE"]);
}

#[test]
fn a_wrong_key_or_certificate_stops_the_server() {
    let (ours, other) = (Identity::of("a.example"), Identity::of("b.example"));
    let (certificate, key) = (path(&ours.certificate), path(&ours.key));
    for (flags, cause) in [
        (&["--tls-cert", certificate][..], "--tls-key"),
        (
            &["--tls-cert", certificate, "--tls-key", path(&other.key)],
            "cannot use",
        ),
        (
            &["--tls-cert", key, "--tls-key", certificate],
            "no PEM certificate",
        ),
    ] {
        let message = refusal(flags, &[]);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn queries_go_over_tls_on_either_port() {
    let (ours, other) = (Identity::of("127.0.0.1"), Identity::of("127.0.0.1"));
    let server = ours.serve(&APP);
    for address in [server.address, server.http_address()] {
        let trusting = |identity: &Identity| {
            let command = format!("query --json --tls-ca {}", path(&identity.certificate));
            run_at(address, &command, &APP, "SELECT RAW 1")
        };
        assert_eq!(trusting(&ours).expect(0, &[]), "1\n");
        trusting(&other).expect(1, &["invalid peer certificate"]);
    }
}

#[test]
fn a_hangup_replaces_the_certificate_once_its_key_matches() {
    let (old, new) = (Identity::of("127.0.0.1"), Identity::of("127.0.0.1"));
    let server = old.serve(&[]);
    let is_served_with = |identity: &Identity| {
        let mut telnet = Telnet(BufReader::new(identity.connect(server.address)));
        assert_eq!(telnet.ask("mn"), "MN");
        let https = identity.connect(server.http_address());
        assert_eq!(Response::get_over(https, "/health", &[]).status, 200);
    };
    fs::copy(&new.certificate, &old.certificate).unwrap();
    reload(&server, "keeping the old certificate: cannot use");
    is_served_with(&old);
    fs::copy(&new.key, &old.key).unwrap();
    reload(&server, "reloaded the certificate");
    is_served_with(&new);
}

fn openssl(words: &str, files: &[&str]) {
    let mut command = Command::new("openssl");
    let output = command.args(words.split(' ')).args(files).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
#[ignore = "needs openssl"]
fn a_client_says_that_an_authoritys_key_is_unsupported() {
    let [authority, authority_key, certificate, key] = [""; 4].map(file);
    let (authority, authority_key) = (path(&authority), path(&authority_key));
    let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve";
    openssl(
        &format!("{request}:P-521 -subj /CN=authority"),
        &["-out", authority, "-keyout", authority_key],
    );
    openssl(
        &format!("{request}:P-256 -subj /CN=tallyd -addext basicConstraints=CA:FALSE"),
        &[
            "-CA",
            authority,
            "-CAkey",
            authority_key,
            "-out",
            path(&certificate),
            "-keyout",
            path(&key),
        ],
    );
    let server = Tallyd::start(&["--tls-cert", path(&certificate), "--tls-key", path(&key)]);
    run(&server, &format!("dump --tls-ca {authority}"), "").expect(1, &["P-521"]);
}

#[test]
fn a_version_1_certificate_is_named() {
    let certificate = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/proto-tests/access/version-1.pem"
    );
    let any = Identity::of("127.0.0.1");
    let message = refusal(
        &["--tls-cert", certificate, "--tls-key", path(&any.key)],
        &[],
    );
    assert!(message.contains("X.509 version 1"), "{message}");
}

#[test]
#[ignore = "needs openssl"]
fn an_unsupported_kind_of_key_is_named() {
    for (kind, new_key) in [
        ("P-521", "ec -pkeyopt ec_paramgen_curve:P-521"),
        ("RSA-PSS", "rsa-pss"),
        ("Ed448", "ed448"),
    ] {
        let (certificate, key) = (file(""), file(""));
        let request = format!("req -x509 -nodes -subj /CN=tallyd -newkey {new_key}");
        openssl(
            &request,
            &["-out", path(&certificate), "-keyout", path(&key)],
        );
        let flags = ["--tls-cert", path(&certificate), "--tls-key", path(&key)];
        let message = refusal(&flags, &[]);
        assert!(
            message.contains(&format!("{kind} keys are not supported")),
            "{message}"
        );
    }
}
