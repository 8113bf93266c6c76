//! The data port and its worker threads.
//!
//! Each worker runs its own event loop, and a connection stays on the worker that it was given
//! to, so serving a request from memory never involves a second thread.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::dispatcher::Dispatcher;
use super::listener::{Endpoint, Listener};
use super::log_notifier::LogNotifier;
use crate::node::threads::runtime_with_pool;
use crate::protocol::Service;
use crate::storage::stripes::on_stripe;

/// How long a stopping server waits for clients to finish sending a request or reading a reply.
pub const STOP_GRACE: Duration = Duration::from_secs(3);

/// More connections than this that need the disk take turns.
const COLD_READERS_PER_WORKER: usize = 16;

/// Dropping it finishes the requests in hand and closes the port.
pub struct DataPort {
    addresses: Vec<SocketAddr>,
    /// Set to stop. Every listener and connection holds a receiver until it is done.
    stop: watch::Sender<bool>,
    workers: Vec<JoinHandle<()>>,
}

impl DataPort {
    pub fn open(
        service: Arc<Service>,
        endpoints: &[Endpoint],
        tls: Option<TlsAcceptor>,
    ) -> io::Result<DataPort> {
        let runtimes = (0..service.settings.threads)
            .map(|_| {
                runtime_with_pool("cold-reader")
                    .max_blocking_threads(COLD_READERS_PER_WORKER)
                    .enable_all()
                    .build()
            })
            .collect::<io::Result<Vec<_>>>()?;
        let listeners = {
            let _context = runtimes[0].enter();
            let listeners = endpoints
                .iter()
                .map(|endpoint| Listener::bind(endpoint, tls.clone()));
            listeners.collect::<io::Result<Vec<_>>>()?
        };
        let mut port = DataPort {
            addresses: listeners.iter().filter_map(Listener::address).collect(),
            stop: watch::Sender::new(false),
            workers: Vec::new(),
        };
        let number = port.addresses.first().map_or(0, SocketAddr::port);
        service.port.store(number, Relaxed);
        let metrics = Vec::from_iter(runtimes.iter().map(|runtime| runtime.metrics()));
        let busy = move || {
            metrics
                .iter()
                .map(|it| it.worker_total_busy_duration(0))
                .sum()
        };
        service.engine.spare_cores().give_way_to(Box::new(busy));
        let workers = runtimes.iter().map(|runtime| {
            let notifier = LogNotifier::new(service.engine.clone());
            runtime.spawn(notifier.clone().run());
            (runtime.handle().clone(), notifier)
        });
        let dispatcher = Arc::new(Dispatcher::new(service.clone(), workers.collect()));
        for listener in listeners {
            runtimes[0].spawn(listener.run(dispatcher.clone(), port.stop.subscribe()));
        }
        for (number, runtime) in runtimes.into_iter().enumerate() {
            let (stop, mut stopping) = (port.stop.clone(), port.stop.subscribe());
            let work = async move {
                let _ = stopping.changed().await;
                drop(stopping);
                let _ = tokio::time::timeout(STOP_GRACE, stop.closed()).await;
            };
            let worker = thread::Builder::new().name("worker".into());
            let worker = worker.spawn(move || on_stripe(number, || runtime.block_on(work)))?;
            port.workers.push(worker);
        }
        Ok(port)
    }

    /// The TCP addresses that it listens on.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }
}

impl Drop for DataPort {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        for worker in self.workers.drain(..) {
            let _ = worker.join();
        }
    }
}
