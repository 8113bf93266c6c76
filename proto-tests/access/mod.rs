//! Who gets in: users, logins and TLS.

mod logins;
mod reloading;
mod starting;
mod tls;

use std::io::{Read, Write};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::support::{Packet, Tallyd, Telnet, eventually};

const PASSWORD: &str = "open:sesame now";
const APP: [(&str, &str); 2] = [("TALLYD_USER", "app"), ("TALLYD_PASSWORD", PASSWORD)];
/// `app:open:sesame now`
const BASIC: &str = "Authorization: Basic YXBwOm9wZW46c2VzYW1lIG5vdw==";
const NO_LOGIN: &str = "CLIENT_ERROR unauthenticated";
const AUTH_ERROR: u16 = 0x20;

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

fn path(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

fn call(stream: &mut (impl Read + Write), request: Packet) -> Packet {
    stream.write_all(&request.encode()).unwrap();
    Packet::read_reply(stream).unwrap()
}

fn plain(user: &str, password: &str) -> Packet {
    Packet::request("sasl_auth", "PLAIN").value(format!("\0{user}\0{password}"))
}

fn admits(server: &Tallyd, user: &str, password: &str) -> bool {
    call(&mut server.connect(), plain(user, password)).status == 0
}

fn logged_in(server: &Tallyd) -> Telnet {
    let mut telnet = Telnet::to(server);
    assert_eq!(telnet.set("login", &format!("app {PASSWORD}")), "STORED");
    telnet
}

/// Sends SIGHUP, and waits for the server to log `outcome`.
fn reload(server: &Tallyd, outcome: &str) {
    let pid = Pid::from_raw(server.child.id().cast_signed());
    kill(pid, Signal::SIGHUP).unwrap();
    eventually(outcome, || server.log().contains(outcome));
}
