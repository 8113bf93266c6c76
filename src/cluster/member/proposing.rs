//! Putting the nodes' batches into the logs of the groups that this node leads.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::queued::Submission;
use super::state::Member;
use crate::cluster::command::{Batch, Motion, SMALL_ENTRY};
use crate::cluster::net::Answer;
use crate::cluster::raft::Group;

impl Member {
    pub(super) async fn take_batch(&self, group: Arc<Group>, batch: Batch) -> Answer {
        let (answer, answered) = oneshot::channel();
        (self.submissions).add(
            batch.node,
            batch.size(),
            Submission {
                group,
                batch,
                answer,
            },
        );
        answered.await.unwrap_or(Answer::Unsure)
    }

    pub(super) async fn propose_waves(self: Arc<Member>) {
        self.submissions
            .run(|wave| self.clone().propose_wave(wave))
            .await;
    }

    /// Small batches for one group share an entry.
    async fn propose_wave(self: Arc<Member>, wave: Vec<Submission>) {
        let (mut entries, mut open) = (Vec::<Vec<Submission>>::new(), BTreeMap::new());
        for submission in wave {
            let (group, size) = (&submission.group, submission.batch.size());
            let (place, used) = open
                .entry((group.number, group.id))
                .or_insert((0, SMALL_ENTRY));
            if *used + size >= SMALL_ENTRY {
                (*place, *used) = (entries.len(), 0);
                entries.push(Vec::new());
            }
            *used += size;
            entries[*place].push(submission);
        }
        let has_parcels = join_all(entries.into_iter().map(|entry| async {
            let group = entry[0].group.clone();
            self.propose_entry(&group, entry).await;
            group.published.outbox.lock().end() > self.arrivals.sent(group.number)
        }));
        if has_parcels.await.contains(&true) {
            self.arrivals.wanted.notify_one();
        }
    }

    async fn propose_entry(&self, group: &Group, entry: Vec<Submission>) {
        let (batches, askers): (_, Vec<_>) =
            entry.into_iter().map(|it| (it.batch, it.answer)).unzip();
        match self.propose(group, Motion::Batches(batches)).await {
            Ok(all) => {
                for (asker, outcomes) in askers.into_iter().zip(all) {
                    let _ = asker.send(Answer::Outcomes(group.published.schema(), outcomes));
                }
            }
            Err(Answer::NotNow) => askers
                .into_iter()
                .for_each(|it| drop(it.send(Answer::NotNow))),
            Err(_) => {}
        }
    }
}
