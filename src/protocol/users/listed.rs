//! A user, as the `users` command lists it.

use serde::{Deserialize, Serialize};

use super::directory::Directory;
use crate::model::access::Role;

#[derive(Serialize, Deserialize)]
pub struct ListedUser {
    pub name: String,
    pub full_name: Option<String>,
    pub roles: Vec<Role>,
    /// It comes from `-Y` or `TALLYD_USER`.
    pub configured: bool,
}

impl ListedUser {
    /// In order of name.
    pub fn all(users: &Directory) -> Vec<ListedUser> {
        let mut all = Vec::from_iter(users.accounts().map(|account| ListedUser {
            name: account.user.name.clone(),
            full_name: account.user.full_name.clone(),
            roles: account.user.roles.clone(),
            configured: account.is_configured,
        }));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|a, b| a.name == b.name);
        all
    }
}
