//! Says in the log when a quota or the memory limit begins to refuse writes, and when that ends.

use std::collections::HashMap;
use std::time::Instant;

use super::episode::{Episode, Turn};
use crate::engine::{Engine, Stat};

#[derive(Default)]
pub struct Refusals {
    memory: Episode,
    quotas: HashMap<String, Episode>,
}

impl Refusals {
    pub fn report(&mut self, engine: &Engine) {
        let (now, totals) = (Instant::now(), engine.totals_since_start());
        match self.memory.observe(totals[Stat::StoreNoMemory], now) {
            Some(Turn::Began) => tracing::warn!("writes are being refused for lack of memory (-m)"),
            Some(Turn::Ended) => tracing::info!("writes are no longer being refused for memory"),
            None => {}
        }
        // Buckets that have been dropped are not carried over.
        let mut earlier = std::mem::take(&mut self.quotas);
        for (name, count) in engine.quota_refusals() {
            let mut episode = earlier.remove(&name).unwrap_or_default();
            match episode.observe(count, now) {
                Some(Turn::Began) => {
                    tracing::warn!("the bucket {name} is refusing writes at its quota");
                }
                Some(Turn::Ended) => {
                    tracing::info!("the bucket {name} has stopped refusing writes")
                }
                None => {}
            }
            self.quotas.insert(name, episode);
        }
    }
}
