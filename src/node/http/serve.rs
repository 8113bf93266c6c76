//! The HTTP port's sockets and thread, kept apart from the data port's so that it cannot slow them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::runtime;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::{Site, router};
use crate::node::net::{ACCEPT_PAUSE, GRACE, LOGIN_DEADLINE, bind_tcp};

/// For a request's line and headers.
const MAX_HEAD: usize = 64 << 10;

/// Dropping it cancels statements, finishes the other requests in hand and stops it.
pub struct HttpServer {
    addresses: Vec<SocketAddr>,
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl HttpServer {
    /// More wait to be accepted.
    pub const MAX_CONNECTIONS: usize = 512;

    pub fn start(
        site: Site,
        addresses: &[SocketAddr],
        tls: Option<TlsAcceptor>,
    ) -> io::Result<HttpServer> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("http-work")
            .build()?;
        let (stop, service) = (watch::Sender::new(false), site.service.clone());
        let site = Arc::new(site);
        let (router, places) = (router(site.clone()), Semaphore::new(Self::MAX_CONNECTIONS));
        let (places, mut bound) = (Arc::new(places), Vec::new());
        for &address in addresses {
            let _context = runtime.enter();
            let listener = bind_tcp(address).map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot serve HTTP on {address}: {error}"),
                )
            })?;
            bound.push(listener.local_addr()?);
            let (router, places, tls) = (router.clone(), places.clone(), tls.clone());
            runtime.spawn(accept(listener, router, places, tls, stop.subscribe()));
        }
        (service.http_port).store(bound.first().map_or(0, SocketAddr::port), Relaxed);
        let (sender, mut stopping) = (stop.clone(), stop.subscribe());
        let thread = thread::Builder::new().name("http".into()).spawn(move || {
            runtime.block_on(async move {
                let _ = stopping.changed().await;
                drop(stopping);
                let finished = async { tokio::join!(site.statements.stop(), sender.closed()) };
                let _ = timeout(GRACE, finished).await;
            });
            runtime.shutdown_timeout(Duration::from_secs(1));
        })?;
        Ok(HttpServer {
            addresses: bound,
            stop,
            thread: Some(thread),
        })
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(
    listener: TcpListener,
    router: Router,
    places: Arc<Semaphore>,
    tls: Option<TlsAcceptor>,
    mut stop: watch::Receiver<bool>,
) {
    loop {
        let next = async {
            (
                places.clone().acquire_owned().await,
                listener.accept().await,
            )
        };
        let (place, accepted) = tokio::select! {
            next = next => next,
            _ = stop.changed() => return,
        };
        let Ok((stream, _)) = accepted else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let (router, tls, stop) = (router.clone(), tls.clone(), stop.clone());
        tokio::spawn(async move {
            match tls {
                None => converse(stream, router, stop).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(LOGIN_DEADLINE, tls.accept(stream)).await {
                        converse(stream, router, stop).await;
                    }
                }
            }
            drop(place);
        });
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    mut stop: watch::Receiver<bool>,
) {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(LOGIN_DEADLINE)
        .max_buf_size(MAX_HEAD);
    let connection =
        builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        _ = stop.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
