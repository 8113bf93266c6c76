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
mod kept;
mod max_ttls;
mod placement;
mod quotas;
mod restore;
mod spool;
mod xattrs;

pub use catalog::Catalog;
pub use dump::Dumper;
pub use error::Error;
pub use indexes::{Derived, IndexReport, MissingIndex, restore_derived};
pub use item::{Entry, Item};
pub use kept::KeptRestorer;
pub use max_ttls::restore_max_ttls;
pub use placement::Placement;
pub use quotas::{QuotaNotSet, restore_quotas};
pub use restore::{Restorer, Totals};
