//! One node's life in a cluster. [`Member`] is its state, and most files add one duty to it.
//! `running` starts the tasks of those that it does unasked.
//!
//! | For | Files |
//! | --- | --- |
//! | A write, in order | `room`, `forwarding`, `asking`; on the leader `serving`, `answering`, `proposing` |
//! | An event in one step | `delivering`, `errands`, `awaiting` |
//! | Scans and queries | `walking`, `gathering`, `job` |
//! | Following events | `following` |
//! | Being a member | `founding`, `identity`, `dialling`, `reporting`, `lease`, `users` |
//! | Its copies | `keeping`, `indexing`, `upkeep` |
//! | Leading | `steering` for any group, `governing` for the catalog's |
//! | Operators | `status`, `summary`, `rescue` |
//! | What those share | `state`, `queued`, `waves`, `arrivals`, `cursors`, `taps`, `known_users` |
//!
//! It starts no thread and opens no socket. All its tasks run on the runtime that it is given.

mod answering;
mod arrivals;
mod asking;
mod awaiting;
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
mod known_users;
mod lease;
mod proposing;
mod queued;
mod reporting;
mod rescue;
mod room;
mod running;
mod serving;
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
