//! Several nodes as one store: three copies of everything, kept alike by Raft.
//!
//! Each part imports only from those below it. `docs/cluster-design.md` follows a write through them.
//!
//! | Part | Job |
//! | --- | --- |
//! | `handle` | A client's way to the data, whether that is on one node or on a cluster |
//! | `member` | One node's duties: founding, forwarding, answering, moving copies |
//! | `net` | Connections and messages |
//! | `raft` | Elections and replication, by `openraft` |
//! | `copy` | One group's state on one node |
//! | `command` | What goes into a group's log |
//! | `catalog` | The nodes, the placement of copies, and the buckets |
//! | `planner` | Which copies and leaders should move |
//! | `host` | What a node needs from its machine, which a simulation replaces |

pub mod catalog;
pub mod command;
pub mod copy;
mod handle;
mod host;
mod member;
pub mod net;
pub mod planner;
pub mod raft;

pub use handle::{
    Database, FirstKeys, Handle, IndexInfo, Observed, Scan, ViewInfo, Write, Written, by_bucket,
};
pub use host::{Host, Stream};
pub use member::{
    ClusterConfig, CopyStatus, Counters, Gathering, GroupStatus, Identity, IndexSize, Job,
    MAX_CURSORS, Machinery, Member, News, NodeState, NodeStatus, Piece, Records, Rescue, Role,
    StartJob, Status,
};
