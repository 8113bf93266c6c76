//! Finding the cold events and counters that a bucket's retention has passed.

use super::error::ColdError;
use super::run::Values;
use super::scan::Scan;
use super::store::ColdStore;
use crate::model::event_key::hour_of_series;
use crate::model::{Retention, Selection};

/// One pass over a bucket's files. It reads the counters, and of the events that are kept only
/// one key for each series.
pub struct OldHours {
    retention: Retention,
    /// Over the counters at first, and then over one series at a time.
    scan: Option<Scan>,
    /// The last that has been looked at, or `None` once all have.
    series: Option<Vec<u8>>,
}

impl OldHours {
    pub fn new(retention: Retention, store: &ColdStore) -> OldHours {
        OldHours {
            retention,
            scan: Some(store.scan(Selection::Counters, Values::NotWanted)),
            series: Some(Vec::new()),
        }
    }

    pub fn horizon(&self) -> u32 {
        self.retention.horizon
    }

    pub fn is_done(&self) -> bool {
        self.series.is_none()
    }

    /// Looks at up to `limit` more keys, and returns those that are to go.
    pub fn next_keys(
        &mut self,
        store: &ColdStore,
        limit: usize,
    ) -> Result<Vec<Box<[u8]>>, ColdError> {
        let mut keys = Vec::new();
        for _ in 0..limit {
            let Some(last) = &self.series else { break };
            match self.scan.as_mut().map(Scan::next).transpose()?.flatten() {
                Some((item, _)) if self.retention.has_removed(item.key) => {
                    keys.push(item.key.into())
                }
                Some(_) => {}
                None => {
                    self.series = store.series_after(last)?;
                    let is_old =
                        |series: &&Vec<u8>| self.retention.has_removed_hour(hour_of_series(series));
                    self.scan = (self.series.as_ref().filter(is_old))
                        .map(|series| store.scan(Selection::prefix(series), Values::NotWanted));
                }
            }
        }
        Ok(keys)
    }
}
