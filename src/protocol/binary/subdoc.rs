//! Couchbase's two sub-document commands, each of which carries a list of specs.

use std::borrow::Cow;

use arrayvec::ArrayVec;
use bytes::{Buf, BufMut};
use serde_json::json;

use super::decode::ItemPacket;
use super::reply::Reply;
use super::wire::Status;
use crate::cluster::Handle;
use crate::engine::Exhausted;
use crate::engine::subdoc::{
    Document, Failure, Fault, Lookup, MAX_ANSWERS_EXCESS, MAX_PATH_LEN, MAX_SPECS, Operation,
    Patch, PatchError, Patched, Presence, Spec,
};
use crate::model::{Attempt, Attributes, Halt, Key, Ticket, Ttl};

// Flags of a request.
const CREATE_IF_ABSENT: u8 = 0x01;
const CREATE_ONLY: u8 = 0x02;
const FROM_REPLICA: u8 = 0x20;

// Flags of a spec.
const CREATE_PARENTS: u8 = 0x01;
const ATTRIBUTE: u8 = 0x04;

/// A status and a length.
const ANSWER_HEADER_LEN: usize = 6;
const UNKNOWN_VIRTUAL_ATTRIBUTE: u16 = 0xd1;

/// Why a whole request failed.
enum Error {
    Request(Status, &'static str),
    Item(Halt),
    Spec(Failure),
    NoRoom(Exhausted),
}

const MALFORMED: Error = Error::Request(Status::Invalid, "malformed sub-document request");
const BAD_SPECS: Error = Error::Request(
    Status::BadSpecs,
    "too few or too many specs, or one that does not belong",
);
const UNSUPPORTED: Error = Error::Request(
    Status::NotSupported,
    "stored extended attributes, macros and deleted items are not supported",
);

impl From<PatchError> for Error {
    fn from(error: PatchError) -> Error {
        match error {
            PatchError::Spec(failure) => Error::Spec(failure),
            PatchError::NoRoom(exhausted) => Error::NoRoom(exhausted),
        }
    }
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Error {
        Error::Item(halt)
    }
}

pub fn look_up(
    packet: ItemPacket,
    key: Key,
    handle: &mut Handle,
    reply: &mut Reply,
) -> Attempt<()> {
    try_look_up(packet, key, handle, reply).or_else(|error| report(error, reply))
}

pub fn mutate(packet: ItemPacket, key: Key, handle: &mut Handle, reply: &mut Reply) -> Attempt<()> {
    try_mutate(packet, key, handle, reply).or_else(|error| report(error, reply))
}

/// Answers the errors particular to sub-documents, and passes on those that any command can meet.
fn report(error: Error, reply: &mut Reply) -> Attempt<()> {
    match error {
        Error::Item(halt) => return Err(halt),
        Error::Request(status, message) => reply.error(status, message),
        Error::NoRoom(exhausted) => {
            let message = format!("no memory for a copy of the document: {exhausted}");
            reply.error(Status::TemporaryFailure, &message);
        }
        Error::Spec(Failure { index, fault }) => {
            let [high, low] = status_of(fault).to_be_bytes();
            reply.packet(Status::SpecFailed, 0, b"", &[index as u8, high, low]);
        }
    }
    Ok(())
}

fn try_look_up(
    packet: ItemPacket,
    key: Key,
    handle: &mut Handle,
    reply: &mut Reply,
) -> Result<(), Error> {
    let (extras, _, body) = packet.parts();
    if !matches!(extras, [] | [0 | FROM_REPLICA]) {
        return Err(UNSUPPORTED);
    }
    let specs = decode_list(body, decode_lookup)?;
    let is_parsed = specs.iter().any(LookupSpec::needs_json);
    let (max_value, room) = (handle.engine().config().max_value, handle.largest_reply());
    let read = |value: &[u8], attributes: Attributes| {
        // The answers borrow from the value, so their size is known before any is copied.
        let document = Document::new(value);
        let answer = |spec: &LookupSpec| match spec.is_virtual {
            true => virtual_attribute(spec, value.len(), attributes, &document),
            false => document.look_up(spec.lookup, spec.path).map_err(status_of),
        };
        let answers: ArrayVec<_, MAX_SPECS> = specs.iter().map(answer).collect();
        let texts = answers
            .iter()
            .map(|answer| answer.as_deref().unwrap_or_default());
        let len = texts
            .clone()
            .map(|text| ANSWER_HEADER_LEN + text.len())
            .sum();
        let limit = max_value.max(value.len()) + MAX_ANSWERS_EXCESS;
        if len > limit {
            let message =
                format!("the answers take {len} bytes, and one look-up can return {limit}");
            reply.error(Status::TooLarge, &message);
            return Ok(());
        }
        if len > room {
            return Err(Halt::Waits(Ticket::ReplyRoom(len)));
        }
        let status = match answers.iter().all(Result::is_ok) {
            true => Status::Success,
            false => Status::SpecFailed,
        };
        let out = reply.begin(status, attributes.cas, len);
        for (answer, text) in answers.iter().zip(texts) {
            put_answer(answer.as_ref().err().copied(), text, out);
        }
        Ok(())
    };
    let outcome = match extras {
        [FROM_REPLICA] => handle.read_replica(key, is_parsed, read)?,
        _ => handle.read_document(key, is_parsed, read)?,
    };
    outcome.map_err(Error::NoRoom)
}

/// `$document` is the only one: an object that describes the item.
fn virtual_attribute(
    spec: &LookupSpec,
    value_len: usize,
    attributes: Attributes,
    document: &Document,
) -> Result<Cow<'static, [u8]>, u16> {
    let Some([] | [b'.' | b'[', ..]) = spec.path.strip_prefix(b"$document") else {
        return Err(UNKNOWN_VIRTUAL_ATTRIBUTE);
    };
    let mut fields = json!({
        "CAS": format!("{:#018x}", attributes.cas),
        "deleted": false,
        "exptime": attributes.expiry.unix_time().unwrap_or(0),
        "flags": attributes.flags,
        "value_bytes": value_len,
    });
    if spec.needs_json() {
        fields["datatype"] = json!([if document.is_json() { "json" } else { "raw" }]);
    }
    let attributes = json!({ "$document": fields }).to_string();
    let answer = Document::new(attributes.as_bytes()).look_up(spec.lookup, spec.path);
    Ok(answer.map_err(status_of)?.into_owned().into())
}

fn try_mutate(
    packet: ItemPacket,
    key: Key,
    handle: &mut Handle,
    reply: &mut Reply,
) -> Result<(), Error> {
    let (mut extras, _, body) = packet.parts();
    let ttl = Ttl(extras.try_get_u32().unwrap_or(0).into());
    let flags = extras.try_get_u8().unwrap_or(0);
    let if_cas = Some(packet.header().cas).filter(|&cas| cas != 0);
    match (flags, if_cas) {
        (0 | CREATE_IF_ABSENT, _) | (CREATE_ONLY, None) => {}
        _ if flags & !(CREATE_IF_ABSENT | CREATE_ONLY) != 0 => return Err(UNSUPPORTED),
        _ => return Err(MALFORMED),
    }
    let may_create = flags != 0;
    let specs = decode_list(body, |body| decode_mutation(body, may_create))?;
    let removes_item = |spec: &Spec| spec.operation == Operation::RemoveWhole;
    if specs.iter().rev().skip(1).any(removes_item) {
        return Err(BAD_SPECS);
    }

    let patch = Patch {
        specs: &specs,
        presence: match flags {
            CREATE_IF_ABSENT => Presence::Optional,
            CREATE_ONLY => Presence::Forbidden,
            _ => Presence::Required,
        },
        ttl,
        keep_expiry: packet.keeps_expiry(),
        if_cas,
    };
    let Patched { change, counters } = handle.patch(key, patch)??;
    let mut answers = Vec::new();
    for (index, number) in counters {
        answers.put_u8(index as u8);
        put_answer(None, number.to_string().as_bytes(), &mut answers);
    }
    reply.changed(change, &answers);
    Ok(())
}

fn put_answer(failure: Option<u16>, text: &[u8], answers: &mut Vec<u8>) {
    answers.put_u16(failure.unwrap_or(Status::Success as u16));
    answers.put_u32(text.len() as u32);
    answers.put_slice(text);
}

/// A status that Couchbase's SDK does not know would abort its process.
fn status_of(fault: Fault) -> u16 {
    match fault {
        Fault::PathNotFound => 0xc0,
        Fault::PathMismatch => 0xc1,
        Fault::PathInvalid => 0xc2,
        Fault::PathTooDeep => 0xc3,
        Fault::DocumentTooDeep => 0xc4,
        Fault::ValueInvalid => 0xc5,
        Fault::NotJson => 0xc6,
        Fault::NumberTooBig => 0xc7,
        Fault::DeltaInvalid => 0xc8,
        Fault::PathExists => 0xc9,
        Fault::ValueTooDeep => 0xca,
    }
}

fn decode_list<'a, T>(
    mut body: &'a [u8],
    decode: impl Fn(&mut &'a [u8]) -> Result<T, Error>,
) -> Result<ArrayVec<T, MAX_SPECS>, Error> {
    let mut specs = ArrayVec::new();
    while !body.is_empty() {
        specs.try_push(decode(&mut body)?).map_err(|_| BAD_SPECS)?;
    }
    if specs.is_empty() {
        return Err(BAD_SPECS);
    }
    Ok(specs)
}

struct LookupSpec<'a> {
    lookup: Lookup,
    path: &'a [u8],
    is_virtual: bool,
}

impl LookupSpec<'_> {
    /// Whether it takes a pass over the value. An SDK's get that also wants the expiry takes none.
    fn needs_json(&self) -> bool {
        match self.is_virtual {
            true => !matches!(self.path, b"$document.flags" | b"$document.exptime"),
            false => self.lookup != Lookup::Whole,
        }
    }
}

fn decode_lookup<'a>(body: &mut &'a [u8]) -> Result<LookupSpec<'a>, Error> {
    let [opcode, flags, path_len @ ..] = take::<4>(body)?;
    let path = take_path(body, path_len)?;
    let is_virtual = flags == ATTRIBUTE && path.starts_with(b"$");
    if flags != 0 && !is_virtual {
        return Err(UNSUPPORTED);
    }
    let lookup = match opcode {
        0x00 if path.is_empty() => Lookup::Whole,
        0xc5 => Lookup::Get,
        0xc6 => Lookup::Exists,
        0xd2 => Lookup::Count,
        _ => return Err(BAD_SPECS),
    };
    Ok(LookupSpec {
        lookup,
        path,
        is_virtual,
    })
}

fn decode_mutation<'a>(body: &mut &'a [u8], may_create: bool) -> Result<Spec<'a>, Error> {
    let [opcode, flags, path_len @ ..] = take::<4>(body)?;
    let value_len = u32::from_be_bytes(take(body)?);
    let path = take_path(body, path_len)?;
    let value = body.split_off(..value_len as usize).ok_or(MALFORMED)?;
    if flags & !CREATE_PARENTS != 0 {
        return Err(UNSUPPORTED);
    }
    let operation = match opcode {
        0x01 => Operation::SetWhole,
        0x04 => Operation::RemoveWhole,
        0xc7 => Operation::Insert,
        0xc8 => Operation::Upsert,
        0xc9 => Operation::Remove,
        0xca => Operation::Replace,
        0xcb => Operation::Append,
        0xcc => Operation::Prepend,
        0xcd => Operation::ArrayInsert,
        0xce => Operation::AddUnique,
        0xcf => Operation::Counter,
        _ => return Err(BAD_SPECS),
    };
    Ok(Spec {
        operation,
        path,
        value,
        create_parents: may_create || flags == CREATE_PARENTS,
    })
}

fn take<const N: usize>(body: &mut &[u8]) -> Result<[u8; N], Error> {
    let (bytes, rest) = body.split_first_chunk().ok_or(MALFORMED)?;
    *body = rest;
    Ok(*bytes)
}

fn take_path<'a>(body: &mut &'a [u8], len: [u8; 2]) -> Result<&'a [u8], Error> {
    let len = usize::from(u16::from_be_bytes(len));
    if len > MAX_PATH_LEN {
        return Err(Error::Request(Status::Invalid, "the path is too long"));
    }
    body.split_off(..len).ok_or(MALFORMED)
}
