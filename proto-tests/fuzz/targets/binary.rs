//! Any packets get well-framed replies, the same however they are cut into reads.
//!
//! Lengths in a header rarely agree by chance, so the input is a list of an opcode, a byte of
//! options, and then extras, key and value as fields. One option sends a field as it is instead.

use tallyd::model::Key;

use super::shared::{NOW, byte, field, fields, whole_and_split};
use crate::support::Packet;

const RAW: u8 = 0x80;
const FRAMED: u8 = 0x40;
const JSON: u8 = 0x20;
/// Names the partition of the document `d`, for a scan.
const PARTITION: u8 = 0x10;
/// Picks one of the first CAS values that the server gives out.
const CAS: u8 = 0x07;
const SCAN_COMPLETE: u16 = 0xa7;
const ON_TOMBSTONE: u16 = 0xcd;

fn request(input: &mut &[u8]) -> Vec<u8> {
    let (opcode, options) = (byte(input), byte(input));
    if options & RAW != 0 {
        return field(input).to_vec();
    }
    let mut packet = Packet {
        opcode,
        datatype: u8::from(options & JSON != 0),
        extras: field(input).to_vec(),
        key: field(input).to_vec(),
        value: field(input).to_vec(),
        ..Packet::default()
    };
    if options & PARTITION != 0 {
        packet.status = Key::new(b"d").unwrap().partition() as u16;
    }
    if options & CAS != 0 {
        packet.cas = u64::from(NOW) * 1_000_000_000 + u64::from(options & CAS);
    }
    if options & FRAMED != 0 {
        packet.frames = field(input).to_vec();
    }
    packet.encode()
}

fn replies(mut output: &[u8]) -> Vec<Packet> {
    let mut replies = Vec::new();
    while !output.is_empty() {
        let mut reply = Packet::read_reply(&mut output).expect("a whole packet");
        // These hold the CPU time used, a nonce, and an id of the server's start.
        if matches!(&*reply.name(), "stat" | "sasl_auth" | "0x91") {
            reply.value.clear();
        }
        // A mutation token starts with that id too.
        if reply.extras.len() == 16 {
            reply.extras[..8].fill(0);
        }
        replies.push(reply);
    }
    replies
}

pub fn check(mut input: &[u8]) -> bool {
    // A first packet settles the dialect.
    let mut requests = Packet::request("noop", "").encode();
    while !input.is_empty() {
        requests.extend(request(&mut input));
    }
    let [whole, split] = whole_and_split(&requests).map(|output| replies(&output));
    assert_eq!(format!("{whole:?}"), format!("{split:?}"));
    whole
        .iter()
        .all(|reply| matches!(reply.status, 0 | SCAN_COMPLETE | ON_TOMBSTONE))
}

#[rustfmt::skip]
pub fn seeds() -> Vec<Vec<u8>> {
    let packet = |opcode, options, extras: &[u8], key: &[u8], value: &[u8]| {
        [vec![opcode, options], fields(&[extras, key, value])].concat()
    };
    let plain = |opcode, extras: &[u8], key: &[u8], value: &[u8]| packet(opcode, 0, extras, key, value);
    let change = |opcode: u8, flags: u8, path: &str, value: &str| {
        let lengths = [0, path.len() as u8, 0, 0, 0, value.len() as u8];
        [&[opcode, flags][..], &lengths, path.as_bytes(), value.as_bytes()].concat()
    };
    let hello = plain(0x1f, b"", b"cxx/1", b"\x00\x06\x00\x07\x00\x10\x00\x12\x00\x17\x00\x21");
    let scan = |what: &str| packet(0xda, PARTITION, b"", b"", what.as_bytes());
    let scan_id = 1u128.to_be_bytes();
    let go_on = plain(0xdb, &[&scan_id[..], &[0; 12]].concat(), b"", b"");
    let attributes = [
        change(0xc8, 0x15, "_txn.cas", "\"${Mutation.CAS}\""),
        change(0xc8, 0x24, "raw", "\0\x01"),
        change(0xcb, 0x05, "tags.all", "1, 2"),
    ].concat();
    let read_attributes = b"\xc5\x04\x00\x09$document\xc5\x04\x00\x05$XTOC\xc5\x04\x00\x04_txn";
    let event = b"\0\0\0\0\0\0\0\x01\0\0\0\x02{}";
    let seeds = [
        vec![plain(0x01, &[0; 8], b"k", b"7"), plain(0x0e, b"", b"k", b"0"), plain(0x0c, b"", b"k", b"")],
        vec![packet(0x01, FRAMED, &[0; 8], b"k", b"7"), fields(&[b"\x50"])],
        vec![plain(0x05, &[0; 20], b"k", b""), plain(0x1c, &[0; 4], b"k", b""), plain(0xa0, b"", b"k", b"")],
        vec![plain(0x94, b"\0\0\0\x05", b"k", b""), plain(0x08, b"", b"", b"")],
        vec![plain(0x10, b"", b"items", b""), plain(0xfe, b"", b"", b"\0\x02"), plain(0xb5, b"", b"", b"")],
        vec![plain(0x21, b"", b"PLAIN", b"\0u\0p"), plain(0x89, b"", b"default", b"")],
        vec![hello.clone(), plain(0xba, b"", b"", b""), plain(0xbb, b"", b"", b"s.c")],
        vec![hello.clone(), plain(0x02, &[0; 8], b"\x09k", b"{}"), plain(0x04, b"", b"\x09k", b"")],
        vec![plain(0xd0, b"", b"d", b"\xc5\0\0\x06a.b[0]\xd2\0\0\x01e")],
        vec![plain(0xd1, &[0; 5], b"d", &[change(0xc8, 1, "x.y", "1"), change(0xcf, 0, "a.n", "-1")].concat())],
        vec![plain(0xd1, b"", b"d", &attributes), plain(0x04, b"", b"d", b""), plain(0xd1, b"\x01", b"d", &attributes)],
        vec![hello.clone(), plain(0xd1, b"", b"\0d", &attributes), plain(0xd0, b"\x04", b"\0d", read_attributes)],
        vec![plain(0xd1, b"\x0e", b"gone", &attributes), plain(0xd0, b"\x04", b"gone", read_attributes)],
        vec![scan(r#"{"range":{"start":"AA==","excl_end":"/w=="},"key_only":true}"#), go_on.clone()],
        vec![hello, scan(r#"{"sampling":{"samples":2,"seed":1},"collection":"0"}"#), go_on],
        vec![scan(r#"{"range":{"excl_start":"","end":"ZA=="}}"#), plain(0xdc, &scan_id, b"", b"")],
        vec![plain(0xe0, &[0; 20], b"A::2025010100::next", event)],
    ];
    seeds.iter().map(|packets| packets.concat()).collect()
}
