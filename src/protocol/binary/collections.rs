//! Couchbase's collections: entering the one that a request names, and telling their ids.

use serde_json::json;

use super::decode::{ItemPacket, Packet};
use super::prefix;
use super::reply::Reply;
use super::table::Row;
use super::wire::Status;
use crate::model::access::Right;
use crate::model::{
    Attempt, CollectionId, DEFAULT_COLLECTION_ID, DEFAULT_NAME, KeyspacePath, Refusal, Ticket,
    bucket_of,
};
use crate::protocol::client_state::ClientState;
use crate::protocol::manifest;

/// Moves to the collection that the packet's key names. If it cannot, the packet has been answered.
#[inline(never)]
pub fn enter_for(
    packet: ItemPacket,
    client: &mut ClientState,
    out: &mut Vec<u8>,
) -> Result<bool, Ticket> {
    let (id, _) = prefix::split(packet.parts().1).expect("it has been decoded");
    let mut reply = Reply::to(&packet, out);
    Ok(enter(id, client, &mut reply)? && is_allowed(&packet, client, &mut reply))
}

/// For a packet whose collection has been entered. If its client lacks the right, it has been answered.
#[inline]
pub fn is_allowed<C>(packet: &Packet<C>, client: &ClientState, reply: &mut Reply) -> bool {
    let row = Row::of(packet.header().opcode).expect("it has been decoded");
    let checked = client.handle.require(row.right);
    checked.map_err(|refusal| reply.refusal(refusal)).is_ok()
}

/// Moves to that collection, or else replies.
pub fn enter(
    id: CollectionId,
    client: &mut ClientState,
    reply: &mut Reply,
) -> Result<bool, Ticket> {
    let entered = match client.features.collections {
        true => client.handle.enter_collection(id),
        // Its keys have no prefix, so nothing would bring it back.
        false if id == DEFAULT_COLLECTION_ID => Ok(()),
        false => Err(Refusal::NoSuchCollection.into()),
    };
    let Err(halt) = entered else {
        return Ok(true);
    };
    refuse(halt.refusal()?, client, reply);
    Ok(false)
}

pub fn send_manifest(client: &mut ClientState, reply: &mut Reply) -> Attempt<()> {
    let all = client.handle.manifests()?;
    client.handle.check_bucket()?;
    let bucket = bucket_of(client.handle.bucket_name());
    let manifest = manifest::to_json(bucket, all.of(bucket), |it| {
        client.handle.actor().knows_of(it)
    });
    reply.success(0, manifest.to_string().as_bytes());
    Ok(())
}

/// `name` is `SCOPE.COLLECTION`, and either part may be empty for the default.
pub fn send_id(name: &[u8], client: &mut ClientState, reply: &mut Reply) -> Attempt<()> {
    let all = client.handle.manifests()?;
    client.handle.check_bucket()?;
    let bucket = bucket_of(client.handle.bucket_name());
    let (scope, collection) = (str::from_utf8(name).ok())
        .and_then(|name| name.split_once('.'))
        .ok_or(Refusal::BadCollectionName)?;
    let [scope, collection] = [scope, collection].map(|it| match it {
        "" => DEFAULT_NAME,
        name => name,
    });
    let path = KeyspacePath::of_collection(bucket, scope, collection);
    path.check()?;
    if !client.handle.actor().knows_of(path) {
        return Err(client.handle.deny(Right::Enter).into());
    }
    let manifest = all.of(bucket);
    match manifest.collection(scope, collection) {
        Ok(found) => {
            let uid = u64::from(manifest.uid).to_be_bytes();
            let extras = [&uid[..], &found.id.to_be_bytes()].concat();
            reply.packet(Status::Success, 0, &extras, b"");
        }
        Err(absent) => refuse(absent, client, reply),
    }
    Ok(())
}

/// A client is told by which manifest its scope or collection is unknown.
fn refuse(refusal: Refusal, client: &ClientState, reply: &mut Reply) {
    let status = match refusal {
        Refusal::NoSuchScope => Status::NoScope,
        Refusal::NoSuchCollection => Status::NoCollection,
        _ => return reply.refusal(refusal),
    };
    let all = client.handle.known_manifests();
    let uid = all.of(bucket_of(client.handle.bucket_name())).uid;
    reply.error(
        status,
        &json!({ "manifest_uid": format!("{uid:x}") }).to_string(),
    );
}
