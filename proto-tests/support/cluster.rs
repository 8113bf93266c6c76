//! A cluster of real processes on loopback.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use tallyd::cluster::Status;
use tempfile::TempDir;

use super::{Tallyd, Telnet, eventually, tallyd};

pub const SECRET: &str = "a secret for tests alone";

/// Its nodes are numbered from 0, and are killed when it is dropped.
pub struct Cluster {
    nodes: Vec<Option<Tallyd>>,
    ports: Vec<u16>,
    flags: Vec<String>,
    folders: TempDir,
}

/// Below the ports that the system gives out by itself, so that it stays free while a node is down.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::Rng::new().u16(10_000..30_000));
    (ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())).expect("no end")
}

impl Cluster {
    /// With room for `count` nodes, none of them started. The first three are the founders.
    pub fn planned(count: usize, flags: &[&str]) -> Cluster {
        Cluster {
            nodes: (0..count).map(|_| None).collect(),
            ports: (0..count).map(|_| free_port()).collect(),
            flags: flags.iter().map(ToString::to_string).collect(),
            folders: TempDir::new().unwrap(),
        }
    }

    /// Three nodes that have settled, with room for two more.
    pub fn founded(flags: &[&str]) -> Cluster {
        let mut cluster = Cluster::planned(5, flags);
        (0..3).for_each(|node| cluster.start(node));
        cluster.settle();
        cluster
    }

    /// Of its cluster port.
    pub fn address(&self, node: usize) -> String {
        format!("127.0.0.1:{}", self.ports[node])
    }

    pub fn folder(&self, node: usize) -> PathBuf {
        self.folders.path().join(node.to_string())
    }

    /// What starts the node. A flag that is added later wins.
    pub fn command(&self, node: usize) -> Command {
        let peers = Vec::from_iter((0..3).map(|founder| self.address(founder)));
        let mut command = tallyd();
        command
            .env("TALLYD_CLUSTER_SECRET", SECRET)
            .env("TALLYD_PEERS", peers.join(","));
        command.args([
            "-l",
            "127.0.0.1:0",
            "--cluster-port",
            &self.ports[node].to_string(),
        ]);
        command
            .arg("--data-dir")
            .arg(self.folder(node))
            .args(&self.flags);
        command
    }

    pub fn start(&mut self, node: usize) {
        self.start_with(node, &mut self.command(node));
    }

    pub fn start_with(&mut self, node: usize, command: &mut Command) {
        self.nodes[node] = Some(Tallyd::spawn(command));
    }

    /// As `kill -9` does.
    pub fn kill(&mut self, node: usize) {
        self.nodes[node] = None;
    }

    pub fn node(&self, node: usize) -> &Tallyd {
        self.nodes[node].as_ref().expect("it is running")
    }

    pub fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].is_some())
    }

    pub fn telnet(&self, node: usize) -> Telnet {
        Telnet::to(self.node(node))
    }

    pub fn status(&self, node: usize) -> Status {
        let line = self.telnet(node).ask("cluster");
        serde_json::from_str(line.strip_prefix("CLUSTER ").expect(&line)).unwrap()
    }

    /// Waits until every running node finds all balanced and whole.
    #[track_caller]
    pub fn settle(&self) {
        eventually("the cluster settles", || {
            self.running().all(|node| self.status(node).is_settled)
        });
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for node in self.running().filter(|_| std::thread::panicking()) {
            eprintln!("--- the log of node {node}\n{}", self.node(node).log());
        }
    }
}
