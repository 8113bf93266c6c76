//! The threads that write, sync and compact the log.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::engine::{Compactor, Engine};
use crate::storage::log::Log;

/// Half a second, so that with the sync's own time no write stays unsynced for a whole one.
const TICK: Duration = Duration::from_millis(500);
const AFTER_FAILED_COMPACTION: Duration = Duration::from_secs(1);

/// The threads stop when this is dropped. The log reports its own failures, so they do not.
pub struct LogThreads {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    engine: Arc<Engine>,
    is_stopping: AtomicBool,
}

impl Shared {
    fn goes_on(&self, log: &Log) -> bool {
        !self.is_stopping.load(Relaxed) && !log.has_failed()
    }
}

impl LogThreads {
    pub fn start(engine: Arc<Engine>) -> io::Result<LogThreads> {
        let is_stopping = AtomicBool::new(false);
        let mut threads = LogThreads {
            shared: Arc::new(Shared {
                engine,
                is_stopping,
            }),
            threads: Vec::new(),
        };
        if threads.shared.engine.log().is_some() {
            threads.spawn("log-writer", write)?;
            threads.spawn("log-syncer", sync)?;
            threads.spawn("compactor", compact)?;
        }
        Ok(threads)
    }

    fn spawn(&mut self, name: &str, work: fn(&Shared, &Log)) -> io::Result<()> {
        let shared = self.shared.clone();
        let run = move || work(&shared, shared.engine.log().expect("a log"));
        self.threads
            .push(thread::Builder::new().name(name.into()).spawn(run)?);
        Ok(())
    }
}

impl Drop for LogThreads {
    fn drop(&mut self) {
        self.shared.is_stopping.store(true, Relaxed);
        if let Some(log) = self.shared.engine.log() {
            log.wake_writer.raise();
            log.wake_syncer.raise();
            log.wake_compactor.raise();
        }
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

fn write(shared: &Shared, log: &Log) {
    while shared.goes_on(log) {
        log.wake_writer.wait(Duration::MAX);
        let _ = log.write();
    }
}

fn sync(shared: &Shared, log: &Log) {
    let mut next_tick = Instant::now() + TICK;
    while shared.goes_on(log) {
        (log.wake_syncer).wait(next_tick.saturating_duration_since(Instant::now()));
        let _ = if Instant::now() < next_tick {
            log.sync()
        } else {
            next_tick = Instant::now() + TICK;
            log.tick()
        };
    }
}

fn compact(shared: &Shared, log: &Log) {
    let mut compactor = Compactor::new(shared.engine.clone());
    let mut was_failing = false;
    while shared.goes_on(log) {
        match compactor.step() {
            Ok(true) => continue,
            Ok(false) => {
                was_failing = false;
                log.wake_compactor.wait(2 * TICK);
            }
            Err(error) => {
                if !std::mem::replace(&mut was_failing, true) {
                    tracing::warn!("compaction is paused: {error}");
                }
                thread::sleep(AFTER_FAILED_COMPACTION);
            }
        }
    }
}
