//! Moving items out of sparse pages, so that resident memory follows what is stored.

use crate::engine::state::Engine;
use crate::model::Key;
use crate::storage::memory::Position;

/// Frees pages until `bytes` are freed or few holes are left.
#[cold]
pub fn defragment(engine: &Engine, mut bytes: usize) {
    while bytes > 0
        && let Some(evacuation) = engine.heap.begin_evacuation()
    {
        let buckets = engine.catalog.all();
        evacuation.for_each_item(|address, key| {
            let key = Key::new(key).expect("a stored key");
            for bucket in buckets.iter().filter(|b| !b.partitions().is_empty()) {
                let items = &mut bucket.lock(key.partition()).items;
                if let Position::Occupied(index) = items.find(key)
                    && items.get_mut(index).move_from(address, &engine.heap)
                {
                    break;
                }
            }
        });
        match evacuation.finish() {
            // What is left belongs to a flush that is still being freed.
            0 => return,
            freed => bytes = bytes.saturating_sub(freed),
        }
    }
}
