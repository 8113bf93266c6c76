//! What the specs of a look-up and of a mutation have in common.

use arrayvec::ArrayVec;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::BufMut;

use super::error::{BAD_NAME, BAD_SPECS, Error, MALFORMED, UNKNOWN_FLAG};
use crate::engine::subdoc::{Fault, MAX_PATH_LEN, MAX_SPECS, Virtual, attribute_name};
use crate::model::xattrs::Kind;
use crate::protocol::binary::wire::Status;
use crate::protocol::binary::wire::spec_flags::{BINARY, MACRO, XATTR};

/// An attribute holds a binary value as a string, with this in front of its base64.
const BINARY_OPENING: &[u8] = b"\"cb-content-base64-encoded:";

pub struct RawSpec<'a> {
    pub opcode: u8,
    flags: u8,
    pub path: &'a [u8],
    pub value: &'a [u8],
}

/// What a spec's path leads into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Value,
    /// The object that has the stored attributes as its members.
    Xattrs,
    Virtual(Result<Virtual, Fault>),
}

impl RawSpec<'_> {
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// `is_whole` says whether its operation is on all of its target, and so takes no path. That it
    /// can be on all attributes at once is tallyd's own, for dumps.
    pub fn target(&self, is_whole: bool) -> Result<Target, Error> {
        if !self.has(XATTR) {
            return Ok(Target::Value);
        }
        let name = match attribute_name(self.path) {
            Ok(Some(name)) => name,
            Ok(None) if is_whole => return Ok(Target::Xattrs),
            Ok(None) => return Err(BAD_NAME),
            // It fails in its turn, as a bad path into the value does.
            Err(_) => return Ok(Target::Xattrs),
        };
        Ok(match Kind::of(&name).ok_or(BAD_NAME)? {
            Kind::User | Kind::System => Target::Xattrs,
            Kind::Virtual => Target::Virtual(Virtual::named(&name, self.path)),
        })
    }
}

/// `known` are the flags that the command's specs may have.
pub fn decode(
    mut body: &[u8],
    has_values: bool,
    known: u8,
) -> Result<ArrayVec<RawSpec<'_>, MAX_SPECS>, Error> {
    let mut specs = ArrayVec::<RawSpec, _>::new();
    while !body.is_empty() {
        let spec = take_spec(&mut body, has_values)?;
        if spec.has(!known) {
            return Err(UNKNOWN_FLAG);
        }
        if spec.has(MACRO | BINARY) && !spec.has(XATTR) || spec.has(MACRO) && spec.has(BINARY) {
            let message = "only an attribute's value can be a macro or binary, and not both";
            return Err(Error::Request(Status::BadXattrFlags, message));
        }
        if spec.has(XATTR) && specs.last().is_some_and(|last| !last.has(XATTR)) {
            let message = "the specs of attributes must come first";
            return Err(Error::Request(Status::BadXattrOrder, message));
        }
        specs.try_push(spec).map_err(|_| BAD_SPECS)?;
    }
    if specs.is_empty() {
        return Err(BAD_SPECS);
    }
    Ok(specs)
}

fn take_spec<'a>(body: &mut &'a [u8], has_value: bool) -> Result<RawSpec<'a>, Error> {
    let [opcode, flags, path_len @ ..] = take::<4>(body)?;
    let path_len = usize::from(u16::from_be_bytes(path_len));
    let value_len = match has_value {
        true => u32::from_be_bytes(take(body)?) as usize,
        false => 0,
    };
    if path_len > MAX_PATH_LEN {
        return Err(Error::Request(Status::Invalid, "the path is too long"));
    }
    Ok(RawSpec {
        opcode,
        flags,
        path: body.split_off(..path_len).ok_or(MALFORMED)?,
        value: body.split_off(..value_len).ok_or(MALFORMED)?,
    })
}

fn take<const N: usize>(body: &mut &[u8]) -> Result<[u8; N], Error> {
    let (bytes, rest) = body.split_first_chunk().ok_or(MALFORMED)?;
    *body = rest;
    Ok(*bytes)
}

pub fn put_answer(failure: Option<u16>, text: &[u8], answers: &mut Vec<u8>) {
    answers.put_u16(failure.unwrap_or(Status::Success as u16));
    answers.put_u32(text.len() as u32);
    answers.put_slice(text);
}

/// The JSON text that stands for a binary value.
pub fn wrap_binary(value: &[u8]) -> Vec<u8> {
    [
        BINARY_OPENING,
        BASE64_STANDARD.encode(value).as_bytes(),
        b"\"",
    ]
    .concat()
}

pub fn unwrap_binary(text: &[u8]) -> Option<Vec<u8>> {
    let base64 = text.strip_prefix(BINARY_OPENING)?.strip_suffix(b"\"")?;
    BASE64_STANDARD.decode(base64).ok()
}
