//! Moving one connection's bytes: read, run every complete request, write once.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use std::{io, mem};

use bytes::BufMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::{Sleep, sleep};

use super::allowance::{Allowance, BufferBudget, STALL_PERIOD, UNCHARGED};
use super::buffers;
use super::log_notifier::LogNotifier;
use crate::model::Ticket;
use crate::model::histogram::Histogram;
use crate::protocol::{Next, RunOutcome, Session};

/// Closing a socket with unread input resets it, which can destroy replies still on their way.
/// So input is thrown away for this long first.
const LINGER: Duration = Duration::from_millis(500);
/// The largest value that a reply can hold without being charged first.
const SHARED_REPLY: usize = buffers::LARGEST_SHARED - buffers::SIZE;
/// A large request is charged ahead by its length so far, but by no more than this.
const LARGEST_READ: usize = 1 << 20;
const READ_AHEAD: usize = 512 << 10;

/// What a connection gets from the worker that it runs on.
pub struct Worker<'a> {
    pub log: &'a LogNotifier,
    pub latency: &'a Histogram,
    pub max_value: usize,
    pub budget: &'a BufferBudget,
}

struct Connection<'a, Stream> {
    stream: Stream,
    /// `None` while it runs on a thread that may wait for the disk.
    session: Option<Session>,
    log: &'a LogNotifier,
    input: Vec<u8>,
    max_value: usize,
    allowance: Allowance<'a>,
    /// It runs while the connection holds memory and waits for its client.
    stall_timer: Option<Pin<Box<Sleep>>>,
}

enum Read {
    Some {
        may_have_more: bool,
    },
    /// Nothing more can be read until the connection's allowance is this many bytes.
    NeedsMemory(usize),
    /// This is to be sent first, though nobody has asked for it.
    Push(Vec<u8>),
    End,
}

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    session: Session,
    worker: Worker<'_>,
    stop: watch::Receiver<bool>,
) -> io::Result<()> {
    let mut connection = Connection {
        stream,
        session: Some(session),
        log: worker.log,
        input: Vec::new(),
        max_value: worker.max_value,
        allowance: Allowance::new(worker.budget),
        stall_timer: None,
    };
    let is_stopping = || !matches!(stop.has_changed(), Ok(false));
    let mut signal = stop.clone();
    let mut stopped = pin!(signal.changed());
    // Polling once registers this task's waker, so a stop wakes the read below.
    let _ = poll_fn(|context| Poll::Ready(stopped.as_mut().poll(context))).await;
    loop {
        let read = poll_fn(|context| match connection.poll_read(context) {
            Poll::Pending if is_stopping() && connection.input.is_empty() => {
                Poll::Ready(Ok(Read::End))
            }
            poll => poll,
        });
        let may_have_more = match read.await? {
            Read::Some { may_have_more } => may_have_more,
            Read::NeedsMemory(bytes) => {
                connection.raise_allowance(bytes).await;
                continue;
            }
            Read::Push(packet) => {
                connection.send(packet).await?;
                continue;
            }
            Read::End => return Ok(()),
        };
        if may_have_more && connection.session().is_on_cluster() {
            connection.read_ahead().await?;
        }
        let start = Instant::now();
        let next = connection.answer().await?;
        worker.latency.record(start.elapsed());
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

    fn poll_read(&mut self, context: &mut Context) -> Poll<io::Result<Read>> {
        if let Poll::Ready(packet) = self.session().poll_push(context) {
            return Poll::Ready(Ok(Read::Push(packet)));
        }
        let unfinished = self.input.len();
        let most = if unfinished <= UNCHARGED {
            self.allowance.piece(buffers::LARGEST_SHARED)
        } else {
            let most = unfinished.clamp(buffers::SIZE, LARGEST_READ);
            if !self.allowance.try_raise_to(unfinished + most) {
                return Poll::Ready(Ok(Read::NeedsMemory(unfinished + most)));
            }
            most
        };
        buffers::widen(&mut self.input, self.max_value + buffers::SIZE);
        let poll = pin!(self.stream.read_buf(&mut (&mut self.input).limit(most))).poll(context)?;
        match poll {
            Poll::Ready(0) => Poll::Ready(Ok(Read::End)),
            Poll::Ready(len) => {
                self.allowance.note_moved(len);
                let may_have_more = len == most || self.input.len() == self.input.capacity();
                Poll::Ready(Ok(Read::Some { may_have_more }))
            }
            Poll::Pending => self.poll_stalled(0, context).map(Err),
        }
    }

    /// Takes more of what has arrived, as a trip through a cluster costs the same whatever it carries.
    async fn read_ahead(&mut self) -> io::Result<()> {
        while self.input.len() < READ_AHEAD {
            match poll_fn(|context| Poll::Ready(self.poll_read(context))).await? {
                Poll::Ready(Read::Some { .. }) => {}
                Poll::Ready(Read::Push(packet)) => self.send(packet).await?,
                Poll::Ready(Read::NeedsMemory(_) | Read::End) | Poll::Pending => break,
            }
        }
        Ok(())
    }

    /// Answers every complete request in the input, and leaves only the incomplete rest there.
    async fn answer(&mut self) -> io::Result<Next> {
        let (mut start, mut charged_reply) = (0, None);
        loop {
            let mut output = buffers::take();
            let charged = charged_reply.take();
            let largest_value = match charged {
                Some(len) => {
                    output.reserve_exact(self.room_for_reply(len));
                    len
                }
                None => self.allowance.piece(SHARED_REPLY),
            };
            self.session().limit_replies(Some(largest_value));
            let RunOutcome { consumed, next } = self.run(start, &mut output).await?;
            start += consumed;
            // Dropping the consumed input on every pass would be quadratic in a huge multiget.
            if start >= self.input.len() - start || next == Next::Read {
                self.input.drain(..mem::take(&mut start));
            }
            self.wait_for_log(&mut output, next).await?;
            self.send(output).await?;
            // The value that it has made room for has still to come from its group's leader.
            if charged.is_some() && consumed == 0 && next == Next::Wait(Ticket::Cluster) {
                charged_reply = charged;
            } else if self.allowance.holds_any() || next == Next::Wait(Ticket::Cluster) {
                self.account(0);
            }
            match next {
                Next::Read | Next::Close => return Ok(next),
                Next::Again | Next::Wait(Ticket::Disk) => self.give_way().await,
                Next::Wait(Ticket::ReplyRoom(len)) => {
                    let input_held = self.account(0);
                    self.raise_allowance(input_held + self.room_for_reply(len))
                        .await;
                    charged_reply = Some(len);
                }
                // Boxed, or every connection would keep room for it.
                Next::Wait(Ticket::Cluster) => Box::pin(self.session().exchange()).await,
                Next::Wait(Ticket::Pause(micros)) => {
                    self.account(0);
                    Box::pin(sleep(Duration::from_micros(micros.into()))).await;
                }
                Next::Wait(Ticket::LogRoom(round)) => {
                    self.log.request_write();
                    self.account(0);
                    self.log.wait_until_past(round).await;
                }
            }
        }
    }

    fn session(&mut self) -> &mut Session {
        self.session.as_mut().expect("it has come back")
    }

    /// Runs the input from `start`. From the first request that needs the disk, the rest runs on
    /// another thread, so a batch of cold reads takes one trip there and delays no other client.
    #[inline]
    async fn run(&mut self, start: usize, output: &mut Vec<u8>) -> io::Result<RunOutcome> {
        let session = self.session.as_mut().expect("it has come back");
        let here = session.run(&self.input[start..], output);
        if here.next != Next::Wait(Ticket::Disk) {
            return Ok(here);
        }
        if !self.allowance.holds_any() {
            self.account(buffers::narrow(output));
        }
        let mut session = self.session.take().expect("it has come back");
        let (input, mut replies) = (mem::take(&mut self.input), mem::take(output));
        let work = tokio::task::spawn_blocking(move || {
            session.wait_on(Ticket::Disk);
            let there = session.run(&input[start + here.consumed..], &mut replies);
            (Some(session), input, replies, there)
        });
        let there;
        (self.session, self.input, *output, there) = work.await?;
        Ok(RunOutcome {
            consumed: here.consumed + there.consumed,
            next: there.next,
        })
    }

    async fn wait_for_log(&mut self, output: &mut Vec<u8>, next: Next) -> io::Result<()> {
        if let Some(lsn) = self.session().barrier().awaited() {
            self.log.request_write();
            // A quiet write has no reply to hold back, so the next reply or the close waits for it.
            if !output.is_empty() || next == Next::Close {
                self.account(buffers::narrow(output));
                self.log.wait_until_safe(lsn).await?;
            }
        }
        if let Some(lsn) = self
            .session()
            .barrier()
            .awaited_sync()
            .filter(|_| !output.is_empty())
        {
            self.log.wait_until_synced(lsn).await?;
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
                        self.allowance.note_moved(len);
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

    /// Polled while waiting for the client. It is ready only if the connection has to be closed.
    fn poll_stalled(&mut self, output_held: usize, context: &mut Context) -> Poll<io::Error> {
        self.account(output_held);
        while self.allowance.holds_any() {
            let timer = self
                .stall_timer
                .get_or_insert_with(|| Box::pin(sleep(STALL_PERIOD)));
            ready!(timer.as_mut().poll(context));
            self.stall_timer = None;
            if let Err(error) = self.allowance.check_progress() {
                return Poll::Ready(error);
            }
        }
        Poll::Pending
    }

    /// Gives back the memory that the connection does not need and charges for the rest, as it must
    /// before any wait. Returns how much that is.
    fn account(&mut self, output_held: usize) -> usize {
        let held = buffers::narrow(&mut self.input) + output_held;
        self.allowance.set(held);
        if !self.allowance.holds_any() {
            self.stall_timer = None;
        }
        held
    }

    async fn raise_allowance(&mut self, bytes: usize) {
        self.allowance.raise_to(bytes).await;
        // The time spent waiting for memory was not the client's fault.
        self.stall_timer = None;
    }

    async fn give_way(&mut self) {
        self.account(0);
        tokio::task::yield_now().await;
    }

    /// A range scan asks for unlimited room, but no value in it is longer than `max_value`.
    fn room_for_reply(&self, value_len: usize) -> usize {
        value_len.min(self.max_value) + 2 * buffers::SIZE
    }
}
