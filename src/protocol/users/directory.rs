//! Everyone who can log in at one moment, and the check of a plain password.

use std::sync::{Arc, OnceLock};

use subtle::ConstantTimeEq;

use super::configured::ConfiguredUsers;
use super::verifier::{hash_with_salt, is_hash_of, keyed_digest, random};
use crate::model::access::{Actor, Role, User, Users};

/// It never changes. The [`Roster`](super::Roster) replaces it.
pub struct Directory {
    /// No login is needed.
    pub is_open: bool,
    pub(super) configured: Vec<Account>,
    pub stored: Arc<Users>,
    /// Of the stored users whose names no configured one has, in order of name.
    stored_accounts: Vec<Account>,
    /// As in [`Actor::users_seen`].
    pub(super) users_seen: u64,
    /// Both are random for each start.
    salt_key: [u8; 32],
    password_key: [u8; 32],
}

#[derive(Clone)]
pub struct Account {
    pub user: Arc<User>,
    /// It comes from `-Y` or `TALLYD_USER`.
    pub is_configured: bool,
    /// A keyed digest of the password, once that has been seen. HTTP sends it with each request,
    /// and hashing it each time would take far longer than the request.
    known_password: Arc<OnceLock<[u8; 32]>>,
}

/// The password can be checked only by a thread that may take its time.
pub struct NeedsHashing;

impl Directory {
    pub(super) fn new() -> Directory {
        Directory {
            is_open: true,
            configured: Vec::new(),
            stored: Arc::default(),
            stored_accounts: Vec::new(),
            users_seen: 0,
            salt_key: random(),
            password_key: random(),
        }
    }

    /// The salts follow from the names, so a reload leaves an unchanged password with its hash.
    pub(super) fn accounts_for(&self, users: ConfiguredUsers) -> Vec<Account> {
        let account = |(name, password): (String, String)| Account {
            known_password: Arc::new(self.digest_of(password.as_bytes()).into()),
            is_configured: true,
            user: Arc::new(User {
                password_hash: hash_with_salt(&self.passing_salt(&name), &password),
                name,
                full_name: None,
                roles: vec![Role::admin()],
            }),
        };
        users.0.into_iter().map(account).collect()
    }

    /// Its successor, which needs a login.
    pub(super) fn with(&self, configured: Vec<Account>, stored: Arc<Users>) -> Directory {
        let account = |user: &Arc<User>| Account {
            user: user.clone(),
            is_configured: false,
            known_password: (self.holder_of(user))
                .map_or_else(Arc::default, |old| old.known_password.clone()),
        };
        let is_hidden = |user: &User| configured.iter().any(|it| it.user.name == user.name);
        Directory {
            is_open: false,
            stored_accounts: (stored.iter().filter(|it| !is_hidden(it)).map(account)).collect(),
            configured,
            stored,
            ..*self
        }
    }

    /// The configured ones first.
    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.configured.iter().chain(&self.stored_accounts)
    }

    pub fn has_admin(&self) -> bool {
        !self.configured.is_empty() || self.stored.has_admin()
    }

    /// Only a configured user can have more than one.
    pub fn named(&self, name: &[u8]) -> impl Iterator<Item = &Account> {
        let stored = &self.stored_accounts;
        let place = stored.binary_search_by(|it| it.user.name.as_bytes().cmp(name));
        let configured = (self.configured.iter()).filter(move |it| it.user.name.as_bytes() == name);
        configured.chain(place.ok().map(|place| &stored[place]))
    }

    fn holder_of(&self, user: &User) -> Option<&Account> {
        (self.named(user.name.as_bytes())).find(|it| it.user.password_hash == user.password_hash)
    }

    /// What a client is now. Its login holds for as long as its user has the same password.
    pub fn review(&self, earlier: &Actor) -> Actor {
        let account = earlier.user().and_then(|user| self.holder_of(user));
        let mut actor = match self.is_open {
            true => earlier.as_anyone(),
            false => earlier.as_user(account.map(|it| it.user.clone())),
        };
        actor.users_seen = self.users_seen;
        actor
    }

    /// The user, if the password is right.
    pub fn check(
        &self,
        (name, password): (&[u8], &[u8]),
        may_hash: bool,
    ) -> Result<Option<Arc<User>>, NeedsHashing> {
        let digest = self.digest_of(password);
        for account in self.named(name) {
            let is_right = match account.known_password.get() {
                Some(known) => known.ct_eq(&digest).into(),
                None if may_hash => is_hash_of(&account.user.password_hash, password),
                None => return Err(NeedsHashing),
            };
            if is_right {
                account.known_password.get_or_init(|| digest);
                return Ok(Some(account.user.clone()));
            }
        }
        Ok(None)
    }

    fn digest_of(&self, password: &[u8]) -> [u8; 32] {
        keyed_digest(&self.password_key, password)
    }

    fn passing_salt(&self, name: &str) -> [u8; 32] {
        keyed_digest(&self.salt_key, name.as_bytes())
    }

    /// An unknown name gets a salt too. A stored user's lasts and a configured one's is new at each
    /// start, so where there are both kinds, half of the made-up ones behave like each.
    pub(super) fn salt_of(&self, name: &str) -> Vec<u8> {
        let draw = |key, purpose| keyed_digest(&key, format!("{purpose} {name}").as_bytes());
        let lasting = (self.stored.decoy_key)
            .filter(|&key| self.configured.is_empty() || draw(key, "coin")[0] < 128)
            .map(|key| draw(key, "salt"));
        let decoy = lasting.unwrap_or_else(|| self.passing_salt(name));
        let account = self.named(name.as_bytes()).next();
        account
            .map_or(&decoy[..], |it| it.user.password_hash.salt())
            .to_vec()
    }
}
