//! Dumping and restoring, as an ordinary client of the server. `docs/backup.md` describes it.
//!
//! A counter that is behind its events hands out numbers that are taken. So a dump reads counters
//! after everything else, and a restore writes them before the events that they number.

mod catalog;
mod counters;
mod dump;
mod error;
pub mod format;
mod indexes;
mod item;
mod key_spool;
mod quotas;
mod restore;

pub use catalog::Catalog;
pub use dump::Dumper;
pub use error::Error;
pub use indexes::{IndexReport, MissingIndex, restore_indexes};
pub use item::Item;
pub use quotas::{QuotaNotSet, restore_quotas};
pub use restore::{Restorer, Totals};
