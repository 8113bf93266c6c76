//! What has changed since the last checkpoint. That decides when the next one is due, and when
//! writers have to wait for it.

use std::ops::AddAssign;

use crate::model::Refusal;

/// Shares of the limit are in thousandths.
const WHOLE: u64 = 1000;
/// What clients may add before a checkpoint that is due has begun.
const ALLOWED_AT_REST: u64 = 1250;
/// What they may add as one begins. The rest is let in as it goes, so writers that outrun it meet
/// many short waits instead of one long one.
const ALLOWED_AT_START: u64 = 400;

/// What changes cost until a checkpoint has stored them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Burden {
    /// In memory until then, and on the disk for the checkpoint.
    pub bytes: u64,
    /// What storing them may take on the disk besides, at the worst.
    pub extra_disk: u64,
    /// About how long a start would take to replay them.
    pub nanos: u64,
}

impl AddAssign for Burden {
    #[inline]
    fn add_assign(&mut self, other: Burden) {
        self.bytes += other.bytes;
        self.extra_disk += other.extra_disk;
        self.nanos += other.nanos;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// Since the last checkpoint began.
    pub recent: Burden,
    /// Taken on by checkpoints that have not succeeded yet.
    pub unfinished: Burden,
    /// A checkpoint is due at this much.
    pub limit: Burden,
    /// It is also due when it may take this much of the disk.
    pub(super) bytes_that_fit: u64,
    allowed: u64,
    pub(super) is_requested: bool,
    pub(super) is_running: bool,
    /// Why the last checkpoint failed, if it did.
    pub failure: Option<Refusal>,
    /// How many checkpoints have ended, well or not.
    pub attempts: u64,
    /// How often a client has been made to wait for one.
    pub waits: u64,
}

impl Backlog {
    pub(super) fn new(limit: Burden, replayed: Burden) -> Backlog {
        Backlog {
            recent: replayed,
            limit,
            bytes_that_fit: limit.bytes,
            allowed: ALLOWED_AT_REST,
            ..Backlog::default()
        }
    }

    /// Whether the recent changes are this many thousandths of the limit.
    #[inline]
    pub fn reaches(&self, share: u64) -> bool {
        self.recent.bytes * WHOLE >= self.limit.bytes * share
            || (self.recent.bytes + self.recent.extra_disk) * WHOLE
                >= self.bytes_that_fit.saturating_mul(share)
            || self.recent.nanos * WHOLE >= self.limit.nanos * share
    }

    pub(super) fn is_due(&self) -> bool {
        self.is_requested || self.reaches(WHOLE)
    }

    #[inline]
    pub(super) fn holds_clients_back(&self) -> bool {
        self.failure.is_none() && self.reaches(self.allowed)
    }

    /// What can be added before clients are held back, if its bytes include any extra disk.
    pub(super) fn headroom(&self) -> Burden {
        let left =
            |limit: u64, used| (limit.saturating_mul(self.allowed) / WHOLE).saturating_sub(used);
        let on_disk = left(
            self.bytes_that_fit,
            self.recent.bytes + self.recent.extra_disk,
        );
        Burden {
            bytes: left(self.limit.bytes, self.recent.bytes).min(on_disk),
            extra_disk: 0,
            nanos: left(self.limit.nanos, self.recent.nanos),
        }
    }

    pub(super) fn begin(&mut self) {
        self.unfinished += std::mem::take(&mut self.recent);
        (self.allowed, self.is_requested, self.is_running) = (ALLOWED_AT_START, false, true);
    }

    pub(super) fn advance(&mut self, done: f64) {
        self.allowed =
            ALLOWED_AT_START + (done * (ALLOWED_AT_REST - ALLOWED_AT_START) as f64) as u64;
    }

    pub(super) fn stop_running(&mut self, has_succeeded: bool) {
        self.is_running = false;
        if has_succeeded {
            self.unfinished = Burden::default();
        }
    }

    pub(super) fn end(&mut self, failure: Option<Refusal>) {
        (self.failure, self.allowed) = (failure, ALLOWED_AT_REST);
        self.attempts += 1;
    }
}
