//! Handing new connections to the workers, within the limits on them.

use std::io::{self, Write};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::allowance::BufferBudget;
use super::connection::{self, Worker};
use super::log_notifier::LogNotifier;
use crate::engine::{Handle, Stat};
use crate::protocol::{Admission, ListedSocket, Service, Session};

/// How long a connection has to finish its TLS handshake and log in.
pub const LOGIN_DEADLINE: Duration = Duration::from_secs(10);

pub struct Dispatcher {
    pub service: Arc<Service>,
    workers: Vec<(runtime::Handle, Arc<LogNotifier>)>,
    budget: Arc<BufferBudget>,
    dispatched: AtomicUsize,
}

impl Dispatcher {
    pub fn new(
        service: Arc<Service>,
        workers: Vec<(runtime::Handle, Arc<LogNotifier>)>,
    ) -> Dispatcher {
        Dispatcher {
            budget: Arc::new(BufferBudget::new(service.engine.reserve().clone())),
            service,
            workers,
            dispatched: AtomicUsize::new(0),
        }
    }

    /// Hands `socket` to the next worker, which joins it to its own event loop with `register`.
    pub fn dispatch<Raw, Stream>(
        &self,
        mut socket: Raw,
        (listed, peer): (ListedSocket, Option<IpAddr>),
        register: fn(Raw) -> io::Result<Stream>,
        tls: Option<TlsAcceptor>,
        stop: watch::Receiver<bool>,
    ) where
        Raw: Write + Send + 'static,
        Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let service = self.service.clone();
        if service.connections() >= service.settings.max_connections {
            Handle::new(service.engine.clone()).note(Stat::RejectedConnections);
            if service.may_warn() {
                tracing::warn!("turning connections away; raise the limit with -c");
            }
            let _ = socket.write(b"ERROR Too many open connections\r\n");
            return;
        }
        let session = Session::new(service.clone()).on(listed, peer);
        let admission = session.admission();
        let index = self.dispatched.fetch_add(1, Relaxed) % self.workers.len();
        let (runtime, log) = &self.workers[index];
        let (log, budget) = (log.clone(), self.budget.clone());
        let serve = async move {
            let stream = register(socket)?;
            let worker = Worker {
                log: &log,
                latency: &service.latency[index],
                max_value: service.engine.config().max_value,
                budget: &budget,
            };
            let Some(tls) = tls else {
                return connection::serve(stream, session, worker, stop).await;
            };
            // Boxed, or every plain connection would be as large as one with TLS.
            let serve_tls = async {
                let stream = timeout(LOGIN_DEADLINE, tls.accept(stream)).await??;
                connection::serve(stream, session, worker, stop).await
            };
            Box::pin(serve_tls).await
        };
        // Boxed, or each future that it passes through would keep room for a copy.
        let serve = Box::pin(serve);
        runtime.spawn(async move {
            if let Err(error) = unless_login_is_late(admission, serve).await {
                tracing::debug!("lost a connection: {error}");
            }
        });
    }
}

async fn unless_login_is_late(
    admission: Admission,
    mut serve: impl Future<Output = io::Result<()>> + Unpin,
) -> io::Result<()> {
    if !admission.is_granted() {
        match timeout(LOGIN_DEADLINE, &mut serve).await {
            Err(_) if admission.is_granted() => {}
            outcome => return outcome?,
        }
    }
    serve.await
}
