//! The servers that a client may use. They are taken to hold the same data.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::error::Error;

/// Clones share which server is in use, so all of a command's connections leave one that fails.
#[derive(Clone, Debug)]
pub struct Servers {
    /// Each is `HOST:PORT`.
    addresses: Arc<[String]>,
    current: Arc<AtomicUsize>,
    /// Is told of each failure after which the work goes on.
    pub(super) on_failover: fn(&Error),
}

impl Servers {
    /// `addresses` must not be empty.
    pub fn new(addresses: Vec<String>, on_failover: fn(&Error)) -> Servers {
        assert!(!addresses.is_empty(), "a client needs a server");
        Servers {
            addresses: addresses.into(),
            current: Arc::default(),
            on_failover,
        }
    }

    pub fn one(address: String) -> Servers {
        Servers::new(vec![address], |_| {})
    }

    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    pub fn are_several(&self) -> bool {
        self.count() > 1
    }

    pub(super) fn count(&self) -> usize {
        self.addresses.len()
    }

    /// The address of the server in use.
    pub(super) fn address(&self) -> &str {
        &self.addresses[self.current()]
    }

    pub(super) fn current(&self) -> usize {
        self.current.load(Relaxed)
    }

    /// Past the last server comes the first.
    pub(super) fn turn_to(&self, index: usize) {
        self.current.store(index % self.count(), Relaxed);
    }

    /// A copy that stays with one server, whichever the others turn to.
    pub(super) fn held_at(&self, index: usize) -> Servers {
        Servers {
            current: Arc::new((index % self.count()).into()),
            ..self.clone()
        }
    }
}
