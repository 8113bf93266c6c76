//! SASL logins.

use super::decode::Packet;
use super::reply::Reply;
use super::wire::{Opcode, Status};
use crate::protocol::Next;
use crate::protocol::service::Client;

pub fn run(packet: Packet, client: &mut Client, reply: &mut Reply) -> Next {
    if client.service.users().is_empty() {
        reply.error(Status::UnknownCommand, "Unknown command");
        return Next::Read;
    }
    let (_, mechanism, message) = packet.parts();
    let outcome = match (packet.opcode, mechanism) {
        (Opcode::SaslListMechanisms, _) => {
            reply.success(0, b"PLAIN");
            return Next::Read;
        }
        (Opcode::SaslAuth, b"PLAIN") => plain(message, client),
        _ => client.conclude_login(false),
    };
    match outcome {
        Ok(()) => reply.success(0, b"Authenticated"),
        Err(_) => reply.error(Status::AuthError, "Auth failure."),
    }
    outcome.err().unwrap_or(Next::Read)
}

/// RFC 4616. Every user has the same rights, so whom the client asks to act as is ignored.
fn plain(message: &[u8], client: &mut Client) -> Result<(), Next> {
    let mut parts = message.splitn(3, |&byte| byte == 0).skip(1);
    let (name, password) = (parts.next(), parts.next());
    client.log_in(name.unwrap_or_default(), password.unwrap_or_default())
}
