//! What a group's leader does unasked: it takes the group to where the catalog wants it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::state::Member;
use crate::cluster::catalog::{CATALOG_GROUP, Change, CopyId};
use crate::cluster::command::Motion;
use crate::cluster::raft::{Group, Standing};

/// An idle group's time moves on this often, so that what has expired is reclaimed.
const IDLE_TICK_SECONDS: u32 = 5;
/// A copy that lacks no more entries than this can vote or lead without holding up the group.
const NEAR: u64 = 16;
const LONGEST_PROPOSAL: Duration = Duration::from_millis(500);
/// Time enough for the other copy to win its election.
const AFTER_HAND_OVER: Duration = Duration::from_millis(300);

impl Member {
    pub(super) async fn steer(self: Arc<Member>, group: Arc<Group>) {
        while self
            .group(group.number)
            .is_some_and(|running| running.id == group.id)
        {
            if group.is_serving() {
                match self.successor(&group, &group.standing()) {
                    Some(successor) => {
                        group.hand_over(successor).await;
                        sleep(AFTER_HAND_OVER).await;
                    }
                    None => {
                        let _ = timeout(LONGEST_PROPOSAL, self.keep_current(&group)).await;
                        self.move_on(&group).await;
                    }
                }
            }
            self.pulse.notified().await;
        }
    }

    /// Who should lead in this node's place, if anyone can.
    fn successor(&self, group: &Group, standing: &Standing) -> Option<CopyId> {
        let catalog = self.catalog();
        let placement = &catalog.groups[usize::from(group.number)];
        let must_go = self.unfit.lock().is_some() || !placement.target().contains(&group.id);
        let is_preferred = |copy: &CopyId| placement.preferred == Some(copy.node);
        if !must_go && (placement.preferred.is_none() || is_preferred(&group.id)) {
            return None;
        }
        let reports = self.peers.reports();
        let is_fit = |copy: &CopyId| {
            let report = reports.get(&copy.node).map(|(_, report)| report);
            report.is_some_and(|it| it.unfit.is_none() && it.hears.contains(&self.id))
        };
        let able = placement.target().iter().filter(|&copy| {
            *copy != group.id
                && standing.voters.contains(copy)
                && is_near(copy, standing)
                && is_fit(copy)
        });
        able.copied()
            .filter(|copy| must_go || is_preferred(copy))
            .max_by_key(is_preferred)
    }

    async fn keep_current(&self, group: &Group) {
        if group.number != CATALOG_GROUP {
            self.bring_schema(group).await;
            if group.published.now() + IDLE_TICK_SECONDS <= self.on.engine.now() {
                let _ = self.propose(group, Motion::Tick).await;
            }
        }
    }

    /// Takes one step of a move: adds the learners, changes the voters, or says that it is done.
    async fn move_on(self: &Arc<Member>, group: &Group) {
        let moving_to = || {
            self.catalog().groups[usize::from(group.number)]
                .moving_to
                .clone()
        };
        // An old catalog could name a copy that has since been deleted.
        if moving_to().is_none() || self.renew().await.is_err() {
            return;
        }
        let (Some(target), standing) = (moving_to(), group.standing()) else {
            return;
        };
        let wanted = BTreeSet::from_iter(target.iter().copied());
        let members = BTreeSet::from_iter(standing.members.keys().copied());
        let strangers = &(&members - &wanted) - &standing.voters;
        if let Some(&new) = wanted.difference(&members).next() {
            group.add_learner(new).await;
        } else if !strangers.is_empty() {
            group.remove_learners(strangers).await;
        } else if standing.voters != wanted || !standing.members_are_settled {
            if wanted
                .difference(&standing.voters)
                .all(|copy| is_near(copy, &standing))
            {
                group.set_voters(wanted).await;
            }
        } else if group.may_read().await {
            let _ = self
                .submit_change(Change::Settle(group.number, target))
                .await;
        }
    }
}

fn is_near(copy: &CopyId, standing: &Standing) -> bool {
    (standing.members.get(copy)).is_some_and(|&has| has > 0 && has + NEAR >= standing.appended)
}
