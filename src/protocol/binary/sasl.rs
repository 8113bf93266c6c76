//! SASL logins. With no users, any login is accepted, since some clients always log in.

use strum::VariantArray;

use super::reply::Reply;
use super::wire::Status;
use crate::protocol::client_state::ClientState;
use crate::protocol::login;
use crate::protocol::pipeline::Next;
use crate::protocol::users::{Mechanism, Scram};

const WELCOME: &str = "Authenticated";

pub fn mechanisms() -> String {
    let names: Vec<_> = Mechanism::VARIANTS.iter().map(|m| m.name()).collect();
    format!("{} PLAIN", names.join(" "))
}

/// Takes the first step of a login. One that needs a second step is left in `pending`.
pub fn begin(
    mechanism: &[u8],
    message: &[u8],
    pending: &mut Option<Box<Scram>>,
    client: &mut ClientState,
    reply: &mut Reply,
) -> Next {
    *pending = None;
    let users = client.service.users();
    if users.is_empty() {
        return conclude(Some(WELCOME), client, reply);
    }
    if mechanism == b"PLAIN" {
        // RFC 4616. All users have the same rights, so whom to act as is ignored.
        let mut parts = message.splitn(3, |&byte| byte == 0).skip(1);
        let (name, password) = (parts.next(), parts.next());
        let is_known = users.admits(name.unwrap_or_default(), password.unwrap_or_default());
        return conclude(is_known.then_some(WELCOME), client, reply);
    }
    let mechanism = (Mechanism::VARIANTS.iter()).find(|m| m.name().as_bytes() == mechanism);
    let Some((scram, challenge)) = mechanism.and_then(|&m| Scram::begin(m, message)) else {
        return conclude(None, client, reply);
    };
    *pending = Some(Box::new(scram));
    reply.error(Status::AuthContinue, &challenge);
    Next::Read
}

/// Takes the second step of the `pending` login.
pub fn finish(
    message: &[u8],
    pending: Option<Box<Scram>>,
    client: &mut ClientState,
    reply: &mut Reply,
) -> Next {
    let users = client.service.users();
    if users.is_empty() {
        return conclude(Some(WELCOME), client, reply);
    }
    let last_message = pending.and_then(|scram| scram.finish(&users, message));
    conclude(last_message.as_deref(), client, reply)
}

/// A login that failed has no `last_message`.
fn conclude(last_message: Option<&str>, client: &mut ClientState, reply: &mut Reply) -> Next {
    match last_message {
        Some(message) => reply.success(0, message.as_bytes()),
        None => reply.error(Status::AuthError, "Auth failure."),
    }
    login::conclude(client, last_message.is_some())
}
