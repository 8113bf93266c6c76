//! Who sent a request.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::slots::Slots;
use crate::cluster::Database;
use crate::model::Refusal;
use crate::model::access::{Actor, Right};
use crate::protocol::Service;
use crate::protocol::users::NeedsHashing;

/// Where a request came from.
#[derive(Clone)]
pub struct Peer {
    pub address: IpAddr,
    /// Its connection holds one of these.
    pub slots: Arc<Slots>,
}

/// A handler's way to the data. Only a route that has stated its right is given one.
#[derive(Clone)]
pub struct Login {
    pub service: Arc<Service>,
    /// As far as the sender may see it.
    pub database: Database,
    /// What the route needs.
    pub right: Right,
}

impl Login {
    /// For a route that learns its keyspace from more than its path.
    pub fn require_in(&self, keyspace: &str) -> Result<(), Refusal> {
        self.database.require(self.right, Some(keyspace))
    }

    /// For a request that lasts: takes on any change to its user.
    pub fn review(&mut self) {
        self.database.actor = self.service.users.directory().review(&self.database.actor);
    }

    /// Empty on a server that has no users.
    pub fn name(&self) -> &str {
        self.database.actor.user().map_or("", |user| &user.name)
    }
}

impl<S: Sync> FromRequestParts<S> for Login {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Login, StatusCode> {
        parts.extensions.get().cloned().ok_or(StatusCode::FORBIDDEN)
    }
}

/// Gives a stranger if a login is needed, and is missing or wrong.
///
/// One whose answer is held back makes way when the port is full, so that guessers cannot keep others
/// out. It then gets `None`, whether it was right or wrong.
pub async fn identify(service: &Service, headers: &HeaderMap, peer: &Peer) -> Option<Actor> {
    let (users, stranger) = (
        service.users.directory(),
        Actor::stranger(Some(peer.address)),
    );
    let Some(credentials) = basic_credentials(headers).filter(|_| !users.is_open) else {
        return Some(users.review(&stranger));
    };
    let mut parts = credentials.splitn(2, |&byte| byte == b':');
    let [name, password] = [parts.next(), parts.next()].map(Option::unwrap_or_default);
    let began = service.engine.since_epoch();
    let user = match users.check((name, password), false) {
        Ok(user) => user,
        Err(NeedsHashing) => {
            let (name, password) = (name.to_vec(), password.to_vec());
            let checked = spawn_blocking(move || users.check((&name, &password), true));
            checked.await.ok().and_then(Result::ok).flatten()
        }
    };
    let times = (began, service.engine.since_epoch());
    let verdict = service.users.judge((&stranger, name), user, times);
    if verdict.actor.user().is_none() {
        service.note_failed_login(&stranger);
    }
    if !verdict.delay.is_zero() {
        tokio::select! {
            () = sleep(verdict.delay) => {}
            () = peer.slots.wanted() => return None,
        }
    }
    Some(service.users.directory().review(&verdict.actor))
}

/// Empty if they are malformed.
fn basic_credentials(headers: &HeaderMap) -> Option<Vec<u8>> {
    let credentials = (headers.get(AUTHORIZATION)?.to_str().ok())
        .and_then(|text| text.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))
        .and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded.trim()).ok());
    Some(credentials.unwrap_or_default())
}
