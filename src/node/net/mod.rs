//! Sockets and threads.
//!
//! Each worker thread runs its own event loop, and a connection stays on the worker that it was
//! dealt to, so serving a request never involves a second thread.

mod backlog;
mod buffers;
mod connection;
mod dealer;
mod listener;
mod relay;
mod tls;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::threads::{Housekeeper, LogThreads};
use crate::protocol::Service;
use dealer::Dealer;
pub(crate) use dealer::LOGIN_DEADLINE;
pub use listener::Endpoint;
use listener::Listener;
pub(crate) use listener::{ACCEPT_PAUSE, bind_tcp};
use relay::Relay;
pub use tls::tls_acceptor;

/// How long a stopping server waits for clients to finish sending a request or reading a reply.
pub(crate) const GRACE: Duration = Duration::from_secs(3);

/// A running server. Dropping it finishes the requests in hand and stops it.
pub struct Server {
    addresses: Vec<SocketAddr>,
    /// Set to stop. Every listener and connection holds a receiver until it is done.
    stop: watch::Sender<bool>,
    workers: Vec<JoinHandle<()>>,
    _housekeeper: Housekeeper,
    _log_threads: LogThreads,
}

impl Server {
    pub fn start(
        service: Arc<Service>,
        endpoints: &[Endpoint],
        tls: Option<TlsAcceptor>,
    ) -> io::Result<Server> {
        let runtimes = (0..service.settings.threads)
            .map(|_| runtime::Builder::new_current_thread().enable_all().build())
            .collect::<io::Result<Vec<_>>>()?;
        let listeners = {
            let _context = runtimes[0].enter();
            let listeners = endpoints
                .iter()
                .map(|endpoint| Listener::bind(endpoint, tls.clone()));
            listeners.collect::<io::Result<Vec<_>>>()?
        };
        let mut server = Server {
            addresses: listeners.iter().filter_map(Listener::address).collect(),
            stop: watch::Sender::new(false),
            workers: Vec::new(),
            _housekeeper: Housekeeper::start(service.engine.clone())?,
            _log_threads: LogThreads::start(service.engine.clone())?,
        };
        let port = server.addresses.first().map_or(0, SocketAddr::port);
        service.port.store(port, Relaxed);
        let workers = runtimes.iter().map(|runtime| {
            let relay = Relay::new(service.engine.clone());
            runtime.spawn(relay.clone().run());
            (runtime.handle().clone(), relay)
        });
        let dealer = Arc::new(Dealer::new(service.clone(), workers.collect()));
        for listener in listeners {
            runtimes[0].spawn(listener.run(dealer.clone(), server.stop.subscribe()));
        }
        for runtime in runtimes {
            let (stop, mut stopping) = (server.stop.clone(), server.stop.subscribe());
            let work = async move {
                let _ = stopping.changed().await;
                drop(stopping);
                let _ = tokio::time::timeout(GRACE, stop.closed()).await;
            };
            let worker = thread::Builder::new().name("worker".into());
            let worker = worker.spawn(move || runtime.block_on(work))?;
            server.workers.push(worker);
        }
        Ok(server)
    }

    /// The TCP addresses that it listens on.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        for worker in self.workers.drain(..) {
            let _ = worker.join();
        }
    }
}
