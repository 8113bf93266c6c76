//! Opens a connection and logs in, in each protocol's way. A server that has no users accepts a
//! client that was given a login.

use super::connection::Connection;
use super::error::{Error, Fault};
use super::options::{ConnectOptions, Login};
use crate::protocol::binary::wire::{Opcode, Status};

/// Before a login, memcached 1.6.45 hangs up on a line that is too short to be one.
const PADDED_NOOP: &str = "mn              \r\n";

pub(super) fn open_binary(options: &ConnectOptions) -> Result<Connection, Error> {
    let mut connection = Connection::open(options)?;
    let Some(Login { user, password }) = &options.login else {
        return Ok(connection);
    };
    let message = format!("\0{user}\0{password}");
    let reply = connection.ask_binary(Opcode::SaslAuth, "PLAIN", &message)?;
    match reply.is(Status::Success) || reply.is(Status::UnknownCommand) {
        true => Ok(connection),
        false => Err(options.error(Fault::LoginRefused(user.clone()))),
    }
}

/// The text login is spelled as a `set`, so a server that has no users would store the password
/// as an item. It is therefore sent only after the server has refused a harmless command.
pub(super) fn open_text(options: &ConnectOptions) -> Result<Connection, Error> {
    let mut connection = Connection::open(options)?;
    match connection.ask_text(PADDED_NOOP)?.as_str() {
        "MN" => return Ok(connection),
        line if line.starts_with("CLIENT_ERROR unauthenticated") => {}
        line => return Err(options.error(Fault::not_meta(line))),
    }
    let Some(Login { user, password }) = &options.login else {
        return Err(options.error(Fault::LoginRequired));
    };
    let token = format!("{user} {password}");
    let request = format!("set login 0 0 {}\r\n{token}\r\n", token.len());
    match connection.ask_text(&request)?.as_str() {
        "STORED" => Ok(connection),
        _ => Err(options.error(Fault::LoginRefused(user.clone()))),
    }
}
