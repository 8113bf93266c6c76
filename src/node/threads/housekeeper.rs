//! The thread that reclaims expired items and the holes that they leave, and reports refused writes.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::refusals::Refusals;
use crate::engine::{Engine, Maintenance};

const SHORTEST_REST: Duration = Duration::from_secs(1);
/// Resting this many times as long as it worked keeps it under a tenth of one core.
const REST_PER_WORK: u32 = 10;

/// The thread ends when this is dropped.
pub struct Housekeeper {
    _alive: mpsc::Sender<()>,
}

impl Housekeeper {
    pub fn start(engine: Arc<Engine>) -> io::Result<Housekeeper> {
        let (alive, watch) = mpsc::channel();
        let thread = thread::Builder::new().name("housekeeper".into());
        thread.spawn(move || {
            let (mut rest, mut refusals) = (SHORTEST_REST, Refusals::default());
            while watch.recv_timeout(rest) == Err(RecvTimeoutError::Timeout) {
                refusals.report(&engine);
                let start = Instant::now();
                Maintenance(&engine).tidy();
                rest = SHORTEST_REST.max(start.elapsed() * REST_PER_WORK);
            }
        })?;
        Ok(Housekeeper { _alive: alive })
    }
}
