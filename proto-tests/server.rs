//! The server as a process: its flags, limits, statistics and signals.

mod connections;
mod flags;
mod listing;
mod memory;
mod stats;
