//! Starting and stopping a member.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::identity::Identity;
use super::state::{ClusterConfig, Machinery, Member};
use crate::cluster::copy::{Founder, Shelf};
use crate::model::access::Users;
use crate::storage::twin_file::USERS_FILE;

/// How long a node that is stopping waits for others to take its groups over.
const HAND_OVER: Duration = Duration::from_millis(1500);
/// For a new map to reach the clients, and for what they had sent by the old one to arrive.
const REROUTING: Duration = Duration::from_millis(250);

impl Member {
    pub fn open(
        mut config: ClusterConfig,
        identity: Identity,
        on: Machinery,
    ) -> io::Result<Arc<Member>> {
        if !identity.catalog.is_formed() && Shelf::exists_in(&on.engine) {
            Identity::erase(&*on.disk)?;
            let message = "it has been in a cluster, but has lost the file `cluster`. Empty it, and it is refilled";
            return Err(io::Error::other(message));
        }
        config
            .peers
            .iter_mut()
            .for_each(|peer| peer.make_ascii_lowercase());
        config.peers.sort();
        config.peers.dedup();
        let users: Users = USERS_FILE.read(&*on.disk)?.unwrap_or_default();
        let has_data = Founder::new(&on.engine).has_data() || users.have_existed();
        Ok(Arc::new(Member::new(
            config,
            identity,
            (has_data, users),
            on,
        )))
    }

    /// Takes up its duties. Clients are told to use these ports, and the buckets are made if need be.
    pub fn start(self: &Arc<Member>, data_port: u16, http_port: u16, buckets: Vec<String>) {
        let mut info = self.info.lock();
        (info.data_port, info.http_port) = (data_port, http_port);
        drop(info);
        self.spawn(self.clone().or_fault(self.clone().find_cluster(buckets)));
        self.spawn(self.clone().or_fault(self.clone().keep_copies()));
        self.spawn(self.clone().dial());
        self.spawn(self.clone().report());
        self.spawn(self.clone().keep_lease());
        self.spawn(self.clone().govern());
        self.spawn(self.clone().keep_up());
        self.spawn(self.clone().keep_indexes());
        self.spawn(self.clone().deliver_events());
        self.spawn(self.clone().send_waves());
        self.spawn(self.clone().propose_waves());
    }

    async fn or_fault(self: Arc<Member>, duty: impl Future<Output = Result<(), String>>) {
        if let Err(fault) = duty.await
            && !self.is_stopping.load(Relaxed)
        {
            self.fault.send_replace(Some(fault));
        }
    }

    /// Returns if the node cannot go on, with the reason.
    pub async fn fault(&self) -> String {
        let mut faults = self.fault.subscribe();
        let fault = faults
            .wait_for(Option::is_some)
            .await
            .expect("it has the sender");
        fault.clone().unwrap_or_default()
    }

    /// Hands its groups over, so that no client waits for an election. It goes on serving until
    /// the clients that route by the catalog have turned to the new leaders.
    pub async fn step_down(&self) {
        if self.is_stopping.swap(true, Relaxed) {
            return;
        }
        self.report_wanted.notify_one();
        let leads_any = || {
            let is_us = |node| node == Some(self.id);
            self.leads.borrow().iter().any(|it| is_us(it.node))
                || self.catalog().groups.iter().any(|it| is_us(it.leader))
        };
        let handed_over = async {
            while leads_any() && !self.peers.audible().is_empty() {
                self.pulse.notified().await;
            }
        };
        if timeout(HAND_OVER, handed_over).await.is_ok() && !self.peers.audible().is_empty() {
            sleep(REROUTING).await;
        }
    }

    pub async fn stop(&self) {
        self.step_down().await;
        let groups = std::mem::take(&mut *self.groups.write());
        futures_util::future::join_all(groups.values().map(|group| group.stop())).await;
    }
}
