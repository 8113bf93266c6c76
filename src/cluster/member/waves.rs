//! Letting writes go together.
//!
//! A round of Raft costs as much as dozens of commands. Left alone, writers drift apart until each
//! has a round to itself. So they leave in waves, each when the last has returned.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::yield_now;
use tokio::time::{Instant, timeout, timeout_at};

use crate::cluster::catalog::NodeId;

/// So that a group with no leader holds up the others no longer than this.
const LONGEST_WAVE: Duration = Duration::from_millis(20);
/// A wave waits for those who were in the last for this part of the time that it took.
const LINGER_DIVISOR: u32 = 3;
/// A shorter wait cannot be timed.
const SHORTEST_LINGER: Duration = Duration::from_millis(1);

/// A wave has returned when all of these are dropped.
pub type Seat = watch::Receiver<()>;

#[derive(Default)]
pub struct Waves {
    waiting: Mutex<Vec<(Option<NodeId>, oneshot::Sender<Seat>)>>,
    arrival: Notify,
}

impl Waves {
    /// Returns when the next wave leaves. All that comes `from` one node counts as one writer.
    pub async fn join(&self, from: Option<NodeId>) -> Option<Seat> {
        let (give, seat) = oneshot::channel();
        self.waiting.lock().push((from, give));
        self.arrival.notify_one();
        seat.await.ok()
    }

    pub async fn run(&self) {
        loop {
            self.await_writers(1).await;
            // Those that arrived in the same turn of the event loop come too.
            yield_now().await;
            let (wave, writers, left) = (watch::Sender::new(()), self.writers(), Instant::now());
            for (_, give) in self.waiting.lock().drain(..) {
                let _ = give.send(wave.subscribe());
            }
            let _ = timeout(LONGEST_WAVE, wave.closed()).await;
            let linger = left.elapsed() / LINGER_DIVISOR;
            if linger >= SHORTEST_LINGER {
                let all_are_back = self.await_writers(writers + self.writers());
                let _ = timeout_at(Instant::now() + linger, all_are_back).await;
            }
        }
    }

    async fn await_writers(&self, count: usize) {
        while self.waiting.lock().len() < count || self.writers() < count {
            self.arrival.notified().await;
        }
    }

    fn writers(&self) -> usize {
        let waiting = self.waiting.lock();
        let nodes = waiting.iter().filter_map(|(from, _)| *from);
        waiting.len() - nodes.clone().count() + BTreeSet::from_iter(nodes).len()
    }
}
