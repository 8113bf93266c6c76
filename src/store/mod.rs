//! Items and the partitions that hold them. Nothing here knows what a command means.

mod expiry;
pub mod heap;
mod item;
mod key;
mod locks;
mod partition;
mod table;
mod unsettled;

pub use expiry::Expiry;
pub use item::{Attributes, Item, ItemHint, Version};
pub use key::{COUNTER_SUFFIX, Key, MAX_KEY_LEN, PARTITIONS, is_counter_key};
pub use partition::Partition;
pub use table::{Position, SlotHint};
