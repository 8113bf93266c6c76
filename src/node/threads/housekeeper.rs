//! The thread that reclaims expired items and the holes that they leave, and reports a full
//! memory and refused writes.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::fullness::Fullness;
use super::refusals::Refusals;
use crate::engine::{Engine, Maintenance};

const SHORTEST_REST: Duration = Duration::from_secs(1);
/// Resting this many times as long as it worked keeps it under a tenth of one core.
const REST_PER_WORK: u32 = 10;

/// The thread ends when this is dropped.
pub struct Housekeeper {
    stop: mpsc::Sender<()>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Housekeeper {
    pub fn start(engine: Arc<Engine>) -> io::Result<Housekeeper> {
        let (stop, watch) = mpsc::channel();
        let thread = thread::Builder::new().name("housekeeper".into());
        let thread = thread.spawn(move || {
            let (mut rest, mut refusals) = (SHORTEST_REST, Refusals::default());
            let mut fullness = Fullness::default();
            while watch.recv_timeout(rest) == Err(RecvTimeoutError::Timeout) {
                fullness.report(&engine);
                refusals.report(&engine);
                let start = Instant::now();
                Maintenance(&engine).tidy();
                rest = SHORTEST_REST.max(start.elapsed() * REST_PER_WORK);
            }
        })?;
        let thread = Some(thread);
        Ok(Housekeeper { stop, thread })
    }
}

impl Drop for Housekeeper {
    /// The thread holds the engine, and with it the lock on the data folder.
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(thread::JoinHandle::join);
    }
}
