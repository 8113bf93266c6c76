//! Running the text commands that are about users. They carry hashes, and never a password.

use super::reply::{self, BAD_FORMAT, Failure};
use crate::model::access::Right;
use crate::protocol::client_state::ClientState;
use crate::protocol::login::MAX_LOGIN_LEN;
use crate::protocol::users::ListedUser;

/// With `hashes`, it lists the stored users whole, for a backup.
pub fn list(client: &ClientState, word: &[u8], out: &mut Vec<u8>) -> Result<&'static str, Failure> {
    client.handle.await_catalog()?;
    let users = client.service.users.directory();
    let mut list = |json: String| reply::line(&json, out);
    match word {
        b"" => (ListedUser::all(&users).iter()).for_each(|it| list(reply::json("USER", it))),
        b"hashes" => (users.stored.iter()).for_each(|it| list(reply::json("USER", it))),
        _ => return Err(BAD_FORMAT.into()),
    }
    Ok("END")
}

/// `json` is a [`UserChange`](crate::model::access::UserChange).
pub fn change(client: &ClientState, json: &[u8]) -> Result<&'static str, Failure> {
    // Only a change of one's own password needs no admin, and that is short.
    if json.len() > MAX_LOGIN_LEN {
        client.handle.require(Right::Admin)?;
    }
    let change = serde_json::from_slice(json).map_err(|_| BAD_FORMAT)?;
    client.service.users.change(&client.handle, &change)?;
    Ok("OK")
}
