//! Lists and changes a server's users. Only hashes are sent, and never a new password.

use serde::de::DeserializeOwned;

use super::connection::Connection;
use super::display::printable;
use super::error::{Error, Fault};
use super::failover::Link;
use super::login;
use super::options::ConnectOptions;
use super::replies::take_line;
use crate::model::access::{User, UserChange};
use crate::protocol::users::ListedUser;

pub struct UserClient {
    link: Link<Connection>,
}

impl UserClient {
    pub fn connect(options: &ConnectOptions) -> Result<UserClient, Error> {
        let link = Link::connect(options, login::open_text)?;
        Ok(UserClient { link })
    }

    /// In order of name.
    pub fn list(&mut self) -> Result<Vec<ListedUser>, Error> {
        self.link.run(|connection| list(connection, "users\r\n"))
    }

    /// The stored users, with their hashes.
    pub fn export(&mut self) -> Result<Vec<User>, Error> {
        (self.link).run(|connection| list(connection, "users hashes\r\n"))
    }

    pub fn change(&mut self, change: &UserChange) -> Result<(), Error> {
        let json = serde_json::to_string(change).expect("plain data");
        let in_doubt = |error: Error| error.not_resent("the change may have been made");
        self.link.run(|connection| {
            let answer = connection.ask_text(&format!("user {json}\r\n"));
            match answer.map_err(in_doubt)?.as_str() {
                "OK" => Ok(()),
                line => Err(connection.error(fault_in(line))),
            }
        })
    }
}

fn list<T: DeserializeOwned>(connection: &mut Connection, request: &str) -> Result<Vec<T>, Error> {
    let mut users = Vec::new();
    connection.exchange(request.as_bytes(), |input| {
        while let Some(line) = take_line(input)? {
            match line.strip_prefix("USER ").map(serde_json::from_str) {
                Some(Ok(user)) => users.push(user),
                Some(Err(cause)) => {
                    return Err(Fault::UnknownInCatalog(printable(&cause.to_string())));
                }
                None if line == "END" => return Ok(true),
                None => return Err(fault_in(&line)),
            }
        }
        Ok(false)
    })?;
    Ok(users)
}

fn fault_in(line: &str) -> Fault {
    Fault::in_answer(line, "user", Fault::Refused)
}
