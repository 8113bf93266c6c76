//! Moving one connection's bytes: read, run every complete request, write once.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::BufMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::{Sleep, sleep};

use super::backlog::{Backlog, PATIENCE, SMALL, Share};
use super::buffers;
use super::relay::Relay;
use crate::model::Ticket;
use crate::model::histogram::Histogram;
use crate::protocol::{Next, Progress, Session};

/// Closing a socket with unread input resets it, which can destroy replies still on their way.
/// So input is thrown away for this long first.
const LINGER: Duration = Duration::from_millis(500);

/// What a connection gets from the worker that it runs on.
pub struct Surroundings<'a> {
    pub relay: &'a Relay,
    pub latency: &'a Histogram,
    pub backlog: &'a Backlog,
}

struct Connection<'a, Stream> {
    stream: Stream,
    session: Session,
    relay: &'a Relay,
    input: Vec<u8>,
    share: Share<'a>,
    /// Runs while it holds memory and waits for its client.
    stall_timer: Option<Pin<Box<Sleep>>>,
}

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    session: Session,
    surroundings: Surroundings<'_>,
    stop: watch::Receiver<bool>,
) -> io::Result<()> {
    let mut connection = Connection {
        stream,
        session,
        relay: surroundings.relay,
        input: Vec::new(),
        share: Share::of(surroundings.backlog),
        stall_timer: None,
    };
    let is_stopping = || !matches!(stop.has_changed(), Ok(false));
    let mut signal = stop.clone();
    let mut stopped = pin!(signal.changed());
    // Once is enough: the signal keeps this task's waker, which never changes.
    let _ = poll_fn(|context| Poll::Ready(stopped.as_mut().poll(context))).await;
    loop {
        if connection.input.len() > SMALL && connection.share.is_cramped() {
            connection.wait_for_pass().await;
        }
        let read = poll_fn(|context| match connection.poll_read(context) {
            Poll::Pending if is_stopping() && connection.input.is_empty() => Poll::Ready(Ok(0)),
            poll => poll,
        });
        let may_have_more = match read.await? {
            0 => return Ok(()),
            len => len == SMALL || connection.input.len() == connection.input.capacity(),
        };
        let start = Instant::now();
        let next = connection.answer().await?;
        surroundings.latency.record(start.elapsed());
        if next == Next::Close || is_stopping() && connection.input.is_empty() {
            break;
        }
        if may_have_more {
            connection.give_way().await;
        }
    }
    let mut stream = connection.into_stream();
    stream.shutdown().await?;
    let mut sink = tokio::io::sink();
    let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut sink)).await;
    Ok(())
}

impl<Stream: AsyncRead + AsyncWrite + Unpin> Connection<'_, Stream> {
    fn into_stream(self) -> Stream {
        self.stream
    }

    fn poll_read(&mut self, context: &mut Context) -> Poll<io::Result<usize>> {
        buffers::widen(&mut self.input);
        let most = if self.share.is_cramped() {
            SMALL
        } else {
            usize::MAX
        };
        let poll = pin!(self.stream.read_buf(&mut (&mut self.input).limit(most))).poll(context);
        match poll {
            Poll::Ready(read) => Poll::Ready(read.inspect(|&len| self.share.note_moved(len))),
            Poll::Pending => self.poll_stalled(0, context).map(Err),
        }
    }

    /// Answers every complete request in the input, and leaves only the incomplete rest there.
    async fn answer(&mut self) -> io::Result<Next> {
        let mut start = 0;
        loop {
            let is_cramped = self.share.is_cramped();
            self.session.limit_replies(is_cramped.then_some(SMALL));
            let mut output = buffers::take();
            let Progress { consumed, next } = self.session.run(&self.input[start..], &mut output);
            start += consumed;
            // Moving the rest down each time would take quadratic time in a huge multiget.
            if start >= self.input.len() - start || next == Next::Read {
                self.input.drain(..std::mem::take(&mut start));
            }
            self.wait_for_log(&mut output, next).await?;
            self.send(output).await?;
            match next {
                Next::Read | Next::Close => return Ok(next),
                Next::Again => self.give_way().await,
                Next::Wait(Ticket::ReplyRoom(_)) => self.wait_for_pass().await,
                Next::Wait(Ticket::LogRoom(round)) => {
                    self.relay.request_write();
                    self.account(0);
                    self.relay.wait_until_past(round).await;
                }
            }
        }
    }

    async fn wait_for_log(&mut self, output: &mut Vec<u8>, next: Next) -> io::Result<()> {
        if let Some(lsn) = self.session.barrier().awaited() {
            self.relay.request_write();
            // After quiet writes, it is the next reply that waits, or the close.
            if !output.is_empty() || next == Next::Close {
                self.account(buffers::narrow(output));
                self.relay.wait_until_safe(lsn).await?;
            }
        }
        if let Some(lsn) = self
            .session
            .barrier()
            .awaited_sync()
            .filter(|_| !output.is_empty())
        {
            self.relay.wait_until_synced(lsn).await?;
        }
        Ok(())
    }

    async fn send(&mut self, mut output: Vec<u8>) -> io::Result<()> {
        let mut sent = 0;
        let send = poll_fn(|context| {
            while sent < output.len() {
                match Pin::new(&mut self.stream).poll_write(context, &output[sent..])? {
                    Poll::Ready(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    Poll::Ready(len) => {
                        sent += len;
                        self.share.note_moved(len);
                    }
                    Poll::Pending => break,
                }
            }
            if sent == output.len() && Pin::new(&mut self.stream).poll_flush(context)?.is_ready() {
                return Poll::Ready(Ok(()));
            }
            self.poll_stalled(buffers::narrow(&mut output), context)
                .map(Err)
        });
        send.await?;
        buffers::give_back(output);
        Ok(())
    }

    /// While waiting for the client: ready only if the connection has to be closed.
    fn poll_stalled(&mut self, output_held: usize, context: &mut Context) -> Poll<io::Error> {
        self.account(output_held);
        while self.share.holds_any() {
            let timer = self
                .stall_timer
                .get_or_insert_with(|| Box::pin(sleep(PATIENCE)));
            ready!(timer.as_mut().poll(context));
            self.stall_timer = None;
            if let Err(error) = self.share.check_progress() {
                return Poll::Ready(error);
            }
        }
        Poll::Pending
    }

    /// Before any wait: gives back what it does not need, and counts the rest.
    fn account(&mut self, output_held: usize) {
        self.share
            .hold(buffers::narrow(&mut self.input) + output_held);
        if !self.share.holds_any() {
            self.stall_timer = None;
        }
    }

    async fn give_way(&mut self) {
        self.account(0);
        tokio::task::yield_now().await;
    }

    async fn wait_for_pass(&mut self) {
        self.account(0);
        self.share.wait_for_pass().await;
    }
}
