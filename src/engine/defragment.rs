//! Moving items out of sparse pages, so that resident memory follows what is stored.

use super::Engine;
use crate::model::Key;
use crate::storage::memory::Position;
use crate::storage::memory::heap::Evacuation;

impl Engine {
    /// Frees pages until `bytes` are freed or few holes are left. No lock may be held.
    #[cold]
    pub fn defragment(&self, mut bytes: usize) {
        while bytes > 0
            && let Some(evacuation) = Evacuation::begin()
        {
            let buckets = self.catalog.all();
            evacuation.for_each_item(|address, key| {
                let key = Key::new(key).expect("a stored key");
                for bucket in buckets.iter().filter(|b| !b.partitions().is_empty()) {
                    let mut partition = bucket.lock(key.partition());
                    if let Position::Occupied(index) = partition.find(key)
                        && partition.get_mut(index).move_from(address)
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
}
