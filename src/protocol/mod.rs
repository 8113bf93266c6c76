//! The memcached protocols, without I/O: bytes in, bytes out.
//!
//! A dialect turns requests into the engine's commands and their outcomes into replies. It
//! decides nothing about what happens to an item. Its `table.rs` has one row for each command.

pub mod binary;
pub mod catalog;
mod client_state;
pub mod kept;
mod login;
pub mod manifest;
mod pipeline;
pub mod printable;
mod service;
mod session;
mod sockets;
mod stats;
mod text;
pub mod usage;
pub mod users;

pub use client_state::Admission;
pub use client_state::Sdk;
pub use pipeline::{Next, RunOutcome};
pub use service::{MEMCACHED_VERSION, Service, Settings};
pub use session::Session;
pub use sockets::ListedSocket;
