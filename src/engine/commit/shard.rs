//! A locked partition, and a key's place in it.

use std::ops::{Deref, DerefMut};

use parking_lot::MutexGuard;

use crate::engine::catalog::{Bucket, Shard};
use crate::engine::state::Engine;
use crate::storage::memory::{Item, Position};

pub struct LockedShard<'a> {
    pub engine: &'a Engine,
    pub bucket: &'a Bucket,
    pub partition: usize,
    shard: MutexGuard<'a, Shard>,
}

/// Where a key's item is. It holds only while the partition stays locked.
pub struct Place {
    pub position: Position,
    pub hash: u32,
    /// A copy of the item, if the table lacks it and the cold files have it.
    pub cold: Option<Item>,
}

impl<'a> LockedShard<'a> {
    #[inline(always)]
    pub fn new(engine: &'a Engine, bucket: &'a Bucket, partition: usize) -> LockedShard<'a> {
        LockedShard {
            engine,
            bucket,
            partition,
            shard: bucket.lock(partition),
        }
    }

    pub fn place_at(&self, index: usize) -> Place {
        Place {
            position: Position::Occupied(index),
            hash: self.items.get(index).hash(),
            cold: None,
        }
    }

    /// It may have expired, or be a tombstone.
    #[inline(always)]
    pub fn at<'p>(&'p self, place: &'p Place) -> Option<&'p Item> {
        match place.position {
            Position::Occupied(index) => Some(self.items.get(index)),
            Position::Vacant(_) => place.cold.as_ref(),
        }
    }
}

impl Deref for LockedShard<'_> {
    type Target = Shard;

    #[inline(always)]
    fn deref(&self) -> &Shard {
        &self.shard
    }
}

impl DerefMut for LockedShard<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Shard {
        &mut self.shard
    }
}
