//! Sending this node's writes to their groups.
//!
//! One batch at a time is on its way to each group, and what comes meanwhile makes the next. That
//! keeps the entries full, keeps the writes in order, and leaves a group one batch to remember.
//!
//! A write waits twice. A wave gathers the connections, for all groups at once, and gives up on a
//! slow group. Each group's queue holds what has left meanwhile, and the node's own errands.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::{mpsc, oneshot};

use super::queued::{Departure, Queued};
use super::state::{MAX_IN_FLIGHT, Member, no_majority};
use crate::cluster::catalog::{CATALOG_GROUP, Change, GroupId};
use crate::cluster::command::{Batch, Outcome, Outcomes, Part, Task, decode};
use crate::cluster::net::Question;
use crate::model::Refusal;

const BATCH_BYTES: usize = 1 << 20;

impl Member {
    /// Returns once a majority has synced each part and its leader has applied it.
    pub async fn write(
        &self,
        writer: u64,
        parts: Vec<(GroupId, Part)>,
    ) -> Vec<Result<Outcomes, Refusal>> {
        if parts.is_empty() {
            return Vec::new();
        }
        let (count, (done, outcomes)) = (parts.len(), oneshot::channel());
        let size: usize = parts.iter().map(|(_, part)| part.commands.len()).sum();
        let _room = self
            .in_flight
            .acquire_many(size.min(MAX_IN_FLIGHT) as u32)
            .await;
        self.departures.add(writer, size, Departure { parts, done });
        (outcomes.await).unwrap_or_else(|_| vec![Err(Refusal::OutcomeUnknown); count])
    }

    pub(super) async fn send_waves(self: Arc<Member>) {
        let send = |wave: Vec<Departure>| {
            let sending =
                FuturesUnordered::from_iter(wave.into_iter().map(|it| self.clone().send(it)));
            sending.collect::<()>()
        };
        self.departures.run(send).await;
    }

    /// Queues the parts at once, so that all those of a wave for one group make one batch.
    fn send(self: Arc<Member>, Departure { parts, done }: Departure) -> impl Future<Output = ()> {
        let writing = Vec::from_iter(parts.into_iter().map(|(group, part)| {
            let quota = part.room.map(|_| (part.bucket, group));
            (quota, self.submit(group, Task::Commands(part)))
        }));
        async move {
            let mut all = Vec::with_capacity(writing.len());
            for (quota, outcomes) in writing {
                let outcomes = outcomes.await;
                if let (Some(quota), Ok(outcomes)) = (quota, &outcomes) {
                    *self.quota_use.lock().entry(quota).or_default() += outcomes.gain;
                }
                all.push(outcomes);
            }
            let _ = done.send(all);
        }
    }

    /// Returns once it is committed, which other nodes may not know yet.
    pub(super) async fn submit_change(self: &Arc<Member>, change: Change) -> Result<(), Refusal> {
        loop {
            let outcomes = self
                .submit(CATALOG_GROUP, Task::Change(change.clone()))
                .await?;
            match outcomes.split().next().as_deref().map(decode) {
                Some(Outcome::Refused(refusal)) => return Err(refusal),
                Some(_) => return Ok(()),
                None => {}
            }
        }
    }

    /// Queues the task at once.
    pub(super) fn submit(
        self: &Arc<Member>,
        group: GroupId,
        task: Task,
    ) -> impl Future<Output = Result<Outcomes, Refusal>> + use<> {
        let (done, outcomes) = oneshot::channel();
        let start_forwarding = || {
            // Each connection has one part in it at most, for each collection.
            let (queue, queued) = mpsc::unbounded_channel();
            self.spawn(self.clone().forward(group, queued));
            queue
        };
        let _ = self
            .queues
            .lock()
            .entry(group)
            .or_insert_with(start_forwarding)
            .send((task, done));
        async { outcomes.await.unwrap_or(Err(Refusal::OutcomeUnknown)) }
    }

    async fn forward(
        self: Arc<Member>,
        group: GroupId,
        mut queued: mpsc::UnboundedReceiver<Queued>,
    ) {
        for number in 1.. {
            let Some(first) = queued.recv().await else {
                return;
            };
            let (mut size, mut taken) = (first.0.size(), vec![first]);
            while size < BATCH_BYTES
                && let Ok(next) = queued.try_recv()
            {
                size += next.0.size();
                taken.push(next);
            }
            let (tasks, senders): (Vec<_>, Vec<_>) = taken.into_iter().unzip();
            let batch = Batch {
                node: self.id,
                number: (self.incarnation, number),
                tasks,
            };
            self.counters.batches.fetch_add(1, Relaxed);
            match self.ask_for_outcomes(group, Question::Submit(batch)).await {
                Ok(outcomes) => {
                    senders
                        .into_iter()
                        .zip(outcomes)
                        .for_each(|(to, it)| drop(to.send(Ok(it))));
                }
                Err(refusal) => {
                    senders
                        .into_iter()
                        .for_each(|to| drop(to.send(Err(refusal))));
                    // Those behind it would only wait as long again.
                    while let Ok((_, to)) = queued.try_recv() {
                        let _ = to.send(Err(no_majority(group)));
                    }
                }
            }
        }
    }
}
