//! The lease under which a node acts on its catalog, and changing the catalog in spite of the leases.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::asking::PATIENCE;
use super::state::Member;
use crate::cluster::catalog::{CATALOG_GROUP, Change};
use crate::cluster::net::{Answer, Question};
use crate::model::{Outage, Refusal};

/// Longer than an election, so that one in the catalog's group holds up no other.
const LEASE: Duration = Duration::from_millis(1800);
const RENEW_EVERY: Duration = Duration::from_millis(250);
/// Whoever waits out a lease allows for a clock that runs this much slower.
const LEASE_MARGIN: Duration = Duration::from_millis(100);

impl Member {
    pub(super) async fn keep_lease(self: Arc<Member>) {
        loop {
            let began = Instant::now();
            if self.catalog().is_formed() && !self.is_removed() {
                let _ = self.renew().await;
            }
            sleep_until(began + RENEW_EVERY).await;
        }
    }

    /// When it returns, the node has every change that was committed before it was called.
    pub(super) async fn renew(self: &Arc<Member>) -> Result<(), Refusal> {
        let (asked, version) = (Instant::now(), self.catalog.borrow().version);
        if let Answer::Renewed(Some(catalog)) =
            self.ask(CATALOG_GROUP, Question::Renew(version)).await?
        {
            self.adopt(&catalog);
        }
        self.lease
            .send_modify(|lease| *lease = Some(asked + LEASE).max(*lease));
        Ok(())
    }

    /// Fails unless the node may act on its catalog.
    pub fn check_lease(&self) -> Result<(), Refusal> {
        let is_current = self.lease.borrow().is_some_and(|end| Instant::now() < end);
        let is_listed = self.catalog.borrow().nodes.contains_key(&self.id);
        Err(Refusal::Unavailable(match () {
            () if is_listed && is_current => return Ok(()),
            () if is_listed => Outage::Catalog,
            () if self.is_removed() => Outage::Removed,
            () => Outage::NotFormed,
        }))
    }

    pub async fn await_lease(&self) -> Result<(), Refusal> {
        if self.check_lease().is_err() && !self.is_removed() {
            let (mut renewals, deadline) = (self.lease.subscribe(), Instant::now() + PATIENCE);
            while self.check_lease().is_err()
                && timeout_at(deadline, renewals.changed()).await.is_ok()
            {}
        }
        self.check_lease()
    }

    /// Changes the catalog, and returns once no node can act on the old one and each group has the new.
    pub async fn change(self: &Arc<Member>, change: Change) -> Result<(), Refusal> {
        self.await_lease().await?;
        let is_of_schema = matches!(change, Change::Schema(_));
        let outcome = self.submit_change(change).await;
        if let Err(Refusal::Unavailable(_) | Refusal::OutcomeUnknown) = outcome {
            return outcome;
        }
        // Even a refusal tells of the catalog, as that a bucket exists.
        let leases_end = Instant::now() + LEASE + LEASE_MARGIN;
        let unfinished = |_| outcome.err().unwrap_or(Refusal::OutcomeUnknown);
        self.renew().await.map_err(unfinished)?;
        let catalog = self.catalog();
        if is_of_schema {
            let groups = catalog
                .data_groups()
                .map(|group| self.ask(group, Question::Nothing));
            try_join_all(groups).await.map_err(unfinished)?;
        }
        let has_spread = || {
            let reports = self.peers.reports();
            (catalog.nodes.keys()).all(|node| {
                reports
                    .get(node)
                    .is_some_and(|it| it.1.catalog >= catalog.version)
            })
        };
        let _ = timeout_at(leases_end, self.await_news(has_spread)).await;
        outcome
    }

    /// Returns once `is_so`, which depends on the nodes' reports.
    pub(super) async fn await_news(&self, is_so: impl Fn() -> bool) {
        while !is_so() {
            self.news.notified().await;
        }
    }
}
