//! SASL logins. With no users, any login is accepted, since some clients always log in.

use strum::VariantArray;

use super::reply::Reply;
use super::wire::Status;
use crate::engine::Stat;
use crate::protocol::client_state::ClientState;
use crate::protocol::pipeline::{Next, Step};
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
) -> Step {
    *pending = None;
    let users = client.service.users.directory();
    if users.is_open {
        return welcome_anyone(client, reply);
    }
    if mechanism == b"PLAIN" {
        // RFC 4616. A client acts only as itself, so whom it asks to act as is ignored.
        let mut parts = message.splitn(3, |&byte| byte == 0).skip(1);
        let [name, password] = [parts.next(), parts.next()].map(Option::unwrap_or_default);
        return answer(client.try_password(name, password)?, WELCOME, reply);
    }
    let mechanism = (Mechanism::VARIANTS.iter()).find(|m| m.name().as_bytes() == mechanism);
    let Some((scram, challenge)) = mechanism.and_then(|&m| Scram::begin(&users, m, message)) else {
        return answer(client.try_login(b"", |_| Ok(None))?, "", reply);
    };
    *pending = Some(Box::new(scram));
    reply.error(Status::AuthContinue, &challenge);
    Ok(Next::Read)
}

/// Takes the second step of the `pending` login.
pub fn finish(
    message: &[u8],
    pending: &mut Option<Box<Scram>>,
    client: &mut ClientState,
    reply: &mut Reply,
) -> Step {
    let users = client.service.users.directory();
    if users.is_open {
        return welcome_anyone(client, reply);
    }
    let name = pending.as_ref().map_or("", |scram| &scram.name);
    let proved = (pending.as_ref()).and_then(|scram| scram.finish(&users, message));
    let (user, last_message) = proved.unzip();
    let outcome = client.try_login(name.as_bytes(), |_| Ok(user))?;
    *pending = None;
    answer(outcome, &last_message.unwrap_or_default(), reply)
}

fn welcome_anyone(client: &ClientState, reply: &mut Reply) -> Step {
    client.handle.note(Stat::AuthCmds);
    answer((true, Next::Read), WELCOME, reply)
}

fn answer((succeeded, next): (bool, Next), last_message: &str, reply: &mut Reply) -> Step {
    match succeeded {
        true => reply.success(0, last_message.as_bytes()),
        false => reply.error(Status::AuthError, "Auth failure."),
    }
    Ok(next)
}
