//! RESP2, for Valkey and Redis: `INCR`, `SET NX`, `GET` and `MGET`.

use anyhow::bail;

use super::{Decoded, Reply, Verb, data_block, first_line, parse_decimal, write_decimal};
use crate::events::{COUNTER_START, Event, KEY_LEN, Key};

pub fn encode(verb: Verb, events: &[Event], out: &mut Vec<u8>) {
    if verb == Verb::MultiGet {
        write_length(b'*', 1 + events.len(), out);
        out.extend_from_slice(b"$4\r\nMGET\r\n");
    }
    for event in events {
        match verb {
            Verb::StartCounter => {
                out.extend_from_slice(b"*3\r\n$3\r\nSET\r\n");
                write_key(&event.counter_key(), out);
                write_length(b'$', COUNTER_START.len(), out);
                out.extend_from_slice(COUNTER_START.as_bytes());
                out.extend_from_slice(b"\r\n");
            }
            Verb::Incr => {
                out.extend_from_slice(b"*2\r\n$4\r\nINCR\r\n");
                write_key(&event.counter_key(), out);
            }
            Verb::Add => {
                out.extend_from_slice(b"*4\r\n$3\r\nSET\r\n");
                write_key_and_value(event, out);
                out.extend_from_slice(b"$2\r\nNX\r\n");
            }
            Verb::Set => {
                out.extend_from_slice(b"*3\r\n$3\r\nSET\r\n");
                write_key_and_value(event, out);
            }
            Verb::Get => {
                out.extend_from_slice(b"*2\r\n$3\r\nGET\r\n");
                write_key(&event.key, out);
            }
            Verb::AddNext => unreachable!("Valkey takes two steps"),
            Verb::MultiGet => write_key(&event.key, out),
        }
    }
}

/// For writes only.
pub fn encode_with_wait(verb: Verb, events: &[Event], out: &mut Vec<u8>) {
    encode(verb, events, out);
    out.extend_from_slice(b"*4\r\n$7\r\nWAITAOF\r\n$1\r\n1\r\n$1\r\n1\r\n$1\r\n0\r\n");
}

/// `WAITAOF` answers with how many logs have the writes: its own, and those of replicas.
#[inline(always)]
pub fn decode_with_wait(input: &[u8]) -> Decoded<'_> {
    const LEN: usize = b"*2\r\n:1\r\n:1\r\n".len();
    match input.first_chunk::<LEN>() {
        _ if !input.starts_with(b"*") => decode(input),
        None => Ok(None),
        Some(b"*2\r\n:1\r\n:1\r\n" | b"*2\r\n:1\r\n:2\r\n") => Ok(Some((Reply::End, LEN))),
        Some(reply) => bail!("unexpected reply `{}`", reply.escape_ascii()),
    }
}

fn write_length(marker: u8, len: usize, out: &mut Vec<u8>) {
    out.push(marker);
    write_decimal(len, out);
    out.extend_from_slice(b"\r\n");
}

fn write_key(key: &Key, out: &mut Vec<u8>) {
    const { assert!(KEY_LEN == 32) };
    out.extend_from_slice(b"$32\r\n");
    out.extend_from_slice(key);
    out.extend_from_slice(b"\r\n");
}

fn write_key_and_value(event: &Event, out: &mut Vec<u8>) {
    write_key(&event.key, out);
    write_length(b'$', event.value_len, out);
    event.write_value(out);
    out.extend_from_slice(b"\r\n");
}

#[inline(always)]
pub fn decode(input: &[u8]) -> Decoded<'_> {
    let Some((line, line_len)) = first_line(input) else {
        return Ok(None);
    };
    let reply = match line {
        b"+OK" => Reply::Stored,
        b"$-1" => Reply::Miss,
        [b'$', len @ ..] => {
            let block = data_block(input, line_len, parse_decimal(len)? as usize)?;
            return Ok(block.map(|(value, end)| (Reply::Value(value), end)));
        }
        [b':', number @ ..] => Reply::Number(parse_decimal(number)?),
        [b'*', count @ ..] => Reply::Count(parse_decimal(count)? as usize),
        _ => bail!("unexpected reply `{}`", line.escape_ascii()),
    };
    Ok(Some((reply, line_len)))
}
