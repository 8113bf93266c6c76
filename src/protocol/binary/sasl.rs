//! SASL logins. With no users, any login is accepted, since some clients always log in.

use strum::VariantArray;

use super::decode::Packet;
use super::reply::Reply;
use super::wire::{Opcode, Status};
use crate::protocol::Next;
use crate::protocol::service::Client;
use crate::protocol::users::{Mechanism, Scram};

const WELCOME: &str = "Authenticated";

/// `pending` is the connection's login that is between its two steps.
pub fn run(
    packet: Packet,
    pending: &mut Option<Box<Scram>>,
    client: &mut Client,
    reply: &mut Reply,
) -> Next {
    let (_, name, message) = packet.parts();
    let scram = Mechanism::VARIANTS
        .iter()
        .find(|m| m.name().as_bytes() == name);
    let users = client.service.users();
    let last_message = match (packet.opcode, pending.take(), scram) {
        (Opcode::SaslListMechanisms, ..) => {
            let names: Vec<_> = Mechanism::VARIANTS.iter().map(|m| m.name()).collect();
            reply.success(0, format!("{} PLAIN", names.join(" ")).as_bytes());
            return Next::Read;
        }
        _ if users.is_empty() => Some(WELCOME.to_owned()),
        (Opcode::SaslAuth, _, None) if name == b"PLAIN" => {
            // RFC 4616. All users have the same rights, so whom to act as is ignored.
            let mut parts = message.splitn(3, |&byte| byte == 0).skip(1);
            let (name, password) = (parts.next(), parts.next());
            let is_known = users.admits(name.unwrap_or_default(), password.unwrap_or_default());
            is_known.then(|| WELCOME.to_owned())
        }
        (Opcode::SaslAuth, _, Some(&mechanism)) => match Scram::begin(mechanism, message) {
            Some((scram, challenge)) => {
                *pending = Some(Box::new(scram));
                reply.error(Status::AuthContinue, &challenge);
                return Next::Read;
            }
            None => None,
        },
        (Opcode::SaslStep, Some(scram), _) => scram.finish(&users, message),
        _ => None,
    };
    match &last_message {
        Some(message) => reply.success(0, message.as_bytes()),
        None => reply.error(Status::AuthError, "Auth failure."),
    }
    client.conclude_login(last_message.is_some())
}
