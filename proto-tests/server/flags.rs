//! memcached's flags mean what they mean to memcached.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use crate::support::{Tallyd, Telnet, tallyd};

const MIB: u64 = 1 << 20;

fn start(flags: &str) -> Tallyd {
    Tallyd::start(&flags.split_whitespace().collect::<Vec<_>>())
}

fn setting(flags: &str, name: &str) -> String {
    Telnet::to(&start(flags)).stats("settings")[name].clone()
}

/// A server whose flags say where it listens, which `Tallyd` would decide for it.
struct Listening(Child);

impl Listening {
    fn start(flags: &[&str]) -> Listening {
        let child = tallyd()
            .arg("--cache")
            .args(flags)
            .stderr(Stdio::piped())
            .spawn();
        let mut server = Listening(child.unwrap());
        let mut log = BufReader::new(server.0.stderr.as_mut().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().contains("listening on ")));
        server
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn short_and_long_flags_set_the_same_things() {
    for flags in [
        "-m 100 -c 50 -t 3 -I 2m -F -U 0 -vv",
        "-m100 -c50 -t3 -I2m -F -U0 -v -v",
        "--memory-limit=100 --conn-limit=50 --threads=3 --max-item-size=2m \
         --disable-flush-all --udp-port=0 --verbose --verbose",
    ] {
        let settings = Telnet::to(&start(flags)).stats("settings");
        for (name, value) in [
            ("maxbytes", "104857600"),
            ("maxconns", "50"),
            ("num_threads", "3"),
            ("item_size_max", "2097152"),
            ("flush_enabled", "no"),
            ("udpport", "0"),
            ("verbosity", "2"),
        ] {
            assert_eq!(settings[name], value, "{name} after {flags}");
        }
    }
}

#[test]
fn sizes_are_read_as_people_type_them() {
    for (size, mebibytes) in [("512", 512), ("512m", 512), ("512MB", 512), ("2g", 2048)] {
        let bytes = setting(&format!("-m {size}"), "maxbytes");
        assert_eq!(bytes, (mebibytes * MIB).to_string(), "-m {size}");
    }
    for (size, bytes) in [("2097152", 2 * MIB), ("512k", MIB / 2), ("2M", 2 * MIB)] {
        let largest = setting(&format!("-I {size}"), "item_size_max");
        assert_eq!(largest, bytes.to_string(), "-I {size}");
    }
}

#[test]
fn cache_mode_has_memcacheds_defaults() {
    let cache = Telnet::to(&start("--cache")).stats("settings");
    assert_eq!(cache["maxbytes"], (64 * MIB).to_string());
    assert_eq!(cache["item_size_max"], MIB.to_string());
    assert_eq!(cache["evictions"], "on");
    assert_eq!(setting("--cache --disable-evictions", "evictions"), "off");
    assert_eq!(setting("", "evictions"), "off");
    assert_eq!(setting("", "item_size_max"), (20 * MIB).to_string());
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (flag, value) in [
        ("-m", "lots"),
        ("-m", "99999999999999999g"),
        ("-I", "1x"),
        ("-t", "0"),
        ("-c", "0"),
        ("-p", "65536"),
        ("-a", "999"),
        ("-U", "11211"),
    ] {
        // Were the value accepted, this socket's missing directory would still end the run.
        let flags = ["-s", "/nonexistent/tallyd.sock", flag, value];
        let output = tallyd().arg("--cache").args(flags).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success());
        let named = message.contains(&format!("'{value}'"));
        assert!(named, "{flag} {value}: {message}");
    }
}

#[test]
fn it_listens_on_the_port_given() {
    for [listen, port_flag] in [["-l", "-p"], ["--listen", "--port"]] {
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
        let free = free.unwrap();
        let port = free.port().to_string();
        let _server = Listening::start(&[listen, "127.0.0.1", port_flag, &port]);
        let mut client = Telnet(BufReader::new(TcpStream::connect(free).unwrap()));
        assert_eq!(client.stats("settings")["tcpport"], port);
    }
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let output = tallyd()
        .arg("--cache")
        .args(["-l", &address])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains(&address));
}

#[test]
fn the_unix_socket_has_its_mask_and_survives_a_crash() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("tallyd.sock");
    let name = path.to_str().unwrap();
    // Each server is killed, leaving its socket for the next to replace.
    for (flags, mode) in [
        (&["-s", name][..], 0o700),
        (&["-s", name, "-a", "0770"], 0o770),
        (&["--unix-socket", name, "--unix-mask", "666"], 0o666),
    ] {
        let _server = Listening::start(flags);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
        let mut client = Telnet(BufReader::new(UnixStream::connect(&path).unwrap()));
        assert_eq!(client.set("k", "v"), "STORED");
    }
}

#[test]
fn the_unix_socket_never_replaces_a_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "precious").unwrap();
    let output = tallyd()
        .args(["--cache", "-s"])
        .arg(file.path())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "precious");
}

#[test]
fn flush_can_be_disabled() {
    let server = start("-F");
    let mut client = Telnet::to(&server);
    client.set("k", "v");
    let refusal = client.ask("flush_all");
    assert_eq!(refusal, "CLIENT_ERROR flush_all not allowed");
    assert_eq!(client.get("k").unwrap(), "v");
}

#[test]
fn an_oversize_set_removes_the_old_value_only_from_a_cache() {
    for (flags, kept) in [("-I 512k", true), ("-I 512k --cache", false)] {
        let server = start(flags);
        let mut client = Telnet::to(&server);
        let fits = "x".repeat(500 << 10);
        assert_eq!(client.set("k", &fits), "STORED");
        let refusal = client.set("k", &"y".repeat(513 << 10));
        assert_eq!(refusal, "SERVER_ERROR object too large for cache");
        assert!(client.get("k") == kept.then_some(fits), "{flags}");
    }
}
