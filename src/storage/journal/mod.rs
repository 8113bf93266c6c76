//! A node's one Raft log, shared by its groups so that one sync serves them all. It holds bytes,
//! and knows nothing of Raft. `docs/format.md` describes its files.
//!
//! Changes are made in memory, and [`Journal::flush`] moves them to the disk. The journal starts
//! no thread of its own, so a simulation can step it.
//!
//! After a crash each stream is as it was at some moment since the last sync, except that it may
//! lack the newest of the entries that were not yet synced.

mod files;
mod flush;
mod memory;
mod record;
mod recovery;
mod segment;
mod state;
mod stream;

pub use memory::Synced;
pub use state::Journal;
pub use stream::{StreamId, StreamState};
