//! The one ordered log that makes writes last. `docs/format.md` describes its files.
//!
//! Network threads only [`Log::append`] to a queue in memory. Other threads move the queue to
//! the disk with [`Log::write`] and [`Log::sync`]. The log starts no thread of its own, so a test
//! can take those steps in any order and crash between them.

mod backlog;
mod checkpointing;
pub(super) mod disk;
mod error;
pub(super) mod files;
mod folder;
mod format1;
mod lanes;
pub(super) mod manifest;
mod pending;
mod queue;
pub(super) mod reader;
mod record;
mod recovery;
mod repair;
pub(super) mod segment;
mod signal;
mod space;
mod state;
mod writer;

pub use backlog::{Backlog, Burden};
pub use disk::{Disk, File, is_out_of_space};
pub use error::OpenError;
pub use folder::Folder;
pub use queue::Lsn;
pub use record::{Encoded, RECORD_HEADER_LEN, Record, Records};
pub use recovery::{Place, Survey, commit_to_format, survey};
pub use repair::{Loss, REPAIR_MARK, Repair, is_marked_repaired, mark_repaired, repair};
pub use signal::Signal;
pub use space::{Priority, Space};
pub use state::{Fsync, Log, Section};
