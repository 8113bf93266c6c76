//! Why a data folder does not open. Each message says what to do.

use std::io;
use std::path::PathBuf;

use super::segment::FORMAT_VERSION;
use crate::model::Refusal;
use crate::storage::cold::ColdError;

const ADVICE: &str = "Restore the folder from a backup, or run `tallyd check --repair` to save \
                      what is left; it keeps the originals";

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it is in use by another process. Stop that one, or give another --data-dir")]
    InUse,
    #[error("{} is damaged at offset {offset}: {what}. {ADVICE}", file.display())]
    Damaged {
        file: PathBuf,
        offset: u64,
        what: &'static str,
    },
    #[error("{} is missing. {ADVICE}", file.display())]
    Missing { file: PathBuf },
    #[error("{} is older than the log. {ADVICE}", file.display())]
    Outdated { file: PathBuf },
    #[error(
        "{} has, at offset {offset}, a newer format than version {FORMAT_VERSION}, which this \
         release reads. Upgrade tallyd",
        file.display()
    )]
    NewerFormat { file: PathBuf, offset: u64 },
    #[error("the index {name} cannot be rebuilt: {cause}")]
    Index { name: String, cause: String },
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Cold(#[from] ColdError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl OpenError {
    /// Whether a repair could help.
    pub fn is_damage(&self) -> bool {
        match self {
            OpenError::Damaged { .. } | OpenError::Missing { .. } | OpenError::Outdated { .. } => {
                true
            }
            OpenError::Cold(error) => error.is_damage(),
            _ => false,
        }
    }
}
