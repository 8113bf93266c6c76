//! Who gets in: users, their roles, logins and TLS.

mod changes;
mod logins;
mod reloading;
mod slowing;
mod starting;
mod tls;
mod users;
mod walk;

use std::io::{Read, Write};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use tallyd::model::access::PasswordHash;
use tallyd::protocol::users::hash_password;
use tempfile::NamedTempFile;

use crate::support::{Packet, Response, Tallyd, Telnet, connect, eventually};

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
    log_in(server, "app")
}

#[track_caller]
fn log_in(server: &Tallyd, name: &str) -> Telnet {
    let mut telnet = Telnet::to(server);
    assert_eq!(telnet.set("login", &format!("{name} {PASSWORD}")), "STORED");
    telnet
}

/// With [`PASSWORD`]. Returns the answer.
fn add_user(admin: &mut Telnet, name: &str, roles: &[&str]) -> String {
    static HASH: LazyLock<PasswordHash> = LazyLock::new(|| hash_password(PASSWORD).unwrap());
    let user = json!({ "name": name, "roles": roles, "password_hash": *HASH });
    admin.ask(&format!("user {}", json!({ "add": user })))
}

fn basic(name: &str, password: &str) -> String {
    let credentials = BASE64_STANDARD.encode(format!("{name}:{password}"));
    format!("Authorization: Basic {credentials}")
}

fn ask_as(server: &Tallyd, (name, password): (&str, &str), line: &str, body: &str) -> Response {
    let headers = [&*basic(name, password), "Content-Type: application/json"];
    Response::over(
        connect(server.http_address()),
        line,
        &headers,
        body.as_bytes(),
    )
}

fn query_as(server: &Tallyd, name: &str, statement: &str) -> String {
    let body = json!({ "statement": statement }).to_string();
    ask_as(server, (name, PASSWORD), "POST /query/service", &body).body
}

/// Sends SIGHUP, and waits for the server to log `outcome`.
fn reload(server: &Tallyd, outcome: &str) {
    let pid = Pid::from_raw(server.child.id().cast_signed());
    kill(pid, Signal::SIGHUP).unwrap();
    eventually(outcome, || server.log().contains(outcome));
}
