//! A set of keys that takes about a bit for each event, as the keys that a scan has to remember are
//! mostly neighbours.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use crate::model::event_key::split_event_key;

/// 128 bits from two hashes with random seeds, which makes a collision too unlikely to matter.
type Fingerprint = [u64; 2];

#[derive(Default)]
pub struct KeySet {
    hashers: [RandomState; 2],
    /// A bit for each of 64 neighbouring events, or one for any other key.
    bits: HashMap<Fingerprint, u64>,
}

impl KeySet {
    pub fn insert(&mut self, key: &[u8]) {
        let (fingerprint, bit) = self.place_of(key);
        *self.bits.entry(fingerprint).or_default() |= bit;
    }

    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        !self.bits.is_empty() && {
            let (fingerprint, bit) = self.place_of(key);
            self.bits
                .get(&fingerprint)
                .is_some_and(|bits| bits & bit != 0)
        }
    }

    pub fn footprint(&self) -> usize {
        self.bits.capacity() * (size_of::<(Fingerprint, u64)>() + 4)
    }

    #[inline]
    fn place_of(&self, key: &[u8]) -> (Fingerprint, u64) {
        let (name, group, bit) = match split_event_key(key) {
            Some((series, number)) => (series, number / 64, number % 64),
            None => (key, u64::MAX, 0),
        };
        (
            self.hashers
                .each_ref()
                .map(|hasher| hasher.hash_one((name, group))),
            1 << bit,
        )
    }
}
