//! The background threads that serve the engine. Each stops when its value is dropped.

mod housekeeper;
mod log;

pub use housekeeper::Housekeeper;
pub use log::LogThreads;
