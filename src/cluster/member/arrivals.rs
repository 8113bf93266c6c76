//! Which events this node has delivered, for the writers that wait until theirs are in place.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::cluster::catalog::GroupId;
use crate::cluster::command::Serial;
use crate::model::Landed;

/// How long a leader keeps the number and CAS of an event that nobody has asked for. Serials follow
/// the time in nanoseconds.
const KEPT: Serial = 5_000_000_000;

/// What this node's deliveries have come to. None of it has to last.
#[derive(Default)]
pub struct Arrivals {
    groups: Mutex<BTreeMap<GroupId, Delivered>>,
    failed_rounds: AtomicU64,
    pub round_ended: Notify,
    /// An outbox may have more to deliver.
    pub wanted: Notify,
}

#[derive(Default)]
struct Delivered {
    below: Serial,
    /// By first serial.
    landed: BTreeMap<Serial, Landed>,
}

impl Arrivals {
    /// All of the group's events with lower serials have been delivered.
    pub fn sent(&self, group: GroupId) -> Serial {
        self.groups.lock().get(&group).map_or(0, |it| it.below)
    }

    pub fn note(&self, group: GroupId, below: Serial, landed: Vec<(Serial, Landed)>) {
        let mut groups = self.groups.lock();
        let delivered = groups.entry(group).or_default();
        while let Some(old) = delivered
            .landed
            .first_entry()
            .filter(|it| it.key() + KEPT < below)
        {
            old.remove();
        }
        delivered.below = below;
        delivered.landed.extend(landed);
        self.round_ended.notify_waiters();
    }

    /// What it knows of each of the group's events, which it then forgets.
    pub fn take(&self, group: GroupId, serials: &[Serial]) -> Vec<Option<Landed>> {
        let mut groups = self.groups.lock();
        let landed = &mut groups.entry(group).or_default().landed;
        serials.iter().map(|it| landed.remove(it)).collect()
    }

    pub fn failed_rounds(&self) -> u64 {
        self.failed_rounds.load(Relaxed)
    }

    pub fn note_failure(&self) {
        self.failed_rounds.fetch_add(1, Relaxed);
        self.round_ended.notify_waiters();
    }
}
