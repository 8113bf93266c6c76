//! Items in memory: the partitions that hold them, and the heap under them.

mod heap;
mod item;
mod locks;
mod partition;
mod recent_writes;
mod table;
mod unstored;

pub use heap::{Heap, allow_huge_pages};
pub use item::{Item, ItemHint, Version, prefetch_all_of};
pub use locks::Locks;
pub use partition::Partition;
pub use recent_writes::RecentWrites;
pub use table::{Position, SlotHint};
pub use unstored::Unstored;
