//! What the decoder makes of the input.

use super::reply::{BAD_CHUNK, BAD_FORMAT, Failure};
use super::table::{ItemCommand, Quiet, ServerCommand};
use super::words::Words;
use crate::cluster::Handle;
use crate::model::access::Right;
use crate::model::{Key, StoreMode, Ttl};

pub enum TextRequest<'a> {
    /// One key of a multiget.
    Get {
        key: Key<'a>,
        how: Retrieval,
    },
    EndOfGets,
    OnItem(ItemCommand, Line<'a>),
    OnServer(ServerLine<'a>),
    /// The body of a `set` from a client that has not logged in: a name, a space and a password.
    Login(&'a [u8]),
    /// The client has logged in, but lacks this right.
    Forbidden {
        right: Right,
        noreply: bool,
    },
    /// It is answered with this error.
    Invalid(&'static str),
    /// Ends the connection, after sending this error if there is one.
    Fatal(Option<&'static str>),
    /// Input that was thrown away.
    Skipped,
}

#[derive(Clone, Copy)]
pub struct Retrieval {
    pub with_cas: bool,
    pub touch: Option<Ttl>,
}

/// The line of a command that is not about an item.
pub struct ServerLine<'a> {
    pub command: ServerCommand,
    pub quiet: Quiet,
    /// The least and the most arguments that the command takes.
    pub arity: (u8, u8),
    pub words: Words<'a>,
}

/// The line and the body of a command about one item.
pub struct Line<'a> {
    pub quiet: Quiet,
    /// `None` if the word after the verb is too long for a key.
    pub key: Option<Key<'a>>,
    /// What follows the key.
    pub words: Words<'a>,
    pub body: Body<'a>,
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    /// The command takes none, or the line does not say how long it is.
    None,
    Whole(&'a [u8]),
    /// It is above the limit, and is skipped as it arrives.
    Oversize,
    /// It did not end where the line said.
    Unterminated,
}

impl<'a> Body<'a> {
    /// The value to store, or why there is none.
    pub fn value(
        self,
        key: Key,
        mode: StoreMode,
        handle: &mut Handle,
    ) -> Result<&'a [u8], Failure> {
        match self {
            Body::Whole(value) => Ok(value),
            Body::Oversize => Err(handle.refuse_oversize(key, mode).into()),
            Body::Unterminated => Err(BAD_CHUNK.into()),
            Body::None => Err(BAD_FORMAT.into()),
        }
    }
}
