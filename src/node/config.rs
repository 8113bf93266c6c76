//! All that a node takes from outside.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use super::net::{Certificate, ClusterTls, Endpoint};
use crate::cluster::ClusterConfig;
use crate::engine::{self, Clock, Storage, SystemClock};
use crate::protocol::Settings;
use crate::protocol::users::{ConfiguredUsers, WithoutUsers};

pub struct NodeConfig {
    pub engine: engine::Config,
    pub clock: Arc<dyn Clock>,
    /// Without it, items are kept in memory alone.
    pub storage: Option<Storage>,
    /// These are created if they do not exist.
    pub buckets: Vec<String>,
    pub settings: Settings,
    /// Where the data port listens.
    pub endpoints: Vec<Endpoint>,
    pub http: HttpConfig,
    /// Admins, beside any users that are stored.
    pub users: ConfiguredUsers,
    pub without_users: WithoutUsers,
    /// With one, both ports require TLS.
    pub certificate: Option<Certificate>,
    /// It needs `storage`.
    pub cluster: Option<ClusterSetup>,
}

pub struct ClusterSetup {
    pub config: ClusterConfig,
    /// Where the cluster port listens.
    pub addresses: Vec<SocketAddr>,
    pub tls: ClusterTls,
    /// Told why, if the node is turned away or cannot go on. It should then be stopped.
    pub on_fault: Box<dyn FnOnce(String) + Send>,
}

#[derive(Default)]
pub struct HttpConfig {
    /// With none, HTTP is off.
    pub addresses: Vec<SocketAddr>,
    pub when_port_taken: WhenPortTaken,
    /// The DNS names by which the port may be reached when there are no users.
    pub allowed_hosts: Vec<String>,
}

#[derive(Clone, Copy, Default)]
pub enum WhenPortTaken {
    #[default]
    Fail,
    GoWithoutHttp,
    UseAnyPort,
}

impl NodeConfig {
    /// A node on a free loopback port and the system's clock, with no disk, users or HTTP.
    pub fn new(engine: engine::Config) -> NodeConfig {
        NodeConfig {
            engine,
            clock: Arc::new(SystemClock),
            storage: None,
            buckets: Vec::new(),
            settings: Settings::default(),
            endpoints: vec![Endpoint::Tcp((Ipv4Addr::LOCALHOST, 0).into())],
            http: HttpConfig::default(),
            users: ConfiguredUsers::default(),
            without_users: WithoutUsers::default(),
            certificate: None,
            cluster: None,
        }
    }
}
