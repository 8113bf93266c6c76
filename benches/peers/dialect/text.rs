//! memcached's text protocol, for multigets and sets. A multiget is one `get` line.

use anyhow::{Context, bail};

use super::{Decoded, Reply, Verb, data_block, first_line, parse_decimal, write_decimal};
use crate::events::{Event, KEY_LEN};

pub fn encode(verb: Verb, events: &[Event], out: &mut Vec<u8>) {
    match verb {
        Verb::MultiGet => {
            out.extend_from_slice(b"get");
            for event in events {
                out.push(b' ');
                out.extend_from_slice(&event.key);
            }
            out.extend_from_slice(b"\r\n");
        }
        Verb::Set => {
            for event in events {
                out.extend_from_slice(b"set ");
                out.extend_from_slice(&event.key);
                out.extend_from_slice(b" 0 0 ");
                write_decimal(event.value_len, out);
                out.extend_from_slice(b"\r\n");
                event.write_value(out);
                out.extend_from_slice(b"\r\n");
            }
        }
        _ => unreachable!("no workload sends {verb:?} in text"),
    }
}

#[inline(always)]
pub fn decode(input: &[u8]) -> Decoded<'_> {
    let Some((line, line_len)) = first_line(input) else {
        return Ok(None);
    };
    if let Some(fields) = line.strip_prefix(b"VALUE ") {
        let (key, len) = fields
            .split_at_checked(KEY_LEN)
            .and_then(|(key, rest)| Some((key, rest.strip_prefix(b" 0 ")?)))
            .with_context(|| format!("wrong key or flags in `{}`", line.escape_ascii()))?;
        let block = data_block(input, line_len, parse_decimal(len)? as usize)?;
        return Ok(block.map(|(value, end)| (Reply::KeyedValue(key, value), end)));
    }
    let reply = match line {
        b"END" => Reply::End,
        b"STORED" => Reply::Stored,
        _ => bail!("unexpected reply `{}`", line.escape_ascii()),
    };
    Ok(Some((reply, line_len)))
}
