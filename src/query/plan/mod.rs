//! From a statement's tree to what is run: names are resolved, and ways to the data are chosen.

mod access;
mod assignment;
mod binder;
mod call;
mod condition;
mod derived;
pub mod explain;
mod from;
mod index;
mod keyspace;
mod merge;
mod order;
mod select;
mod share;
mod tree;
mod view;
mod window;
mod write;
mod write_tree;

pub use binder::Binder;
pub use condition::Condition;
pub use index::IndexPlan;
pub use share::{Share, Sharer, Work};
pub use tree::*;
pub use view::{ViewPlan, ViewScan, ViewShape};
pub use write_tree::*;
