//! Who follows one keyspace. A writer copies an event twice at most, however many they are.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::channel::{Channel, Taken};
use super::page::Announced;
use crate::engine::reserve::Reserve;
use crate::storage::log::Lsn;

/// The most that waits for one reader.
const MAX_BACKLOG: usize = 16 << 20;

/// Shares a quarter of the reserve out among all the readers on a node.
pub struct Allowance {
    reserve: Arc<Reserve>,
    readers: AtomicUsize,
    last_reader: AtomicU64,
}

impl Allowance {
    pub fn new(reserve: Arc<Reserve>) -> Allowance {
        Allowance {
            reserve,
            readers: 0.into(),
            last_reader: 0.into(),
        }
    }

    fn each(&self) -> usize {
        MAX_BACKLOG.min(self.reserve.limit() / 4 / self.readers.load(Relaxed).max(1))
    }
}

#[derive(Default)]
pub struct Feed {
    is_followed: AtomicBool,
    /// Boxed, so that locking it does not disturb the line that every write reads.
    channels: Box<Mutex<Vec<Channel>>>,
}

impl Feed {
    #[inline(always)]
    pub fn is_followed(&self) -> bool {
        self.is_followed.load(Relaxed)
    }

    pub fn publish(&self, event_type: &[u8], event: &Announced, lsn: Lsn, allowance: &Allowance) {
        for channel in self.channels.lock().iter_mut() {
            if (channel.event_type.as_deref()).is_none_or(|wanted| wanted == event_type) {
                channel.push(event, lsn, &allowance.reserve, allowance.each());
            }
        }
    }

    /// Returns the reader's number, and what wakes it.
    pub fn join(&self, event_type: Option<&[u8]>, allowance: &Allowance) -> (u64, Arc<Notify>) {
        allowance.readers.fetch_add(1, Relaxed);
        let reader = allowance.last_reader.fetch_add(1, Relaxed);
        let mut channels = self.channels.lock();
        let place = (channels.iter()).position(|it| it.event_type.as_deref() == event_type);
        let place = place.unwrap_or_else(|| {
            channels.push(Channel::of(event_type));
            channels.len() - 1
        });
        channels[place].join(reader, allowance.each());
        self.is_followed.store(true, Relaxed);
        (reader, channels[place].news.clone())
    }

    pub fn leave(&self, reader: u64, allowance: &Allowance) {
        allowance.readers.fetch_sub(1, Relaxed);
        let mut channels = self.channels.lock();
        channels.retain_mut(|channel| channel.leave(reader));
        self.is_followed.store(!channels.is_empty(), Relaxed);
    }

    pub fn has_news_for(&self, reader: u64) -> bool {
        self.in_channel_of(reader, |channel| channel.has_news_for(reader))
    }

    pub fn take(&self, reader: u64, allowance: &Allowance) -> Taken {
        self.in_channel_of(reader, |channel| channel.take(reader, allowance.each()))
    }

    fn in_channel_of<T>(&self, reader: u64, work: impl FnOnce(&mut Channel) -> T) -> T {
        let mut channels = self.channels.lock();
        let channel = channels.iter_mut().find(|channel| channel.has(reader));
        work(channel.expect("it has joined"))
    }
}
