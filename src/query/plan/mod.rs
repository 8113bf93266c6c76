//! From a statement's tree to what is run: names are resolved, and ways to the data are chosen.

mod access;
mod binder;
mod call;
pub mod explain;
mod from;
mod index;
mod order;
mod select;
mod share;
mod tree;
mod window;
mod write;

pub use binder::Binder;
pub use index::IndexPlan;
pub use share::{Share, Sharer, Work};
pub use tree::*;
