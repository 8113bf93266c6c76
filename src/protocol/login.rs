//! Logging in, whichever dialect carries it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Next;
use super::service::Client;
use crate::engine::Stat;

/// The most that a request may carry before its client has logged in.
pub const MAX_LOGIN_LEN: usize = 1024;
const MAX_FAILURES: u8 = 3;

/// Whether a connection may use the data. A clone follows the original, for a deadline to check.
#[derive(Clone)]
pub struct Admission(Arc<AtomicBool>);

impl Admission {
    pub(super) fn new(is_granted: bool) -> Admission {
        Admission(Arc::new(is_granted.into()))
    }

    #[inline]
    pub fn is_granted(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Client {
    /// Returns whether the connection may stay.
    pub fn conclude_login(&mut self, succeeded: bool) -> Next {
        self.handle.note(Stat::AuthCmds);
        if succeeded {
            self.admission.0.store(true, Relaxed);
            return Next::Read;
        }
        self.handle.note(Stat::AuthErrors);
        // Not the name either: it is often a password typed in the wrong place.
        if self.service.may_warn() {
            tracing::warn!("a login failed");
        }
        self.failed_logins += 1;
        if self.failed_logins < MAX_FAILURES {
            Next::Read
        } else {
            Next::Close
        }
    }
}
