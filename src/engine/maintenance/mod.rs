//! The work that no client asks for. Nothing here starts a thread, so a test can take each step by
//! hand and crash between them.

mod checkpoint;
mod cold_keeper;
mod defragment;
mod eviction;
mod merge;
mod reaper;
mod store;
mod sweep;
mod task;

pub use checkpoint::Checkpointer;
pub use cold_keeper::ColdKeeper;
pub use merge::Merger;
pub use reaper::reap_all;
pub use task::{Maintenance, Room};
