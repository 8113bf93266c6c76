//! The items of one keyspace on disk, in immutable, sorted, compressed files.
//!
//! A [`ColdStore`] gives items, index entries and expiry times a place in a [`Tree`] of plain
//! bytes. It changes only by checkpoints, each of which is atomic and durable. Nothing here starts
//! a thread: the caller runs one checkpoint at a time, merges beside it, and reads from anywhere.
//! Damage is always an error, since a miss would restart a counter.

mod ceilings;
mod changes;
mod checkpoint;
mod derived;
mod error;
mod event_walk;
mod expiry;
mod fetch;
mod item;
mod layout;
mod lsm;
mod old_hours;
mod reader;
mod repair;
mod run;
mod scan;
mod selection;
mod store;
mod summary;
mod tree;
mod varint;

pub use changes::Changes;
pub use derived::{Derived, DerivedChange};
pub use error::{ColdError, InFile};
pub use expiry::ExpiryCursor;
pub use fetch::Fetch;
pub use lsm::{Loss, LsmTrees, MAX_OPEN_FILES, Repair};
pub use old_hours::OldHours;
pub use reader::Reader;
pub use repair::{check, peek, repair};
pub use run::Values;
pub use scan::Scan;
pub use store::ColdStore;
pub use summary::Summary;
pub use tree::{Bytes, Entries, Ingestion, KeyRange, Progress, Snapshot, Tree, Trees, Walk};
