//! The options that make a server a node of a cluster.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};

use super::access::secret_variable;
use super::duration::parse_duration;
use crate::cluster::ClusterConfig;
use crate::node::{ClusterSetup, ClusterTls, Endpoint};

pub const HEADING: &str = "Cluster";
const SECRET: &str = "TALLYD_CLUSTER_SECRET";
/// Whoever can reach the cluster port can try guesses at the secret at leisure.
const SHORTEST_SECRET: usize = 16;

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub struct ClusterOptions {
    /// Be a node of a cluster, which the other nodes reach on this port. All need the same
    /// TALLYD_CLUSTER_SECRET or TALLYD_CLUSTER_SECRET_FILE
    #[arg(long, value_name = "PORT", requires = "peers", value_parser = value_parser!(u16).range(1..), env = "TALLYD_CLUSTER_PORT")]
    cluster_port: Option<u16>,

    /// To found a cluster, the same three or more nodes on each. To join one, any of its nodes
    #[arg(long, value_name = "HOST:PORT", requires = "cluster_port", value_delimiter = ',', value_parser = peer, env = "TALLYD_PEERS")]
    peers: Vec<String>,

    /// The name by which other nodes and Couchbase clients reach this one
    /// [default: its entry in --peers, or else its IP address]
    #[arg(long, value_name = "HOST", requires = "cluster_port", value_parser = host, env = "TALLYD_ADVERTISE_HOST")]
    advertise_host: Option<String>,

    /// How many groups a new cluster deals its keys into. It cannot be changed later
    #[arg(long, value_name = "COUNT", default_value_t = ClusterConfig::DEFAULT_GROUPS, value_parser = value_parser!(u16).range(1..=256), env = "TALLYD_GROUPS")]
    groups: u16,

    /// Rebuild the copies of a node that has been down this long
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration, env = "TALLYD_REPLACE_AFTER")]
    replace_after: Duration,
}

impl ClusterOptions {
    pub fn is_on(&self) -> bool {
        self.cluster_port.is_some() || !self.peers.is_empty() || self.advertise_host.is_some()
    }

    /// `None` for a single node. The cluster port listens on the data port's addresses.
    pub fn setup(
        &self,
        endpoints: &[Endpoint],
        on_fault: Box<dyn FnOnce(String) + Send>,
    ) -> Result<Option<ClusterSetup>> {
        let Some(port) = self.cluster_port else {
            return Ok(None);
        };
        let mut addresses = Vec::from_iter(
            endpoints
                .iter()
                .filter_map(Endpoint::address)
                .map(|it| SocketAddr::new(it.ip(), port)),
        );
        addresses.dedup();
        ensure!(
            !addresses.is_empty(),
            "the cluster port listens where -l says, so a cluster cannot use -s"
        );
        let secret = secret_variable(SECRET)?.with_context(|| {
            format!("a cluster needs {SECRET} or {SECRET}_FILE, the same on each node. `tallyd cluster secret FILE` makes one")
        })?;
        ensure!(
            secret.len() >= SHORTEST_SECRET,
            "the cluster's secret needs at least {SHORTEST_SECRET} characters"
        );
        let config = ClusterConfig {
            advertised_host: self.advertise_host.clone(),
            listening: Some(addresses[0].ip())
                .filter(|ip| addresses.len() == 1 && !ip.is_unspecified()),
            groups: self.groups,
            replace_after: self.replace_after,
            ..ClusterConfig::new(self.peers.clone(), port)
        };
        Ok(Some(ClusterSetup {
            config,
            addresses,
            tls: ClusterTls::new(secret.as_bytes()),
            on_fault,
        }))
    }
}

pub fn peer(text: &str) -> Result<String, &'static str> {
    let (name, port) = text.trim().rsplit_once(':').unwrap_or_default();
    let is_valid = host(name).is_ok() && port.parse::<u16>().is_ok_and(|port| port > 0);
    is_valid
        .then(|| text.trim().to_owned())
        .ok_or("expected HOST:PORT, with the node's cluster port")
}

fn host(text: &str) -> Result<String, &'static str> {
    let bare = text.trim_matches(['[', ']']);
    let is_name = !bare.is_empty()
        && bare
            .bytes()
            .all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it));
    let is_valid = is_name || bare.parse::<std::net::IpAddr>().is_ok();
    is_valid
        .then(|| bare.to_owned())
        .ok_or("expected a host name or an IP address, with no port")
}
