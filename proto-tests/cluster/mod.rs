pub mod common;
mod copies;
mod couchbase;
mod failover;
#[cfg(target_os = "linux")]
mod faults;
mod founding;
#[cfg(target_os = "linux")]
mod full_disk;
mod journal;
mod journal_model;
#[cfg(target_os = "linux")]
mod links;
mod majority;
mod operating;
#[cfg(target_os = "linux")]
mod overheard;
mod parity;
mod planner;
mod queries;
mod raft_storage;
mod replacing;
mod scans;
mod secret;
mod simulation;
