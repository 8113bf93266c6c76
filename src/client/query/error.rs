//! Why a statement got no whole reply. Its own errors are part of a reply, so they are not here.

use std::io;

use crate::client::error::Error;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    Server(#[from] Error),
    #[error("interrupted")]
    Interrupted,
    /// The function that takes the rows failed.
    #[error("cannot write the output: {0}")]
    Output(io::Error),
}
