//! Several servers that keep copies of one another. Together they have the one core of a server.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tallyd::cluster::Status;

use crate::contenders::Installed;
use crate::server::{Cores, Server, Target, free_addresses};

const PATIENCE: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Fleet {
    pub servers: Vec<Server>,
    /// The connections are spread over this many of the first.
    pub entrances: usize,
}

impl Target for Fleet {
    fn address_for(&self, connection: usize) -> SocketAddr {
        self.servers[connection % self.entrances].address
    }

    fn total_cpu_time(&self) -> Result<Duration> {
        self.servers.iter().map(Server::cpu_time).sum()
    }
}

impl Fleet {
    /// A primary and two replicas.
    pub fn of_valkey(valkey: &Installed, cores: Cores) -> Result<Fleet> {
        let mut servers = vec![Server::start(valkey, 0, cores)?];
        let primary = servers[0].address.port().to_string();
        for _ in 0..2 {
            servers.push(Server::launch(valkey, 0, cores, |command| {
                command.args(["--replicaof", "127.0.0.1", &primary]);
            })?);
        }
        servers[0].ask("SET attached 1\r\n")?;
        for replica in &servers[1..] {
            wait_until(|| {
                Ok(replica
                    .ask("EXISTS attached\r\n")
                    .is_ok_and(|it| it == ":1\r\n"))
            })?;
            replica.wait_for_children()?;
        }
        Ok(Fleet {
            servers,
            entrances: 1,
        })
    }
}

/// How to start the nodes of one tallyd cluster.
pub struct Founding<'a> {
    tallyd: &'a Installed,
    megabytes: u64,
    cores: Cores,
    ports: BTreeSet<u16>,
}

impl<'a> Founding<'a> {
    pub fn new(tallyd: &'a Installed, nodes: usize, megabytes: u64, cores: Cores) -> Result<Self> {
        let mut ports = BTreeSet::new();
        while ports.len() < nodes {
            ports.insert(free_addresses()?.0.port());
        }
        Ok(Founding {
            tallyd,
            megabytes,
            cores,
            ports,
        })
    }

    pub fn found(&self) -> Result<Fleet> {
        let servers: Result<Vec<_>> = self.ports.iter().map(|&port| self.launch(port)).collect();
        let mut fleet = Fleet {
            servers: servers?,
            entrances: self.ports.len(),
        };
        (fleet.servers.iter_mut()).try_for_each(Server::wait_until_answering)?;
        wait_until(|| Ok(status(&fleet.servers[0])?.is_settled))?;
        Ok(fleet)
    }

    pub fn join(&self) -> Result<Server> {
        self.launch(free_addresses()?.0.port())
    }

    fn launch(&self, port: u16) -> Result<Server> {
        let peers = Vec::from_iter(self.ports.iter().map(|port| format!("127.0.0.1:{port}")));
        Server::launch(self.tallyd, self.megabytes, self.cores, |command| {
            command.env("TALLYD_CLUSTER_SECRET", "a secret for the benchmark");
            command.args([
                "--cluster-port",
                &port.to_string(),
                "--peers",
                &peers.join(","),
            ]);
        })
    }
}

pub fn status(node: &Server) -> Result<Status> {
    let line = node.ask("cluster\r\n")?;
    let json = line
        .strip_prefix("CLUSTER ")
        .context("it is not a node of a cluster")?;
    Ok(serde_json::from_str(json)?)
}

pub fn wait_until(mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_so()? {
        ensure!(started.elapsed() < PATIENCE, "the copies did not settle");
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
