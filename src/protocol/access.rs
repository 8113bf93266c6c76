//! What a connection is allowed to do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a command needs. Each row of a dialect's table names one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// The command is open to all, even before a login.
    Open,
    Read,
    Write,
    /// The command changes a whole bucket, or the server.
    Admin,
}

/// Whether a connection has logged in, or need not. Clones share the answer, so that the login
/// deadline can be checked from outside the session.
#[derive(Clone)]
pub struct Admission(Arc<AtomicBool>);

impl Admission {
    pub(super) fn new(is_granted: bool) -> Admission {
        Admission(Arc::new(is_granted.into()))
    }

    pub(super) fn grant(&self) {
        self.0.store(true, Relaxed);
    }

    #[inline]
    pub fn is_granted(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// The one place where rights are decided. Every user has all of them.
    #[inline(always)]
    pub(super) fn allows(&self, right: Right) -> bool {
        match right {
            Right::Open => true,
            Right::Read | Right::Write | Right::Admin => self.is_granted(),
        }
    }
}
