//! Waiting until events that have been numbered are in their places.

use std::pin::pin;
use std::sync::Arc;

use super::errands::{Errands, cas_in};
use super::state::Member;
use crate::cluster::catalog::{BucketId, GroupId};
use crate::cluster::command::{Numbered, Serial};
use crate::cluster::net::{Answer, Question};
use crate::cluster::raft::Group;
use crate::model::event_key::KeyMaker;
use crate::model::{Appended, Changed, Landed, Refusal, Stamp};

impl Member {
    /// On the leader of the group that numbered them.
    pub(super) async fn watch_arrival(&self, group: &Group, serials: &[Serial]) -> Answer {
        let (arrivals, last) = (&self.arrivals, serials.iter().max().copied());
        let failed_rounds = arrivals.failed_rounds();
        loop {
            let round_ended = pin!(arrivals.round_ended.notified());
            let sent = arrivals.sent(group.number);
            if last.is_none_or(|last| {
                last == 0 || last < group.published.outbox.lock().in_place_below(sent)
            }) {
                break;
            }
            if !group.is_serving() {
                return Answer::NotNow;
            }
            if arrivals.failed_rounds() != failed_rounds {
                return Answer::Undelivered;
            }
            tokio::select! {
                () = round_ended => {}
                () = self.pulse.notified() => {}
            }
        }
        let last_renumbered = group.published.outbox.lock().settled.last_renumbered;
        Answer::Arrived(arrivals.take(group.number, serials), last_renumbered)
    }

    /// Each of `waiting` has its series. A refusal is always [`Refusal::OutcomeUnknown`], as the
    /// events are delivered later all the same.
    pub async fn await_arrival(
        self: &Arc<Member>,
        (group, bucket): (GroupId, BucketId),
        waiting: &[(&[u8], Numbered)],
    ) -> Result<Vec<Appended>, Refusal> {
        let serials = waiting
            .iter()
            .map(|(_, numbered)| numbered.serial)
            .collect();
        let Ok(Answer::Arrived(mut landed, last_renumbered)) =
            self.ask(group, Question::Arrival(serials)).await
        else {
            return Err(Refusal::OutcomeUnknown);
        };
        // What an earlier leader has delivered and settled, this one does not know.
        let (mut errands, mut unknown) = (Errands::new(self), Vec::new());
        for (&(series, numbered), landed) in waiting.iter().zip(&mut landed) {
            match numbered.number.filter(|_| landed.is_none()) {
                Some(_) if numbered.serial <= last_renumbered => {
                    return Err(Refusal::OutcomeUnknown);
                }
                Some(number) => {
                    errands.peek(bucket, KeyMaker::new(series)?.event(number));
                    unknown.push((landed, number, numbered.serial));
                }
                None => {}
            }
        }
        let peeked = errands.run(self).await.or(Err(Refusal::OutcomeUnknown))?;
        for ((landed, number, serial), outcome) in unknown.into_iter().zip(peeked) {
            // Any CAS will do for an event that has gone already.
            let cas = cas_in(&outcome).unwrap_or(serial);
            *landed = Some(Landed {
                number,
                change: Changed {
                    cas,
                    stamp: Stamp(cas),
                },
            });
        }
        let appended =
            |(&(_, Numbered { count, .. }), landed): (&(_, _), _)| Appended { count, landed };
        Ok(waiting.iter().zip(landed).map(appended).collect())
    }
}
