//! One connection to another node. Either end sends requests, and responses come in any order.
//!
//! Senders only add to a buffer. So all that the groups have for a peer in one turn of the event
//! loop goes out in one write.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::messages::{Request, Response};
use crate::cluster::command::frame;
use crate::cluster::host::Stream;

/// Above the largest value that `-I` allows, with a batch around it.
const MAX_FRAME: u32 = (1 << 30) + (64 << 20);
/// Nothing is added while this much is unsent, and the sender is told so.
const MAX_UNSENT: usize = 64 << 20;
const KEPT_BUFFER: usize = 256 << 10;
/// The number of a request that gets no response.
const ONE_WAY: u64 = 0;

#[derive(Serialize, Deserialize)]
enum Frame<Q, A> {
    Request(u64, Q),
    Response(u64, A),
}

/// Why a request has no response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lost {
    Unsent,
    Unanswered,
}

pub struct Link {
    /// Both ends have the same, so that of two links they use the same one.
    pub rank: u64,
    state: Mutex<State>,
    has_output: Notify,
    closing: Notify,
}

struct State {
    output: Vec<u8>,
    waiting: BTreeMap<u64, oneshot::Sender<Response>>,
    last_number: u64,
    heard: Instant,
    is_closed: bool,
}

/// Forgets a request when its caller gives up.
struct Waiting<'a>(&'a Link, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state.lock().waiting.remove(&self.1);
    }
}

impl Link {
    pub fn new(rank: u64) -> Arc<Link> {
        let state = State {
            output: Vec::new(),
            waiting: BTreeMap::new(),
            last_number: ONE_WAY,
            heard: Instant::now(),
            is_closed: false,
        };
        Arc::new(Link {
            rank,
            state: state.into(),
            has_output: Notify::new(),
            closing: Notify::new(),
        })
    }

    /// Carries it until it fails or is closed. `serve` is given each request, and the number to
    /// respond with if it wants a response.
    pub async fn run(&self, stream: Box<dyn Stream>, serve: impl Fn(Request, Option<u64>)) {
        let (reader, writer) = tokio::io::split(stream);
        let ended = tokio::select! {
            biased;
            () = self.closing.notified() => Ok(()),
            ended = self.write(writer) => ended,
            ended = self.read(BufReader::with_capacity(KEPT_BUFFER / 4, reader), serve) => ended,
        };
        if let Err(error) = ended {
            tracing::debug!("lost a connection to a peer: {error}");
        }
        let mut state = self.state.lock();
        (state.is_closed, state.output, state.waiting) = (true, Vec::new(), BTreeMap::new());
    }

    pub fn close(&self) {
        self.closing.notify_one();
    }

    /// Since anything last arrived.
    pub fn silence(&self) -> Duration {
        self.state.lock().heard.elapsed()
    }

    pub async fn call(&self, request: &Request) -> Result<Response, Lost> {
        let (respond, response) = oneshot::channel();
        let _waiting = {
            let mut state = self.state.lock();
            let number = state.last_number + 1;
            self.push(&mut state, Frame::Request(number, request))?;
            state.last_number = number;
            state.waiting.insert(number, respond);
            Waiting(self, number)
        };
        response.await.map_err(|_| Lost::Unanswered)
    }

    pub fn tell(&self, request: &Request) {
        let _ = self.push(&mut self.state.lock(), Frame::Request(ONE_WAY, request));
    }

    pub fn respond(&self, number: u64, response: &Response) {
        // Its caller would otherwise wait for ever.
        if self
            .push(&mut self.state.lock(), Frame::Response(number, response))
            .is_err()
        {
            self.close();
        }
    }

    fn push(&self, state: &mut State, sent: Frame<&Request, &Response>) -> Result<(), Lost> {
        if state.is_closed || state.output.len() >= MAX_UNSENT {
            return Err(Lost::Unsent);
        }
        if state.output.is_empty() {
            self.has_output.notify_one();
        }
        frame(&sent, &mut state.output);
        Ok(())
    }

    async fn write(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut sending = Vec::new();
        loop {
            self.has_output.notified().await;
            std::mem::swap(&mut sending, &mut self.state.lock().output);
            writer.write_all(&sending).await?;
            writer.flush().await?;
            sending.clear();
            sending.shrink_to(KEPT_BUFFER);
        }
    }

    async fn read(
        &self,
        mut reader: impl AsyncRead + Unpin,
        serve: impl Fn(Request, Option<u64>),
    ) -> io::Result<()> {
        let mut buffer = Vec::new();
        loop {
            let received = read_frame(&mut reader, &mut buffer).await?;
            let mut state = self.state.lock();
            state.heard = Instant::now();
            match received {
                Frame::Request(number, request) => {
                    drop(state);
                    serve(request, Some(number).filter(|&number| number != ONE_WAY));
                }
                Frame::Response(number, response) => {
                    state
                        .waiting
                        .remove(&number)
                        .map(|caller| caller.send(response));
                }
            }
        }
    }
}

pub async fn read_frame<T: DeserializeOwned>(
    reader: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
) -> io::Result<T> {
    let len = reader.read_u32_le().await?;
    if len > MAX_FRAME {
        return Err(io::Error::other("a peer sent a message over the limit"));
    }
    buffer.reserve(len as usize);
    reader.take(len.into()).read_to_end(buffer).await?;
    let value = postcard::from_bytes(buffer).map_err(io::Error::other);
    buffer.clear();
    buffer.shrink_to(KEPT_BUFFER);
    value
}
