//! The threads that write and sync the log, and that look after the cold files.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::episode::{Episode, Turn};
use crate::engine::{Checkpointer, ColdKeeper, Engine, Merger};
use crate::model::{Halt, Ticket};
use crate::storage::log::{Log, Signal};

/// Half a second, so that with the sync's own time no write stays unsynced for a whole one.
const TICK: Duration = Duration::from_millis(500);
/// After a failure the rest doubles up to this, since each checkpoint that is tried can add a file.
const LONGEST_REST: Duration = Duration::from_secs(4);

/// The threads stop when this is dropped. The log reports its own failures, so they do not.
pub struct StorageThreads {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    engine: Arc<Engine>,
    is_stopping: AtomicBool,
    /// Each ends one thread's rest when they stop.
    wake_keeper: Signal,
    end_retry_rest: Signal,
}

impl Shared {
    fn goes_on(&self, log: &Log) -> bool {
        !self.is_stopping.load(Relaxed) && !log.has_failed()
    }
}

impl StorageThreads {
    pub fn start(engine: Arc<Engine>) -> io::Result<StorageThreads> {
        let is_stopping = AtomicBool::new(false);
        let mut threads = StorageThreads {
            shared: Arc::new(Shared {
                engine,
                is_stopping,
                wake_keeper: Signal::default(),
                end_retry_rest: Signal::default(),
            }),
            threads: Vec::new(),
        };
        if threads.shared.engine.log().is_some() {
            threads.spawn("log-writer", write)?;
            threads.spawn("log-syncer", sync)?;
            threads.spawn("checkpointer", checkpoint)?;
            threads.spawn("merger", merge)?;
            threads.spawn("cold-keeper", keep_cold_items)?;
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

impl Drop for StorageThreads {
    fn drop(&mut self) {
        self.shared.is_stopping.store(true, Relaxed);
        if let Some(log) = self.shared.engine.log() {
            log.wake_writer.raise();
            log.wake_syncer.raise();
            log.wake_checkpointer.raise();
        }
        Merger::new(&self.shared.engine).inspect(|merger| merger.wake());
        self.shared.wake_keeper.raise();
        self.shared.end_retry_rest.raise();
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

fn checkpoint(shared: &Shared, log: &Log) {
    let mut checkpointer = Checkpointer::new(&shared.engine).expect("a disk");
    let (mut rest_after_failure, mut slowdown) = (None, Episode::default());
    while shared.goes_on(log) {
        let outcome = checkpointer.step();
        match slowdown.observe(log.backlog().waits, Instant::now()) {
            Some(Turn::Began) => {
                tracing::info!("writes are being slowed to the pace of checkpoints")
            }
            Some(Turn::Ended) => tracing::info!("writes are no longer slowed"),
            None => {}
        }
        rest_after_failure = match (outcome, rest_after_failure) {
            (Ok(_), None) => None,
            (Ok(_), Some(_)) => {
                tracing::info!("checkpoints work again, and writes are accepted");
                None
            }
            (Err(refusal), None) => {
                tracing::warn!("writes are refused until a checkpoint succeeds: {refusal}");
                Some(TICK)
            }
            (Err(_), Some(rest)) => Some(LONGEST_REST.min(2 * rest)),
        };
        match rest_after_failure {
            Some(rest) => shared.end_retry_rest.wait(rest),
            None => log.wake_checkpointer.wait(TICK),
        }
    }
}

fn merge(shared: &Shared, log: &Log) {
    let merger = Merger::new(&shared.engine).expect("a disk");
    while shared.goes_on(log) {
        // The engine logs the cause of a failure.
        if merger.step(&|| shared.goes_on(log)) != Ok(true) {
            merger.rest(LONGEST_REST);
        }
    }
}

fn keep_cold_items(shared: &Shared, log: &Log) {
    let mut keeper = ColdKeeper::new(&shared.engine);
    while shared.goes_on(log) {
        match keeper.step() {
            Ok(true) => thread::yield_now(),
            // It has asked for a checkpoint, which may never come if the node is stopping.
            Err(Halt::Waits(Ticket::LogRoom(_))) => shared.wake_keeper.wait(TICK / 10),
            Ok(false) | Err(_) => shared.wake_keeper.wait(2 * TICK),
        }
    }
}
