//! memcached's binary protocol. A multiget is `getkq`s and a `noop`, as libmemcached sends it.

use anyhow::{Context, bail, ensure};

use super::{Decoded, Reply, Verb};
use crate::events::{COUNTER_START, Event, KEY_LEN};

const HEADER_LEN: usize = 24;
const REQUEST_MAGIC: u8 = 0x80;
const RESPONSE_MAGIC: u8 = 0x81;

const GET: u8 = 0x00;
const SET: u8 = 0x01;
const ADD: u8 = 0x02;
const INCR: u8 = 0x05;
const NOOP: u8 = 0x0a;
const GETKQ: u8 = 0x0d;

const NO_FLAGS: &[u8; 4] = &[0; 4];
const NO_FLAGS_OR_EXPIRY: &[u8] = &[0; 8];
/// A delta of 1, an unused initial value, and the expiry that means "do not create".
const INCR_BY_ONE: &[u8] = b"\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\0\xff\xff\xff\xff";

pub fn encode(verb: Verb, events: &[Event], out: &mut Vec<u8>) {
    for event in events {
        match verb {
            Verb::StartCounter => {
                let key = event.counter_key();
                request(SET, NO_FLAGS_OR_EXPIRY, &key, COUNTER_START.len(), out);
                out.extend_from_slice(COUNTER_START.as_bytes());
            }
            Verb::Incr => request(INCR, INCR_BY_ONE, &event.counter_key(), 0, out),
            Verb::Add | Verb::Set => {
                let opcode = if verb == Verb::Add { ADD } else { SET };
                request(opcode, NO_FLAGS_OR_EXPIRY, &event.key, event.value_len, out);
                event.write_value(out);
            }
            Verb::AddNext => {
                request(
                    ADD,
                    NO_FLAGS_OR_EXPIRY,
                    &event.next_key(),
                    event.value_len,
                    out,
                );
                event.write_value(out);
            }
            Verb::Get => request(GET, &[], &event.key, 0, out),
            Verb::MultiGet => request(GETKQ, &[], &event.key, 0, out),
        }
    }
    if verb == Verb::MultiGet {
        request(NOOP, &[], &[], 0, out);
    }
}

/// Writes all of a request but its value.
#[inline(always)]
fn request(opcode: u8, extras: &[u8], key: &[u8], value_len: usize, out: &mut Vec<u8>) {
    let body_len = (extras.len() + key.len() + value_len) as u32;
    let mut header = [0; HEADER_LEN];
    header[0] = REQUEST_MAGIC;
    header[1] = opcode;
    header[2..4].copy_from_slice(&(key.len() as u16).to_be_bytes());
    header[4] = extras.len() as u8;
    header[8..12].copy_from_slice(&body_len.to_be_bytes());
    out.extend_from_slice(&header);
    out.extend_from_slice(extras);
    out.extend_from_slice(key);
}

#[inline(always)]
pub fn decode(input: &[u8]) -> Decoded<'_> {
    let Some((header, rest)) = input.split_first_chunk::<HEADER_LEN>() else {
        return Ok(None);
    };
    ensure!(header[0] == RESPONSE_MAGIC, "bad magic in {header:02x?}");
    let opcode = header[1];
    let key_len = usize::from(u16::from_be_bytes([header[2], header[3]]));
    let extras_len = header[4];
    let status = u16::from_be_bytes([header[6], header[7]]);
    let body_len = u32::from_be_bytes([header[8], header[9], header[10], header[11]]) as usize;
    let Some(body) = rest.get(..body_len) else {
        return Ok(None);
    };
    ensure!(status == 0, "status {status:#x}: {}", body.escape_ascii());

    let after_flags = || body.strip_prefix(NO_FLAGS).context("wrong flags");
    let reply = match (opcode, extras_len, key_len) {
        (GETKQ, 4, KEY_LEN) => {
            let parts = after_flags()?.split_at_checked(KEY_LEN);
            let (key, value) = parts.context("a body shorter than its key")?;
            Reply::KeyedValue(key, value)
        }
        (GET, 4, 0) => Reply::Value(after_flags()?),
        (INCR, 0, 0) => Reply::Number(u64::from_be_bytes(body.try_into()?)),
        (SET | ADD, 0, 0) if body.is_empty() => Reply::Stored,
        (NOOP, 0, 0) if body.is_empty() => Reply::End,
        _ => bail!("unexpected header {header:02x?}"),
    };
    Ok(Some((reply, HEADER_LEN + body_len)))
}
