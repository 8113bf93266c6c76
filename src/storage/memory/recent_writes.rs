//! A partition's writes that the log has not yet made safe, so that only the replies which would
//! reveal one have to wait. Positions are those of the log.

use smallvec::SmallVec;

/// A partition seldom has more, and looking elsewhere would cost each write a cache miss.
const INLINE: usize = 3;

#[derive(Default)]
pub struct RecentWrites {
    latest: u64,
    /// The last change to the whole partition.
    flush: u64,
    /// The last position of each key's hash.
    writes: SmallVec<[(u32, u64); INLINE]>,
}

impl RecentWrites {
    /// The position of the last write to any key.
    #[inline]
    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// A position that covers the last write to the key with this hash.
    #[inline]
    pub fn latest_for(&self, hash: u32) -> u64 {
        let write = self.writes.iter().find(|write| write.0 == hash);
        write.map_or(self.flush, |write| write.1)
    }

    /// Also forgets the writes up to `safe`.
    #[inline]
    pub fn note_write(&mut self, hash: u32, position: u64, safe: u64) {
        (self.writes).retain(|write| write.1 > safe && write.0 != hash);
        if self.writes.is_empty() && self.writes.spilled() {
            self.writes = SmallVec::new();
        }
        self.writes.push((hash, position));
        self.latest = self.latest.max(position);
    }

    pub fn note_flush(&mut self, position: u64) {
        self.writes.clear();
        (self.latest, self.flush) = (position, position);
    }
}
