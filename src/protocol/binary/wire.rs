//! The binary protocol's framing, shared by the server and the client.

use strum::{FromRepr, VariantArray};

pub const HEADER_LEN: usize = 24;
pub const REQUEST_MAGIC: u8 = 0x80;
/// A request whose key length is one byte, after one for the length of its framing extras.
pub const FRAMED_REQUEST_MAGIC: u8 = 0x08;
pub const REPLY_MAGIC: u8 = 0x81;
/// A packet that the server sends unasked, and its one opcode.
pub const SERVER_REQUEST_MAGIC: u8 = 0x82;
pub const MAP_CHANGED: u8 = 0x01;

/// As a counter's expiry: fail on an absent key instead of creating it.
pub const DO_NOT_CREATE: u32 = u32::MAX;

/// The last byte of a sub-document request's extras.
pub mod document_flags {
    pub const CREATE_IF_ABSENT: u8 = 0x01;
    pub const CREATE_ONLY: u8 = 0x02;
    pub const SEE_TOMBSTONE: u8 = 0x04;
    pub const CREATE_TOMBSTONE: u8 = 0x08;
    pub const FROM_REPLICA: u8 = 0x20;
}

/// The second byte of each of its specs.
pub mod spec_flags {
    pub const CREATE_PARENTS: u8 = 0x01;
    pub const XATTR: u8 = 0x04;
    pub const MACRO: u8 = 0x10;
    pub const BINARY: u8 = 0x20;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Opcode {
    Get = 0x00,
    Set = 0x01,
    Add = 0x02,
    Replace = 0x03,
    Delete = 0x04,
    Increment = 0x05,
    Decrement = 0x06,
    Quit = 0x07,
    Flush = 0x08,
    GetQ = 0x09,
    Noop = 0x0a,
    Version = 0x0b,
    GetK = 0x0c,
    GetKQ = 0x0d,
    Append = 0x0e,
    Prepend = 0x0f,
    Stat = 0x10,
    SetQ = 0x11,
    AddQ = 0x12,
    ReplaceQ = 0x13,
    DeleteQ = 0x14,
    IncrementQ = 0x15,
    DecrementQ = 0x16,
    QuitQ = 0x17,
    FlushQ = 0x18,
    AppendQ = 0x19,
    PrependQ = 0x1a,
    Touch = 0x1c,
    Gat = 0x1d,
    GatQ = 0x1e,
    Hello = 0x1f,
    SaslListMechanisms = 0x20,
    SaslAuth = 0x21,
    SaslStep = 0x22,
    GatK = 0x23,
    GatKQ = 0x24,
    GetReplica = 0x83,
    SelectBucket = 0x89,
    Observe = 0x91,
    GetAndLock = 0x94,
    Unlock = 0x95,
    GetMeta = 0xa0,
    ClusterConfig = 0xb5,
    Manifest = 0xba,
    CollectionId = 0xbb,
    SubdocLookup = 0xd0,
    SubdocMutate = 0xd1,
    ScanCreate = 0xda,
    ScanContinue = 0xdb,
    ScanCancel = 0xdc,
    ErrorMap = 0xfe,
    // tallyd's own.
    AppendEvents = 0xe0,
    ReadKept = 0xe1,
    AddKept = 0xe2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr, VariantArray)]
#[repr(u16)]
pub enum Status {
    Success = 0x00,
    NotFound = 0x01,
    Exists = 0x02,
    TooLarge = 0x03,
    Invalid = 0x04,
    NotStored = 0x05,
    NotANumber = 0x06,
    NoBucket = 0x08,
    Locked = 0x09,
    NotLocked = 0x0e,
    AuthError = 0x20,
    AuthContinue = 0x21,
    NoAccess = 0x24,
    OverQuota = 0x34,
    UnknownCommand = 0x81,
    OutOfMemory = 0x82,
    NotSupported = 0x83,
    Internal = 0x84,
    TemporaryFailure = 0x86,
    BadXattrName = 0x87,
    NoCollection = 0x88,
    NoScope = 0x8c,
    BadDurabilityLevel = 0xa0,
    DurabilityImpossible = 0xa1,
    OutcomeUnknown = 0xa3,
    ScanMore = 0xa6,
    ScanComplete = 0xa7,
    BadSpecs = 0xcb,
    SpecFailed = 0xcc,
    SuccessOnTombstone = 0xcd,
    BadXattrFlags = 0xce,
    UnknownMacro = 0xd0,
    XattrIsVirtual = 0xd2,
    SpecFailedOnTombstone = 0xd3,
    BadXattrOrder = 0xd4,
    ValueOnTombstone = 0xd7,
}

/// The fixed start of every packet. Extras, key and value follow, in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub magic: u8,
    pub opcode: u8,
    pub key_len: u16,
    pub extras_len: u8,
    /// A request has a partition here instead. Only a range scan and an observation use it.
    pub status: u16,
    pub body_len: u32,
    pub opaque: u32,
    pub cas: u64,
}

impl Header {
    #[inline]
    pub fn decode(bytes: &[u8; HEADER_LEN]) -> Header {
        use bytes::Buf;
        Header {
            magic: bytes[0],
            opcode: bytes[1],
            key_len: (&bytes[2..]).get_u16(),
            extras_len: bytes[4],
            status: (&bytes[6..]).get_u16(),
            body_len: (&bytes[8..]).get_u32(),
            opaque: (&bytes[12..]).get_u32(),
            cas: (&bytes[16..]).get_u64(),
        }
    }

    /// Appends a whole packet. The header's three lengths are taken from the parts.
    #[inline(always)]
    pub fn write(self, extras: &[u8], key: &[u8], value: &[u8], out: &mut Vec<u8>) {
        self.write_up_to_value(extras, key, value.len(), out);
        out.extend_from_slice(value);
    }

    /// Appends all of a packet but its value, and makes room for that.
    #[inline(always)]
    pub fn write_up_to_value(self, extras: &[u8], key: &[u8], value_len: usize, out: &mut Vec<u8>) {
        let body_len = extras.len() + key.len() + value_len;
        let mut bytes = [0; HEADER_LEN];
        bytes[0] = self.magic;
        bytes[1] = self.opcode;
        bytes[2..4].copy_from_slice(&(key.len() as u16).to_be_bytes());
        bytes[4] = extras.len() as u8;
        bytes[6..8].copy_from_slice(&self.status.to_be_bytes());
        bytes[8..12].copy_from_slice(&(body_len as u32).to_be_bytes());
        bytes[12..16].copy_from_slice(&self.opaque.to_be_bytes());
        bytes[16..].copy_from_slice(&self.cas.to_be_bytes());
        out.reserve(HEADER_LEN + body_len);
        out.extend_from_slice(&bytes);
        out.extend_from_slice(extras);
        out.extend_from_slice(key);
    }

    /// `None` if the extras and key claim more than the whole body.
    #[inline]
    pub fn value_len(&self) -> Option<usize> {
        (self.body_len as usize).checked_sub(self.extras_len as usize + self.key_len as usize)
    }
}
