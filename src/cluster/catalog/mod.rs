//! What a whole cluster agrees on: its nodes, where each group's copies are, and its buckets.
//! These are plain values. Group 0 replicates them.

mod change;
mod map;
mod schema;

pub use change::{Change, Decision};
pub use map::{CATALOG_GROUP, Catalog, CopyId, GroupId, Level, NodeId, NodeInfo, Placement, Seat};
pub use schema::{
    BucketId, BucketSpec, IndexSpec, SOURCES_ID, Schema, SchemaChange, ViewSpec, came_between,
};
