//! The bytes of one HTTP connection, between hyper and the socket.
//!
//! hyper neither times a write nor tells what its buffers hold, so both are done here.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf, copy, sink};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep, timeout};

use crate::engine::Grant;

/// hyper's read buffer grows to this at most, which also limits a request's line and headers.
pub const MAX_BUFFER: usize = 64 << 10;
/// hyper's read buffer keeps its first size until a request is this long.
const UNCHARGED_REQUEST: usize = 8 << 10;
/// A client that takes none of its reply for this long is cut off.
const WRITE_DEADLINE: Duration = Duration::from_secs(60);
/// Every response starts with these bytes, so they can be sent before the response is known.
const RESPONSE_START: &[u8] = b"HTTP/1.";
/// How long the rest of a request that has been turned away is read and dropped.
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);
/// It has the form of the query service's errors, since most long requests are statements.
const OUT_OF_RESERVE: &str = concat!(
    "HTTP/1.1 503 Service Unavailable\r\n",
    "content-type: application/json\r\n",
    "content-length: 99\r\n",
    "connection: close\r\n\r\n",
    r#"{"errors":[{"code":5000,"msg":"the memory reserve is used up; try again later"}],"status":"fatal"}"#,
    "\n",
);

/// hyper reads and writes through a reference, which leaves the connection free to probe.
pub struct Wire<Stream>(Mutex<State<Stream>>);

struct State<Stream> {
    stream: Stream,
    /// Pays for hyper's read buffer once that has grown. It never shrinks again.
    buffer: Grant,
    read_since_reply: usize,
    /// The reserve could not pay for the buffer, so hyper is given no more input.
    is_starved: bool,
    /// How many bytes of the next response have been sent as probes.
    sent_early: usize,
    is_flushed: bool,
    write_timer: Option<Pin<Box<Sleep>>>,
}

impl<Stream: AsyncWrite + Unpin> Wire<Stream> {
    pub fn new(stream: Stream, buffer: Grant) -> Wire<Stream> {
        Wire(Mutex::new(State {
            stream,
            buffer,
            read_since_reply: 0,
            is_starved: false,
            sent_early: 0,
            is_flushed: true,
            write_timer: None,
        }))
    }

    /// Whether the socket has taken all that hyper had to send.
    pub fn is_flushed(&self) -> bool {
        self.0.lock().is_flushed
    }

    pub fn is_starved(&self) -> bool {
        self.0.lock().is_starved
    }

    /// Answers the request that hyper was starved of. No other response may be under way.
    pub async fn turn_away(self) -> io::Result<()>
    where
        Stream: AsyncRead,
    {
        let State {
            mut stream,
            sent_early,
            ..
        } = self.0.into_inner();
        let answer = async {
            stream
                .write_all(&OUT_OF_RESERVE.as_bytes()[sent_early..])
                .await?;
            stream.shutdown().await?;
            // Closing with input unread resets the connection, and the client would lose the answer.
            copy(&mut stream, &mut sink()).await.map(drop)
        };
        timeout(DRAIN_DEADLINE, answer).await?
    }

    /// Sends one byte of a response that has not begun, if one can be sent at once.
    pub fn probe(&self, context: &mut Context) -> io::Result<()> {
        let state = &mut *self.0.lock();
        if state.is_flushed
            && let Some(&byte) = RESPONSE_START.get(state.sent_early)
            && let Poll::Ready(len) = Pin::new(&mut state.stream).poll_write(context, &[byte])?
        {
            state.sent_early += len;
        }
        Ok(())
    }
}

impl<Stream: Unpin> State<Stream> {
    /// Runs a step of writing, and fails it once the client has taken nothing for too long.
    fn poll_with_deadline<T>(
        &mut self,
        context: &mut Context,
        step: impl FnOnce(Pin<&mut Stream>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let poll = step(Pin::new(&mut self.stream), context);
        if poll.is_ready() {
            self.write_timer = None;
            return poll;
        }
        let timer = (self.write_timer).get_or_insert_with(|| Box::pin(sleep(WRITE_DEADLINE)));
        let expiry = timer.as_mut().poll(context);
        expiry.map(|()| Err(ErrorKind::TimedOut.into()))
    }
}

impl<Stream: AsyncRead + Unpin> AsyncRead for &Wire<Stream> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        if state.read_since_reply >= UNCHARGED_REQUEST && state.buffer.resize(MAX_BUFFER).is_err() {
            // The connection's task looks at this before it sleeps.
            state.is_starved = true;
            return Poll::Pending;
        }
        let filled = buffer.filled().len();
        ready!(Pin::new(&mut state.stream).poll_read(context, buffer))?;
        state.read_since_reply += buffer.filled().len() - filled;
        Poll::Ready(Ok(()))
    }
}

impl<Stream: AsyncWrite + Unpin> AsyncWrite for &Wire<Stream> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let state = &mut *self.0.lock();
        (state.is_flushed, state.read_since_reply) = (false, 0);
        if state.sent_early > 0 {
            let offered = slices.iter().map(|slice| slice.len()).sum();
            let skipped = state.sent_early.min(offered);
            state.sent_early -= skipped;
            return Poll::Ready(Ok(skipped));
        }
        state.poll_with_deadline(context, |stream, context| {
            stream.poll_write_vectored(context, slices)
        })
    }

    /// Otherwise hyper would copy each body into a buffer of its own, which nothing pays for.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        ready!(state.poll_with_deadline(context, AsyncWrite::poll_flush))?;
        state.is_flushed = true;
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        (self.0.lock()).poll_with_deadline(context, AsyncWrite::poll_shutdown)
    }
}

/// A socket as a stream, borrowed so that its owner can still watch it for a hang-up.
pub struct Socket<'a>(pub &'a TcpStream);

impl AsyncRead for Socket<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.poll_read_ready(context))?;
            match self.0.try_read_buf(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(drop)),
            }
        }
    }
}

impl AsyncWrite for Socket<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.0.poll_write_ready(context))?;
            match self.0.try_write_vectored(slices) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                written => return Poll::Ready(written),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(socket2::SockRef::from(self.0).shutdown(std::net::Shutdown::Write))
    }
}
