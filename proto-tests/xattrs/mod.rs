//! Extended attributes and tombstones, on the wire. The statuses and the forms of macros are those of
//! Couchbase's `kv_engine`.

mod moving;
mod rules;
mod unseen;

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use tallyd::engine::Engine;
use tallyd::protocol::{Service, Settings};

use crate::support::{Packet, Pipe, connect, page_out};

// A request's flags.
const UPSERT: u8 = 0x01;
const INSERT: u8 = 0x02;
const ACCESS_DELETED: u8 = 0x04;
const AS_DELETED: u8 = 0x08;

// A spec's flags.
const XATTR: u8 = 0x04;
const MACRO: u8 = 0x10;
const BINARY: u8 = 0x20;

/// The opcode, flags, path and value.
type Spec<'a> = (u8, u8, &'a str, &'a str);

fn put<'a>(path: &'a str, value: &'a str) -> Spec<'a> {
    (0xc8, XATTR | 0x01, path, value)
}

fn remove(path: &str) -> Spec<'_> {
    (0xc9, XATTR, path, "")
}

fn set_value(value: &str) -> Spec<'_> {
    (0x01, 0, "", value)
}

fn mutation(key: &str, flags: u8, specs: &[Spec]) -> Packet {
    let mut packet = Packet::request("0xd1", key);
    packet.extras.push(flags);
    for &(opcode, flags, path, value) in specs {
        packet.value.extend([opcode, flags]);
        packet.value.put_u16(path.len() as u16);
        packet.value.put_u32(value.len() as u32);
        packet.value.extend([path, value].concat().bytes());
    }
    packet
}

fn look_up(key: &str, flags: u8, specs: &[(u8, u8, &str)]) -> Packet {
    let mut packet = Packet::request("0xd0", key);
    packet.extras.push(flags);
    for &(opcode, flags, path) in specs {
        packet.value.extend([opcode, flags]);
        packet.value.put_u16(path.len() as u16);
        packet.value.extend(path.bytes());
    }
    packet
}

fn store(name: &str, key: &str, value: &str) -> Packet {
    Packet::request(name, key).extra(0).extra(0).value(value)
}

/// Each spec's text, or its status in hex.
fn answers(reply: &Packet) -> Vec<String> {
    let (mut rest, mut answers) = (&reply.value[..], Vec::new());
    while !rest.is_empty() {
        let (status, len) = (rest.get_u16(), rest.get_u32() as usize);
        let text = String::from_utf8_lossy(rest.split_off(..len).unwrap());
        answers.push(match status {
            0 => text.into(),
            status => format!("{status:x}"),
        });
    }
    answers
}

enum Server {
    /// With a disk, every item leaves memory before each request.
    Engine(Arc<Engine>),
    At(SocketAddr),
}

impl Server {
    fn ask(&self, request: Packet) -> Packet {
        let reply = match self {
            Server::Engine(engine) => {
                page_out(engine);
                let service = Service::new(engine.clone(), Settings::default());
                Packet::read_reply(&mut &Pipe::new(&service).send(&request.encode())[..])
            }
            Server::At(address) => {
                let mut stream = connect(*address);
                stream.write_all(&request.encode()).unwrap();
                Packet::read_reply(&mut stream)
            }
        };
        reply.unwrap()
    }

    #[track_caller]
    fn expect(&self, status: u16, request: Packet) -> Packet {
        let reply = self.ask(request);
        let text = reply.value.escape_ascii();
        assert_eq!(reply.status, status, "{:#x}: {text}", reply.status);
        reply
    }

    /// The status, and the answers for these attributes of an item or a tombstone.
    fn xattrs(&self, key: &str, paths: &[&str]) -> String {
        let specs = Vec::from_iter(paths.iter().map(|&path| (0xc5, XATTR, path)));
        let reply = self.ask(look_up(key, ACCESS_DELETED, &specs));
        match reply.status {
            0x01 => "absent".into(),
            status => format!("{status:x}: {}", answers(&reply).join(" ")),
        }
    }

    #[track_caller]
    fn bury(&self, key: &str, specs: &[Spec]) -> u64 {
        let flags = INSERT | ACCESS_DELETED | AS_DELETED;
        self.expect(0xcd, mutation(key, flags, specs)).cas
    }
}
