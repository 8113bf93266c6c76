//! What a client can ask for.
//!
//! A command is plain data. Its effect is a function of that data, the stored item and the time
//! that its handle last read.

mod admin;
mod append;
mod cold_scan;
mod collections;
mod count;
mod first_keys;
mod follow;
mod handle;
mod key_set;
mod lock;
mod partition_keys;
mod read;
mod replica;
mod scan;
mod scan_progress;
mod sources;
mod subdoc;
mod views;
mod write;

pub use admin::Admin;
pub use append::Numbering;
pub use first_keys::FirstKeys;
pub use follow::Subscription;
pub use handle::Handle;
pub use lock::lock_end;
pub use partition_keys::PartitionKeys;
pub use replica::{Keyspace, Replica, Terms};
pub use scan::{Scan, Scanned};
pub use sources::Sources;
pub use views::{KeptRows, Views};
