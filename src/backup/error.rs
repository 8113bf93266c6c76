//! Why a dump or a restore stopped.

use std::io;

use crate::client;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] client::Error),
    #[error("cannot write the dump")]
    Output(#[from] io::Error),
    #[error("cannot use a temporary file; TMPDIR chooses its folder")]
    Spool(#[source] io::Error),
    #[error("the server's catalog cannot be read: {0}")]
    Catalog(String),
    #[error("cannot write {key}: {cause}")]
    Refused { key: String, cause: String },
    #[error("cannot read {key:?}: {cause}")]
    Unreadable { key: String, cause: String },
}

impl Error {
    pub(super) fn refused(key: &[u8], cause: impl Into<String>) -> Error {
        let key = format!("{:?}", String::from_utf8_lossy(key));
        let cause = cause.into();
        Error::Refused { key, cause }
    }
}
