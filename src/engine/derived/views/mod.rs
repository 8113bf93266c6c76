//! Views: totals by group, which change together with the items.
//!
//! A view has the same three layers as an index, but each holds differences, which are added up when
//! it is read. So a write never reads the disk for it. Its *live* rows follow from the items. If it
//! keeps what lapses, that moves to its *kept* rows, which nothing else could rebuild.

mod delta;
mod ranks;
mod set;
mod stored;
mod view;

pub use set::ViewSet;
pub use stored::Writes;
pub use view::{FrozenView, ItemShift, Shares, Summarizer, View};
