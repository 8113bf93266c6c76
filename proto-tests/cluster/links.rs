//! Proxies between a cluster's nodes, which can hold up what any one sends to any other.
//!
//! Each node is called through one proxy, which learns from `/proc` whose call it has taken.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};
use procfs::process::{FDTarget, Process};

use crate::support::Cluster;

#[derive(Clone, Default)]
pub struct Links(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    /// Of each node, its last process.
    processes: BTreeMap<usize, u32>,
    /// From and to.
    cuts: BTreeSet<(usize, usize)>,
    overheard: Option<Vec<u8>>,
}

impl Links {
    /// For a cluster that has not started.
    pub fn between(cluster: &mut Cluster) -> Links {
        let links = Links::default();
        cluster.call_through(|node, port| {
            let (listener, links) = (TcpListener::bind("127.0.0.1:0").unwrap(), links.clone());
            let address = listener.local_addr().unwrap();
            thread::spawn(move || {
                for call in listener.incoming().flatten() {
                    let links = links.clone();
                    thread::spawn(move || links.put_through(&call, node, port));
                }
            });
            address.port()
        });
        links
    }

    pub fn start(&self, cluster: &mut Cluster, node: usize) {
        cluster.start(node);
        self.note_process(cluster, node);
    }

    /// A node's calls are put through only after this.
    pub fn note_process(&self, cluster: &Cluster, node: usize) {
        let process = cluster.node(node).child.id();
        self.0.0.lock().processes.insert(node, process);
    }

    /// As when packets are dropped: nothing arrives, not even a hang-up, until the link is mended.
    pub fn cut(&self, from: usize, to: usize) {
        self.0.0.lock().cuts.insert((from, to));
    }

    pub fn mend(&self) {
        self.0.0.lock().cuts.clear();
        self.0.1.notify_all();
    }

    /// Returns all that passes while `work` runs.
    pub fn overhear(&self, work: impl FnOnce()) -> Vec<u8> {
        self.0.0.lock().overheard = Some(Vec::new());
        work();
        self.0.0.lock().overheard.take().unwrap()
    }

    fn put_through(&self, near: &TcpStream, called: usize, port: u16) -> Option<()> {
        let far = TcpStream::connect(("127.0.0.1", port)).ok()?;
        let caller = self.caller_on(near)?;
        thread::scope(|scope| {
            scope.spawn(|| self.relay(near, &far, (caller, called)));
            self.relay(&far, near, (called, caller));
        });
        Some(())
    }

    fn caller_on(&self, call: &TcpStream) -> Option<usize> {
        let ends = (call.peer_addr().ok()?, call.local_addr().ok()?);
        let mut sockets = procfs::net::tcp().ok()?.into_iter();
        let socket = sockets.find(|it| (it.local_address, it.remote_address) == ends)?;
        let owns = |process: u32| {
            let files = Process::new(process.cast_signed()).and_then(|it| it.fd());
            (files.into_iter().flatten().flatten())
                .any(|file| file.target == FDTarget::Socket(socket.inode))
        };
        let processes = self.0.0.lock().processes.clone();
        Some(processes.into_iter().find(|it| owns(it.1))?.0)
    }

    fn relay(&self, mut from: &TcpStream, mut to: &TcpStream, way: (usize, usize)) {
        let (mut buffer, (state, mended)) = (vec![0; 1 << 16], &*self.0);
        let _ = to.set_nodelay(true);
        loop {
            let len = from.read(&mut buffer).unwrap_or(0);
            let mut state = state.lock();
            mended.wait_while(&mut state, |state| state.cuts.contains(&way));
            if let Some(overheard) = &mut state.overheard {
                overheard.extend(&buffer[..len]);
            }
            drop(state);
            if len == 0 || to.write_all(&buffer[..len]).is_err() {
                let _ = to.shutdown(Shutdown::Both);
                return;
            }
        }
    }
}
