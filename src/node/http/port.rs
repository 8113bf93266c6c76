//! The HTTP port's sockets and thread, kept apart from the data port's so that it cannot slow them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::connection::{self, Shared};
use super::events::Followers;
use super::query::Statements;
use super::routes::router;
use super::site::Site;
use super::slots::Slots;
use crate::node::net::{ACCEPT_PAUSE, STOP_GRACE, bind_tcp};
use crate::node::threads::runtime_with_pool;
use crate::protocol::Service;

pub const MAX_CONNECTIONS: usize = 512;
/// Finds a client that has vanished while its statement runs and nothing is being sent.
const KEEPALIVE: Duration = Duration::from_secs(15);

/// Dropping it cancels statements, finishes the other requests in hand and stops it.
pub struct HttpPort {
    addresses: Vec<SocketAddr>,
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl HttpPort {
    pub fn open(
        service: Arc<Service>,
        addresses: &[SocketAddr],
        allowed_hosts: Vec<String>,
        tls: Option<TlsAcceptor>,
    ) -> io::Result<HttpPort> {
        let runtime = runtime_with_pool("http-work").enable_all().build()?;
        let site = Site {
            service: service.clone(),
            allowed_hosts,
        };
        let (statements, followers) = (Arc::new(Statements::new()?), Arc::new(Followers::new()?));
        let shared = Arc::new(Shared {
            router: router(site.into(), statements.clone(), followers.clone()),
            tls,
            slots: Slots::new(MAX_CONNECTIONS).into(),
            reserve: service.engine.reserve().clone(),
        });
        let (stop, mut bound) = (watch::Sender::new(false), Vec::new());
        for &address in addresses {
            let _context = runtime.enter();
            let listener = bind_tcp(address).map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot serve HTTP on {address}: {error}"),
                )
            })?;
            bound.push(listener.local_addr()?);
            runtime.spawn(accept(listener, shared.clone(), stop.subscribe()));
        }
        (service.http_port).store(bound.first().map_or(0, SocketAddr::port), Relaxed);
        let (sender, mut stopping) = (stop.clone(), stop.subscribe());
        let thread = thread::Builder::new().name("http".into()).spawn(move || {
            runtime.block_on(async move {
                let _ = stopping.changed().await;
                drop(stopping);
                followers.stop();
                let finished = async { tokio::join!(statements.stop(), sender.closed()) };
                let _ = timeout(STOP_GRACE, finished).await;
            });
            runtime.shutdown_timeout(Duration::from_secs(1));
        })?;
        Ok(HttpPort {
            addresses: bound,
            stop,
            thread: Some(thread),
        })
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }
}

impl Drop for HttpPort {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>, mut stop: watch::Receiver<bool>) {
    loop {
        let next = async {
            let (socket, _) = listener.accept().await?;
            io::Result::Ok((socket, shared.slots.take().await))
        };
        let accepted = tokio::select! {
            accepted = next => accepted,
            _ = stop.changed() => return,
        };
        let Ok((socket, slot)) = accepted else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (shared, stop) = (shared.clone(), stop.clone());
        tokio::spawn(async move {
            if let Err(error) = serve(socket, &shared, stop).await {
                tracing::debug!("lost an HTTP connection: {error}");
            }
            drop(slot);
        });
    }
}

async fn serve(socket: TcpStream, shared: &Shared, stop: watch::Receiver<bool>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
    SockRef::from(&socket).set_tcp_keepalive(&keepalive.with_interval(KEEPALIVE))?;
    connection::serve(&socket, shared, stop).await
}
