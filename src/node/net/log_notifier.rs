//! Carries wake-ups between one worker's connections and the log's threads.
//!
//! Waking another thread is slow. So all the connections served in a turn of the event loop
//! share one wake-up of the log's writer, and the writer wakes one task on each worker.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use tokio::sync::Notify;

use crate::engine::Engine;
use crate::storage::log::{Log, Lsn};

pub struct LogNotifier {
    engine: Arc<Engine>,
    write_wanted: Notify,
    progress: Notify,
}

impl LogNotifier {
    pub fn new(engine: Arc<Engine>) -> Arc<LogNotifier> {
        Arc::new(LogNotifier {
            engine,
            write_wanted: Notify::new(),
            progress: Notify::new(),
        })
    }

    pub async fn run(self: Arc<LogNotifier>) {
        let Some(log) = self.engine.log() else { return };
        let mut progress = pin!(log.progress.notified());
        loop {
            tokio::select! {
                biased;
                () = &mut progress => {
                    progress.set(log.progress.notified());
                    self.progress.notify_waiters();
                }
                // This task was queued behind the connections that were ready, so they have run.
                () = self.write_wanted.notified() => log.wake_writer.raise(),
            }
        }
    }

    pub fn request_write(&self) {
        self.write_wanted.notify_one();
    }

    /// Fails if the record can never become safe.
    pub async fn wait_until_safe(&self, lsn: Lsn) -> io::Result<()> {
        self.wait_for(lsn, Log::safe).await
    }

    /// The record must already be safe.
    pub async fn wait_until_synced(&self, lsn: Lsn) -> io::Result<()> {
        self.engine.log().inspect(|log| log.wake_syncer.raise());
        self.wait_for(lsn, Log::synced).await
    }

    /// Waits until a command that found no room in the log can try again.
    pub async fn wait_until_past(&self, round: u64) {
        while self.engine.log().is_some_and(|log| !log.is_past(round)) {
            self.progress.notified().await;
        }
    }

    async fn wait_for(&self, lsn: Lsn, reached: fn(&Log) -> Lsn) -> io::Result<()> {
        let log: &Log = self.engine.log().expect("only a log gives out positions");
        while reached(log) < lsn {
            if log.has_failed() {
                return Err(io::Error::other(
                    "the disk failed before the reply was safe",
                ));
            }
            self.progress.notified().await;
        }
        Ok(())
    }
}
