//! What follows from the items, and changes together with them.

mod counter_list;
mod delta;
mod index;
mod index_set;
mod views;
mod watch;

pub use counter_list::CounterList;
pub use index::{Extractor, FrozenIndex, Index, IndexEntry, SortKeys};
pub use index_set::{IndexChanges, IndexSet};
pub use views::{FrozenView, ItemShift, Shares, Summarizer, View, ViewSet, Writes};
pub use watch::Watch;

/// What a definition makes of each item.
pub enum Derivation {
    Index(Box<dyn Extractor>),
    View(Box<dyn Summarizer>),
}
