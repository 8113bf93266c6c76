//! Asking a group's leader, whoever that is by then.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, timeout, timeout_at};

use super::state::{Member, no_majority};
use crate::cluster::catalog::{BucketId, CATALOG_GROUP, GroupId, NodeId};
use crate::cluster::command::{Outcomes, Part};
use crate::cluster::net::{Answer, Lost, Question, Request, Response};
use crate::engine::Usage;
use crate::model::Refusal;

/// How long a request waits for a group to have a leader. An election takes under half of it.
pub const PATIENCE: Duration = Duration::from_secs(4);
/// How long it waits for a leader that is only slow.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(2);
const SLOWEST_RETRY: Duration = Duration::from_millis(50);
/// How often a request that has no response checks that its way to the leader is still the same.
const ROUTE_CHECK: Duration = Duration::from_millis(250);

impl Member {
    /// A batch is sent again until some leader answers, so it ends in
    /// [`Refusal::OutcomeUnknown`] only if its group is left with no majority.
    pub(super) async fn ask(
        self: &Arc<Member>,
        group: GroupId,
        question: Question,
    ) -> Result<Answer, Refusal> {
        let schema = match group {
            CATALOG_GROUP => 0,
            _ => self
                .catalog
                .borrow()
                .schema
                .version
                .max(self.schema_seen.load(Relaxed)),
        };
        let is_batch = matches!(question, Question::Submit(_));
        let (request, began) = (Request::Ask(group, schema, question), Instant::now());
        let deadline = || {
            (self.lead(group).served.unwrap_or(began).max(began) + PATIENCE)
                .min(began + LONGEST_WAIT)
        };
        let (mut may_have_run, mut rest, mut leads) = (false, FIRST_RETRY, self.leads.subscribe());
        while Instant::now() < deadline() {
            leads.mark_unchanged();
            let leader = self.lead(group).node;
            // No response comes over a link that has been cut, though another way may be open.
            let route = || {
                Some(
                    self.peers
                        .route(leader.filter(|&it| it != self.id)?)?
                        .0
                        .rank,
                )
            };
            let (sent_by, mut call) = (route(), pin!(self.call(leader, &request)));
            let response = loop {
                tokio::select! {
                    biased;
                    response = &mut call => break response,
                    _ = timeout_at(deadline().min(Instant::now() + ROUTE_CHECK), leads.changed()) => {}
                }
                if self.lead(group).node != leader
                    || route() != sent_by
                    || Instant::now() >= deadline()
                {
                    break Err(Lost::Unanswered);
                }
            };
            match response {
                Ok(Response::Answer(Answer::NotNow)) | Err(Lost::Unsent) => {}
                Ok(Response::Answer(Answer::Unsure)) | Err(Lost::Unanswered) => {
                    self.counters.resent.fetch_add(1, Relaxed);
                    may_have_run = true;
                }
                Ok(Response::Answer(answer)) => return Ok(answer),
                Ok(_) => unreachable!("a question gets an answer"),
            }
            if self.lead(group).node == leader {
                let _ = timeout(rest, leads.changed()).await;
                rest = SLOWEST_RETRY.min(2 * rest);
            }
        }
        Err(if may_have_run && is_batch {
            Refusal::OutcomeUnknown
        } else {
            no_majority(group)
        })
    }

    pub(super) async fn call(
        self: &Arc<Member>,
        node: Option<NodeId>,
        request: &Request,
    ) -> Result<Response, Lost> {
        match node.ok_or(Lost::Unsent)? {
            node if node == self.id => Ok(self.serve(node, request.clone()).await),
            node => self.peers.call(node, request).await,
        }
    }

    pub(super) async fn ask_for_outcomes(
        self: &Arc<Member>,
        group: GroupId,
        question: Question,
    ) -> Result<Vec<Outcomes>, Refusal> {
        let Answer::Outcomes(schema, outcomes) = self.ask(group, question).await? else {
            unreachable!("commands have outcomes");
        };
        // Whoever has seen one group after a flush must not reach another before it.
        if schema > self.schema_seen.load(Relaxed) {
            self.schema_seen.fetch_max(schema, Relaxed);
        }
        outcomes.ok_or(Refusal::OutcomeUnknown)
    }

    /// For a part that only reads.
    pub async fn read(self: &Arc<Member>, group: GroupId, part: Part) -> Result<Outcomes, Refusal> {
        Ok(self
            .ask_for_outcomes(group, Question::Read(part))
            .await?
            .remove(0))
    }

    /// Whether the group's leader is this node.
    pub fn leads(&self, group: GroupId) -> bool {
        self.lead(group).node == Some(self.id)
    }

    /// Of each bucket in each group, counting one copy.
    pub async fn usage(self: &Arc<Member>) -> Result<Vec<(BucketId, Usage)>, Refusal> {
        let groups = self.catalog().data_groups();
        let answers = try_join_all(groups.map(|group| self.ask(group, Question::Usage))).await?;
        let usages = answers.into_iter().flat_map(|answer| match answer {
            Answer::Usage(usages) => usages,
            _ => unreachable!("it was asked for usage"),
        });
        Ok(usages.collect())
    }
}
