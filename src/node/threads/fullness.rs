//! Says in the log when memory fills, so that items have to leave it.

use std::time::{Duration, Instant};

use indicatif::HumanBytes;

use super::episode::{Episode, Turn};
use crate::engine::{Engine, Stat};

/// A full memory is a lasting state, which a pause between writes does not end.
const CALM: Duration = Duration::from_secs(3600);

pub struct Fullness {
    evicting: Episode,
    paging_out: Episode,
}

impl Default for Fullness {
    fn default() -> Fullness {
        Fullness {
            evicting: Episode::ending_after(CALM),
            paging_out: Episode::ending_after(CALM),
        }
    }
}

impl Fullness {
    pub fn report(&mut self, engine: &Engine) {
        let (now, totals) = (Instant::now(), engine.totals_since_start());
        let limit = HumanBytes(engine.config().memory_limit as u64);
        match self.evicting.observe(totals[Stat::Evictions], now) {
            Some(Turn::Began) => {
                tracing::warn!(
                    "memory is full at {limit} (-m), so items are being evicted and lost"
                )
            }
            Some(Turn::Ended) => tracing::info!("no item has been evicted for an hour"),
            None => {}
        }
        match self.paging_out.observe(totals[Stat::PagedOut], now) {
            Some(Turn::Began) => tracing::info!(
                "memory is full at {limit} (-m), so the least used items are read from disk; none is lost"
            ),
            Some(Turn::Ended) => tracing::info!("no item has had to leave memory for an hour"),
            None => {}
        }
    }
}
