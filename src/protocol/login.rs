//! Logging in, whichever dialect carries it.

use super::client_state::ClientState;
use super::pipeline::Next;
use crate::engine::Stat;

/// The most that a request may carry before its client has logged in.
pub const MAX_LOGIN_LEN: usize = 1024;
const MAX_FAILURES: u8 = 3;

/// Records how a login ended, and returns whether the connection may stay.
pub fn conclude(client: &mut ClientState, succeeded: bool) -> Next {
    client.handle.note(Stat::AuthCmds);
    if succeeded {
        client.admission.grant();
        return Next::Read;
    }
    client.handle.note(Stat::AuthErrors);
    // The name is not logged, because it is often a password typed in the wrong place.
    if client.service.may_warn() {
        tracing::warn!("a login failed");
    }
    client.failed_logins += 1;
    if client.failed_logins < MAX_FAILURES {
        Next::Read
    } else {
        Next::Close
    }
}
