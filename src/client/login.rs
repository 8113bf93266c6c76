//! Logging in, in each protocol's way. A server that has no users is used without.

use std::fmt;

use super::connection::Connection;
use super::meta::take_line;
use super::{Error, Fault, take_reply};
use crate::protocol::binary::wire::{Header, Opcode, REQUEST_MAGIC, Status};

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut login = f.debug_struct("Login");
        login.field("user", &self.user).finish_non_exhaustive()
    }
}

pub(super) fn binary(connection: &mut Connection, login: &Login) -> Result<(), Error> {
    let header = Header {
        magic: REQUEST_MAGIC,
        opcode: Opcode::SaslAuth as u8,
        ..Header::default()
    };
    let message = format!("\0{}\0{}", login.user, login.password);
    let mut request = Vec::new();
    header.write(&[], b"PLAIN", message.as_bytes(), &mut request);
    connection.exchange(&request, |input| match take_reply(input)? {
        None => Ok(false),
        Some((_, reply)) if reply.is(Status::Success) || reply.is(Status::UnknownCommand) => {
            Ok(true)
        }
        Some(_) => Err(Fault::LoginRefused(login.user.clone())),
    })
}

/// The text login is spelled as a `set`, so a server that has no users would store the password
/// as an item. It is therefore sent only after the server has refused a harmless command.
pub(super) fn text(connection: &mut Connection, login: Option<&Login>) -> Result<(), Error> {
    let mut wanted = None;
    connection.exchange(b"mn\r\n", |input| match take_line(input)?.as_deref() {
        None => Ok(false),
        Some("MN") => Ok(true),
        Some(line) if line.starts_with("CLIENT_ERROR unauthenticated") => {
            wanted = Some(login.ok_or(Fault::LoginRequired)?);
            Ok(true)
        }
        Some(line) => Err(Fault::not_meta(line)),
    })?;
    let Some(Login { user, password }) = wanted else {
        return Ok(());
    };
    let token = format!("{user} {password}");
    let request = format!("set login 0 0 {}\r\n{token}\r\n", token.len());
    connection.exchange(request.as_bytes(), |input| {
        match take_line(input)?.as_deref() {
            None => Ok(false),
            Some("STORED") => Ok(true),
            Some(_) => Err(Fault::LoginRefused(user.clone())),
        }
    })
}
