//! Numbering keys of a few values each, which can be looked up without being made.

use std::hash::{BuildHasher, Hash, Hasher};
use std::hint::black_box;
use std::mem;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::peek::Peek;
use crate::query::budget::table_entry;
use crate::query::{Account, Result, Value};

#[derive(Default)]
pub struct KeyTable {
    /// The keys' parts, one key after another.
    parts: Vec<Value>,
    width: usize,
    numbers: HashTable<(KeyHash, usize)>,
    hasher: RandomState,
}

pub type KeyHash = u64;
/// A key's number, or else its hash.
pub type Found = Result<usize, KeyHash>;

impl KeyTable {
    #[inline]
    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    #[inline]
    pub fn key(&self, number: usize) -> &[Value] {
        &self.parts[number * self.width..][..self.width]
    }

    #[inline]
    pub fn find(&self, key: &[Value]) -> Found {
        self.find_by(key.len(), |place| Peek::of(&key[place]))
    }

    /// Brings what finding these keys will read into the cache. Its loop is short enough for the
    /// processor to wait for many of them at once.
    pub fn warm<'k>(&self, keys: impl Iterator<Item = &'k [Value]>) {
        let hashes = Vec::from_iter(keys.map(|key| self.hash_of(key.iter().map(Peek::of))));
        for hash in hashes {
            let found = self.numbers.find(hash, |&(known, _)| known == hash);
            let first_part = found.and_then(|&(_, number)| self.key(number).first());
            black_box(first_part.map(mem::discriminant));
        }
    }

    #[inline(always)]
    fn hash_of<'k>(&self, parts: impl Iterator<Item = Peek<'k>>) -> KeyHash {
        let mut hasher = self.hasher.build_hasher();
        parts.for_each(|part| part.hash(&mut hasher));
        hasher.finish()
    }

    #[inline(always)]
    pub fn find_by<'k>(&self, width: usize, part: impl Fn(usize) -> Peek<'k>) -> Found {
        let hash = self.hash_of((0..width).map(&part));
        let found = self.numbers.find(hash, |&(known, number)| {
            let is_same = |place| part(place) == Peek::of(&self.parts[number * width + place]);
            known == hash && (0..width).all(is_same)
        });
        found.map(|&(_, number)| number).ok_or(hash)
    }

    /// Takes the parts of a key that was not found, and returns its number.
    pub fn add(
        &mut self,
        hash: KeyHash,
        key: &mut Vec<Value>,
        memory: &mut Account,
    ) -> Result<usize> {
        let number = self.len();
        self.width = key.len();
        memory.charge(table_entry::<(KeyHash, usize)>())?;
        (key.drain(..)).try_for_each(|part| part.push_onto(&mut self.parts, memory))?;
        self.numbers
            .insert_unique(hash, (hash, number), |&(hash, _)| hash);
        Ok(number)
    }

    /// Each key's hash and number, in no order.
    pub fn hashes(&self) -> impl Iterator<Item = (KeyHash, usize)> {
        self.numbers.iter().copied()
    }

    /// Returns the keys' parts in order. Keys that are added later hash as before.
    pub fn take_all(&mut self) -> Vec<Value> {
        self.numbers = HashTable::new();
        mem::take(&mut self.parts)
    }
}
