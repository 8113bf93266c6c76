//! Why events could not be stored or read.

use crate::client;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] client::Error),
    #[error("cannot read {key}: {cause}")]
    Unreadable { key: String, cause: String },
    #[error(
        "the server's stats do not give its time, which expiries and retentions are counted from"
    )]
    NoServerTime,
    #[error("the expiry is after January 2038, which memcached would take for the past")]
    ExpiryTooLate,
    #[error("cannot update {0}: it keeps changing under other writers")]
    Contended(String),
}
