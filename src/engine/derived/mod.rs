//! What follows from the items, and changes together with them.

mod counter_list;
mod index;
mod index_set;
mod watch;

pub use counter_list::CounterList;
pub use index::{Extractor, Index};
pub use index_set::{IndexChanges, IndexSet};
pub use watch::Watch;
