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
//! | `derived` | What follows from the items: indexes, views, and the list of counters |
//! | `feed` | Counting new events, and showing them to followers |

mod catalog;
mod clock;
mod cold;
mod commands;
mod commit;
mod config;
mod derived;
mod feed;
mod listings;
mod maintenance;
mod memory;
mod recovery;
mod reserve;
mod scratch;
mod spare_cores;
mod state;
mod stats;
pub mod subdoc;

pub use catalog::{BucketNews, HIDDEN_CAS, MAX_PREFETCH, Usage};
pub use clock::{Clock, ManualClock, SystemClock};
pub use cold::{ColdStatus, Compaction};
pub use commands::Subscription;
pub use commands::{
    Admin, FirstKeys, Handle, KeptRows, Keyspace, Numbering, PartitionKeys, Replica, Scan, Scanned,
    Sources, Terms, Views, lock_end,
};
pub use commit::{ANY_ROOM, Barrier};
pub use config::{Config, Mode, WhenFull, cores};
pub use derived::{Derivation, Extractor, Index, Shares, SortKeys, Summarizer, View, Watch};
pub use feed::{Announced, EventCount, MAX_COUNTED_TYPES};
pub use maintenance::{Checkpointer, ColdKeeper, Maintenance, Merger};
pub use recovery::{Inspection, Repairs, Storage};
pub use reserve::{Exhausted, Grant, Reserve, paid_for};
pub use scratch::{Scratch, ScratchError, ScratchFile};
pub use spare_cores::{Pace, ScanThreads, SpareCores};
pub use state::{Compile, Engine};
pub use stats::{Stat, Totals};
