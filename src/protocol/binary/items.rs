//! Running the binary requests that are about one item.

use bytes::{Buf, BufMut};

use super::decode::Packet;
use super::reply::Reply;
use super::wire::{DO_NOT_CREATE, Opcode, Status};
use crate::engine::Handle;
use crate::model::{
    Attempt, Count, Fetch, Halt, Key, Refusal, Step, Store, StoreMode, Ticket, Ttl,
};

#[inline(always)]
pub fn get(opcode: Opcode, key: Key, handle: &mut Handle, reply: &mut Reply) -> Result<(), Ticket> {
    let echo = echoed_key(opcode, key);
    match handle.get(key, |item, cas| reply.item(item, cas, echo, item.value())) {
        Ok(Some(())) => {}
        Ok(None) => miss(opcode, echo, reply),
        Err(halt) => reply.refusal(halt.refusal()?),
    }
    Ok(())
}

fn miss(opcode: Opcode, echo: &[u8], reply: &mut Reply) {
    match echo {
        _ if opcode.is_quiet() => {}
        b"" => reply.refusal(Refusal::NotFound),
        key => reply.pair(Status::NotFound, key, b""),
    }
}

/// Everything but a plain get.
#[inline]
pub fn run(packet: Packet, key: Key, handle: &mut Handle, reply: &mut Reply) -> Attempt<()> {
    use Opcode::*;
    let (opcode, cas) = (packet.opcode, packet.header().cas);
    let (mut extras, _, value) = packet.parts();
    let if_cas = (cas != 0).then_some(cas);
    match opcode {
        Increment | IncrementQ | Decrement | DecrementQ => {
            let (delta, initial, ttl) = (extras.get_u64(), extras.get_u64(), extras.get_u32());
            let step = match opcode {
                Increment | IncrementQ => Step::Up(delta),
                _ => Step::Down(delta),
            };
            let count = Count {
                create: (ttl != DO_NOT_CREATE).then_some((initial, Ttl(ttl.into()))),
                if_cas,
                ..Count::by(step)
            };
            let counted = handle.count(key, count)?;
            reply.changed(counted.change, &counted.number.to_be_bytes());
        }
        Delete | DeleteQ => reply.deleted(handle.delete(key, if_cas)?),
        Touch | Gat | GatQ | GatK | GatKQ => {
            let fetch = Fetch {
                touch: Some(Ttl(extras.get_u32().into())),
                ..Fetch::default()
            };
            let echo = echoed_key(opcode, key);
            let outcome = handle.fetch(key, fetch, |item, fetched| {
                let value = if opcode == Touch { b"" } else { item.value() };
                reply.item(item, fetched.cas, echo, value);
            });
            match outcome {
                Err(Halt::Refused(Refusal::NotFound)) => miss(opcode, echo, reply),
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
            reply.success(0, b"");
        }
        GetMeta => {
            let found = handle.inspect(key, |item, cas| (item.attributes(), cas))?;
            let (attributes, cas) = found.ok_or(Refusal::NotFound)?;
            // Not deleted; flags; expiry; no sequence number; and, if asked for, no datatype.
            let mut meta = vec![0; 4];
            meta.put_u32(attributes.flags);
            meta.put_u32(attributes.expiry.unix_time().unwrap_or(0));
            meta.put_bytes(0, 8 + usize::from(extras == [2]));
            reply.packet(Status::Success, cas, &meta, b"");
        }
        _ => {
            let store = Store {
                mode: store_mode(opcode),
                value,
                flags: extras.try_get_u32().unwrap_or(0),
                ttl: Ttl(extras.try_get_u32().unwrap_or(0).into()),
                keep_expiry: packet.keeps_expiry(),
                if_cas,
                ..Store::default()
            };
            reply.changed(handle.store(key, store)?.change, b"");
        }
    }
    Ok(())
}

#[inline(always)]
fn echoed_key(opcode: Opcode, key: Key<'_>) -> &[u8] {
    match opcode {
        Opcode::GetK | Opcode::GetKQ | Opcode::GatK | Opcode::GatKQ => key.bytes(),
        _ => b"",
    }
}

pub fn store_mode(opcode: Opcode) -> StoreMode {
    match opcode {
        Opcode::Set | Opcode::SetQ => StoreMode::Set,
        Opcode::Add | Opcode::AddQ => StoreMode::Add,
        Opcode::Append | Opcode::AppendQ => StoreMode::Append,
        Opcode::Prepend | Opcode::PrependQ => StoreMode::Prepend,
        _ => StoreMode::Replace,
    }
}
