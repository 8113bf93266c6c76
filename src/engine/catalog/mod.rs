//! The buckets: separate keyspaces that share one memory limit and one log.

mod bucket;
mod list;
mod shard;

pub use bucket::{Bucket, MAX_PREFETCH};
pub use list::{Buckets, Catalog};
pub use shard::{Shard, Usage};
