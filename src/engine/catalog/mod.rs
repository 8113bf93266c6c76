//! The buckets: separate keyspaces that share one memory limit and one log.

mod bucket;
mod cold;
mod list;
mod news;
mod quota;
mod shard;

pub use bucket::{Bucket, MAX_PREFETCH};
pub use cold::{ColdFiles, Residence};
pub use list::{Buckets, Catalog};
pub use news::BucketNews;
pub use shard::{HIDDEN_CAS, Shard, Usage};
