//! The new events of this node's copies, kept for followers on any node.
//!
//! A copy applies only what is committed, so its events are safe to show whether or not it leads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cluster::catalog::BucketId;
use crate::cluster::copy::Published;
use crate::cluster::host::Host;
use crate::cluster::net::Drawn;
use crate::cluster::raft::Group;
use crate::engine::{Handle, Keyspace, Replica, Subscription};
use crate::model::{Refusal, Stamp};

const MAX_TAPS: usize = 4096;
/// A request for events is held until there are some, or for this long.
pub const LONGEST_HOLD: Duration = Duration::from_millis(250);
/// A follower that goes closes its taps. This is for one whose node has died.
const LONGEST_IDLE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Taps(Mutex<BTreeMap<u64, (Instant, Arc<Tap>)>>);

struct Tap {
    published: Arc<Published>,
    bucket: BucketId,
    keyspace: Keyspace,
    subscription: tokio::sync::Mutex<Subscription>,
}

impl Taps {
    /// Returns its number, and the stamp after which it has the events.
    pub async fn open(
        &self,
        (mut handle, host): (Handle, &Arc<dyn Host>),
        group: Arc<Group>,
        bucket: BucketId,
        event_type: Option<String>,
    ) -> Result<(u64, Stamp), Refusal> {
        let subscribe = move || {
            // Between two entries, so that a stamp divides the events that it gets from the rest.
            let (_machine, published) = (group.machine.lock(), group.published.clone());
            let keyspace = published.keyspace(bucket).ok_or(Refusal::NoSuchBucket)?;
            Replica(&mut handle).enter(&keyspace, published.now());
            let subscription = handle.subscribe(event_type.as_deref().map(str::as_bytes));
            let after = published.stamp();
            let tap = Tap {
                published,
                bucket,
                keyspace,
                subscription: subscription.into(),
            };
            Ok::<_, Refusal>((tap, after))
        };
        let (tap, after) = host.blocking(subscribe).await?;
        Ok((self.add(tap)?, after))
    }

    fn add(&self, tap: Tap) -> Result<u64, Refusal> {
        let mut open = self.0.lock();
        if open.len() >= MAX_TAPS {
            return Err(Refusal::ReserveExhausted);
        }
        // At random, so that one from before a restart is not taken for another.
        let number = fastrand::u64(..);
        open.insert(number, (Instant::now(), tap.into()));
        Ok(number)
    }

    /// `None` if the tap, its bucket or its copy has gone.
    pub async fn draw(&self, number: u64) -> Option<Drawn> {
        let tap = self.0.lock().get_mut(&number).map(|(used, tap)| {
            *used = Instant::now();
            tap.clone()
        })?;
        let mut subscription = tap.subscription.lock().await;
        subscription.wait(LONGEST_HOLD).await;
        let applied = tap.published.stamp();
        // A snapshot moves the stamp on and brings new keyspaces, with no event for either.
        let is_current = (tap.published.keyspace(tap.bucket)).is_some_and(|it| it == tap.keyspace);
        let taken = subscription.take().ok()?;
        (is_current || taken.page.events + taken.missed > 0).then(|| Drawn {
            missed: taken.missed,
            page: taken.page.bytes,
            through: (is_current && taken.is_all).then_some(applied),
        })
    }

    pub fn close(&self, number: u64) {
        self.0.lock().remove(&number);
    }

    pub fn close_abandoned(&self) {
        (self.0.lock()).retain(|_, (used, _)| used.elapsed() < LONGEST_IDLE);
    }
}
