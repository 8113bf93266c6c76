//! Dumping and restoring, as an ordinary client of the server. `docs/backup.md` describes it.
//!
//! A counter that is behind its events hands out numbers that are taken. So a dump reads counters
//! after everything else, and a restore writes them before the events that they number.

mod counters;
mod dump;
pub mod format;
mod restore;

use std::io;

pub use dump::Dumper;
pub use restore::{Restorer, Totals};

use crate::client;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub flags: u32,
    /// A Unix time, or `None` for never.
    pub expires: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] client::Error),
    #[error("cannot write the dump")]
    Output(#[from] io::Error),
    #[error("cannot write {key}: {cause}")]
    Refused { key: String, cause: String },
}

impl Error {
    fn refused(key: &[u8], cause: impl Into<String>) -> Error {
        let key = format!("{:?}", String::from_utf8_lossy(key));
        let cause = cause.into();
        Error::Refused { key, cause }
    }
}
