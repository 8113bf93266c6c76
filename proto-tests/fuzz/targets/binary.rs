//! Any packets get well-framed replies, the same however they are cut into reads.
//!
//! Lengths in a header rarely agree by chance, so the input is a list of an opcode, a byte of
//! options, and then extras, key and value as fields. One option sends a field as it is instead.

#![no_main]

use libfuzzer_sys::arbitrary::Unstructured;
use tallyd_fuzz::packet::Packet;
use tallyd_fuzz::{NOW, byte, field, whole_and_split};

const RAW: u8 = 0x80;
const FRAMED: u8 = 0x40;
const JSON: u8 = 0x20;
/// Picks one of the first CAS values that the server gives out.
const CAS: u8 = 0x07;

fn request(input: &mut Unstructured) -> Vec<u8> {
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
    if options & CAS != 0 {
        packet.cas = u64::from(NOW) * 1_000_000_000 + u64::from(options & CAS);
    }
    if options & FRAMED != 0 {
        packet.frames = field(input).to_vec();
    }
    packet.encode()
}

fn replies(mut output: &[u8]) -> Vec<String> {
    let mut replies = Vec::new();
    while !output.is_empty() {
        let mut reply = Packet::read_reply(&mut output).expect("a whole packet");
        // These hold the CPU time used, and a nonce.
        if matches!(&*reply.name(), "stat" | "sasl_auth") {
            reply.value.clear();
        }
        replies.push(format!("{reply:?}"));
    }
    replies
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut input = Unstructured::new(input);
    // A first packet settles the dialect.
    let mut requests = Packet::request("noop", "").encode();
    while !input.is_empty() {
        requests.extend(request(&mut input));
    }
    let [whole, split] = whole_and_split(&requests);
    assert_eq!(replies(&whole), replies(&split));
});
