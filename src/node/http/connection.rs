//! One HTTP connection, and the reasons to close it early.

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use hyper::body::{Frame, SizeHint};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, Interest};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::login::Peer;
use super::slots::Slots;
use super::wire::{MAX_BUFFER, Socket, Wire};
use crate::engine::Reserve;
use crate::node::net::LOGIN_DEADLINE;

/// A connection that has been quiet for less than this may have a request on its way.
const IDLE_AFTER: Duration = Duration::from_millis(100);
/// The pauses between probes double from this, so that the seven of them span half a minute.
const FIRST_PROBE_AFTER: Duration = Duration::from_millis(250);

/// What all connections of the port share.
pub struct Shared {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    pub slots: Arc<Slots>,
    pub reserve: Arc<Reserve>,
}

#[derive(Clone, Copy)]
enum Phase {
    AwaitingRequest,
    PreparingReply,
    SendingReply,
}

pub async fn serve(
    socket: &TcpStream,
    shared: &Shared,
    stop: watch::Receiver<bool>,
) -> io::Result<()> {
    let Some(tls) = &shared.tls else {
        return serve_requests(Socket(socket), socket, shared, stop).await;
    };
    let stream = tokio::select! {
        stream = timeout(LOGIN_DEADLINE, tls.accept(Socket(socket))) => stream??,
        () = slot_is_wanted(&shared.slots) => return Ok(()),
    };
    serve_requests(stream, socket, shared, stop).await
}

async fn serve_requests(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    socket: &TcpStream,
    shared: &Shared,
    mut stop: watch::Receiver<bool>,
) -> io::Result<()> {
    let wire = Wire::new(stream, shared.reserve.empty_grant());
    let (phase, phases) = watch::channel(Phase::AwaitingRequest);
    let router = TowerToHyperService::new(shared.router.clone());
    let peer = Peer {
        address: socket.peer_addr()?.ip(),
        slots: shared.slots.clone(),
    };
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer.clone());
        phase.send_replace(Phase::PreparingReply);
        let (response, phase) = (router.call(request), phase.clone());
        async move {
            let response = response.await?;
            phase.send_replace(Phase::SendingReply);
            Ok::<_, Infallible>(response.map(|body| Reply { body, phase }))
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(LOGIN_DEADLINE)
        .max_buf_size(MAX_BUFFER)
        .half_close(true)
        .serve_connection(TokioIo::new(&wire), service);
    let may_answer = {
        let mut connection = pin!(connection);
        tokio::select! {
            // hyper goes first, so that a request that has arrived is seen before idleness is judged.
            biased;
            served = &mut connection => return served.map_err(io::Error::other),
            () = until(|| wire.is_starved()) => {
                wire.is_flushed() && !matches!(*phases.borrow(), Phase::SendingReply)
            }
            outcome = until_unwanted(&wire, socket, &shared.slots, phases.clone()) => return outcome,
            _ = stop.changed() => {
                connection.as_mut().graceful_shutdown();
                return connection.await.map_err(io::Error::other);
            }
        }
    };
    match may_answer {
        true => wire.turn_away().await,
        false => Err(io::ErrorKind::OutOfMemory.into()),
    }
}

/// For what only hyper changes. It shares this task, so whatever lets it run also polls this again.
async fn until(holds: impl Fn() -> bool) {
    poll_fn(|_| match holds() {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
}

/// Returns when the client has gone, or is idle while another needs its slot.
async fn until_unwanted(
    wire: &Wire<impl AsyncWrite + Unpin>,
    socket: &TcpStream,
    slots: &Slots,
    mut phases: watch::Receiver<Phase>,
) -> io::Result<()> {
    loop {
        let phase = *phases.borrow_and_update();
        let watch = async {
            match phase {
                Phase::AwaitingRequest => {
                    // The end of the last reply may still be queued.
                    until(|| wire.is_flushed()).await;
                    slot_is_wanted(slots).await;
                    Ok(())
                }
                Phase::PreparingReply => probe_once_half_closed(wire, socket).await,
                Phase::SendingReply => pending().await,
            }
        };
        tokio::select! {
            biased;
            Ok(()) = phases.changed() => {}
            outcome = watch => return outcome,
            _ = socket.ready(Interest::ERROR) => return Err(io::ErrorKind::ConnectionReset.into()),
        }
    }
}

async fn slot_is_wanted(slots: &Slots) {
    sleep(IDLE_AFTER).await;
    slots.wanted().await;
}

/// A client that has only finished sending looks the same as one that has gone, until it is sent
/// a byte: the one that has gone resets the connection. Returns only with an error.
async fn probe_once_half_closed(
    wire: &Wire<impl AsyncWrite + Unpin>,
    socket: &TcpStream,
) -> io::Result<()> {
    // Unread input also counts as readiness, so this cannot simply wait for the next event.
    while !socket.ready(Interest::READABLE).await?.is_read_closed() {
        sleep(FIRST_PROBE_AFTER).await;
    }
    let mut pause = FIRST_PROBE_AFTER;
    loop {
        sleep(pause).await;
        poll_fn(|context| Poll::Ready(wire.probe(context))).await?;
        pause = pause.saturating_mul(2);
    }
}

/// A response's body. hyper drops it when it has taken the last of it.
struct Reply {
    body: Body,
    phase: watch::Sender<Phase>,
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.phase.send_replace(Phase::AwaitingRequest);
    }
}

impl HttpBody for Reply {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
