//! A cluster of three nodes inside the test, on a clock that the test moves.

use std::sync::{Arc, LazyLock};

use tallyd::cluster::ClusterConfig;
use tallyd::engine::{Config, ManualClock};
use tallyd::node::{ClusterSetup, ClusterTls, Node, NodeConfig};
use tempfile::TempDir;

use super::{SECRET, eventually, free_port, storage_in};

static TLS: LazyLock<ClusterTls> = LazyLock::new(|| ClusterTls::new(SECRET.as_bytes()));

pub struct Trio {
    pub nodes: Vec<Node>,
    _folders: TempDir,
}

impl Trio {
    /// Each node leads one group.
    pub fn found(config: &Config, clock: &Arc<ManualClock>) -> Trio {
        let (ports, folders) = ([(); 3].map(|()| free_port()), TempDir::new().unwrap());
        let peers = Vec::from(ports.map(|port| format!("127.0.0.1:{port}")));
        let start = |port: u16| {
            let setup = ClusterSetup {
                config: ClusterConfig {
                    groups: 3,
                    ..ClusterConfig::new(peers.clone(), port)
                },
                addresses: vec![([127, 0, 0, 1], port).into()],
                tls: TLS.clone(),
                on_fault: Box::new(|fault| eprintln!("a node has failed: {fault}")),
            };
            let node = Node::start(NodeConfig {
                clock: clock.clone(),
                storage: Some(storage_in(&folders.path().join(port.to_string()), config)),
                cluster: Some(setup),
                ..NodeConfig::new(config.clone())
            });
            node.unwrap()
        };
        let nodes = Vec::from(ports.map(start));
        let serves = |node: &Node| {
            let member = node.service().database.cluster.as_ref().unwrap();
            member.check_health().is_ok()
        };
        eventually("the cluster serves", || nodes.iter().all(serves));
        Trio {
            nodes,
            _folders: folders,
        }
    }
}

impl Drop for Trio {
    /// One at a time, each would wait to hand its groups over.
    fn drop(&mut self) {
        std::thread::scope(|scope| {
            for node in self.nodes.drain(..) {
                scope.spawn(|| drop(node));
            }
        });
    }
}
