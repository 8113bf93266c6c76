//! How far the log must get before a client may be told what its commands did or saw.

use std::sync::Arc;

use crate::model::Refusal;
use crate::storage::log::{Log, Lsn};

pub struct Barrier {
    log: Option<Arc<Log>>,
    /// How far the log was safe at the last look.
    safe: Lsn,
    /// The last record that any outcome so far has made or revealed.
    depends_on: Lsn,
    /// The last record that must be synced too, whatever the mode.
    must_sync: Lsn,
}

impl Barrier {
    pub(super) fn new(log: Option<Arc<Log>>) -> Barrier {
        Barrier {
            log,
            safe: 0,
            depends_on: 0,
            must_sync: 0,
        }
    }

    #[inline]
    pub(in crate::engine) fn look_at_log(&mut self) {
        self.safe = self.log.as_deref().map_or(0, Log::safe);
    }

    #[inline]
    pub(super) fn safe(&self) -> Lsn {
        self.safe
    }

    #[inline]
    pub(in crate::engine) fn depend_on(&mut self, lsn: Lsn) {
        self.depends_on = self.depends_on.max(lsn);
    }

    /// For an outcome that may reveal any write so far.
    pub fn depend_on_everything(&mut self) {
        self.depend_on(self.log.as_deref().map_or(0, Log::appended));
    }

    /// Asks that the outcomes so far also be synced before they are passed on.
    pub fn require_sync(&mut self) {
        self.must_sync = self.depends_on;
    }

    /// The record that must be safe before the outcomes so far are passed on.
    #[inline]
    pub fn awaited(&self) -> Option<Lsn> {
        Some(self.depends_on).filter(|&lsn| lsn > self.safe)
    }

    /// The record that [`Barrier::require_sync`] is still waiting for.
    #[inline]
    pub fn awaited_sync(&self) -> Option<Lsn> {
        let is_unsynced = |&lsn: &Lsn| self.log.as_ref().is_some_and(|log| log.synced() < lsn);
        Some(self.must_sync)
            .filter(|&lsn| lsn > 0)
            .filter(is_unsynced)
    }

    /// Blocks until the outcomes so far may be passed on. Not for a network thread.
    pub fn wait(&self) -> Result<(), Refusal> {
        let Some(log) = &self.log else {
            return Ok(());
        };
        if log.safe() < self.depends_on {
            log.write().map_err(|_| Refusal::DiskFailed)?;
        }
        if self.awaited_sync().is_some() {
            log.sync().map_err(|_| Refusal::DiskFailed)?;
        }
        match log.safe() >= self.depends_on {
            true => Ok(()),
            false => Err(Refusal::DiskFull),
        }
    }
}
