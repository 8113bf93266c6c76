//! Dumping and restoring the items that have extended attributes, and the tombstones that keep some.
//! Each is read or written whole by one sub-document command, so its parts belong together.

use bytes::{Buf, BufMut};

use super::error::Error;
use super::item::Item;
use crate::client::{BinaryClient, ListedKey, Pipeline, Reply};
use crate::model::{parse_counter, xattrs};
use crate::protocol::binary::wire::Status;
use crate::protocol::binary::wire::document_flags::{CREATE_ONLY, CREATE_TOMBSTONE, SEE_TOMBSTONE};
use crate::protocol::binary::wire::spec_flags::XATTR;

// The opcodes of specs.
const GET_WHOLE: u8 = 0x00;
const SET_WHOLE: u8 = 0x01;
const GET: u8 = 0xc5;

const PARTS: [(u8, u8, &str); 4] = [
    (GET_WHOLE, XATTR, ""),
    (GET, XATTR, "$document.flags"),
    (GET, XATTR, "$document.exptime"),
    (GET_WHOLE, 0, ""),
];

/// Hands over each that is still there, as it arrives.
pub(super) fn read(
    client: &mut BinaryClient,
    keys: &[ListedKey],
    mut on_item: impl FnMut(&Item) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut pipeline, mut specs) = (Pipeline::default(), Vec::new());
    for (opcode, flags, path) in PARTS {
        specs.extend([opcode, flags]);
        specs.put_u16(path.len() as u16);
        specs.put_slice(path.as_bytes());
    }
    (keys.iter()).for_each(|listed| pipeline.look_up(&listed.key, SEE_TOMBSTONE, &specs));
    let mut outcome = Ok(());
    client.stream(pipeline, |index, reply| {
        if outcome.is_ok() && !reply.is(Status::NotFound) {
            let key = &keys[index].key;
            let item = parse(key, &reply).ok_or_else(|| Error::Unreadable {
                key: String::from_utf8_lossy(key).into(),
                cause: reply.refusal(),
            });
            outcome = item.and_then(|item| on_item(&item));
        }
    })?;
    outcome
}

fn parse(key: &[u8], reply: &Reply) -> Option<Item> {
    // A tombstone has no value to give.
    let is_tombstone = reply.is(Status::SpecFailedOnTombstone);
    let mut answers =
        Some(&reply.value[..]).filter(|_| is_tombstone || reply.is(Status::Success))?;
    let mut next = || {
        let (_status, len) = (answers.try_get_u16().ok()?, answers.try_get_u32().ok()?);
        answers.split_off(..len as usize)
    };
    let number = |text| u32::try_from(parse_counter(text)?).ok();
    Some(Item {
        key: key.into(),
        xattrs: xattrs::from_object(next()?.into()),
        flags: number(next()?)?,
        expires: Some(number(next()?)?).filter(|&time| time != 0),
        value: next()?.into(),
        is_tombstone,
    })
}

/// Unlike a plain add, it is answered even if it succeeds.
pub(super) fn add(pipeline: &mut Pipeline, item: &Item) {
    let mut specs = Vec::new();
    for (flags, bytes) in [(XATTR, &item.xattrs), (0, &item.value)] {
        specs.extend([SET_WHOLE, flags]);
        specs.put_u16(0);
        specs.put_u32(bytes.len() as u32);
        specs.put_slice(bytes);
    }
    let how = match item.is_tombstone {
        true => CREATE_ONLY | SEE_TOMBSTONE | CREATE_TOMBSTONE,
        false => CREATE_ONLY,
    };
    pipeline.mutate(&item.key, (item.flags, item.expires), how, &specs);
}
