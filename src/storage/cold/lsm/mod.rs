//! Trees on a real disk: log-structured merge trees of `lsm-tree`'s table files.
//!
//! That crate supplies the tables, with their checksums, compression, partitioned indexes and
//! filters, and the caches. Which tables make up a tree, and which are merged next, is decided here.
//! Its own tree takes no merge policy but the built-in ones, and these consume whole tables: a small
//! table of deletes that spans the keys is either never merged, or needs room for a copy of all
//! that it spans. A full disk could then not be emptied.

mod folder;
mod gate;
mod layers;
mod manifest;
mod merge;
mod output;
mod salvage;
mod table;
mod tree;
mod trees;

pub use folder::MAX_OPEN_FILES;
pub use salvage::{Loss, Repair};
pub use trees::LsmTrees;
