//! Moving one connection's bytes: read, run every complete request, write once.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;

use super::buffers;
use super::relay::Relay;
use crate::engine::RETRY_PAUSE;
use crate::histogram::Histogram;
use crate::protocol::{Next, Progress, Session};

/// Closing a socket with unread input resets it, which can destroy replies still on their way.
/// So input is thrown away for this long first.
const LINGER: Duration = Duration::from_millis(500);

pub async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    mut session: Session,
    relay: &Relay,
    latency: &Histogram,
    stop: watch::Receiver<bool>,
) -> io::Result<()> {
    let is_stopping = || !matches!(stop.has_changed(), Ok(false));
    let mut signal = stop.clone();
    let mut stopped = pin!(signal.changed());
    let mut is_watching_for_stop = false;
    let mut input = Vec::new();
    loop {
        let read = poll_fn(|context| {
            // Once is enough: the signal keeps this task's waker, which never changes.
            if !std::mem::replace(&mut is_watching_for_stop, true) {
                let _ = stopped.as_mut().poll(context);
            }
            match poll_read(&mut stream, &mut input, context) {
                Poll::Pending if is_stopping() && input.is_empty() => Poll::Ready(Ok(0)),
                poll => poll,
            }
        });
        if read.await? == 0 {
            return Ok(());
        }
        let may_have_more = input.len() == input.capacity();
        let start = Instant::now();
        let next = answer(&mut stream, &mut session, relay, &mut input).await?;
        latency.record(start.elapsed());
        if next == Next::Close || is_stopping() && input.is_empty() {
            break;
        }
        if may_have_more {
            tokio::task::yield_now().await;
        }
    }
    drop((session, input));
    stream.shutdown().await?;
    let mut sink = tokio::io::sink();
    let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut sink)).await;
    Ok(())
}

fn poll_read(
    stream: &mut (impl AsyncRead + Unpin),
    input: &mut Vec<u8>,
    context: &mut Context,
) -> Poll<io::Result<usize>> {
    buffers::widen(input);
    let poll = pin!(stream.read_buf(input)).poll(context);
    if poll.is_pending() {
        buffers::narrow(input);
    }
    poll
}

/// Answers every complete request in `input`, and leaves only the incomplete rest there.
async fn answer(
    stream: &mut (impl AsyncWrite + Unpin),
    session: &mut Session,
    relay: &Relay,
    input: &mut Vec<u8>,
) -> io::Result<Next> {
    let mut start = 0;
    loop {
        let mut output = buffers::take();
        let Progress { consumed, next } = session.run(&input[start..], &mut output);
        start += consumed;
        if matches!(next, Next::Read | Next::Close) {
            input.drain(..start);
            buffers::narrow(input);
        }
        if let Some(lsn) = session.awaited() {
            relay.request_write();
            // After quiet writes, it is the next reply that waits, or the close.
            if !output.is_empty() || next == Next::Close {
                buffers::narrow(&mut output);
                relay.wait_until_safe(lsn).await?;
            }
        }
        if let Some(lsn) = session.awaited_sync().filter(|_| !output.is_empty()) {
            relay.wait_until_synced(lsn).await?;
        }
        stream.write_all(&output).await?;
        stream.flush().await?;
        buffers::give_back(output);
        match next {
            Next::Read | Next::Close => return Ok(next),
            Next::Again => tokio::task::yield_now().await,
            Next::Later => {
                relay.request_write();
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}
