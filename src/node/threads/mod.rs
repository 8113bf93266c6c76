//! The background threads that serve the engine. Each stops when its value is dropped.

mod episode;
mod housekeeper;
mod refusals;
mod storage;

pub use housekeeper::Housekeeper;
pub use storage::StorageThreads;
