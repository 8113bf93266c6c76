//! SQL++ and its indexes, run in process. `README.md` gives the notation of the scripts.

mod database;
mod runner;
