//! One connection to another node. Either end sends requests, and responses come in any order.
//!
//! Senders only add to a buffer. So all that the groups have for a peer in one turn of the event
//! loop goes out in one write. A large message goes in pieces, between which heartbeats can pass.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use postcard::experimental::serialized_size;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, oneshot};
use tokio::task::yield_now;
use tokio::time::Instant;

use super::messages::{Request, Response};
use crate::cluster::command::frame;
use crate::cluster::host::Stream;

/// Above the largest value that `-I` allows, with a batch around it.
const MAX_MESSAGE: usize = (1 << 30) + (64 << 20);
/// Only small frames, such as heartbeats, are added while this much is unsent.
const MAX_UNSENT: usize = 64 << 20;
const SMALL_FRAME: usize = 32 << 10;
const PIECE: usize = 128 << 10;
const KEPT_BUFFER: usize = 256 << 10;
/// The number of a request that gets no response.
const ONE_WAY: u64 = 0;

#[derive(Serialize, Deserialize)]
enum Frame<Q, A> {
    Request(u64, Q),
    Response(u64, A),
    /// Of a large frame, and whether it is the last.
    Piece(Bytes, bool),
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
    /// What is unsent of each large frame.
    large: VecDeque<Bytes>,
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
            large: VecDeque::new(),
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
        state.large.clear();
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
        let push = |it: &Response| self.push(&mut self.state.lock(), Frame::Response(number, it));
        // Its caller would otherwise wait for ever.
        if push(response).is_err() && push(&Response::Lost).is_err() {
            self.close();
        }
    }

    fn push(&self, state: &mut State, sent: Frame<&Request, &Response>) -> Result<(), Lost> {
        let start = state.output.len();
        let is_full = start + state.large.iter().map(Bytes::len).sum::<usize>() >= MAX_UNSENT;
        let is_small = || serialized_size(&sent).is_ok_and(|size| size <= SMALL_FRAME);
        if state.is_closed || start >= 2 * MAX_UNSENT || is_full && !is_small() {
            return Err(Lost::Unsent);
        }
        if start == 0 {
            self.has_output.notify_one();
        }
        frame(&sent, &mut state.output);
        if state.output.len() - start > PIECE {
            let earlier = state.output[..start].to_vec();
            let all = Bytes::from(std::mem::replace(&mut state.output, earlier));
            state.large.push_back(all.slice(start + size_of::<u32>()..));
        }
        Ok(())
    }

    async fn write(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut sending = Vec::new();
        loop {
            self.has_output.notified().await;
            // The other groups may have something in this turn too.
            yield_now().await;
            self.take_output(&mut sending);
            writer.write_all(&sending).await?;
            writer.flush().await?;
            sending.clear();
            sending.shrink_to(KEPT_BUFFER);
        }
    }

    fn take_output(&self, sending: &mut Vec<u8>) {
        let mut state = self.state.lock();
        std::mem::swap(sending, &mut state.output);
        if let Some(rest) = state.large.front_mut() {
            let (piece, is_last) = (rest.split_to(PIECE.min(rest.len())), rest.is_empty());
            frame(&Frame::<(), ()>::Piece(piece, is_last), sending);
            if is_last {
                state.large.pop_front();
            }
            self.has_output.notify_one();
        }
    }

    async fn read(
        &self,
        mut reader: impl AsyncRead + Unpin,
        serve: impl Fn(Request, Option<u64>),
    ) -> io::Result<()> {
        let (mut buffer, mut large) = (Vec::new(), Vec::new());
        loop {
            let mut received = read_frame(&mut reader, &mut buffer).await?;
            if let Frame::Piece(piece, is_last) = &received {
                check_size(large.len() + piece.len())?;
                large.extend_from_slice(piece);
                if *is_last {
                    let whole = std::mem::take(&mut large);
                    received = postcard::from_bytes(&whole).map_err(io::Error::other)?;
                }
            }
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
                Frame::Piece(..) => {}
            }
        }
    }
}

pub async fn read_frame<T: DeserializeOwned>(
    reader: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
) -> io::Result<T> {
    let len = reader.read_u32_le().await?;
    check_size(len as usize)?;
    buffer.reserve(KEPT_BUFFER.min(len as usize));
    // What is left of a frame may still decode: a catalog that is cut short has no users.
    if reader.take(len.into()).read_to_end(buffer).await? < len as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let value = postcard::from_bytes(buffer).map_err(io::Error::other);
    buffer.clear();
    buffer.shrink_to(KEPT_BUFFER);
    value
}

fn check_size(len: usize) -> io::Result<()> {
    let too_large = || io::Error::other("a peer sent a message over the limit");
    (len <= MAX_MESSAGE).then_some(()).ok_or_else(too_large)
}
