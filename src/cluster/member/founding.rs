//! Finding the cluster: founding it, joining it, or coming back to it.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::identity::Identity;
use super::state::Member;
use crate::cluster::catalog::{Catalog, Change, NodeInfo, SchemaChange};
use crate::cluster::copy::Founder;
use crate::cluster::net::{Greeting, Hello};
use crate::cluster::planner::COPIES;
use crate::model::{KeyspacePath, ManifestChange, Refusal};

const REST: Duration = Duration::from_millis(200);
/// A node that refuses stays this long, so that its peers come to the same verdict.
const LINGER: Duration = Duration::from_secs(1);

/// An entry of `--peers` other than this node's, and what came of calling it.
type Probe<'a> = (&'a str, io::Result<(Greeting, IpAddr)>);

fn hello_of<'a>((_, answer): &'a Probe) -> Option<&'a Hello> {
    match answer {
        Ok((Greeting::Hello(hello), _)) => Some(hello),
        _ => None,
    }
}

fn names(probes: &[Probe], is_wanted: impl Fn(&Probe) -> bool) -> Vec<String> {
    probes
        .iter()
        .filter(|it| is_wanted(it))
        .map(|it| it.0.to_owned())
        .collect()
}

impl Member {
    /// Returns once the catalog has this node as it now is.
    pub(super) async fn find_cluster(
        self: Arc<Member>,
        buckets: Vec<String>,
    ) -> Result<(), String> {
        while !self.is_removed() {
            match self.look_around().await {
                Ok(true) => {
                    self.create_buckets(&buckets).await;
                    break;
                }
                Ok(false) => sleep(REST).await,
                Err(refusal) => {
                    sleep(LINGER).await;
                    if !self.catalog().is_formed() {
                        let _ = Identity::erase(&*self.on.disk);
                    }
                    return Err(refusal);
                }
            }
        }
        Ok(())
    }

    async fn look_around(self: &Arc<Member>) -> Result<bool, String> {
        let advertised = (self.config.advertised_host.as_ref()).map(|host| self.address_on(host));
        let (own, others): (Vec<_>, Vec<_>) = self
            .config
            .peers
            .iter()
            .partition(|it| Some(*it) == advertised.as_ref());
        let probes = others
            .into_iter()
            .map(async |peer| (peer.as_str(), self.probe(peer).await));
        let is_own = |probe: &Probe| hello_of(probe).is_some_and(|it| it.node.id == self.id);
        let (found, probes): (Vec<Probe>, Vec<Probe>) =
            join_all(probes).await.into_iter().partition(is_own);
        let own_entry = own
            .first()
            .map(|it| it.as_str())
            .or(found.first().map(|it| it.0));
        if let Some(address) = advertised
            .or(own_entry.map(str::to_owned))
            .or_else(|| self.guess_address(&probes))
        {
            self.info.lock().address = address;
        }
        self.check_company(&probes)?;

        let formed = probes
            .iter()
            .filter_map(hello_of)
            .find(|it| it.catalog.is_formed());
        match formed {
            _ if self.catalog().is_formed() => {}
            Some(_) if self.has_data => {
                return Err("this folder has data of its own, so it cannot join a cluster that exists. \
                    Start with an empty folder, and bring the data in with `tallyd dump` and `restore`".into());
            }
            Some(hello) => self.adopt(&hello.catalog),
            None => self.found(&probes, own_entry.is_some()).await?,
        }
        let (catalog, info) = (self.catalog(), self.info.lock().clone());
        if !catalog.is_formed() || info.address.is_empty() {
            return Ok(false);
        }
        if self.config.needs_users.is_some() && !catalog.users.have_existed() {
            // Its own catalog may be an old one, so it goes by those of its peers.
            let theirs = probes.iter().filter_map(hello_of).map(|it| &it.catalog);
            let latest = theirs
                .filter(|it| it.is_formed())
                .max_by_key(|it| it.version);
            latest.map_or(Ok(()), |it| self.check_users(it))?;
            self.wait_for("a peer to say whether the cluster has users".into());
            return Ok(false);
        }
        if catalog
            .nodes
            .get(&self.id)
            .is_some_and(|seat| seat.info == info)
        {
            return Ok(self.check_lease().is_ok());
        }
        self.wait_for("a majority of the cluster to admit it".into());
        let change = match catalog.nodes.contains_key(&self.id) {
            true => Change::Restate(info),
            false => Change::Admit(info),
        };
        match self.is_removed() || self.submit_change(change).await != Err(Refusal::TooOld) {
            true => Ok(false),
            false => Err(Refusal::TooOld.to_string()),
        }
    }

    fn check_users(&self, catalog: &Catalog) -> Result<(), String> {
        let refusal = self.config.needs_users.clone();
        (refusal.filter(|_| !catalog.users.have_existed())).map_or(Ok(()), Err)
    }

    fn address_on(&self, host: &str) -> String {
        match host.parse() {
            Ok(ip) => SocketAddr::new(ip, self.config.port).to_string(),
            Err(_) => format!("{}:{}", host.to_ascii_lowercase(), self.config.port),
        }
    }

    /// For a node that is not among its own peers, or could not reach itself this time.
    fn guess_address(&self, probes: &[Probe]) -> Option<String> {
        let known = self
            .catalog()
            .nodes
            .get(&self.id)
            .map(|seat| seat.info.address.clone());
        let lasts = |address: &String| {
            self.config.peers.contains(address) || address.parse::<SocketAddr>().is_err()
        };
        let as_seen = probes
            .iter()
            .find_map(|(_, answer)| Some(answer.as_ref().ok()?.1));
        let by_ip = self
            .config
            .listening
            .or(as_seen)
            .map(|ip| self.address_on(&ip.to_string()));
        known.clone().filter(lasts).or(by_ip).or(known)
    }

    /// Fails if most of its peers are not of its cluster. One alone may itself be the one in the wrong.
    fn check_company(&self, probes: &[Probe]) -> Result<(), String> {
        let ours = self.catalog();
        let is_foreign = |probe: &Probe| {
            let theirs = hello_of(probe).map(|hello| &hello.catalog);
            ours.is_formed()
                && theirs.is_some_and(|it| it.is_formed() && it.cluster != ours.cluster)
        };
        let has_other_secret = |(_, answer): &Probe| {
            answer
                .as_ref()
                .is_err_and(|it| it.kind() == ErrorKind::PermissionDenied)
        };
        let has_other_release =
            |(_, answer): &Probe| matches!(answer, Ok((Greeting::OtherRelease, _)));
        for (peers, complaint) in [
            (
                names(probes, has_other_secret),
                "the cluster secret is not that of",
            ),
            (
                names(probes, is_foreign),
                "this data folder belongs to another cluster than",
            ),
            (
                names(probes, has_other_release),
                "this release of tallyd cannot work with that of",
            ),
        ] {
            let complaint = format!("{complaint} {}", peers.join(", "));
            match peers.len() {
                0 => {}
                some if 2 * some > probes.len() => return Err(complaint),
                _ => self.complain(complaint),
            }
        }
        match ours.level > *self.config.levels.end() {
            true => Err(Refusal::TooOld.to_string()),
            false => Ok(()),
        }
    }

    /// All founders see the same, and so agree on the one that makes the catalog.
    async fn found(
        self: &Arc<Member>,
        probes: &[Probe<'_>],
        is_listed: bool,
    ) -> Result<(), String> {
        let (own, intent) = (self.info.lock().clone(), self.intent());
        let agrees = |hello: &Hello| {
            hello.intent.peers == intent.peers && hello.intent.groups == intent.groups
        };
        let mut with_data = names(probes, |it| {
            hello_of(it).is_some_and(|it| agrees(it) && it.intent.has_data)
        });
        with_data.extend(self.has_data.then(|| own.address.clone()));
        if with_data.len() > 1 {
            with_data.sort();
            return Err(format!(
                "{} each have data, and at most one founder may",
                with_data.join(" and ")
            ));
        }
        let silent = names(probes, |it| hello_of(it).is_none());
        if silent.is_empty() && with_data.is_empty() {
            self.check_users(&Catalog::default())?;
        }
        let differing = names(probes, |it| {
            hello_of(it).is_some_and(|hello| !agrees(hello))
        });
        let mut founders = vec![(!self.has_data, own)];
        for (hello, (address, _)) in probes.iter().filter_map(|it| hello_of(it).zip(Some(it))) {
            if founders.iter().all(|(_, other)| other.id != hello.node.id) {
                let info = NodeInfo {
                    address: address.to_string(),
                    ..hello.node.clone()
                };
                founders.push((!hello.intent.has_data, info));
            }
        }
        founders.sort_by_key(|(is_empty, info)| (*is_empty, info.id));
        let founders = Vec::from_iter(founders.into_iter().map(|(_, info)| info));
        self.wait_for(match () {
            () if !silent.is_empty() => format!("an answer from {}", silent.join(", ")),
            () if !is_listed || founders.len() < COPIES => {
                "a peer that is in a cluster. To found one, --peers lists three nodes or more, this one included".into()
            }
            () if !differing.is_empty() => format!("the same --peers and --groups on {}", differing.join(", ")),
            () if founders[0].id != self.id => format!("{} to found the cluster", founders[0].address),
            () => {
                let schema = Founder::new(&self.on.engine).schema();
                let catalog = Arc::new(Catalog {
                    users: self.known_users.own.clone(),
                    ..Catalog::found(&founders, intent.groups, schema, self.has_data)
                });
                self.check_users(&catalog)?;
                let stored = self.store(catalog.clone()).await;
                stored.map_err(|error| format!("cannot found the cluster: {error}"))?;
                tracing::info!("founded a cluster of {} nodes and {} groups", founders.len(), intent.groups);
                self.adopt(&catalog);
                return Ok(());
            }
        });
        Ok(())
    }

    fn wait_for(&self, what: String) {
        let news = format!("it is waiting for {what}");
        if std::mem::replace(&mut *self.waits_for.lock(), news.clone()) != news {
            tracing::info!("waiting for {what}");
        }
    }

    fn complain(&self, complaint: String) {
        if self.complaints.lock().insert(complaint.clone()) {
            tracing::warn!("{complaint}");
        }
    }

    async fn create_buckets(self: &Arc<Member>, names: &[String]) {
        tracing::info!("serving in the cluster as {}", self.info.lock().address);
        for path in names.iter().map(|name| KeyspacePath::split(name)) {
            if let Err(refusal) = self.create_all_of(path).await {
                return tracing::error!("cannot create the {} {path}: {refusal}", path.kind());
            }
        }
    }

    async fn create_all_of(self: &Arc<Member>, path: KeyspacePath<'_>) -> Result<(), Refusal> {
        let bucket = SchemaChange::CreateBucket(path.bucket.into());
        let inside = ManifestChange::leading_to(path).map(SchemaChange::Manifest);
        for change in std::iter::once(bucket).chain(inside) {
            while (self.catalog().schema.named(path.keyspace_name().as_bytes())).is_none() {
                match self.change(Change::Schema(change.clone())).await {
                    Err(Refusal::Unavailable(_) | Refusal::OutcomeUnknown) => sleep(REST).await,
                    Err(refusal) if !refusal.is_there_already() => return Err(refusal),
                    _ => break,
                }
            }
        }
        Ok(())
    }
}
