//! SQL++ and its indexes, run in process. `README.md` gives the notation of the scripts.

mod beside_writes;
pub mod database;
mod key_ranges;
mod limits;
mod memory;
mod runner;
mod with_and_without_indexes;
