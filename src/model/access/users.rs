//! The stored users, and the rules for changing them. A single node and a cluster share both.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::password_hash::PasswordHash;
use super::right::{Right, Rights};
use super::role::Role;

pub const MAX_USERS: usize = 1000;
pub const MAX_ROLES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct User {
    pub name: String,
    /// Only for people to read.
    #[serde(default)]
    pub full_name: Option<String>,
    pub roles: Vec<Role>,
    pub password_hash: PasswordHash,
}

impl User {
    /// Of a name or a password. It keeps a login within what a stranger may send.
    pub const MAX_LEN: usize = 256;

    /// Text logins split at the first space, Basic at the first colon and SASL at each NUL.
    pub fn check_name(name: &str) -> Result<(), UserFault> {
        let is_barred = |c: char| c.is_whitespace() || c.is_control() || c == ':';
        let is_valid = (1..=User::MAX_LEN).contains(&name.len()) && !name.contains(is_barred);
        is_valid.then_some(()).ok_or(UserFault::BadName)
    }

    fn check(&self) -> Result<(), UserFault> {
        User::check_name(&self.name)?;
        let is_unfit = |name: &str| name.len() > User::MAX_LEN || name.contains(char::is_control);
        let is_backed = |part: &Role| {
            let given = self.roles.iter().map(|role| role.rights_throughout(part));
            given.fold(Rights::of(&[]), Rights::and).has(Right::Write)
        };
        match () {
            () if self.full_name.as_deref().is_some_and(is_unfit) => Err(UserFault::BadFullName),
            () if self.roles.len() > MAX_ROLES => Err(UserFault::TooManyRoles),
            () if !(self.roles.iter().filter(|it| it.needs_writer())).all(is_backed) => {
                Err(UserFault::PartOfWriting)
            }
            () => Ok(()),
        }
    }
}

/// What is `None` stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserUpdate {
    pub name: String,
    pub full_name: Option<String>,
    pub roles: Option<Vec<Role>>,
    pub password_hash: Option<PasswordHash>,
}

/// It is stored in a cluster's journal, so a new kind goes at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UserChange {
    Add(User),
    Set(UserUpdate),
    /// Adds or replaces them all at once.
    Put(Vec<User>),
    Drop(String),
}

impl UserChange {
    /// Anyone may change their own password.
    pub fn right_for(&self, user: Option<&User>) -> Right {
        match self {
            UserChange::Set(UserUpdate {
                name,
                full_name: None,
                roles: None,
                password_hash: _,
            }) if user.is_some_and(|it| it.name == *name) => Right::Login,
            _ => Right::Admin,
        }
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            UserChange::Add(User { name, .. })
            | UserChange::Set(UserUpdate { name, .. })
            | UserChange::Drop(name) => vec![name],
            UserChange::Put(users) => users.iter().map(|user| &*user.name).collect(),
        }
    }
}

/// A change, with what only the node that took it knows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserOrder {
    pub change: UserChange,
    /// That node was started with a user, who is an admin.
    pub has_other_admin: bool,
    /// Random bytes, for [`Users::decoy_key`].
    pub entropy: [u8; 32],
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Users {
    by_name: BTreeMap<String, Arc<User>>,
    /// Makes up salts for unknown names, the same on each node and after a restart. The first
    /// change sets it for good.
    pub decoy_key: Option<[u8; 32]>,
}

impl Users {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// If so, dropping them all does not make the server open.
    pub fn have_existed(&self) -> bool {
        self.decoy_key.is_some()
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<User>> {
        self.by_name.values()
    }

    pub fn has_admin(&self) -> bool {
        self.iter().any(|user| user.roles.contains(&Role::admin()))
    }

    pub fn after(&self, order: UserOrder) -> Result<Users, UserFault> {
        let mut new = self.clone();
        let keeps_roles = matches!(
            order.change,
            UserChange::Set(UserUpdate { roles: None, .. })
        );
        match order.change {
            UserChange::Add(user) if self.by_name.contains_key(&user.name) => {
                return Err(UserFault::Exists);
            }
            UserChange::Add(user) => new.put(user)?,
            UserChange::Put(users) => users.into_iter().try_for_each(|user| new.put(user))?,
            UserChange::Set(update) => {
                let old = self.by_name.get(&update.name).ok_or(UserFault::Unknown)?;
                let old = User::clone(old);
                new.put(User {
                    name: old.name,
                    full_name: update.full_name.or(old.full_name),
                    roles: update.roles.unwrap_or(old.roles),
                    password_hash: update.password_hash.unwrap_or(old.password_hash),
                })?;
            }
            UserChange::Drop(name) => drop(new.by_name.remove(&name).ok_or(UserFault::Unknown)?),
        }
        if !keeps_roles && !order.has_other_admin && !new.has_admin() {
            return Err(UserFault::NoAdmin);
        }
        new.decoy_key.get_or_insert(order.entropy);
        Ok(new)
    }

    fn put(&mut self, mut user: User) -> Result<(), UserFault> {
        user.check()?;
        user.full_name.take_if(|it| it.is_empty());
        self.by_name.insert(user.name.clone(), user.into());
        (self.by_name.len() <= MAX_USERS)
            .then_some(())
            .ok_or(UserFault::TooMany)
    }
}

/// Why the users were not changed. Nodes send each other its place in the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum UserFault {
    #[error("the user already exists")]
    Exists,
    #[error("no such user")]
    Unknown,
    #[error(
        "a user's name has 1 to {} bytes, and no space or colon",
        User::MAX_LEN
    )]
    BadName,
    #[error(
        "a full name has at most {} bytes, and no control character",
        User::MAX_LEN
    )]
    BadFullName,
    #[error(
        "a password must not be empty, and has at most {} bytes, no control character and no space at either end",
        User::MAX_LEN
    )]
    BadPassword,
    #[error("there can be at most {MAX_USERS} users")]
    TooMany,
    #[error("a user can have at most {MAX_ROLES} roles")]
    TooManyRoles,
    #[error(
        "query_insert, query_update and query_delete cannot be granted alone; add writer, or data_reader and data_writer, on the same path"
    )]
    PartOfWriting,
    #[error("that would leave no admin to manage the server; add a user with the role admin first")]
    NoAdmin,
    #[error("that user comes from -Y or TALLYD_USER, and can be changed only there")]
    Configured,
    #[error(
        "a cache forgets its users when it stops, and would then let everyone in; start it with -Y or TALLYD_USER first"
    )]
    WouldBeForgotten,
}
