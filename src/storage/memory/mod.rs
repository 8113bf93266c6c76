//! Items in memory: the partitions that hold them, and the heap under them.

pub mod heap;
mod item;
mod locks;
mod partition;
mod table;
mod unsettled;

pub use item::{Item, ItemHint, Version};
pub use partition::Partition;
pub use table::{Position, SlotHint};
