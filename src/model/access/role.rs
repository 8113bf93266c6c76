//! The roles, and the rights that each gives.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::right::{Right, Rights};
use crate::model::KeyspacePath;

/// In place of a bucket's name: every bucket, now and later.
const ANY: &str = "*";

/// Couchbase's names follow our own. One that no row could honour without giving more than the
/// name says, such as `bucket_admin`, is left out.
#[rustfmt::skip]
pub static ROLE_KINDS: [RoleKind; 14] = {
    use Right::*;
    [
        RoleKind::of_server("admin", Rights::ALL, "Does everything, and manages users"),
        RoleKind::of_server("monitor", MONITORING, "Sees metrics and status, and no item"),
        RoleKind::on_path("reader", &[Read], "Reads items"),
        RoleKind::on_path("writer", &[Read, Store], "Reads and changes items"),

        RoleKind::of_server("ro_admin", MONITORING, "The same as monitor"),
        RoleKind::of_server("external_stats_reader", MONITORING, "The same as monitor"),
        RoleKind::on_path("data_reader", &[Read], "The same as reader"),
        RoleKind::on_path("query_select", &[Read], "The same as reader"),
        RoleKind::on_path("data_writer", &[Store], "Stores and deletes items, and reads none"),
        RoleKind::on_path("bucket_full_access", &[Read, Store, Index], "A writer that also manages indexes"),
        RoleKind::on_path("query_manage_index", &[Index], "Creates and drops indexes"),
        RoleKind::within_writer("query_insert"),
        RoleKind::within_writer("query_update"),
        RoleKind::within_writer("query_delete"),
    ]
};

const MONITORING: Rights = Rights::of(&[Right::Monitor, Right::List]);
/// What any role gives in the bucket and the scope around its path, so that it can be reached.
const PASSAGE: Rights = Rights::of(&[Right::List, Right::Enter]);
const NOTHING: Rights = Rights::of(&[]);

#[derive(Debug, PartialEq, Eq)]
pub struct RoleKind {
    pub name: &'static str,
    pub description: &'static str,
    pub takes_path: bool,
    rights: Rights,
}

impl RoleKind {
    const fn of_server(name: &'static str, rights: Rights, description: &'static str) -> RoleKind {
        RoleKind {
            name,
            description,
            takes_path: false,
            rights,
        }
    }

    const fn on_path(name: &'static str, rights: &[Right], description: &'static str) -> RoleKind {
        RoleKind {
            takes_path: true,
            ..RoleKind::of_server(name, Rights::of(rights), description)
        }
    }

    /// A part of writing that is not granted by itself.
    const fn within_writer(name: &'static str) -> RoleKind {
        RoleKind::on_path(
            name,
            &[],
            "Only beside roles that read and change items there",
        )
    }
}

/// Written `NAME`, or `NAME:BUCKET[:SCOPE[:COLLECTION]]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Role {
    pub kind: &'static RoleKind,
    path: Option<String>,
}

impl Role {
    pub fn admin() -> Role {
        "admin".parse().expect("it is in the table")
    }

    /// Its bucket can be `*`.
    pub fn path(&self) -> Option<KeyspacePath<'_>> {
        self.path.as_deref().map(KeyspacePath::split)
    }

    /// Whether it is accepted only where other roles allow writing.
    pub(super) fn needs_writer(&self) -> bool {
        self.kind.rights == NOTHING
    }

    /// For the keyspace of that name. With none, it is what the role gives somewhere.
    pub(super) fn rights_in(&self, keyspace: Option<&str>) -> Rights {
        let Some(own) = self.path() else {
            return self.kind.rights;
        };
        match keyspace.filter(|name| own.bucket != ANY && !own.covers(name)) {
            None => self.kind.rights.and(PASSAGE),
            Some(name) if KeyspacePath::split(name).contains(own) => PASSAGE,
            Some(_) => NOTHING,
        }
    }

    /// What it gives in all of the path of `other`.
    pub(super) fn rights_throughout(&self, other: &Role) -> Rights {
        match self.path().zip(other.path()) {
            Some((own, other)) if own.bucket != ANY && !own.contains(other) => NOTHING,
            _ => self.kind.rights,
        }
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Role, String> {
        let (name, path) = (text.split_once(':')).map_or((text, None), |it| (it.0, Some(it.1)));
        let Some(kind) = ROLE_KINDS.iter().find(|kind| kind.name == name) else {
            let names = Vec::from_iter(ROLE_KINDS.iter().map(|kind| kind.name)).join(", ");
            return Err(format!("there is no role {name:?}; the roles are {names}"));
        };
        // Couchbase writes a whole bucket as `BUCKET:*:*`.
        let path = path.map(|path| path.trim_end_matches(":*"));
        match (path, kind.takes_path) {
            (None, false) | (Some(ANY), true) => {}
            (Some(path), true) => drop(KeyspacePath::parse(path).map_err(|it| it.to_string())?),
            (Some(_), false) => {
                return Err(format!(
                    "{name} is for the whole server, and takes no bucket"
                ));
            }
            (None, true) => {
                return Err(format!(
                    "{name} needs a bucket: {name}:BUCKET[:SCOPE[:COLLECTION]], or {name}:* for all"
                ));
            }
        }
        let path = path.map(str::to_owned);
        Ok(Role { kind, path })
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.kind.name)?;
        self.path.iter().try_for_each(|path| write!(f, ":{path}"))
    }
}

impl TryFrom<String> for Role {
    type Error = String;

    fn try_from(text: String) -> Result<Role, String> {
        text.parse()
    }
}

impl From<Role> for String {
    fn from(role: Role) -> String {
        role.to_string()
    }
}
