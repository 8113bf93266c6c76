//! Binary packets, written from the specification. The server's own codec is not used, so that a
//! mistake in it cannot cancel out.

use std::io::{self, Read};

use bytes::{Buf, BufMut};

pub const REQUEST_MAGIC: u8 = 0x80;
pub const FRAMED_MAGIC: u8 = 0x08;
const REPLY_MAGIC: u8 = 0x81;

/// Indexed by opcode.
#[rustfmt::skip]
const OPCODES: [&str; 0x25] = [
    "get", "set", "add", "replace", "delete", "incr", "decr", "quit",
    "flush", "getq", "noop", "version", "getk", "getkq", "append", "prepend",
    "stat", "setq", "addq", "replaceq", "deleteq", "incrq", "decrq", "quitq",
    "flushq", "appendq", "prependq", "verbosity", "touch", "gat", "gatq", "hello",
    "sasl_list", "sasl_auth", "sasl_step", "gatk", "gatkq",
];

const COUCHBASE_OPCODES: [(u8, &str); 4] = [
    (0x89, "select"),
    (0x94, "lock"),
    (0x95, "unlock"),
    (0xa0, "exists"),
];

fn opcodes() -> impl Iterator<Item = (u8, &'static str)> {
    (0..).zip(OPCODES).chain(COUCHBASE_OPCODES)
}

#[derive(Debug, Default)]
pub struct Packet {
    pub opcode: u8,
    pub datatype: u8,
    pub status: u16,
    pub opaque: u32,
    pub cas: u64,
    /// Couchbase's framing extras.
    pub frames: Vec<u8>,
    pub extras: Vec<u8>,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

impl Packet {
    /// A request for an opcode given by name or as `0x55`.
    pub fn request(name: &str, key: impl Into<Vec<u8>>) -> Packet {
        let opcode = match name.strip_prefix("0x") {
            Some(hex) => u8::from_str_radix(hex, 16).ok(),
            None => opcodes().find(|op| op.1 == name).map(|op| op.0),
        };
        Packet {
            opcode: opcode.unwrap_or_else(|| panic!("no opcode is called {name}")),
            key: key.into(),
            ..Packet::default()
        }
    }

    pub fn value(mut self, value: impl Into<Vec<u8>>) -> Packet {
        self.value = value.into();
        self
    }

    pub fn cas(mut self, cas: u64) -> Packet {
        self.cas = cas;
        self
    }

    /// Appends flags or an expiry to the extras.
    pub fn extra(mut self, field: u32) -> Packet {
        self.extras.put_u32(field);
        self
    }

    /// Appends a counter's delta or initial value to the extras.
    pub fn wide_extra(mut self, field: u64) -> Packet {
        self.extras.put_u64(field);
        self
    }

    pub fn name(&self) -> String {
        match opcodes().find(|op| op.0 == self.opcode) {
            Some((_, name)) => name.to_string(),
            None => format!("{:#04x}", self.opcode),
        }
    }

    /// The value of a reply to incr or decr.
    pub fn number(&self) -> u64 {
        let bytes = self.value[..].try_into();
        u64::from_be_bytes(bytes.unwrap_or_else(|_| panic!("no number in {self:?}")))
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = [&self.frames[..], &self.extras, &self.key, &self.value].concat();
        let mut bytes = Vec::new();
        if self.frames.is_empty() {
            bytes.extend([REQUEST_MAGIC, self.opcode]);
            bytes.put_u16(self.key.len().try_into().unwrap());
        } else {
            bytes.extend([FRAMED_MAGIC, self.opcode]);
            bytes.put_u8(self.frames.len().try_into().unwrap());
            bytes.put_u8(self.key.len().try_into().unwrap());
        }
        bytes.put_u8(self.extras.len().try_into().unwrap());
        bytes.put_u8(self.datatype);
        bytes.put_u16(self.status);
        bytes.put_u32(body.len().try_into().unwrap());
        bytes.put_u32(self.opaque);
        bytes.put_u64(self.cas);
        bytes.extend(body);
        bytes
    }

    pub fn read_reply(source: &mut impl Read) -> io::Result<Packet> {
        let mut take = |len: usize| {
            let mut bytes = vec![0; len];
            source.read_exact(&mut bytes).map(|()| bytes)
        };
        let header = take(24)?;
        let mut header = &header[..];
        assert_eq!(header.get_u8(), REPLY_MAGIC);
        let opcode = header.get_u8();
        let key_len = usize::from(header.get_u16());
        let extras_len = usize::from(header.get_u8());
        let datatype = header.get_u8();
        let status = header.get_u16();
        let body_len = header.get_u32() as usize;
        Ok(Packet {
            opcode,
            datatype,
            status,
            opaque: header.get_u32(),
            cas: header.get_u64(),
            frames: Vec::new(),
            extras: take(extras_len)?,
            key: take(key_len)?,
            value: take(body_len - extras_len - key_len)?,
        })
    }
}
