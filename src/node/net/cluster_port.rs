//! The cluster port, and the threads that a node has only in a cluster.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{spawn_blocking, yield_now};
use tokio::time::{sleep, timeout};

use super::cluster_tls::ClusterTls;
use super::listener::{ACCEPT_PAUSE, bind_tcp};
use crate::cluster::{Host, Member, Stream};
use crate::node::threads::runtime_with_pool;

/// Until they have proved the secret, only this many connections are held, for this long.
const MAX_STRANGERS: usize = 64;
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(2);
/// Enough for every group to take its step before anything is sent or synced.
const TASKS_IN_A_TURN: u32 = 512;
const REST_ON_FULL_DISK: Duration = Duration::from_millis(100);
/// For work that is still blocked when the node stops.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// The runtime on which a member's tasks will run, with the port already bound.
pub struct ClusterRuntime {
    runtime: Runtime,
    listeners: Vec<TcpListener>,
    pub host: Arc<RealHost>,
}

pub struct RealHost {
    pub runtime: runtime::Handle,
    tls: ClusterTls,
}

impl Host for RealHost {
    fn connect(&self, address: &str) -> BoxFuture<'static, io::Result<(Box<dyn Stream>, IpAddr)>> {
        let (address, tls) = (address.to_owned(), self.tls.clone());
        Box::pin(async move {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            let here = socket.local_addr()?.ip();
            Ok((
                Box::new(tls.connect(socket).await?) as Box<dyn Stream>,
                here,
            ))
        })
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.runtime.spawn_blocking(work);
    }
}

impl ClusterRuntime {
    pub fn bind(addresses: &[SocketAddr], tls: ClusterTls) -> io::Result<ClusterRuntime> {
        let runtime = runtime_with_pool("cluster-work")
            .event_interval(TASKS_IN_A_TURN)
            .enable_all()
            .build()?;
        let bind = |&address: &SocketAddr| {
            let _context = runtime.enter();
            let explain = |error: io::Error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot open the cluster port on {address}: {error}"),
                )
            };
            bind_tcp(address).map_err(explain)
        };
        let listeners = addresses.iter().map(bind).collect::<io::Result<_>>()?;
        let host = Arc::new(RealHost {
            runtime: runtime.handle().clone(),
            tls,
        });
        Ok(ClusterRuntime {
            runtime,
            listeners,
            host,
        })
    }

    /// `on_fault` is called if the member cannot go on.
    pub fn run(
        self,
        member: Arc<Member>,
        on_fault: Box<dyn FnOnce(String) + Send>,
    ) -> io::Result<ClusterPort> {
        let ClusterRuntime {
            runtime,
            listeners,
            host,
        } = self;
        for listener in listeners {
            runtime.spawn(accept(listener, host.tls.clone(), member.clone()));
        }
        let watched = member.clone();
        runtime.spawn(async move { on_fault(watched.fault().await) });
        runtime.spawn(flush(member.clone()));
        let (stop, stopping) = oneshot::channel();
        let thread = thread::Builder::new()
            .name("cluster".into())
            .spawn(move || {
                runtime.block_on(async {
                    let _ = stopping.await;
                    let _ = timeout(STOP_GRACE, member.stop()).await;
                });
                runtime.shutdown_timeout(STOP_GRACE);
            })?;
        Ok(ClusterPort(Some((stop, thread))))
    }
}

/// Dropping it hands the node's groups over, and stops its member.
pub struct ClusterPort(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Drop for ClusterPort {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn flush(member: Arc<Member>) {
    let journal = member.journal();
    while !journal.has_failed() {
        journal.has_work().await;
        // One sync then serves all the groups that write in this turn, and they go on in one turn.
        yield_now().await;
        let member = member.clone();
        let synced = spawn_blocking(move || member.journal().sync()).await;
        journal.call_back();
        if !matches!(synced, Ok(Ok(()))) {
            sleep(REST_ON_FULL_DISK).await;
        }
    }
}

async fn accept(listener: TcpListener, tls: ClusterTls, member: Arc<Member>) {
    let strangers = Arc::new(Semaphore::new(MAX_STRANGERS));
    while let Ok(stranger) = strangers.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (tls, member) = (tls.clone(), member.clone());
        tokio::spawn(async move {
            let _ = socket.set_nodelay(true);
            if let Ok(Ok(stream)) = timeout(LONGEST_HANDSHAKE, tls.accept(socket)).await {
                drop(stranger);
                member.accept(Box::new(stream)).await;
            }
        });
    }
}
