//! Waiting without a fixed sleep.

use std::time::{Duration, Instant};

/// Waits for something the server does in the background. The deadline only prevents a hang.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !happened() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
