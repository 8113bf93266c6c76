//! Couchbase's commands for one copy among several: reading it, and asking how far it has got.

use bytes::{Buf, BufMut};

use super::decode::ServerPacket;
use super::reply::Reply;
use super::wire::Status;
use crate::cluster::Handle;
use crate::engine::subdoc::Reading;
use crate::model::{Attempt, Halt, Key, PARTITIONS, Refusal, Ticket};

/// The form of an observation whose token is of the partition's present history.
const SAME_HISTORY: u8 = 0;

pub fn get(key: Key, handle: &mut Handle, reply: &mut Reply) -> Attempt<()> {
    let room = handle.largest_reply();
    let outcome = handle.read_replica(key, Reading::default(), |item, _| {
        let (value, attributes) = (item.value, item.attributes);
        if value.len() > room {
            return Err(Halt::Waits(Ticket::ReplyRoom(value.len())));
        }
        let flags = attributes.flags.to_be_bytes();
        reply.packet(Status::Success, attributes.cas, &flags, value);
        Ok(())
    })?;
    Ok(outcome.map_err(|_| Refusal::ReserveExhausted)?)
}

/// The client compares the answer with a mutation token, whose first half it has sent.
pub fn observe(packet: ServerPacket, handle: &mut Handle, reply: &mut Reply) -> Attempt<()> {
    let (partition, history) = (packet.header().status, packet.parts().2.get_u64());
    if usize::from(partition) >= PARTITIONS {
        reply.error(Status::Invalid, "there is no such partition");
        return Ok(());
    }
    match handle.observe(partition.into())? {
        None => {
            // The SDK takes any answer, even this one, to mean that the active copy has persisted.
            handle.barrier().depend_on_everything();
            handle.barrier().require_sync();
            reply.error(Status::NotSupported, "a single node has no replicas");
        }
        Some(_) if history != handle.run_id() => reply.refusal(Refusal::NotFound),
        Some(observed) => {
            let mut value = vec![SAME_HISTORY];
            value.put_u16(partition);
            value.put_u64(history);
            value.put_u64(observed.synced.0);
            value.put_u64(observed.applied.0);
            reply.success(0, &value);
        }
    }
    Ok(())
}
