//! Logging in, whichever dialect carries it, and keeping a connection's rights up to date.

use std::sync::Arc;

use super::client_state::ClientState;
use super::pipeline::Next;
use super::users::{Directory, NeedsHashing};
use crate::engine::Stat;
use crate::model::Ticket;
use crate::model::access::{Actor, Right, User};

/// The most that a request may carry before its client has logged in.
pub const MAX_LOGIN_LEN: usize = 1024;
const MAX_FAILURES: u8 = 3;

impl ClientState {
    #[inline(always)]
    pub fn is_logged_in(&self) -> bool {
        self.handle.allows(Right::Login)
    }

    /// Its user has been dropped or has a new password, or the server has got its first.
    pub fn has_lost_login(&self) -> bool {
        !self.is_logged_in() && self.login.admission.is_granted()
    }

    #[inline]
    pub fn keep_up_with_users(&mut self) {
        if self.login.version != self.service.users.version() {
            self.act_for(&self.handle.actor().clone());
        }
    }

    #[cold]
    pub fn act_for(&mut self, actor: &Actor) {
        self.login.version = self.service.users.version();
        (self.handle).act_for(self.service.users.directory().review(actor));
        self.login.admission.grant_if(self.is_logged_in());
    }

    /// As [`ClientState::try_login`], with a plain password.
    pub fn try_password(&mut self, name: &[u8], password: &[u8]) -> Result<(bool, Next), Ticket> {
        let may_hash = self.handle.may_wait();
        self.try_login(name, |users| users.check((name, password), may_hash))
    }

    /// Returns whether it succeeded, and whether the connection may stay. `check` finds the user.
    pub fn try_login(
        &mut self,
        name: &[u8],
        check: impl FnOnce(&Directory) -> Result<Option<Arc<User>>, NeedsHashing>,
    ) -> Result<(bool, Next), Ticket> {
        if let Some(actor) = self.login.held.take() {
            return Ok(self.conclude_login(&actor));
        }
        let (users, clock) = (&self.service.users, || self.service.engine.since_epoch());
        let began = clock();
        let user = check(&users.directory()).map_err(|NeedsHashing| Ticket::Disk)?;
        let verdict = users.judge((self.handle.actor(), name), user, (began, clock()));
        if verdict.delay.is_zero() {
            return Ok(self.conclude_login(&verdict.actor));
        }
        self.login.held = Some(verdict.actor.into());
        Err(Ticket::Pause(verdict.delay.as_micros() as u32))
    }

    fn conclude_login(&mut self, actor: &Actor) -> (bool, Next) {
        self.handle.note(Stat::AuthCmds);
        if actor.user().is_some() {
            self.act_for(actor);
            return (true, Next::Read);
        }
        self.service.note_failed_login(actor);
        self.login.failures += 1;
        match self.login.failures < MAX_FAILURES {
            true => (false, Next::Read),
            false => (false, Next::Close),
        }
    }
}
