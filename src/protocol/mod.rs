//! The memcached protocols, without I/O: bytes in, bytes out.
//!
//! A dialect turns requests into the engine's commands and their outcomes into replies. It
//! decides nothing about what happens to an item.

pub mod binary;
pub mod catalog;
mod login;
mod meta;
mod pipeline;
mod service;
mod session;
mod stats;
mod text;
pub mod users;

pub use login::Admission;
pub use pipeline::{Next, Progress};
pub use service::{Service, Settings};
pub use session::Session;

/// The memcached release whose behaviour we follow. Clients parse it, and fail on any suffix.
pub const MEMCACHED_VERSION: &str = "1.6.45";
