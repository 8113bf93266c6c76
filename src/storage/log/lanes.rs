//! Each worker queues changes to items in a lane of its own, so that writers share no lock.
//!
//! Whoever locks the queue first gathers the lanes into it, and afterwards gives each a share of
//! what it would admit. So the queue's rules hold exactly, and its users never see a lane.
//!
//! Between two gatherings the lanes have no order among them. That is harmless for different keys,
//! as they reach the disk in one atomic batch. A key that another lane holds goes through the queue.

use std::ops::{Deref, DerefMut};

use parking_lot::{Mutex, MutexGuard};

use super::backlog::Burden;
use super::pending::Pending;
use super::queue::{Allowance, Lsn, Queue};
use super::record::Encoded;
use crate::storage::stripes::{STRIPES, Striped};

/// Enough to make gathering rare, and little enough to stay in a core's cache.
const LANE_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct Lane {
    records: Pending,
    burden: Burden,
    allowance: Allowance,
    /// The last position that is in no lane.
    gathered: Lsn,
    /// The position that all its records share.
    lsn: Lsn,
}

impl Lane {
    /// `after` is the position of the key's last change. `None` if the queue has to decide.
    #[inline]
    pub fn push(&mut self, record: &Encoded, after: Lsn, burden: Burden) -> Option<Lsn> {
        if after > self.gathered && after != self.lsn {
            return None;
        }
        if !self.records.supersede(record) {
            self.allowance = self.allowance.less(record.size() as u64, burden)?;
            self.burden += burden;
            self.records.push(record);
        }
        Some(self.lsn)
    }

    #[inline]
    pub fn has_room_for(&self, len: u64) -> bool {
        self.allowance.less(len, Burden::default()).is_some()
    }
}

/// The queue, with all that was in the lanes.
pub struct Gathered<'a> {
    queue: MutexGuard<'a, Queue>,
    lanes: [MutexGuard<'a, Lane>; STRIPES],
}

impl<'a> Gathered<'a> {
    pub fn new(queue: &'a Mutex<Queue>, lanes: &'a Striped<Mutex<Lane>>) -> Gathered<'a> {
        let mut queue = queue.lock();
        let mut lanes = lanes.all().map(Mutex::lock);
        for lane in lanes.iter_mut().filter(|lane| !lane.records.is_empty()) {
            let lane = &mut **lane;
            queue.take_over(&mut lane.records, std::mem::take(&mut lane.burden));
            queue.lsn = lane.lsn;
        }
        Gathered { queue, lanes }
    }
}

impl Drop for Gathered<'_> {
    fn drop(&mut self) {
        let mut share = self.queue.allowance().divided_by(STRIPES as u64);
        share.len = share.len.min(LANE_BYTES);
        let gathered = self.queue.lsn;
        for (lane, lsn) in self.lanes.iter_mut().zip(gathered + 1..) {
            (lane.allowance, lane.gathered, lane.lsn) = (share, gathered, lsn);
        }
    }
}

impl Deref for Gathered<'_> {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.queue
    }
}

impl DerefMut for Gathered<'_> {
    fn deref_mut(&mut self) -> &mut Queue {
        &mut self.queue
    }
}
