//! The limit on HTTP connections. At the limit, the one that has been idle longest makes way.

use std::sync::Arc;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

pub struct Slots {
    free: Arc<Semaphore>,
    /// Idle connections queue here, in the order in which they became idle.
    wanted: Notify,
}

impl Slots {
    pub fn new(count: usize) -> Slots {
        Slots {
            free: Arc::new(Semaphore::new(count)),
            wanted: Notify::new(),
        }
    }

    /// Waits only while every connection has a request in hand.
    pub async fn take(&self) -> OwnedSemaphorePermit {
        if self.free.available_permits() == 0 {
            self.wanted.notify_one();
        }
        let slot = self.free.clone().acquire_owned().await;
        slot.expect("it is never closed")
    }

    /// Returns when the idle connection that calls it should close.
    pub async fn wanted(&self) {
        self.wanted.notified().await;
        // The request may be an old one, which another connection's closing has met.
        while self.free.available_permits() > 0 {
            self.wanted.notified().await;
        }
    }
}
