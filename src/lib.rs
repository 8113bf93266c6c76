//! A key/value server for counters and events that speaks memcached's protocols.
//!
//! `docs/architecture.md` explains the layers. Imports only point down them.

pub mod backup;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod engine;
pub mod events;
pub mod model;
pub mod node;
pub mod protocol;
pub mod query;
pub mod storage;
