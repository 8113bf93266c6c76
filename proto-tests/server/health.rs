//! `tallyd health`. Reading a container's first process is covered by the Docker check.

use std::net::TcpListener;

use crate::support::{Tallyd, Telnet, eventually, tallyd};

fn is_healthy(variables: &[(&str, &str)], flags: &[&str]) -> bool {
    let mut health = tallyd();
    health
        .envs(variables.iter().copied())
        .arg("health")
        .args(flags);
    match health.output().unwrap().status.code() {
        Some(0) => true,
        // Docker reserves 2.
        Some(1) => false,
        other => panic!("exited with {other:?}"),
    }
}

#[test]
fn a_server_is_healthy_with_or_without_a_login() {
    for password in ["", "secret"] {
        let user = if password.is_empty() { "" } else { "app" };
        let login = [("TALLYD_USER", user), ("TALLYD_PASSWORD", password)];
        let server = Tallyd::spawn(tallyd().envs(login).args(["--cache", "-l", "127.0.0.1:0"]));
        let (address, port) = (
            server.address.to_string(),
            server.address.port().to_string(),
        );
        assert!(is_healthy(&[], &["--server", &address]));
        assert!(is_healthy(&login, &["--server", &address]));
        assert!(is_healthy(&[("TALLYD_PORT", &port)], &[]));
        assert!(is_healthy(
            &[("TALLYD_PORT", &port), ("TALLYD_LISTEN", "*")],
            &[]
        ));
    }
}

#[test]
fn a_port_that_only_accepts_is_not_healthy() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    assert!(!is_healthy(&[], &["--server", &address, "--timeout", "1"]));
    assert!(!is_healthy(&[("TALLYD_LISTEN", &address)], &[]));
}

#[test]
fn a_server_that_turns_connections_away_is_not_healthy() {
    let server = Tallyd::start(&["--cache", "-c", "1"]);
    let address = server.address.to_string();
    let mut holder = Telnet::to(&server);
    holder.ask("version");
    assert!(!is_healthy(&[("TALLYD_LISTEN", &address)], &[]));
    drop(holder);
    eventually("health", || is_healthy(&[("TALLYD_LISTEN", &address)], &[]));
}

#[test]
fn its_own_server_is_healthy_under_tls_for_any_name() {
    let issued = rcgen::generate_simple_self_signed(["db.example".to_owned()]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        issued.cert.pem() + &issued.signing_key.serialize_pem(),
    )
    .unwrap();
    let pem = file.path().to_str().unwrap();
    let chain = format!("ssl_chain_cert={pem}");
    let server = Tallyd::spawn(tallyd().args(["memcached", "-l", "127.0.0.1:0", "-Zo", &chain]));
    let address = server.address.to_string();

    let plain = ("TALLYD_LISTEN", &*address);
    assert!(is_healthy(
        &[plain, ("TALLYD_TLS_CERT", pem), ("TALLYD_TLS_KEY", pem)],
        &[]
    ));
    assert!(!is_healthy(&[plain], &[]));
    // A server named by the caller is verified, and this one has the wrong name.
    assert!(!is_healthy(&[], &["--server", &address, "--tls-ca", pem]));
}
