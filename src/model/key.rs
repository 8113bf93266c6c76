//! A key, hashed once for everything that follows.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use foldhash::quality::RandomState;

pub const MAX_KEY_LEN: usize = 250;
pub const PARTITIONS: usize = 1024;
pub const COUNTER_SUFFIX: &str = "::counter";

/// Seeded at random, so that no fixed set of keys can pile up in one spot of a table.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    bytes: &'a [u8],
    hash: u32,
    partition: u32,
}

impl<'a> Key<'a> {
    /// As many as fit in one word beside an item's address.
    pub const HASH_BITS: u32 = 20;

    /// `None` if `bytes` is empty or longer than [`MAX_KEY_LEN`].
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Option<Key<'a>> {
        if bytes.is_empty() || bytes.len() > MAX_KEY_LEN {
            return None;
        }
        let mut hasher = HASHER.build_hasher();
        hasher.write(bytes);
        Some(Key {
            bytes,
            hash: (hasher.finish() >> (u64::BITS - Key::HASH_BITS)) as u32,
            // Couchbase's clients route by this formula.
            partition: (crc32fast::hash(bytes) >> 16) & 0x7fff,
        })
    }

    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn hash(&self) -> u32 {
        self.hash
    }

    #[inline]
    pub fn partition(&self) -> usize {
        self.partition as usize % PARTITIONS
    }
}

#[inline]
pub fn is_counter_key(key: &[u8]) -> bool {
    key.ends_with(COUNTER_SUFFIX.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_match_those_of_couchbase_clients() {
        for (key, partition) in [("hello", 528), ("user::1234", 495), ("Zürich", 779)] {
            assert_eq!(Key::new(key.as_bytes()).unwrap().partition(), partition);
        }
    }
}
