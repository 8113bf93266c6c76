//! Why the cold files could not be read or written. Each error names its file.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const ADVICE: &str = "Restore the folder from a backup, or run `tallyd check --repair` to save \
                      what is left; it keeps the originals";

pub type Result<T> = std::result::Result<T, ColdError>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ColdError {
    #[error("{} is damaged: {what}. {ADVICE}", file.display())]
    Damaged { file: PathBuf, what: &'static str },
    #[error("{} is missing. {ADVICE}", file.display())]
    Missing { file: PathBuf },
    #[error("{} has a newer format than this release reads. Upgrade tallyd", file.display())]
    NewerFormat { file: PathBuf },
    #[error("the checkpoint was called off")]
    CalledOff,
    #[error("{}: {error}", file.display())]
    Io {
        file: PathBuf,
        error: Arc<io::Error>,
    },
}

impl ColdError {
    pub fn io(file: &Path, error: io::Error) -> ColdError {
        let file = file.to_owned();
        match error.kind() {
            io::ErrorKind::NotFound => ColdError::Missing { file },
            _ => ColdError::Io {
                file,
                error: error.into(),
            },
        }
    }

    pub(super) fn damaged(file: &Path, what: &'static str) -> ColdError {
        let file = file.to_owned();
        ColdError::Damaged { file, what }
    }

    /// Whether a repair could help.
    pub fn is_damage(&self) -> bool {
        matches!(self, ColdError::Damaged { .. } | ColdError::Missing { .. })
    }

    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        matches!(self, ColdError::Io { error, .. } if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge))
    }
}

/// Adds the file's name to an error that lacks it.
pub trait InFile<T> {
    fn in_file(self, file: &Path) -> Result<T>;
}

impl<T> InFile<T> for io::Result<T> {
    fn in_file(self, file: &Path) -> Result<T> {
        self.map_err(|error| ColdError::io(file, error))
    }
}

/// For bytes that passed their checksum: if they do not decode, a later release wrote them.
impl<T> InFile<T> for Option<T> {
    fn in_file(self, file: &Path) -> Result<T> {
        self.ok_or_else(|| ColdError::NewerFormat { file: file.into() })
    }
}
