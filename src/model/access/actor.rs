//! Whom a request is run for.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use super::right::{Right, Rights};
use super::users::User;
use crate::model::KeyspacePath;

#[derive(Clone)]
pub struct Actor {
    who: Who,
    /// `None` on a Unix socket.
    pub address: Option<IpAddr>,
    /// How often a cluster's node had seen the users change when it admitted this one.
    pub users_seen: u64,
}

#[derive(Clone)]
enum Who {
    Server,
    /// A client of a server that needs no login.
    Anyone,
    /// A client that has not logged in, or whose login no longer holds.
    Stranger,
    User(Arc<User>),
}

impl Actor {
    /// For the server's own work.
    pub const SERVER: Actor = Actor {
        who: Who::Server,
        address: None,
        users_seen: u64::MAX,
    };

    pub fn stranger(address: Option<IpAddr>) -> Actor {
        Actor {
            who: Who::Stranger,
            address,
            users_seen: 0,
        }
    }

    /// The same client, on a server that needs no login.
    pub fn as_anyone(&self) -> Actor {
        let who = Who::Anyone;
        Actor { who, ..*self }
    }

    /// The same client, as that user or else as a stranger.
    pub fn as_user(&self, user: Option<Arc<User>>) -> Actor {
        let who = user.map_or(Who::Stranger, Who::User);
        Actor { who, ..*self }
    }

    pub fn user(&self) -> Option<&Arc<User>> {
        match &self.who {
            Who::User(user) => Some(user),
            _ => None,
        }
    }

    /// The one place where rights are decided: for the keyspace, bucket or scope of that name.
    /// With no name, they are the rights that it has somewhere.
    pub fn rights_in(&self, keyspace: Option<&str>) -> Rights {
        match &self.who {
            Who::Server | Who::Anyone => Rights::ALL,
            Who::Stranger => Rights::of(&[Right::Open]),
            Who::User(user) => (user.roles.iter())
                .map(|role| role.rights_in(keyspace))
                .fold(Rights::of(&[Right::Open, Right::Login]), Rights::and),
        }
    }

    pub fn has(&self, right: Right) -> bool {
        self.rights_in(None).has(right)
    }

    /// Whether a listing may show it.
    pub fn knows_of(&self, path: KeyspacePath) -> bool {
        self.has_in(Right::List, &path.to_string())
    }

    pub fn has_in(&self, right: Right, keyspace: &str) -> bool {
        self.rights_in(Some(keyspace)).has(right)
    }
}

/// For the log. A user's name is quoted, so it cannot pass for other words.
impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.who {
            Who::Server => f.write_str("the server"),
            Who::Anyone | Who::Stranger => f.write_str("a client with no login"),
            Who::User(user) => write!(f, "{:?}", user.name),
        }?;
        (self.address.iter()).try_for_each(|address| write!(f, " from {address}"))
    }
}
