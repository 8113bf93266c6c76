//! Making and taking connections to the other nodes.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::state::Member;
use crate::cluster::catalog::{Catalog, NodeId, NodeInfo};
use crate::cluster::host::Stream;
use crate::cluster::net::{Greeting, Hello, Intent, Link, Request, greet};

const LONGEST_GREETING: Duration = Duration::from_secs(2);
const REST_BETWEEN_DIALS: Duration = Duration::from_millis(200);

impl Member {
    /// Asks who is at an address. Also returns the address of this end.
    pub(super) async fn probe(&self, address: &str) -> io::Result<(Greeting, IpAddr)> {
        let (_, greeting, here) = self.connect(address, None).await?;
        Ok((greeting, here))
    }

    async fn connect(
        &self,
        address: &str,
        rank: Option<u64>,
    ) -> io::Result<(Box<dyn Stream>, Greeting, IpAddr)> {
        let connecting = async {
            let (mut stream, here) = self.on.host.connect(address).await?;
            let greeting = greet(&mut stream, &self.config.levels, &self.hello(rank)).await?;
            Ok((stream, greeting, here))
        };
        (timeout(LONGEST_GREETING, connecting).await)
            .map_err(|_| io::Error::from(ErrorKind::TimedOut))?
    }

    pub(super) fn intent(&self) -> Intent {
        Intent {
            peers: self.config.peers.clone(),
            groups: self.config.groups,
            has_data: self.has_data,
        }
    }

    fn hello(&self, rank: Option<u64>) -> Hello {
        let (node, catalog) = (self.info.lock().clone(), Catalog::clone(&self.catalog()));
        Hello {
            node,
            catalog,
            intent: self.intent(),
            rank,
        }
    }

    /// Serves a connection from a node that has proved the secret, until it ends.
    pub async fn accept(self: Arc<Member>, mut stream: Box<dyn Stream>) {
        let hello = self.hello(None);
        let greeting = timeout(
            LONGEST_GREETING,
            greet(&mut stream, &self.config.levels, &hello),
        );
        if let Ok(Ok(Greeting::Hello(theirs))) = greeting.await
            && let Some(rank) = theirs.rank
            && hello.catalog.is_formed()
        {
            self.carry(stream, *theirs, rank).await;
        }
    }

    /// Keeps a connection to each node of the catalog.
    pub(super) async fn dial(self: Arc<Member>) {
        let dialling = Arc::new(Mutex::new(BTreeSet::new()));
        loop {
            for NodeInfo { id, address, .. } in self.catalog().nodes.values().map(|seat| &seat.info)
            {
                let is_wanted =
                    *id != self.id && self.peers.link(*id).is_none() && !self.is_removed();
                if is_wanted && dialling.lock().insert(*id) {
                    let (member, dialling, id, address) =
                        (self.clone(), dialling.clone(), *id, address.clone());
                    self.spawn(async move {
                        member.dial_one(id, &address).await;
                        sleep(REST_BETWEEN_DIALS).await;
                        dialling.lock().remove(&id);
                    });
                }
            }
            self.pulse.notified().await;
        }
    }

    async fn dial_one(self: &Arc<Member>, node: NodeId, address: &str) {
        let rank = fastrand::u64(..);
        match self.connect(address, Some(rank)).await {
            Ok((stream, Greeting::Hello(theirs), _)) if theirs.node.id == node => {
                self.spawn(self.clone().carry(stream, *theirs, rank));
            }
            Ok(_) => tracing::debug!("another node or release is at {address}"),
            Err(error) => tracing::debug!("cannot reach {address}: {error}"),
        }
    }

    async fn carry(self: Arc<Member>, stream: Box<dyn Stream>, theirs: Hello, rank: u64) {
        let (from, link) = (theirs.node.id, Link::new(rank));
        if theirs.catalog.cluster != self.catalog().cluster || from == self.id {
            return;
        }
        self.adopt(&theirs.catalog);
        self.peers.add_link(from, link.clone());
        self.report_wanted.notify_one();
        let serve = |request, number: Option<u64>| match (request, number) {
            (Request::Report(report), _) => self.note_report(from, report),
            (request, number) => {
                let (member, link) = (self.clone(), link.clone());
                self.spawn(async move {
                    let response = member.serve(from, request).await;
                    number.inspect(|&number| link.respond(number, &response));
                });
            }
        };
        link.run(stream, serve).await;
        self.peers.remove_link(&link);
    }
}
