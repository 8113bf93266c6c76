//! The command that reads parts of an item.

use std::borrow::Cow;

use arrayvec::ArrayVec;

use super::error::{BAD_SPECS, Error, UNKNOWN_FLAG, status_of};
use super::specs::{self, RawSpec, Target, put_answer, unwrap_binary};
use crate::cluster::Handle;
use crate::engine::subdoc::{
    Document, Fault, Lookup, MAX_ANSWERS_EXCESS, MAX_SPECS, Reading, Virtual,
};
use crate::model::{Attempt, Halt, ItemView, Key, Ticket, xattrs};
use crate::protocol::binary::decode::ItemPacket;
use crate::protocol::binary::reply::Reply;
use crate::protocol::binary::wire::Status;
use crate::protocol::binary::wire::document_flags::{FROM_REPLICA, SEE_TOMBSTONE};
use crate::protocol::binary::wire::spec_flags::{BINARY, XATTR};

/// A status and a length.
const ANSWER_HEADER_LEN: usize = 6;

pub fn look_up(
    packet: ItemPacket,
    key: Key,
    handle: &mut Handle,
    reply: &mut Reply,
) -> Attempt<()> {
    try_look_up(packet, key, handle, reply).or_else(|error| error.report(reply))
}

fn try_look_up(
    packet: ItemPacket,
    key: Key,
    handle: &mut Handle,
    reply: &mut Reply,
) -> Result<(), Error> {
    let (extras, _, body) = packet.parts();
    let flags = extras.first().copied().unwrap_or(0);
    if flags & !(FROM_REPLICA | SEE_TOMBSTONE) != 0 {
        return Err(UNKNOWN_FLAG);
    }
    let raw = specs::decode(body, false, XATTR | BINARY)?;
    let specs: ArrayVec<_, MAX_SPECS> = raw.iter().map(Spec::of).collect::<Result<_, _>>()?;
    let mut reading = Reading {
        sees_tombstones: flags & SEE_TOMBSTONE != 0,
        ..Reading::default()
    };
    specs.iter().for_each(|spec| spec.add_needs(&mut reading));
    let (max_value, room) = (handle.engine().config().max_value, handle.largest_reply());
    let read = |item: ItemView, now| {
        // The answers borrow from the item, so their size is known before any is copied.
        let documents = [item.value, xattrs::as_object(item.xattrs)].map(Document::new);
        let answer = |spec: &Spec| spec.answer(item, &documents, now).map_err(status_of);
        let answers: ArrayVec<_, MAX_SPECS> = specs.iter().map(answer).collect();
        let texts = (answers.iter()).map(|answer| answer.as_deref().unwrap_or_default());
        let len = (texts.clone().map(|text| ANSWER_HEADER_LEN + text.len())).sum();
        let limit = max_value.max(item.value.len() + item.xattrs.len()) + MAX_ANSWERS_EXCESS;
        if len > limit {
            let message =
                format!("the answers take {len} bytes, and one look-up can return {limit}");
            reply.error(Status::TooLarge, &message);
            return Ok(());
        }
        if len > room {
            return Err(Halt::Waits(Ticket::ReplyRoom(len)));
        }
        let status = match (answers.iter().all(Result::is_ok), item.attributes.deleted) {
            (true, false) => Status::Success,
            (true, true) => Status::SuccessOnTombstone,
            (false, false) => Status::SpecFailed,
            (false, true) => Status::SpecFailedOnTombstone,
        };
        let out = reply.begin(status, item.attributes.cas, len);
        for (answer, text) in answers.iter().zip(texts) {
            put_answer(answer.as_ref().err().copied(), text, out);
        }
        Ok(())
    };
    let outcome = match flags & FROM_REPLICA {
        0 => handle.read_document(key, reading, read)?,
        _ => handle.read_replica(key, reading, read)?,
    };
    outcome.map_err(Error::NoRoom)
}

struct Spec<'a> {
    lookup: Lookup,
    path: &'a [u8],
    target: Target,
    is_binary: bool,
}

impl<'a> Spec<'a> {
    fn of(raw: &RawSpec<'a>) -> Result<Spec<'a>, Error> {
        let lookup = match raw.opcode {
            0x00 if raw.path.is_empty() => Lookup::Whole,
            0xc5 => Lookup::Get,
            0xc6 => Lookup::Exists,
            0xd2 => Lookup::Count,
            _ => return Err(BAD_SPECS),
        };
        Ok(Spec {
            lookup,
            path: raw.path,
            target: raw.target(lookup == Lookup::Whole)?,
            is_binary: raw.has(BINARY) && lookup == Lookup::Get,
        })
    }

    fn add_needs(&self, reading: &mut Reading) {
        match self.target {
            Target::Value => reading.parses_value |= self.lookup != Lookup::Whole,
            Target::Xattrs | Target::Virtual(Ok(Virtual::Names)) => reading.parses_xattrs = true,
            Target::Virtual(Ok(Virtual::Document { describes_value })) => {
                reading.parses_value |= describes_value
            }
            Target::Virtual(Ok(Virtual::Partition)) => reading.tells_time = true,
            Target::Virtual(Err(_)) => {}
        }
    }

    fn answer<'i>(
        &self,
        item: ItemView,
        [value, xattrs]: &[Document<'i>; 2],
        now: u32,
    ) -> Result<Cow<'i, [u8]>, Fault> {
        let (lookup, path) = (self.lookup, self.path);
        let text = match self.target {
            Target::Value if item.attributes.deleted && lookup == Lookup::Whole => {
                return Err(Fault::PathNotFound);
            }
            Target::Value => value.look_up(lookup, path)?,
            Target::Xattrs => xattrs.look_up(lookup, path)?,
            Target::Virtual(which) => which?.look_up((item, value, now), lookup, path)?.into(),
        };
        match self.is_binary {
            // Couchbase has a status of its own for this, which its C++ client does not know.
            true => Ok(unwrap_binary(&text).ok_or(Fault::PathMismatch)?.into()),
            false => Ok(text),
        }
    }
}
