//! The metrics that only a node of a cluster has. Each is that node's own view.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::metrics::MetricType::{Counter, Gauge};

use super::page::Page;
use crate::cluster::{GroupStatus, Member, Status};

impl Page<'_> {
    pub fn cluster(&mut self, member: &Member) -> fmt::Result {
        let status = member.status();
        self.placement(&status)?;
        self.own_copies(&status)?;
        self.traffic(member)
    }

    fn placement(&mut self, status: &Status) -> fmt::Result {
        let (own, up) = (status.own_node(), status.nodes_up());
        let states = [("up", up), ("down", status.nodes.len() - up)];
        self.labelled(
            (Gauge, "cluster_nodes", "The cluster's nodes."),
            "state",
            states,
        )?;
        #[rustfmt::skip]
        let gauges = [
            ("cluster_settled", "1 while all is balanced and has its copies.", status.is_settled.into()),
            ("cluster_groups", "Groups, with the catalog's.", status.groups.len()),
            ("cluster_groups_without_leader", "Those that cannot be served.", status.groups_without_leader()),
            ("cluster_groups_short_of_copies", "Those with under three copies up.", status.groups_short_of_copies()),
            ("cluster_groups_moving", "Those with a copy on the move.", status.groups_moving()),
            ("cluster_copies", "Groups of data that this node holds.", own.map_or(0, |it| it.copies)),
            ("cluster_leads", "Those that it leads.", own.map_or(0, |it| it.leads)),
        ];
        (gauges.into_iter()).try_for_each(|(name, help, value)| self.gauge(name, help, value))
    }

    fn own_copies(&mut self, status: &Status) -> fmt::Result {
        let lag = |group: &GroupStatus| {
            let own = group
                .copies
                .iter()
                .find(|it| it.node_id == status.this_id)?;
            Some((group.name(), own.lag.unwrap_or(group.applied)))
        };
        let lags = Vec::from_iter(status.groups.iter().filter_map(lag));
        let help = "Entries by which this node's copy is behind the furthest.";
        let samples = lags.iter().map(|(group, lag)| (group.as_str(), *lag));
        self.labelled((Gauge, "cluster_lag_entries", help), "group", samples)
    }

    fn traffic(&mut self, member: &Member) -> fmt::Result {
        let (counters, journal) = (&member.counters, member.journal());
        let routes = [
            ("local", &counters.commands_here),
            ("forwarded", &counters.commands_forwarded),
        ];
        let help = "Commands of this node's clients, by where their leader was.";
        let samples = routes.map(|(route, count)| (route, count.load(Relaxed)));
        self.labelled((Counter, "cluster_commands_total", help), "route", samples)?;
        #[rustfmt::skip]
        let totals = [
            ("cluster_batches_total", "Batches of writes sent to leaders.", &counters.batches),
            ("cluster_resent_total", "Requests to a leader that went unanswered.", &counters.resent),
            ("cluster_unavailable_total", "Commands refused for lack of a majority.", &counters.unavailable),
            ("cluster_unknown_outcomes_total", "Writes that may or may not have been made.", &counters.unknown_outcomes),
            ("cluster_leader_changes_total", "Times that a group got another leader.", &counters.leader_changes),
            ("cluster_gathered_bytes_total", "What leaders sent back for this node's statements.", &counters.gathered_bytes),
        ];
        for (name, help, count) in totals {
            self.single((Counter, name, help), count.load(Relaxed))?;
        }
        self.gauge(
            "journal_bytes",
            "The size of the journal.",
            journal.disk_bytes(),
        )?;
        self.single(
            (Counter, "journal_flushes_total", "Flushes of the journal."),
            journal.flushes(),
        )
    }
}
