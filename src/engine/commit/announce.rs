//! Telling the feed of an item that a command has just made.

use super::caller::Caller;
use super::shard::LockedShard;
use crate::engine::feed::Announced;
use crate::model::event_key::type_of_event;
use crate::model::{ItemView, Stamp};
use crate::storage::log::Lsn;

impl LockedShard<'_> {
    #[inline(always)]
    pub fn announce(&self, item: ItemView, stamp: Stamp, lsn: Option<Lsn>, caller: &Caller) {
        let (engine, bucket) = (self.engine, self.bucket);
        let is_followed = bucket.feed.is_followed();
        if !(caller.counts_events || is_followed) || item.attributes.deleted {
            return;
        }
        let Some(event_type) = type_of_event(item.key) else {
            return;
        };
        if caller.counts_events {
            let label = (bucket.label).get_or_init(|| engine.tally.label(&bucket.name()));
            engine.tally.count(label, event_type);
        }
        if is_followed {
            let (event, lsn) = (Announced::new(item, stamp), lsn.unwrap_or(0));
            (bucket.feed).publish(event_type, &event, lsn, &engine.allowance);
        }
    }
}
