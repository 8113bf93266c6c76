//! The cluster, and what is done to it.

use std::io::BufReader;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use nix::sys::signal::Signal;
use parking_lot::Mutex;

use crate::cluster::links::Links;
use crate::support::Cluster;

/// Three or four of them run.
pub const NODES: usize = 4;
const SILENCE: Duration = Duration::from_secs(60);
const REST: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Fault {
    Kill,
    Pause,
    Terminate,
    Isolate,
    /// It sends, and receives nothing.
    Deafen,
    Mute,
    /// Between two nodes alone.
    CutPair,
    CutPairOneWay,
    EmptyFolder,
    /// Adds a fourth node, or removes one of four.
    Resize,
    KillWhileResizing,
    KillAll,
}

#[derive(Debug)]
pub struct Round {
    pub fault: Fault,
    victim: usize,
    /// The other end of a cut, or the node that is removed.
    other: usize,
    /// Nothing is done to it.
    pub witness: usize,
    length: Duration,
}

/// Where clients find the nodes that are running.
#[derive(Default)]
pub struct Doors {
    addresses: Mutex<[Option<SocketAddr>; NODES]>,
    is_open: AtomicBool,
}

/// Dropping it sends the clients home, after a panic too.
pub struct Opening<'a>(&'a Doors);

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        self.0.is_open.store(false, Relaxed);
    }
}

impl Doors {
    pub fn open(&self) -> Opening<'_> {
        self.is_open.store(true, Relaxed);
        Opening(self)
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Waits for the node to run. `None` once the round is over.
    pub fn connect(&self, node: usize) -> Option<BufReader<TcpStream>> {
        while self.is_open() {
            let address = self.addresses.lock()[node];
            if let Some(Ok(stream)) = address.map(TcpStream::connect) {
                stream.set_nodelay(true).unwrap();
                stream.set_read_timeout(Some(SILENCE)).unwrap();
                return Some(BufReader::new(stream));
            }
            sleep(REST);
        }
        None
    }
}

pub struct Stage {
    pub cluster: Cluster,
    pub doors: Arc<Doors>,
    links: Links,
}

impl Stage {
    pub fn new() -> Stage {
        let flags = ["--groups", "4", "-m", "16", "-t", "1"];
        let mut cluster = Cluster::planned(NODES, &flags);
        let mut stage = Stage {
            links: Links::between(&mut cluster),
            cluster,
            doors: Arc::default(),
        };
        (0..3).for_each(|node| stage.start(node));
        stage.cluster.settle_on_running();
        stage
    }

    pub fn plan(&self, fault: Fault, random: &mut Rng) -> Round {
        let mut nodes = Vec::from_iter(self.cluster.running());
        random.shuffle(&mut nodes);
        Round {
            fault,
            victim: nodes[0],
            other: nodes[1],
            witness: nodes[2],
            // From less than an election to more than a node waits before it drops a link.
            length: Duration::from_millis(
                random.choice([400, 1200, 2500, 5500]).unwrap() * random.u64(70..110) / 100,
            ),
        }
    }

    /// Returns once the fault has been undone and the cluster is whole.
    pub fn play(&mut self, round: &Round) {
        let (victim, other, everyone) = (
            round.victim,
            round.other,
            Vec::from_iter(self.cluster.running()),
        );
        let others = everyone.iter().copied().filter(|&node| node != victim);
        let is_shrinking = everyone.len() == NODES
            && matches!(round.fault, Fault::Resize | Fault::KillWhileResizing);
        match round.fault {
            Fault::Kill => self.kill(victim),
            Fault::Pause => self.cluster.signal(victim, Signal::SIGSTOP),
            Fault::Terminate => {
                self.doors.addresses.lock()[victim] = None;
                self.cluster.terminate(victim);
            }
            Fault::Isolate => others.for_each(|node| self.sever(victim, node)),
            Fault::Deafen => others.for_each(|node| self.links.cut(node, victim)),
            Fault::Mute => others.for_each(|node| self.links.cut(victim, node)),
            Fault::CutPair => self.sever(victim, other),
            Fault::CutPairOneWay => self.links.cut(victim, other),
            Fault::EmptyFolder => self.destroy(victim),
            Fault::Resize => self.resize(round),
            Fault::KillWhileResizing => {
                self.resize(round);
                sleep(round.length / 10);
                self.kill(victim);
            }
            Fault::KillAll => everyone.iter().for_each(|&node| self.kill(node)),
        }
        sleep(round.length);

        self.links.mend();
        for node in everyone {
            let is_running = self.cluster.running().any(|it| it == node);
            match is_running {
                true => self.cluster.signal(node, Signal::SIGCONT),
                false => self.start(node),
            }
        }
        if is_shrinking {
            self.cluster.await_log(other, "can be stopped");
            self.destroy(other);
        }
        self.cluster.settle_on_running();
    }

    fn resize(&mut self, round: &Round) {
        match (0..NODES).find(|&node| self.cluster.running().all(|it| it != node)) {
            Some(absent) => self.start(absent),
            None => {
                let request = format!("cluster remove {}", self.cluster.address(round.other));
                assert_eq!(self.cluster.telnet(round.witness).ask(&request), "OK");
            }
        }
    }

    fn sever(&self, one: usize, other: usize) {
        self.links.cut(one, other);
        self.links.cut(other, one);
    }

    fn start(&mut self, node: usize) {
        self.links.start(&mut self.cluster, node);
        self.doors.addresses.lock()[node] = Some(self.cluster.node(node).address);
    }

    fn kill(&mut self, node: usize) {
        self.doors.addresses.lock()[node] = None;
        self.cluster.kill(node);
    }

    fn destroy(&mut self, node: usize) {
        self.kill(node);
        self.cluster.destroy(node);
    }
}
