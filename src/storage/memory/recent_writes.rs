//! A partition's writes that the log has not yet made safe, so that only the replies which would
//! reveal one have to wait. Positions are those of the log.

use std::collections::VecDeque;

const KEPT_CAPACITY: usize = 16;

#[derive(Default)]
pub struct RecentWrites {
    latest: u64,
    /// The last change to the whole partition.
    flush: u64,
    /// Key hashes and positions, oldest first.
    writes: VecDeque<(u32, u64)>,
}

impl RecentWrites {
    /// The position of the last write to any key.
    #[inline]
    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// A position that covers the last write to the key with this hash.
    pub fn latest_for(&self, hash: u32) -> u64 {
        let write = self.writes.iter().rfind(|write| write.0 == hash);
        write.map_or(self.flush, |write| write.1)
    }

    /// Also forgets the writes up to `safe`.
    #[inline]
    pub fn note_write(&mut self, hash: u32, position: u64, safe: u64) {
        if self.latest <= safe {
            self.writes.clear();
            self.writes.shrink_to(KEPT_CAPACITY);
        }
        while self.writes.front().is_some_and(|oldest| oldest.1 <= safe) {
            self.writes.pop_front();
        }
        match self.writes.back_mut() {
            Some(newest) if newest.0 == hash => newest.1 = position,
            _ => self.writes.push_back((hash, position)),
        }
        self.latest = position;
    }

    pub fn note_flush(&mut self, position: u64) {
        self.writes.clear();
        (self.latest, self.flush) = (position, position);
    }
}
