//! The command that changes parts of an item.

use arrayvec::ArrayVec;
use bytes::{Buf, BufMut};

use super::error::{BAD_NAME, BAD_SPECS, Error, MALFORMED, UNKNOWN_FLAG};
use super::specs::{self, RawSpec, Target, put_answer, wrap_binary};
use crate::cluster::Handle;
use crate::engine::subdoc::{
    MAX_SPECS, Macro, Operation, Patch, Presence, Spec, Tombstones, XattrSpec,
};
use crate::model::{Attempt, Key, Ttl, xattrs};
use crate::protocol::binary::decode::ItemPacket;
use crate::protocol::binary::reply::Reply;
use crate::protocol::binary::wire::Status;
use crate::protocol::binary::wire::document_flags::{
    CREATE_IF_ABSENT, CREATE_ONLY, CREATE_TOMBSTONE, SEE_TOMBSTONE,
};
use crate::protocol::binary::wire::spec_flags::{BINARY, CREATE_PARENTS, MACRO, XATTR};

pub fn mutate(packet: ItemPacket, key: Key, handle: &mut Handle, reply: &mut Reply) -> Attempt<()> {
    try_mutate(packet, key, handle, reply).or_else(|error| error.report(reply))
}

fn try_mutate(
    packet: ItemPacket,
    key: Key,
    handle: &mut Handle,
    reply: &mut Reply,
) -> Result<(), Error> {
    let terms = decode_terms(&packet)?;
    let raw = specs::decode(
        packet.parts().2,
        true,
        CREATE_PARENTS | XATTR | MACRO | BINARY,
    )?;
    let wrap = |raw: &RawSpec| raw.has(BINARY).then(|| wrap_binary(raw.value));
    let wrapped: ArrayVec<_, MAX_SPECS> = raw.iter().map(wrap).collect();
    let (mut xattr_specs, mut specs) = (Vec::new(), ArrayVec::<_, MAX_SPECS>::new());
    for (raw, wrapped) in raw.iter().zip(&wrapped) {
        let spec = Spec {
            operation: operation(raw.opcode).ok_or(BAD_SPECS)?,
            path: raw.path,
            value: wrapped.as_deref().unwrap_or(raw.value),
            create_parents: terms.presence != Presence::Required || raw.has(CREATE_PARENTS),
        };
        match raw.target(spec.operation == Operation::SetWhole)? {
            Target::Value => specs.push(spec),
            Target::Xattrs => xattr_specs.push(on_xattrs(spec, raw.has(MACRO))?),
            Target::Virtual(_) => {
                let message = "a virtual attribute cannot be changed";
                return Err(Error::Request(Status::XattrIsVirtual, message));
            }
        }
    }
    let removes_item = |spec: &Spec| spec.operation == Operation::RemoveWhole;
    if specs.iter().rev().skip(1).any(removes_item) {
        return Err(BAD_SPECS);
    }

    let patch = Patch {
        xattr_specs: &xattr_specs,
        specs: &specs,
        ..terms
    };
    let patched = handle.patch(key, patch)??;
    let mut answers = Vec::new();
    for (index, number) in patched.counters {
        answers.put_u8(index as u8);
        put_answer(None, number.to_string().as_bytes(), &mut answers);
    }
    let status = match patched.was_on_tombstone {
        true => Status::SuccessOnTombstone,
        false => Status::Success,
    };
    reply.changed_as(status, patched.change, &answers);
    Ok(())
}

/// All of the patch but its specs.
fn decode_terms(packet: &ItemPacket) -> Result<Patch<'static>, Error> {
    let mut extras = packet.parts().0;
    let ttl = Ttl(extras.try_get_u32().unwrap_or(0).into());
    let item_flags = extras.try_get_u32().ok();
    let flags = extras.try_get_u8().unwrap_or(0);
    if flags & !(CREATE_IF_ABSENT | CREATE_ONLY | SEE_TOMBSTONE | CREATE_TOMBSTONE) != 0 {
        return Err(UNKNOWN_FLAG);
    }
    let if_cas = Some(packet.header().cas).filter(|&cas| cas != 0);
    Ok(Patch {
        presence: match (flags & (CREATE_IF_ABSENT | CREATE_ONLY), if_cas) {
            (0, _) => Presence::Required,
            (CREATE_IF_ABSENT, _) => Presence::Optional,
            (CREATE_ONLY, None) => Presence::Forbidden,
            _ => return Err(MALFORMED),
        },
        tombstones: Tombstones {
            is_seen: flags & SEE_TOMBSTONE != 0,
            is_created: flags & CREATE_TOMBSTONE != 0,
        },
        flags: item_flags,
        ttl,
        keep_expiry: packet.keeps_expiry(),
        if_cas,
        ..Patch::default()
    })
}

fn on_xattrs(spec: Spec, is_macro: bool) -> Result<XattrSpec, Error> {
    match spec.operation {
        Operation::RemoveWhole => Err(BAD_SPECS),
        Operation::SetWhole if !xattrs::is_storable(spec.value) => Err(BAD_NAME),
        Operation::AddUnique | Operation::Counter | Operation::Remove if is_macro => Err(
            Error::Request(Status::Invalid, "that operation takes no macro"),
        ),
        _ if is_macro && Macro::parse(spec.value).is_none() => Err(Error::Request(
            Status::UnknownMacro,
            "there is no such macro",
        )),
        _ => Ok(XattrSpec { spec, is_macro }),
    }
}

fn operation(opcode: u8) -> Option<Operation> {
    Some(match opcode {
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
        _ => return None,
    })
}
