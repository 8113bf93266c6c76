//! The background threads that serve the engine. Each stops when its value is dropped.

mod episode;
mod fullness;
mod housekeeper;
mod pool;
mod query;
mod refusals;
mod storage;

pub use housekeeper::Housekeeper;
pub use pool::runtime_with_pool;
pub use query::{QueryThreads, on_query_thread};
pub use storage::StorageThreads;
