//! What each command means, whichever dialect it came in.
//!
//! Each folder imports only from those below it.
//!
//! | Folder | Job |
//! | --- | --- |
//! | `recovery` | Starting from a data folder |
//! | `commands` | What a client can ask for, through a [`Handle`] |
//! | `maintenance` | What nobody asks for: checkpoints, merges, expiry, eviction |
//! | `commit` | The one path by which stored state changes |
//! | `state` | The [`Engine`]: all that one node holds |
//! | `catalog` | The buckets, and their partitions |
//! | `derived` | What follows from the items: indexes, and the list of counters |

mod catalog;
mod clock;
mod cold;
mod commands;
mod commit;
mod config;
mod derived;
mod listings;
mod maintenance;
mod memory;
mod recovery;
mod reserve;
mod state;
mod stats;
pub mod subdoc;

pub use catalog::{HIDDEN_CAS, MAX_PREFETCH, Usage};
pub use clock::{Clock, ManualClock, SystemClock};
pub use cold::{ColdStatus, Compaction};
pub use commands::{
    Admin, FirstKeys, Handle, Keyspace, PartitionKeys, Replica, Scan, Scanned, Terms, lock_end,
};
pub use commit::{ANY_ROOM, Barrier};
pub use config::{Config, Mode, WhenFull};
pub use derived::{Extractor, Index, Watch};
pub use maintenance::{Checkpointer, ColdKeeper, Maintenance, Merger};
pub use recovery::{Compile, Inspection, Repairs, Storage};
pub use reserve::{Exhausted, Grant, Reserve};
pub use state::Engine;
pub use stats::{Stat, Totals};
