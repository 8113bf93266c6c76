//! What follows from the items, and changes together with them.

mod counter_list;
mod delta;
mod index;
mod index_set;
mod watch;

pub use counter_list::CounterList;
pub use index::{Extractor, FrozenIndex, Index, IndexEntry};
pub use index_set::{IndexChanges, IndexSet};
pub use watch::Watch;
