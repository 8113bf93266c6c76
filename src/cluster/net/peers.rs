//! The other nodes as this one hears them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use tokio::time::Instant;

use super::link::{Link, Lost};
use super::messages::{Request, Response};
use super::report::Report;
use crate::cluster::catalog::{CopyId, GroupId, NodeId};
use crate::cluster::raft::{Courier, Letter, Receipt};

/// No request goes to a peer that has been silent this long. So a leader that can send but not
/// receive falls silent too, and its followers elect another.
const AUDIBLE: Duration = Duration::from_millis(600);
/// A report that is older says nothing about the present.
const FRESH: Duration = Duration::from_secs(1);
const LINK_DEAD: Duration = Duration::from_secs(5);

pub struct Peers {
    me: NodeId,
    all: RwLock<BTreeMap<NodeId, Peer>>,
}

#[derive(Default)]
struct Peer {
    /// There are two for a moment if both dialled at once, or one has gone dead.
    links: Vec<Arc<Link>>,
    report: Option<(Instant, Arc<Report>)>,
}

impl Peer {
    fn audible_link(&self) -> Option<&Arc<Link>> {
        let audible = self.links.iter().filter(|link| link.silence() < AUDIBLE);
        audible.max_by_key(|link| link.rank)
    }

    fn fresh_report(&self) -> Option<&(Instant, Arc<Report>)> {
        self.report
            .as_ref()
            .filter(|(received, _)| received.elapsed() < FRESH)
    }
}

impl Peers {
    pub fn new(me: NodeId) -> Peers {
        Peers {
            me,
            all: RwLock::default(),
        }
    }

    pub fn add_link(&self, node: NodeId, link: Arc<Link>) {
        self.all.write().entry(node).or_default().links.push(link);
    }

    pub fn remove_link(&self, link: &Arc<Link>) {
        self.all.write().retain(|_, peer| {
            peer.links.retain(|other| !Arc::ptr_eq(other, link));
            !peer.links.is_empty() || peer.fresh_report().is_some()
        });
    }

    pub fn link(&self, node: NodeId) -> Option<Arc<Link>> {
        self.all.read().get(&node)?.audible_link().cloned()
    }

    pub fn audible(&self) -> Vec<NodeId> {
        let all = self.all.read();
        let audible = all.iter().filter(|(_, peer)| peer.audible_link().is_some());
        audible.map(|(&node, _)| node).collect()
    }

    pub fn note_report(&self, node: NodeId, report: Arc<Report>) {
        self.all.write().entry(node).or_default().report = Some((Instant::now(), report));
    }

    /// The fresh ones, this node's own included, each with when it came.
    pub fn reports(&self) -> BTreeMap<NodeId, (Instant, Arc<Report>)> {
        let all = self.all.read();
        let fresh = |(&node, peer): (&NodeId, &Peer)| Some((node, peer.fresh_report()?.clone()));
        all.iter().filter_map(fresh).collect()
    }

    /// Sends this node's report, also where nothing has been heard, and closes the dead links.
    pub fn broadcast(&self, report: Report) {
        self.note_report(self.me, Arc::new(report.clone()));
        let request = Request::Report(report);
        for peer in self.all.read().values() {
            match peer.audible_link() {
                Some(link) => link.tell(&request),
                None => peer.links.iter().for_each(|link| link.tell(&request)),
            }
            let dead = peer.links.iter().filter(|link| link.silence() > LINK_DEAD);
            dead.for_each(|link| link.close());
        }
    }

    /// The link on which a request for `node` leaves, and whether that is to a node in between.
    pub fn route(&self, node: NodeId) -> Option<(Arc<Link>, bool)> {
        let all = self.all.read();
        let hears = |peer: &Peer, node| {
            peer.report
                .as_ref()
                .is_none_or(|it| it.1.hears.contains(&node))
        };
        let usable = |peer: &Peer| {
            peer.audible_link()
                .filter(|_| hears(peer, self.me))
                .cloned()
        };
        if let Some(direct) = all.get(&node).and_then(usable) {
            return Some((direct, false));
        }
        let mut between = all
            .values()
            .filter(|peer| peer.report.is_some() && hears(peer, node));
        Some((between.find_map(usable)?, true))
    }

    pub async fn call(&self, node: NodeId, request: &Request) -> Result<Response, Lost> {
        let response = match self.route(node).ok_or(Lost::Unsent)? {
            (link, false) => link.call(request).await?,
            (link, true) => {
                link.call(&Request::Relay(node, request.clone().into()))
                    .await?
            }
        };
        match response {
            Response::Lost => Err(Lost::Unanswered),
            response => Ok(response),
        }
    }
}

impl Courier for Peers {
    fn send(&self, group: GroupId, to: CopyId, letter: Letter) -> BoxFuture<'_, Option<Receipt>> {
        Box::pin(async move {
            match self
                .link(to.node)?
                .call(&Request::Letter(group, to, letter))
                .await
            {
                Ok(Response::Receipt(receipt)) => receipt,
                _ => None,
            }
        })
    }
}
