//! Telling the other nodes how this one is, and working out from their reports who leads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::state::{Lead, Member};
use crate::cluster::catalog::{Catalog, CopyId, NodeId};
use crate::cluster::net::{CopyReport, Report, Request, Response, Unfit};
use crate::cluster::raft::Group;

const REPORT_EVERY: Duration = Duration::from_millis(150);
/// A disk that takes longer over one sync has stalled.
const STALL: Duration = Duration::from_secs(1);
const CLOCK_TOLERANCE: Duration = Duration::from_secs(5);

impl Member {
    pub(super) async fn report(self: Arc<Member>) {
        let mut last_flush = (0, Instant::now());
        loop {
            let journal = &self.on.journal;
            if !journal.is_waiting() || journal.flushes() != last_flush.0 {
                last_flush = (journal.flushes(), Instant::now());
            }
            let groups = self.groups();
            let unfit = self.unfitness(&groups, last_flush.1.elapsed() > STALL);
            // Every copy may be stuck, and one must still lead for any of them to be freed.
            // One with a wrong clock may have the only log that can win, and then hands over.
            let may_stand = matches!(unfit, None | Some(Unfit::Stuck | Unfit::Clock));
            groups.iter().for_each(|it| it.allow_standing(may_stand));
            match (std::mem::replace(&mut *self.unfit.lock(), unfit), unfit) {
                (None, Some(cause)) if cause != Unfit::Stopping => {
                    tracing::warn!("this node gives way as a leader: {cause}")
                }
                (Some(_), None) => tracing::info!("this node can lead again"),
                _ => {}
            }
            self.peers.broadcast(self.own_report(&groups, unfit));
            self.digest_reports();
            self.pulse.notify_waiters();
            let _ = timeout(REPORT_EVERY, self.report_wanted.notified()).await;
        }
    }

    fn unfitness(&self, groups: &[Arc<Group>], is_stalled: bool) -> Option<Unfit> {
        let (engine, is_stuck) = (&self.on.engine, |it: &Arc<Group>| {
            it.published.is_stuck.load(Relaxed)
        });
        match () {
            () if self.is_stopping.load(Relaxed) => Some(Unfit::Stopping),
            () if is_stalled || engine.log().is_some_and(|log| log.has_failed()) => {
                Some(Unfit::Stalled)
            }
            () if self.trusted_clock().is_none() => Some(Unfit::Clock),
            () if groups.iter().any(is_stuck) || engine.check_health().is_err() => {
                Some(Unfit::Stuck)
            }
            () => None,
        }
    }

    /// Its clock, unless that is far from most. A group's time never goes back, so one entry from
    /// the future would expire its items for good.
    pub(super) fn trusted_clock(&self) -> Option<u64> {
        let (clock, agreed) = (self.clock(), *self.agreed_time.lock());
        let agreed = agreed.map_or(clock, |(at, time)| time + at.elapsed().as_nanos() as u64);
        (clock.abs_diff(agreed) <= CLOCK_TOLERANCE.as_nanos() as u64).then_some(clock)
    }

    fn own_report(&self, groups: &[Arc<Group>], unfit: Option<Unfit>) -> Report {
        let catalog = self.catalog();
        let mut report = Report {
            clock: self.clock(),
            catalog: catalog.version,
            indexed: self.indexed.load(Relaxed),
            hears: self.peers.audible(),
            unfit,
            has_room: self.has_room.load(Relaxed),
            ..Report::default()
        };
        for group in groups {
            let standing = group.standing();
            let limited = catalog
                .schema
                .buckets
                .iter()
                .filter(|it| it.quota.is_some() && standing.is_serving);
            report.quota_use.extend(limited.filter_map(|bucket| {
                Some((
                    bucket.id,
                    group.number,
                    group.published.keyspace(bucket.id)?.usage().data_bytes as i64,
                ))
            }));
            report.copies.push(CopyReport {
                group: group.number,
                id: group.id,
                leader: standing.leader,
                is_serving: standing.is_serving,
                applied: standing.applied,
                last_entry: standing.last_entry,
                received: standing.received,
            });
        }
        self.note_quota_use(&report);
        report
    }

    fn note_quota_use(&self, report: &Report) {
        let figures = report
            .quota_use
            .iter()
            .map(|&(bucket, group, bytes)| ((bucket, group), bytes));
        self.quota_use.lock().extend(figures);
    }

    pub(super) fn note_report(self: &Arc<Member>, from: NodeId, report: Report) {
        if report.catalog > self.catalog.borrow().version {
            let member = self.clone();
            self.spawn(async move {
                let asking = member.peers.call(from, &Request::Catalog);
                if let Ok(Ok(Response::Catalog(catalog))) = timeout(STALL, asking).await {
                    member.adopt(&catalog);
                }
            });
        }
        self.note_quota_use(&report);
        self.peers.note_report(from, Arc::new(report));
        self.digest_reports();
    }

    fn digest_reports(&self) {
        let (catalog, mut reports, now) = (self.catalog(), self.peers.reports(), Instant::now());
        reports.retain(|node, _| catalog.nodes.contains_key(node));
        let mut clocks = Vec::from_iter(
            reports
                .values()
                .map(|(at, it)| it.clock + (now - *at).as_nanos() as u64),
        );
        clocks.sort_unstable();
        // A node that is cut off cannot vouch for its own clock, and counts on from the last time.
        let is_cut_off = clocks.len() <= 1 && catalog.nodes.len() > 1;
        let mut agreed = self.agreed_time.lock();
        if agreed.is_none() || !is_cut_off {
            // Of two that disagree, the earlier does no harm.
            *agreed = (clocks.get(clocks.len().saturating_sub(1) / 2)).map(|&time| (now, time));
        }
        drop(agreed);

        let is_short = |copy: &&CopyId| reports.get(&copy.node).is_some_and(|(_, it)| !it.has_room);
        let is_full = |voters: &[CopyId]| 2 * voters.iter().filter(is_short).count() > voters.len();
        let full = catalog
            .placements()
            .filter(|(_, placement)| is_full(&placement.voters));
        *self.full_groups.write() = full.map(|(group, _)| group).collect();

        let latest = latest_leaders(&catalog, reports.values().map(|(_, report)| &**report));
        self.leads.send_if_modified(|leads| {
            leads.resize(latest.len(), Lead::default());
            let mut has_changed = false;
            for ((group, lead), leader) in (0..).zip(leads).zip(latest) {
                let node = leader.map(|copy| copy.node).or(lead.node);
                has_changed |= node != lead.node;
                if node != lead.node && lead.node.is_some() {
                    self.counters.leader_changes.fetch_add(1, Relaxed);
                }
                let is_serving = node.is_some_and(|node| match reports.get(&node) {
                    Some((_, report)) => report.copy(group).is_some_and(|copy| copy.is_serving),
                    None => self.peers.route(node).is_some(),
                });
                *lead = Lead {
                    node,
                    served: is_serving.then_some(now).or(lead.served),
                };
            }
            has_changed
        });
        self.news.notify_waiters();
    }
}

/// For each group, the leader with the highest term that any of its copies knows of.
fn latest_leaders<'a>(
    catalog: &Catalog,
    reports: impl Iterator<Item = &'a Report>,
) -> Vec<Option<CopyId>> {
    let mut latest = vec![None; catalog.groups.len()];
    for copy in reports.flat_map(|report| &report.copies) {
        let group = usize::from(copy.group);
        if catalog
            .groups
            .get(group)
            .is_some_and(|it| it.copies.contains(&copy.id))
        {
            latest[group] = copy.leader.max(latest[group]);
        }
    }
    latest.into_iter().map(|leader| Some(leader?.1)).collect()
}
