//! A server's users: where they are kept, how they change, and how a login is judged.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::configured::ConfiguredUsers;
use super::directory::{Account, Directory};
use super::throttle::{Throttle, Verdict};
use super::verifier::random;
use crate::cluster::catalog::Change;
use crate::cluster::{Handle, Member};
use crate::model::access::{Actor, User, UserChange, UserFault, UserOrder, Users};
use crate::model::{Attempt, Halt, Refusal, Ticket};
use crate::storage::log::{Disk, is_out_of_space};
use crate::storage::twin_file::USERS_FILE;

/// Who gets in while there are no users.
#[derive(Clone, Default)]
pub enum WithoutUsers {
    /// Everyone, unless users have been stored before.
    #[default]
    OpenAtFirst,
    /// Everyone, as the operator has asked.
    Open,
    /// Nobody. The server should refuse to start, with this message.
    Refuse(String),
}

#[derive(Debug, thiserror::Error)]
#[error("no user would be left, which would let everyone in")]
pub struct NoUsersLeft;

enum Home {
    /// They last until the server stops.
    Memory,
    Folder(Arc<dyn Disk>),
    Cluster(Arc<Member>),
}

pub struct Roster {
    home: Home,
    without_users: WithoutUsers,
    directory: RwLock<Arc<Directory>>,
    /// Counts the changes that are not a cluster's.
    changes: AtomicU64,
    /// Held while a single node stores a change.
    storing: Mutex<()>,
    throttle: Throttle,
}

impl Roster {
    /// With no users of its own. A cluster's node has those of its catalog.
    pub fn new(member: Option<Arc<Member>>, without_users: WithoutUsers) -> Roster {
        let roster = Roster {
            home: member.map_or(Home::Memory, Home::Cluster),
            without_users,
            directory: RwLock::new(Directory::new().into()),
            changes: 0.into(),
            storing: Mutex::default(),
            throttle: Throttle::default(),
        };
        roster.replace(None, None);
        roster
    }

    /// For a single node, with the users that its folder holds.
    pub fn in_folder(disk: Arc<dyn Disk>, without_users: WithoutUsers) -> io::Result<Roster> {
        let stored = USERS_FILE.read(&*disk)?;
        let roster = Roster {
            home: Home::Folder(disk),
            ..Roster::new(None, without_users)
        };
        roster.replace(None, stored);
        Ok(roster)
    }

    /// It differs whenever [`Roster::directory`] might.
    #[inline]
    pub fn version(&self) -> u64 {
        self.changes.load(Acquire) + self.cluster_changes()
    }

    #[inline]
    fn cluster_changes(&self) -> u64 {
        match &self.home {
            Home::Cluster(member) => member.user_changes(),
            _ => 0,
        }
    }

    pub fn directory(&self) -> Arc<Directory> {
        if self.directory.read().users_seen != self.cluster_changes() {
            self.replace(None, None);
        }
        self.directory.read().clone()
    }

    /// What is `None` stays as it is.
    fn replace(&self, configured: Option<Vec<Account>>, stored: Option<Users>) {
        let (mut current, users_seen) = (self.directory.write(), self.cluster_changes());
        let stored = match &self.home {
            Home::Cluster(member) => member.users(),
            _ => stored.map_or_else(|| current.stored.clone(), Arc::new),
        };
        let configured = configured.unwrap_or_else(|| current.configured.clone());
        let mut new = current.with(configured, stored);
        new.users_seen = users_seen;
        new.is_open = new.accounts().next().is_none()
            && match self.without_users {
                WithoutUsers::OpenAtFirst => !new.stored.have_existed(),
                WithoutUsers::Open => true,
                WithoutUsers::Refuse(_) => false,
            };
        *current = new.into();
    }

    /// A server that has been given users cannot be left with none of them.
    pub fn configure(&self, users: ConfiguredUsers) -> Result<(), NoUsersLeft> {
        let old = self.directory();
        if users.is_empty() && !old.configured.is_empty() {
            return Err(NoUsersLeft);
        }
        self.replace(Some(old.accounts_for(users)), None);
        self.changes.fetch_add(1, Release);
        Ok(())
    }

    /// Returns once the change is durable, and in force on every node.
    pub fn change(&self, handle: &Handle, change: &UserChange) -> Attempt<()> {
        handle.require(change.right_for(handle.actor().user().map(Arc::as_ref)))?;
        let directory = self.directory();
        let is_configured =
            |name: &&str| (directory.named(name.as_bytes())).any(|it| it.is_configured);
        // A stored user that a configured one hides must not come back unnoticed, so it can be dropped.
        let drops_stored = matches!(change, UserChange::Drop(name) if directory.stored.iter().any(|it| it.name == *name));
        if change.names().iter().any(is_configured) && !drops_stored {
            return Err(Refusal::User(UserFault::Configured).into());
        }
        let order = UserOrder {
            change: change.clone(),
            has_other_admin: !directory.configured.is_empty(),
            entropy: random(),
        };
        let outcome = match &self.home {
            Home::Cluster(member) => handle.wait_for(member.change(Change::Users(order))),
            Home::Folder(_) if !handle.may_wait() => Err(Halt::Waits(Ticket::Disk)),
            Home::Memory if !order.has_other_admin => {
                Err(Refusal::User(UserFault::WouldBeForgotten).into())
            }
            Home::Folder(_) | Home::Memory => self.store(order).map_err(Halt::from),
        };
        (describe(change).iter()).fold(outcome, |outcome, line| handle.recorded(outcome, line))
    }

    fn store(&self, order: UserOrder) -> Result<(), Refusal> {
        let _storing = self.storing.lock();
        let users = (self.directory().stored.after(order)).map_err(Refusal::User)?;
        if let Home::Folder(disk) = &self.home {
            USERS_FILE.write(&**disk, &users).map_err(|error| {
                tracing::error!("cannot store the users: {error}");
                match is_out_of_space(&error) {
                    true => Refusal::DiskFull,
                    false => Refusal::DiskFailed,
                }
            })?;
        }
        self.replace(None, Some(users));
        self.changes.fetch_add(1, Release);
        Ok(())
    }

    /// Ends an attempt by `client` to log in as `name`, which found `user` if it was right.
    ///
    /// The delay counts from its start, so the time that checking took tells nothing.
    pub fn judge(
        &self,
        (client, name): (&Actor, &[u8]),
        user: Option<Arc<User>>,
        (began, now): (Duration, Duration),
    ) -> Verdict {
        let delay = (self.throttle).delay((client.address, name), user.is_some(), now);
        Verdict {
            actor: client.as_user(user),
            delay: delay.saturating_sub(now.saturating_sub(began)),
        }
    }
}

/// A line for the log about each user.
fn describe(change: &UserChange) -> Vec<String> {
    let given = |roles: &[_]| {
        let names = Vec::from_iter(roles.iter().map(ToString::to_string));
        format!("the roles [{}]", names.join(", "))
    };
    let whole = |verb, user: &User| {
        format!(
            "the user {:?} was {verb} with {}",
            user.name,
            given(&user.roles)
        )
    };
    match change {
        UserChange::Add(user) => vec![whole("added", user)],
        UserChange::Put(users) => users.iter().map(|user| whole("stored", user)).collect(),
        UserChange::Drop(name) => vec![format!("the user {name:?} was dropped")],
        UserChange::Set(update) => {
            let parts = [
                update.roles.as_deref().map(given),
                (update.password_hash.as_ref()).map(|_| "a new password".into()),
                update.full_name.as_ref().map(|_| "a full name".into()),
            ];
            let name = &update.name;
            let given = |part| format!("the user {name:?} was given {part}");
            parts.into_iter().flatten().map(given).collect()
        }
    }
}
