//! The one path by which stored state changes, whether for a command or during recovery.
//!
//! A change is prepared, reserves its memory, takes its place in the log, and only then is applied.
//! So a refusal or a wait leaves everything as it was.

mod announce;
mod apply;
mod barrier;
mod caller;
mod entry;
mod keyspace;
mod locate;
mod prepare;
mod shard;

pub use barrier::Barrier;
pub use caller::{ANY_ROOM, Caller};
pub use entry::Entry;
pub use keyspace::{KeyspaceWriter, catch_up, log_catalog_again, log_stored};
pub use shard::LockedShard;
