//! A binary-protocol connection that can outlive its server.

use std::io::{self, BufReader, Write};
use std::net::TcpStream;

use super::noise;
use crate::support::{Packet, Tallyd};

pub const OK: u16 = 0;
const NOT_FOUND: u16 = 1;

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn to(server: &Tallyd) -> Client {
        Client(BufReader::new(server.connect()))
    }

    pub fn send(&mut self, requests: impl IntoIterator<Item = Packet>) -> io::Result<()> {
        let requests: Vec<_> = requests.into_iter().map(|p| p.encode()).collect();
        self.0.get_mut().write_all(&requests.concat())
    }

    pub fn receive(&mut self) -> io::Result<Packet> {
        Packet::read_reply(&mut self.0)
    }

    pub fn call(&mut self, request: Packet) -> Packet {
        self.send([request]).unwrap();
        self.receive().unwrap()
    }

    /// Sends a request that must succeed.
    #[track_caller]
    pub fn ok(&mut self, request: Packet) -> Packet {
        let reply = self.call(request);
        assert_eq!(reply.status, OK, "{}", reply.value.escape_ascii());
        reply
    }

    /// Sends quiet requests that must succeed, and waits for the noop behind them.
    #[track_caller]
    pub fn quietly(&mut self, requests: impl IntoIterator<Item = Packet>) {
        self.send(requests).unwrap();
        assert_eq!(self.ok(Packet::request("noop", "")).name(), "noop");
    }

    pub fn get(&mut self, key: &str) -> Option<Packet> {
        let reply = self.call(Packet::request("get", key));
        assert!([OK, NOT_FOUND].contains(&reply.status), "{reply:?}");
        (reply.status == OK).then_some(reply)
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        let reply = self.get(key)?;
        Some(String::from_utf8(reply.value).unwrap())
    }

    /// Whether the key of [`numbered`] is there. A wrong value fails the test.
    #[track_caller]
    pub fn has_numbered(&mut self, number: usize, len: usize) -> bool {
        let Some(reply) = self.get(&format!("k{number}")) else {
            return false;
        };
        assert!(reply.value == noise(number, len), "k{number} has changed");
        true
    }

    #[track_caller]
    pub fn expect_numbered(&mut self, numbers: impl IntoIterator<Item = usize>, len: usize) {
        for number in numbers {
            assert!(self.has_numbered(number, len), "k{number} is lost");
        }
    }

    /// Sets [`numbered`] keys from `first` until one is refused. Returns that one and the reply.
    pub fn fill(&mut self, first: usize, len: usize, at_most_bytes: usize) -> (usize, Packet) {
        (first..=first + at_most_bytes / len)
            .map(|number| (number, self.call(numbered(number, len))))
            .find(|(_, reply)| reply.status != OK)
            .expect("more was stored than there is room for")
    }
}

/// A set, add or replace, or a quiet form of one.
pub fn store(verb: &str, key: &str, flags: u32, expiry: u32, value: impl Into<Vec<u8>>) -> Packet {
    let packet = Packet::request(verb, key).value(value);
    packet.extra(flags).extra(expiry)
}

pub fn set(key: &str, value: impl Into<Vec<u8>>) -> Packet {
    store("set", key, 0, 0, value)
}

/// Sets `k0`, `k1`, ... to a value that follows from the number.
pub fn numbered(number: usize, len: usize) -> Packet {
    set(&format!("k{number}"), noise(number, len))
}

/// Adds 1, or creates the counter at 1.
pub fn incr(key: &str) -> Packet {
    let packet = Packet::request("incr", key);
    packet.wide_extra(1).wide_extra(1).extra(0)
}
