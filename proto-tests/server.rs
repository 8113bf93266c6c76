//! The server as a process: its flags, limits, statistics and signals.

mod as_memcached;
mod connections;
mod file_size_limit;
mod flags;
mod health;
mod listing;
mod log;
mod memory;
mod slow_clients;
mod stats;
mod variables;
