//! Sending each new map unasked. Couchbase's clients poll only as often as their requests time out.

use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::map;
use super::wire::{Header, MAP_CHANGED, SERVER_REQUEST_MAGIC};
use crate::protocol::client_state::ClientState;

/// A connection's wait for the next map. One that is slow to read skips all but the latest.
pub struct Subscription(BoxFuture<'static, ()>);

impl Subscription {
    /// From the present map on. `None` unless the client has agreed to it.
    pub fn new(client: &ClientState) -> Option<Subscription> {
        let member = client.handle.member()?;
        (client.features.map_push).then(|| Subscription(member.next_catalog().boxed()))
    }

    /// Ready with a whole packet.
    pub fn poll(
        &mut self,
        client: &ClientState,
        has_selected_bucket: bool,
        context: &mut Context,
    ) -> Poll<Vec<u8>> {
        let member = client.handle.member().expect("it has subscribed");
        let asker = map::Asker::of(client, has_selected_bucket);
        let (revision, map) = loop {
            ready!(self.0.poll_unpin(context));
            self.0 = member.next_catalog().boxed();
            let catalog = member.catalog();
            if let Some(map) = map::of_cluster(&asker, &catalog) {
                break (catalog.version, map);
            }
        };
        let bucket = map["name"].as_str().unwrap_or_default();
        let header = Header {
            magic: SERVER_REQUEST_MAGIC,
            opcode: MAP_CHANGED,
            ..Header::default()
        };
        let extras = [map::EPOCH, revision].map(u64::to_be_bytes).concat();
        let (value, mut packet) = (map.to_string(), Vec::new());
        header.write(&extras, bucket.as_bytes(), value.as_bytes(), &mut packet);
        Poll::Ready(packet)
    }
}
