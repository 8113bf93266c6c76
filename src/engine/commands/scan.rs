//! Going through a bucket's items, a few at a time.

use super::handle::Handle;
use crate::engine::catalog::Shard;
use crate::engine::commit::Caller;
use crate::model::PARTITIONS;
use crate::storage::memory::{Item, ItemHint, Partition};

/// How far a scan has got. The default is the start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    partition: usize,
    hash: u32,
}

impl Cursor {
    /// `None` if there is no such partition.
    pub fn start_of(partition: usize) -> Option<Cursor> {
        (partition < PARTITIONS).then_some(Cursor { partition, hash: 0 })
    }

    /// `rest` of this partition, or else the next one.
    fn then(self, rest: Option<Cursor>) -> Option<Cursor> {
        rest.or(Cursor::start_of(self.partition + 1))
    }
}

impl Handle {
    /// Visits the next few items, and returns where to go on, if anywhere. A whole scan visits
    /// once every item that exists throughout.
    pub fn scan(&mut self, from: Cursor, visit: impl FnMut(&Item, u64)) -> Option<Cursor> {
        self.bucket.partitions().next()?;
        from.then(self.scan_partition(from, Partition::SCAN_STEP, visit))
    }

    /// Adds where the items are that [`Handle::scan`] would visit now, so that they can be
    /// prefetched during other work.
    pub fn foresee(&self, from: Cursor, hints: &mut Vec<ItemHint>) {
        let shard = self.bucket.lock(from.partition);
        hints.extend(
            shard
                .items
                .scan(from.hash, Partition::SCAN_STEP)
                .0
                .map(Item::hint),
        );
    }

    /// Visits the items in the next `slots` slots, and returns where to go on in this partition.
    pub fn scan_partition(
        &mut self,
        from: Cursor,
        slots: usize,
        visit: impl FnMut(&Item, u64),
    ) -> Option<Cursor> {
        let shard = self.bucket.lock(from.partition);
        let (items, next) = shard.items.scan(from.hash, slots);
        items.clone().for_each(|item| item.hint().prefetch());
        visit_live(&shard, &mut self.caller, items, visit);
        next.map(|hash| Cursor { hash, ..from })
    }

    /// Like [`Handle::scan`], but over only the keys that end in `::counter`, at a cost that does
    /// not depend on how many other keys there are.
    pub fn scan_counters(&mut self, from: Cursor, visit: impl FnMut(&Item, u64)) -> Option<Cursor> {
        self.bucket.partitions().next()?;
        let shard = self.bucket.lock(from.partition);
        let (items, next) = (shard.counters).scan(&shard.items, from.hash, Partition::SCAN_STEP);
        visit_live(&shard, &mut self.caller, items, visit);
        from.then(next.map(|hash| Cursor { hash, ..from }))
    }
}

fn visit_live<'a>(
    shard: &Shard,
    caller: &mut Caller,
    items: impl IntoIterator<Item = &'a Item>,
    mut visit: impl FnMut(&Item, u64),
) {
    caller.barrier.depend_on(shard.recent_writes.latest());
    let live = items.into_iter().filter(|item| item.is_live(caller.now));
    live.for_each(|item| visit(item, shard.reported_cas(item, caller.now)));
}
