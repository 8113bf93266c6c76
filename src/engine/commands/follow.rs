//! Following a keyspace's new events.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::handle::Handle;
use crate::engine::catalog::Bucket;
use crate::engine::feed::Taken;
use crate::engine::state::Engine;
use crate::model::Refusal;
use crate::storage::log::Lsn;

/// A reader that has caught up rests this long, so writers seldom have to wake it.
const REST: Duration = Duration::from_millis(5);
/// Writers ask for the log to be written, in batches that a reader should not cut short. It asks
/// only if nothing has happened for this long.
const LOG_PATIENCE: Duration = Duration::from_millis(100);

/// It is given each event that is stored while it exists, or is told how many it has missed.
pub struct Subscription {
    engine: Arc<Engine>,
    bucket: Arc<Bucket>,
    reader: u64,
    news: Arc<Notify>,
    rests_until: Option<Instant>,
}

impl Handle {
    /// `event_type` is as it is spelled in keys.
    pub fn subscribe(&self, event_type: Option<&[u8]>) -> Subscription {
        let (reader, news) = self.bucket.feed.join(event_type, &self.engine.allowance);
        Subscription {
            engine: self.engine.clone(),
            bucket: self.bucket.clone(),
            reader,
            news,
            rests_until: None,
        }
    }
}

impl Subscription {
    /// Returns when there is something to take, or after `patience`.
    pub async fn wait(&self, patience: Duration) {
        if let Some(end) = self.rests_until {
            sleep_until(end).await;
        }
        let news = self.news.notified();
        if !self.bucket.feed.has_news_for(self.reader) {
            let _ = timeout(patience, news).await;
        }
    }

    /// Fails once its keyspace has been dropped and nothing is left to take.
    pub fn take(&mut self) -> Result<Taken, Refusal> {
        let taken = self.bucket.feed.take(self.reader, &self.engine.allowance);
        self.rests_until = taken.is_all.then(|| Instant::now() + REST);
        match taken.page.events + taken.missed {
            0 if self.bucket.is_dropped() => Err(Refusal::absent(&*self.bucket.name())),
            _ => Ok(taken),
        }
    }

    pub async fn wait_until_safe(&self, lsn: Lsn) -> Result<(), Refusal> {
        let Some(log) = self.engine.log() else {
            return Ok(());
        };
        loop {
            let progress = log.progress.notified();
            match () {
                () if log.safe() >= lsn => return Ok(()),
                () if log.has_failed() => return Err(Refusal::DiskFailed),
                () if timeout(LOG_PATIENCE, progress).await.is_err() => log.wake_writer.raise(),
                () => {}
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.bucket.feed.leave(self.reader, &self.engine.allowance);
    }
}
