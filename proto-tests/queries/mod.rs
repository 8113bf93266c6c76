//! SQL++ and its indexes, run in process. `README.md` gives the notation of the scripts.

mod beside_writes;
pub mod database;
mod event_ranges;
mod key_ranges;
mod limits;
mod long_scans;
mod memory;
mod runner;
mod spilling;
mod with_and_without_indexes;
