//! Taking the events in the outboxes of the groups that this node leads to their own groups.
//!
//! Every step can be taken again, by this leader or the next. A round carries the outboxes' next
//! events, and settles those of the round before.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::errands::{Errands, cas_in};
use super::state::Member;
use crate::cluster::catalog::{BucketId, SOURCES_ID};
use crate::cluster::command::{Command, Delivery, Outcome, Post, Serial, decode};
use crate::cluster::copy::Parcel;
use crate::cluster::raft::Group;
use crate::model::event_key::KeyMaker;
use crate::model::{Landed, Refusal};

/// Of events from one group in one round.
const ROUND_BYTES: usize = 1 << 20;
/// Settling alone waits this long for a round to join, so that it holds up no lone writer.
const QUIET: Duration = Duration::from_millis(100);
const REST_AFTER_FAILURE: Duration = Duration::from_millis(20);
/// How many keys are looked at in one step of the search for a free number, at first and at most.
const PEEKS: [u64; 2] = [8, 4096];

/// One group's share of a round.
struct Load {
    group: Arc<Group>,
    parcels: Vec<Arc<Parcel>>,
    settled: Serial,
    sent: Serial,
}

/// By series, the serials whose keys were taken and the highest of their numbers.
type Taken<'a> = BTreeMap<(BucketId, &'a [u8]), (Vec<Serial>, u64)>;

impl Member {
    pub(super) async fn deliver_events(self: Arc<Member>) {
        let mut is_quiet = false;
        loop {
            let leading = self.groups().into_iter().filter(|group| group.is_serving());
            let loads = Vec::from_iter(leading.filter_map(|group| self.load_of(group)));
            if loads.is_empty() {
                // A new leader finds the parcels that the last has left.
                tokio::select! {
                    () = self.arrivals.wanted.notified() => {}
                    () = self.pulse.notified() => {}
                }
            } else if !is_quiet && loads.iter().all(|load| load.parcels.is_empty()) {
                is_quiet = timeout(QUIET, self.arrivals.wanted.notified())
                    .await
                    .is_err();
                continue;
            } else if self.make_round(&loads).await.is_err() {
                self.arrivals.note_failure();
                sleep(REST_AFTER_FAILURE).await;
            }
            is_quiet = false;
        }
    }

    /// `None` if it has nothing to deliver or to settle.
    fn load_of(&self, group: Arc<Group>) -> Option<Load> {
        let (sent, outbox) = (
            self.arrivals.sent(group.number),
            group.published.outbox.lock(),
        );
        let (settled, mut bytes) = (outbox.settled.below, 0);
        let parcels = outbox.parcels_from(sent).take_while(|parcel| {
            let fits = bytes < ROUND_BYTES;
            bytes += parcel.series.len() * parcel.count + parcel.events.len();
            fits
        });
        let (parcels, has_any) = (parcels.cloned().collect(), outbox.end() > settled);
        drop(outbox);
        has_any.then_some(Load {
            group,
            parcels,
            settled,
            sent,
        })
    }

    async fn make_round(self: &Arc<Member>, loads: &[Load]) -> Result<(), Refusal> {
        let mut errands = Errands::new(self);
        for load in loads {
            for parcel in &load.parcels {
                // The event's group must have taken on every flush that came before its number.
                self.schema_seen.fetch_max(parcel.label.schema, Relaxed);
                let mut keys = KeyMaker::new(&parcel.series)?;
                for (serial, number, value) in parcel.events() {
                    let delivery = Delivery {
                        from: load.group.number,
                        serial,
                        settled: load.settled,
                        label: parcel.label,
                        value,
                    };
                    errands.push(
                        parcel.bucket,
                        keys.event(number),
                        Command::Post(Post::Deliver(delivery)),
                    );
                }
            }
        }
        for load in loads.iter().filter(|load| load.sent > load.settled) {
            let settle = Command::Post(Post::Settle(load.sent));
            errands.push_for(load.group.number, SOURCES_ID, b"outbox", settle);
        }
        let mut outcomes = errands.run(self).await?.into_iter();
        let (mut taken, mut is_early) = (Taken::new(), false);
        for load in loads {
            let (mut landed, mut is_done) = (Vec::new(), true);
            for parcel in &load.parcels {
                for ((serial, number, _), outcome) in parcel.events().zip(&mut outcomes) {
                    match decode(&outcome) {
                        Outcome::Stored(stored) if parcel.is_single => {
                            let origin = parcel.renumbered.map_or(serial, |it| it.origin);
                            landed.push((
                                origin,
                                Landed {
                                    number,
                                    change: stored.change,
                                },
                            ));
                        }
                        Outcome::Refused(Refusal::Exists)
                            if !load.group.published.outbox.lock().is_replaced(serial) =>
                        {
                            let (serials, highest) =
                                taken.entry((parcel.bucket, &parcel.series)).or_default();
                            serials.push(serial);
                            (*highest, is_done) = (number.max(*highest), false);
                        }
                        Outcome::Refused(Refusal::Interrupted) => {
                            (is_early, is_done) = (true, false)
                        }
                        _ => {}
                    }
                }
            }
            // Otherwise the next round carries them again, and finds them renumbered.
            if let Some(last) = load.parcels.last().filter(|_| is_done) {
                self.arrivals.note(load.group.number, last.end(), landed);
            }
        }
        if is_early {
            sleep(REST_AFTER_FAILURE).await;
        }
        self.renumber(taken).await
    }

    async fn renumber(self: &Arc<Member>, taken: Taken<'_>) -> Result<(), Refusal> {
        let mut errands = Errands::new(self);
        for ((bucket, series), (serials, highest)) in taken {
            let mut keys = KeyMaker::new(series)?;
            let lowest = self.first_free_number(bucket, &mut keys, highest).await?;
            for serial in serials {
                errands.push(
                    bucket,
                    keys.counter(),
                    Command::Post(Post::Renumber { serial, lowest }),
                );
            }
        }
        errands.run(self).await.map(drop)
    }

    /// A counter that was deleted starts again among its old events. Without this search, passing
    /// each of them would take a round.
    async fn first_free_number(
        self: &Arc<Member>,
        bucket: BucketId,
        keys: &mut KeyMaker,
        mut taken: u64,
    ) -> Result<u64, Refusal> {
        let mut count = PEEKS[0];
        loop {
            let mut errands = Errands::new(self);
            (1..=count)
                .for_each(|ahead| errands.peek(bucket, keys.event(taken.wrapping_add(ahead))));
            for outcome in errands.run(self).await? {
                taken = taken.wrapping_add(1);
                if cas_in(&outcome).is_none() {
                    return Ok(taken);
                }
            }
            count = PEEKS[1].min(2 * count);
        }
    }
}
