//! The work that no client asks for.

mod compaction;
mod defragment;
mod eviction;
mod sweep;
mod task;

pub use compaction::Compactor;
pub use task::Maintenance;
