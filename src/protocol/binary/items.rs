//! Running the binary requests that are about one item.

use bytes::{Buf, BufMut};

use super::decode::ItemPacket;
use super::reply::Reply;
use super::table::ItemCommand;
use super::wire::{DO_NOT_CREATE, Status};
use super::{replicas, subdoc};
use crate::cluster::Handle;
use crate::model::event_key::split_next_key;
use crate::model::{
    Append, Attempt, Count, Events, Expiry, Fetch, Halt, Key, Refusal, Step, Store, StoreMode,
    Ticket, Ttl,
};
use crate::protocol::client_state::ClientState;

#[inline(always)]
pub fn run(
    packet: ItemPacket,
    key: Key,
    client: &mut ClientState,
    out: &mut Vec<u8>,
) -> Result<(), Ticket> {
    // Only a get is inlined into the pipeline's loop, which keeps the loop of a multiget small.
    if !matches!(packet.command, ItemCommand::Get | ItemCommand::GetWithKey) {
        return run_any(packet, key, client, out);
    }
    let mut reply = Reply::to(&packet, out);
    if let Err(halt) = get(packet, key, &mut client.handle, &mut reply) {
        reply.refusal(halt.refusal()?);
    }
    Ok(())
}

fn run_any(
    packet: ItemPacket,
    key: Key,
    client: &mut ClientState,
    out: &mut Vec<u8>,
) -> Result<(), Ticket> {
    let handle = &mut client.handle;
    let mut reply = Reply::to(&packet, out).with(client.features, handle.run_id());
    if packet.is_durable() && handle.lacks_copies(key) {
        reply.error(Status::DurabilityImpossible, "the key has too few copies");
        return Ok(());
    }
    match attempt(packet, key, handle, &mut reply) {
        Err(halt) => reply.refusal(halt.refusal()?),
        Ok(()) if packet.is_durable() => handle.barrier().require_sync(),
        Ok(()) => {}
    }
    Ok(())
}

#[inline]
fn attempt(packet: ItemPacket, key: Key, handle: &mut Handle, reply: &mut Reply) -> Attempt<()> {
    use ItemCommand::{
        Decrement, Delete, Get, GetAndLock, GetAndTouch, GetAndTouchWithKey, GetMeta, GetReplica,
        GetWithKey, Increment, SubdocLookup, SubdocMutate, Touch, Unlock,
    };
    let cas = packet.header().cas;
    let (mut extras, _, value) = packet.parts();
    let if_cas = (cas != 0).then_some(cas);
    match packet.command {
        Get | GetWithKey => get(packet, key, handle, reply)?,
        ItemCommand::Store(mode) => {
            let store = Store {
                mode,
                value,
                flags: extras.try_get_u32().unwrap_or(0),
                ttl: Ttl(extras.try_get_u32().unwrap_or(0).into()),
                keep_expiry: packet.keeps_expiry(),
                if_cas,
                ..Store::default()
            };
            reply.changed(handle.store(key, store)?.change, b"");
        }
        ItemCommand::AppendEvents => append_events(packet, key, handle, reply)?,
        Increment | Decrement => {
            let (delta, initial, ttl) = (extras.get_u64(), extras.get_u64(), extras.get_u32());
            let step = match packet.command == Increment {
                true => Step::Up(delta),
                false => Step::Down(delta),
            };
            // A client that names a CAS expects the counter to be there.
            let may_create = ttl != DO_NOT_CREATE && if_cas.is_none();
            let count = Count {
                create: may_create.then_some((initial, Ttl(ttl.into()))),
                if_cas,
                ..Count::by(step)
            };
            let counted = handle.count(key, count)?;
            reply.changed(counted.change, &counted.number.to_be_bytes());
        }
        Delete => reply.deleted(handle.delete(key, if_cas)?),
        Touch | GetAndTouch | GetAndTouchWithKey => {
            let fetch = Fetch {
                touch: Some(Ttl(extras.get_u32().into())),
                ignores_value: packet.command == Touch,
                ..Fetch::default()
            };
            let echo = key_if(packet.command == GetAndTouchWithKey, packet);
            let outcome = handle.fetch(key, fetch, |item, fetched| {
                let value = if packet.command == Touch {
                    b""
                } else {
                    item.value()
                };
                reply.item(item, fetched.cas, echo, value);
            });
            match outcome {
                Err(Halt::Refused(Refusal::NotFound)) => reply.miss(echo),
                outcome => outcome?,
            }
        }
        GetAndLock => {
            let seconds = extras.try_get_u32().unwrap_or(0);
            handle.lock(key, seconds, |item| {
                reply.item(item, item.cas(), b"", item.value())
            })?;
        }
        Unlock => {
            handle.unlock(key, cas)?;
            reply.done();
        }
        GetReplica => replicas::get(key, handle, reply)?,
        GetMeta => get_meta(extras == [2], key, handle, reply)?,
        SubdocLookup => subdoc::look_up(packet, key, handle, reply)?,
        SubdocMutate => subdoc::mutate(packet, key, handle, reply)?,
    }
    Ok(())
}

#[inline(always)]
fn get(packet: ItemPacket, key: Key, handle: &mut Handle, reply: &mut Reply) -> Attempt<()> {
    let echo = key_if(packet.command == ItemCommand::GetWithKey, packet);
    let hit = handle.get(key, |item, cas| reply.item(item, cas, echo, item.value()))?;
    if hit.is_none() {
        reply.miss(echo);
    }
    Ok(())
}

#[inline(never)]
fn append_events(
    packet: ItemPacket,
    key: Key,
    handle: &mut Handle,
    reply: &mut Reply,
) -> Attempt<()> {
    let (mut extras, _, value) = packet.parts();
    let (Some(series), Some(events)) = (split_next_key(key.bytes()), Events::checked(value)) else {
        reply.error(
            Status::Invalid,
            "expected TYPE::YYYYMMDDHH::next, and events with rising positions",
        );
        return Ok(());
    };
    let append = Append {
        events,
        flags: 0,
        ttl: match extras.get_u32() {
            0 => Ttl::default(),
            seconds => Ttl::until(Expiry(handle.now().saturating_add(seconds))),
        },
        new_cas: None,
        source: extras.try_into().ok(),
    };
    reply.success(
        0,
        &(handle.append(series, append)?.count as u64).to_be_bytes(),
    );
    Ok(())
}

fn get_meta(wants_datatype: bool, key: Key, handle: &mut Handle, reply: &mut Reply) -> Attempt<()> {
    let found = handle.inspect(key, |item, cas| (item.attributes(), cas))?;
    let (attributes, cas) = found.ok_or(Refusal::NotFound)?;
    let (is_deleted, sequence_number, datatype) = (0, 0, 0);
    let mut meta = Vec::new();
    meta.put_u32(is_deleted);
    meta.put_u32(attributes.flags);
    meta.put_u32(attributes.expiry.unix_time().unwrap_or(0));
    meta.put_u64(sequence_number);
    meta.extend(wants_datatype.then_some::<u8>(datatype));
    reply.packet(Status::Success, cas, &meta, b"");
    Ok(())
}

pub fn refuse_oversize(
    packet: ItemPacket,
    key: Key,
    client: &mut ClientState,
    out: &mut Vec<u8>,
) -> Result<(), Ticket> {
    // Only a set may drop the old value, so whatever is not a store counts as a replace.
    let mode = if let ItemCommand::Store(mode) = packet.command {
        mode
    } else {
        StoreMode::Replace
    };
    let halt = client.handle.refuse_oversize(key, mode);
    Reply::to(&packet, out).refusal(halt.refusal()?);
    Ok(())
}

/// As it was sent, with any collection's prefix.
#[inline(always)]
fn key_if(is_echoed: bool, packet: ItemPacket<'_>) -> &[u8] {
    if is_echoed { packet.parts().1 } else { b"" }
}
