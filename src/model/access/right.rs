//! What a command can need.

use serde::{Deserialize, Serialize};

/// Nodes send each other its place in the list, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Right {
    /// Nothing, not even a login.
    Open,
    /// Any login.
    Login,
    /// To see the server's metrics and status.
    Monitor,
    /// To change the catalog, the users or the server.
    Admin,
    /// To learn that a bucket, a scope or a collection exists, and its settings and size.
    List,
    /// To select a bucket, which takes some role in it.
    Enter,
    Read,
    /// To store or delete an item, and learn nothing of the value that it had.
    Store,
    /// To change an item in any way. It takes both of the above.
    Write,
    /// To create and drop indexes.
    Index,
}

impl Right {
    /// The least that gives it, in terms of tallyd's own roles.
    pub fn source(self) -> &'static str {
        match self {
            Right::Open | Right::Login => "a login",
            Right::List | Right::Enter => "a role in that bucket or collection",
            Right::Read => "the role reader",
            Right::Store | Right::Write => "the role writer",
            Right::Monitor => "the role monitor",
            Right::Admin | Right::Index => "the role admin",
        }
    }
}

/// A set of rights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rights(u16);

impl Rights {
    pub const ALL: Rights = Rights(u16::MAX);

    pub const fn of(mut rights: &[Right]) -> Rights {
        let mut bits = 0;
        while let [right, rest @ ..] = rights {
            (bits, rights) = (bits | 1 << *right as u16, rest);
        }
        Rights(bits)
    }

    #[inline(always)]
    pub fn has(self, right: Right) -> bool {
        self.0 & 1 << right as u16 != 0
    }

    /// Reading by one role and storing by another make [`Right::Write`].
    pub(super) fn and(self, other: Rights) -> Rights {
        let both = Rights(self.0 | other.0);
        match both.has(Right::Read) && both.has(Right::Store) {
            true => Rights(both.0 | Rights::of(&[Right::Write]).0),
            false => both,
        }
    }
}
