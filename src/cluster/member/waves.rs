//! Letting writes go together.
//!
//! A round of Raft costs as much as dozens of commands. Left alone, writers drift apart until each
//! has a round to itself. So they leave in waves, each when the last has returned.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::yield_now;
use tokio::time::{Instant, timeout};

/// So that a group with no leader holds up the others no longer than this.
const LONGEST_WAVE: Duration = Duration::from_millis(20);
/// Writers that bring this many bytes each are pipelining, and gain more from company than from haste.
const BULK: usize = 512;
/// A wave waits this long for those who have written in bulk so lately.
const LINGER: Duration = Duration::from_millis(2);
const LATELY: Duration = Duration::from_millis(25);

pub struct Waves<T> {
    next: Mutex<Wave<T>>,
    arrival: Notify,
}

struct Wave<T> {
    writes: Vec<T>,
    /// How many bytes each writer has in it.
    writers: BTreeMap<u64, usize>,
}

impl<T> Default for Waves<T> {
    fn default() -> Self {
        let (writes, writers) = Default::default();
        Waves {
            next: Wave { writes, writers }.into(),
            arrival: Notify::new(),
        }
    }
}

impl<T> Waves<T> {
    pub fn add(&self, writer: u64, size: usize, write: T) {
        let mut next = self.next.lock();
        next.writes.push(write);
        *next.writers.entry(writer).or_default() += size;
        drop(next);
        self.arrival.notify_one();
    }

    /// A wave has returned when the future that `send` makes of it has ended.
    pub async fn run<F>(&self, send: impl Fn(Vec<T>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut regulars = BTreeMap::<u64, Instant>::new();
        loop {
            self.wait_until(|next| !next.writes.is_empty()).await;
            regulars.retain(|_, left| left.elapsed() < LATELY);
            let mut awaited = BTreeSet::from_iter(regulars.keys().copied());
            let all_have_come = self.wait_until(|next| {
                while awaited
                    .first()
                    .is_some_and(|it| next.writers.contains_key(it))
                {
                    awaited.pop_first();
                }
                awaited.is_empty()
            });
            let _ = timeout(LINGER, all_have_come).await;
            // Those that arrive in the same turn of the event loop come too.
            yield_now().await;
            let (writes, writers) = {
                let next = &mut *self.next.lock();
                (mem::take(&mut next.writes), mem::take(&mut next.writers))
            };
            let (in_bulk, now) = (
                writers.into_iter().filter(|it| it.1 >= BULK),
                Instant::now(),
            );
            regulars.extend(in_bulk.map(|(writer, _)| (writer, now)));
            let _ = timeout(LONGEST_WAVE, tokio::spawn(send(writes))).await;
        }
    }

    async fn wait_until(&self, mut is_so: impl FnMut(&Wave<T>) -> bool) {
        while !is_so(&self.next.lock()) {
            self.arrival.notified().await;
        }
    }
}
