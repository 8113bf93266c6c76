//! The cold store by itself, on real files and on a fake that fails on demand.

mod damage;
pub mod fake_trees;
mod merging;
mod model;
mod reference;
mod store;
