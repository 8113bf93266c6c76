//! Waking a background thread.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Raising it while nobody waits makes the next wait return at once.
#[derive(Default)]
pub struct Signal {
    is_raised: Mutex<bool>,
    condvar: Condvar,
}

impl Signal {
    pub fn raise(&self) {
        *self.is_raised.lock() = true;
        self.condvar.notify_one();
    }

    pub fn wait(&self, timeout: Duration) {
        let mut is_raised = self.is_raised.lock();
        if !*is_raised {
            self.condvar.wait_for(&mut is_raised, timeout);
        }
        *is_raised = false;
    }
}
