//! A cluster of real processes on loopback.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tallyd::cluster::{NodeState, NodeStatus, Status};
use tempfile::TempDir;

use super::{Tallyd, Telnet, eventually, free_port, tallyd};

pub const SECRET: &str = "a secret for tests alone";

/// Its nodes are numbered from 0, and are killed when it is dropped.
pub struct Cluster {
    nodes: Vec<Option<Tallyd>>,
    ports: Vec<u16>,
    /// Where the others call each node. These differ from `ports` if proxies stand between.
    called_ports: Vec<u16>,
    founders: usize,
    flags: Vec<String>,
    folders: TempDir,
}

/// Runs a node that must be turned away, and returns its log.
#[track_caller]
pub fn refusal_of(command: &mut Command) -> String {
    struct Running(std::process::Child);
    impl Drop for Running {
        fn drop(&mut self) {
            let _ = (self.0.kill(), self.0.wait());
        }
    }
    let mut node = Running(command.stderr(Stdio::piped()).spawn().unwrap());
    eventually("the node gives up", || node.0.try_wait().unwrap().is_some());
    let log = std::io::read_to_string(node.0.stderr.take().unwrap()).unwrap();
    assert!(
        matches!(node.0.wait().unwrap().code(), Some(1 | 2)),
        "{log}"
    );
    log
}

impl Cluster {
    /// With room for `count` nodes, none of them started. The first three are the founders.
    pub fn planned(count: usize, flags: &[&str]) -> Cluster {
        let ports = Vec::from_iter((0..count).map(|_| free_port()));
        Cluster {
            nodes: (0..count).map(|_| None).collect(),
            called_ports: ports.clone(),
            ports,
            founders: 3,
            flags: flags.iter().map(ToString::to_string).collect(),
            folders: TempDir::new().unwrap(),
        }
    }

    /// Three nodes that have settled, with room for two more.
    pub fn founded(flags: &[&str]) -> Cluster {
        let mut cluster = Cluster::planned(5, flags);
        cluster.found();
        cluster
    }

    pub fn with_founders(mut self, count: usize) -> Cluster {
        self.founders = count;
        self
    }

    /// Starts the founders, and waits until they have settled.
    pub fn found(&mut self) {
        (0..self.founders).for_each(|node| self.start(node));
        self.settle();
    }

    /// Has each node called at the port that `proxy` gives for its number and its own port.
    pub fn call_through(&mut self, proxy: impl Fn(usize, u16) -> u16) {
        self.called_ports = Vec::from_iter((0..).zip(&self.ports).map(|(n, &port)| proxy(n, port)));
    }

    /// As the cluster knows it.
    pub fn address(&self, node: usize) -> String {
        format!("127.0.0.1:{}", self.called_ports[node])
    }

    pub fn folder(&self, node: usize) -> PathBuf {
        self.folders.path().join(node.to_string())
    }

    /// What starts the node. A flag that is added later wins. `CLUSTER_BINARY` names another build.
    pub fn command(&self, node: usize) -> Command {
        let mut peers = Vec::from_iter((0..self.founders).map(|founder| self.address(founder)));
        if node >= self.founders && self.called_ports != self.ports {
            peers.push(self.address(node));
        }
        let mut command = std::env::var_os("CLUSTER_BINARY").map_or_else(tallyd, Command::new);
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

    /// Starts a single node on the folder of `node`.
    pub fn start_alone(&self, node: usize) -> Tallyd {
        Tallyd::start(&["--data-dir", self.folder(node).to_str().unwrap()])
    }

    /// As `kill -9` does.
    pub fn kill(&mut self, node: usize) {
        self.nodes[node] = None;
    }

    /// Kills it, and empties its folder.
    pub fn destroy(&mut self, node: usize) {
        self.kill(node);
        std::fs::remove_dir_all(self.folder(node)).unwrap();
    }

    pub fn signal(&self, node: usize, signal: Signal) {
        kill(
            Pid::from_raw(self.node(node).child.id().cast_signed()),
            signal,
        )
        .unwrap();
    }

    /// With SIGTERM, after which it must exit cleanly.
    #[track_caller]
    pub fn terminate(&mut self, node: usize) {
        self.signal(node, Signal::SIGTERM);
        assert_eq!(self.await_exit(node), Some(0));
        self.kill(node);
    }

    /// Returns its exit code. Its log can still be read.
    #[track_caller]
    pub fn await_exit(&mut self, node: usize) -> Option<i32> {
        let child = &mut self.nodes[node].as_mut().expect("it is running").child;
        eventually("the node exits", || child.try_wait().unwrap().is_some());
        child.wait().unwrap().code()
    }

    #[track_caller]
    pub fn await_log(&self, node: usize, words: &str) {
        eventually(words, || self.node(node).log().contains(words));
    }

    /// Leaves the node running, for another thread to use while the others come and go.
    pub fn take(&mut self, node: usize) -> Tallyd {
        self.nodes[node].take().expect("it is running")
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

    /// It rests first, since tests poll with it and an unoptimized node is slow to answer.
    pub fn status(&self, node: usize) -> Status {
        std::thread::sleep(Duration::from_millis(30));
        let line = self.telnet(node).ask("cluster");
        serde_json::from_str(line.strip_prefix("CLUSTER ").expect(&line)).unwrap()
    }

    /// The number of the node that leads `group`, once a running node knows of one.
    pub fn leader_of(&self, group: usize) -> usize {
        let mut found = None;
        eventually("the group has a leader", || {
            let status = self.status(self.running().next().unwrap());
            let leader = &status.groups[group].leader;
            found = self.running().find(|&it| *leader == Some(self.address(it)));
            found.is_some()
        });
        found.unwrap()
    }

    /// Waits until every running node finds all balanced and whole.
    #[track_caller]
    pub fn settle(&self) {
        eventually("the cluster settles", || {
            self.running().all(|node| self.status(node).is_settled)
        });
    }

    /// Waits until, besides, the cluster is made of the running nodes and no others.
    #[track_caller]
    pub fn settle_on_running(&self) {
        let is_up = |node: &NodeStatus| node.state == NodeState::Up;
        eventually("the running nodes are the cluster", || {
            self.running().map(|node| self.status(node)).all(|status| {
                let is_complete = status.nodes.len() == self.running().count();
                status.is_settled && is_complete && status.nodes.iter().all(is_up)
            })
        });
    }

    /// Asks `through` to remove `node`, and waits until that has been drained or given up.
    #[track_caller]
    pub fn remove(&self, node: usize, through: usize) {
        let address = self.address(node);
        let reply = self
            .telnet(through)
            .ask(&format!("cluster remove {address}"));
        assert_eq!(reply, "OK");
        eventually("the node has left", || {
            (self.status(through).nodes.iter()).all(|it| it.address != address)
        });
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for node in self.running().filter(|_| std::thread::panicking()) {
            let (address, log) = (self.address(node), self.node(node).log());
            eprintln!("--- the log of node {node}, at {address}\n{log}");
        }
    }
}
