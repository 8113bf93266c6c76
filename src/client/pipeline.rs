//! Binary requests, encoded to be sent together. Each one's opaque is its index.

use bytes::{Buf, BufMut};

use crate::model::{Events, Source};
use crate::protocol::binary::wire::{DO_NOT_CREATE, Header, Opcode, REQUEST_MAGIC};

#[derive(Default)]
pub struct Pipeline {
    bytes: Vec<u8>,
    /// Where each request begins.
    starts: Vec<usize>,
}

impl Pipeline {
    /// Quiet: a miss has no reply.
    pub fn get(&mut self, key: impl AsRef<[u8]>) {
        self.push(Opcode::GetQ, 0, &[], key, &[]);
    }

    /// Reads an item and sets its expiry. Quiet: a miss has no reply.
    pub fn get_and_touch(&mut self, key: &str, expiry: u32) {
        self.push(Opcode::GatQ, 0, &expiry.to_be_bytes(), key, &[]);
    }

    /// Quiet: a success has no reply.
    pub fn add(&mut self, key: &str, value: &[u8], expiry: u32) {
        self.add_item(key.as_bytes(), value, 0, Some(expiry));
    }

    /// Quiet: a success has no reply.
    pub fn add_item(&mut self, key: &[u8], value: &[u8], flags: u32, expiry: Option<u32>) {
        self.push(Opcode::AddQ, 0, &storage_extras(flags, expiry), key, value);
    }

    /// Replaces an item if it still has this CAS. Quiet: a success has no reply.
    pub fn set_if_unchanged(
        &mut self,
        key: &[u8],
        value: &[u8],
        flags: u32,
        expiry: Option<u32>,
        cas: u64,
    ) {
        self.push(
            Opcode::SetQ,
            cas,
            &storage_extras(flags, expiry),
            key,
            value,
        );
    }

    /// A sub-document look-up, with its specs encoded.
    pub fn look_up(&mut self, key: &[u8], how: u8, specs: &[u8]) {
        self.push(Opcode::SubdocLookup, 0, &[how], key, specs);
    }

    /// A sub-document mutation, which also sets the item's flags and expiry.
    pub fn mutate(
        &mut self,
        key: &[u8],
        (flags, expiry): (u32, Option<u32>),
        how: u8,
        specs: &[u8],
    ) {
        let mut extras = [expiry.unwrap_or(0), flags].map(u32::to_be_bytes).concat();
        extras.push(how);
        self.push(Opcode::SubdocMutate, 0, &extras, key, specs);
    }

    /// Stores events under their series' next numbers. They expire after `seconds`, unless that is 0.
    pub fn append_events(
        &mut self,
        key: &str,
        events: Events,
        seconds: u32,
        source: Option<Source>,
    ) {
        let extras = Vec::from_iter(
            seconds
                .to_be_bytes()
                .into_iter()
                .chain(source.into_iter().flatten()),
        );
        self.push(Opcode::AppendEvents, 0, &extras, key, events.bytes());
    }

    /// Adds to a counter. An absent one starts from 0 and gets `expiry`.
    pub fn increment(&mut self, key: &str, delta: u64, expiry: u32) {
        self.push(
            Opcode::Increment,
            0,
            &arithmetic_extras(delta, expiry),
            key,
            &[],
        );
    }

    /// Adds to a counter if it still has this CAS. Quiet: a success has no reply.
    pub fn increment_if_unchanged(&mut self, key: &str, delta: u64, cas: u64) {
        let extras = arithmetic_extras(delta, DO_NOT_CREATE);
        self.push(Opcode::IncrementQ, cas, &extras, key, &[]);
    }

    /// Subtracts from a counter if it still has this CAS. Quiet: a success has no reply.
    pub fn decrement_if_unchanged(&mut self, key: &str, delta: u64, cas: u64) {
        let extras = arithmetic_extras(delta, DO_NOT_CREATE);
        self.push(Opcode::DecrementQ, cas, &extras, key, &[]);
    }

    pub(super) fn stats(&mut self) {
        self.push(Opcode::Stat, 0, &[], "", &[]);
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len()
    }

    /// Ends with a noop, whose reply shows that every quiet request has run.
    pub(super) fn finish(&mut self) {
        self.push(Opcode::Noop, 0, &[], "", &[]);
    }

    /// The requests from this one on.
    pub(super) fn bytes_from(&self, index: usize) -> &[u8] {
        &self.bytes[self.starts[index]..]
    }

    /// The key, value and flags of a request that stores an item.
    pub(super) fn item(&self, index: usize) -> (&[u8], &[u8], u32) {
        let (header, rest) = self
            .bytes_from(index)
            .split_first_chunk()
            .expect("a request has a header");
        let header = Header::decode(header);
        let (mut extras, rest) =
            rest[..header.body_len as usize].split_at(header.extras_len.into());
        let (key, value) = rest.split_at(header.key_len.into());
        (key, value, extras.get_u32())
    }

    fn push(
        &mut self,
        opcode: Opcode,
        cas: u64,
        extras: &[u8],
        key: impl AsRef<[u8]>,
        value: &[u8],
    ) {
        let header = Header {
            magic: REQUEST_MAGIC,
            opcode: opcode as u8,
            opaque: self.len() as u32,
            cas,
            ..Header::default()
        };
        self.starts.push(self.bytes.len());
        header.write(extras, key.as_ref(), value, &mut self.bytes);
    }
}

/// The extras of a request that stores an item.
fn storage_extras(flags: u32, expiry: Option<u32>) -> [u8; 8] {
    let mut extras = [0; 8];
    let mut rest = &mut extras[..];
    rest.put_u32(flags);
    rest.put_u32(expiry.unwrap_or(0));
    extras
}

/// The extras of an increment or a decrement. An absent counter is created with the value `delta`.
fn arithmetic_extras(delta: u64, expiry: u32) -> [u8; 20] {
    let initial = delta;
    let mut extras = [0; 20];
    let mut rest = &mut extras[..];
    rest.put_u64(delta);
    rest.put_u64(initial);
    rest.put_u32(expiry);
    extras
}
