//! One node's life in a cluster. [`Member`] is its state, and each other file adds one duty to it.
//!
//! It starts no thread and opens no socket. All its tasks run on the runtime that it is given.

mod answering;
mod arrivals;
mod asking;
mod cursors;
mod delivering;
mod dialling;
mod errands;
mod following;
mod forwarding;
mod founding;
mod gathering;
mod governing;
mod identity;
mod indexing;
mod job;
mod keeping;
mod proposing;
mod reporting;
mod rescue;
mod running;
mod state;
mod status;
mod steering;
mod summary;
mod taps;
mod upkeep;
mod users;
mod walking;
mod waves;

pub use cursors::MAX_CURSORS;
pub use errands::Errands;
pub use following::{Followed, News, Tapped};
pub use gathering::Gathering;
pub use identity::Identity;
pub use job::{Job, Piece, Records, StartJob};
pub use rescue::Rescue;
pub use state::{ClusterConfig, Counters, Machinery, Member};
pub use status::{CopyStatus, GroupStatus, NodeState, NodeStatus, Role, Status};
pub use walking::{FirstPage, IndexSize, WalkedItem};
