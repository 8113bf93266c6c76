//! The loop that every dialect runs in: decode a window of requests, prefetch their items, and
//! run them in order.

use std::mem;

use arrayvec::ArrayVec;

use super::client_state::ClientState;
use crate::engine::MAX_PREFETCH;
use crate::model::{Key, Ticket};

/// Running pauses once this much output is waiting, so a client that does not read is held back.
const OUTPUT_LIMIT: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunOutcome {
    /// How many bytes of the input must not be passed again.
    pub consumed: usize,
    pub next: Next,
}

/// What to do once the output has been sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Read,
    /// Let other clients have a turn, then run again without waiting for input.
    Again,
    /// As `Again`, once the wait is over. The request that has to wait has left no trace.
    Wait(Ticket),
    Close,
}

/// How running one request ended. With a ticket, all that it wrote is taken back.
pub(super) type Step = Result<Next, Ticket>;

pub(super) trait Dialect {
    type Request<'a>;
    /// The decoder's state. It is copied with each request, so that running can stop anywhere
    /// in a window.
    type Framing: Copy;

    fn framing(&mut self) -> &mut Self::Framing;

    /// The next request and its length, or `None` if more input is needed.
    fn decode<'a>(
        framing: &mut Self::Framing,
        input: &'a [u8],
        client: &ClientState,
    ) -> Option<(Self::Request<'a>, usize)>;

    /// The item that a request is about. One with none ends its window, as it may change how the
    /// rest is to be read.
    fn key<'a>(request: &Self::Request<'a>) -> Option<Key<'a>>;

    /// Returns [`Next::Read`] to go on.
    fn run(
        &mut self,
        request: &Self::Request<'_>,
        client: &mut ClientState,
        out: &mut Vec<u8>,
    ) -> Step;
}

pub(super) fn run<D: Dialect>(
    dialect: &mut D,
    client: &mut ClientState,
    input: &[u8],
    out: &mut Vec<u8>,
) -> RunOutcome {
    let (mut consumed, output_limit) = (0, OUTPUT_LIMIT.min(client.handle.largest_reply));
    let mut window = ArrayVec::<_, MAX_PREFETCH>::new();
    loop {
        let (mut framing, mut end) = (*dialect.framing(), consumed);
        let mut needs_input = false;
        while !window.is_full() {
            let Some((request, len)) = D::decode(&mut framing, &input[end..], client) else {
                needs_input = true;
                break;
            };
            end += len;
            let is_last = D::key(&request).is_none();
            window.push((request, framing, end));
            if is_last {
                break;
            }
        }
        if window.len() > 1 {
            let keys = window.iter().filter_map(|(request, ..)| D::key(request));
            client.handle.prefetch(keys);
        }
        for (request, framing, end) in &window {
            let (framing_before, out_before) =
                (mem::replace(dialect.framing(), *framing), out.len());
            let next = match dialect.run(request, client, out) {
                Ok(next) => next,
                Err(ticket) => {
                    *dialect.framing() = framing_before;
                    out.truncate(out_before);
                    let next = Next::Wait(ticket);
                    return RunOutcome { consumed, next };
                }
            };
            consumed = *end;
            let next = match next {
                Next::Read if out.len() < output_limit => continue,
                Next::Read => Next::Again,
                next => next,
            };
            return RunOutcome { consumed, next };
        }
        if needs_input {
            *dialect.framing() = framing;
            let next = Next::Read;
            return RunOutcome { consumed, next };
        }
        window.clear();
    }
}

/// Takes what `input` holds of the `left` bytes that are to be thrown away.
pub(super) fn skip(left: &mut u64, input: &[u8]) -> Option<usize> {
    let len = (*left).min(input.len() as u64);
    *left -= len;
    (len > 0).then_some(len as usize)
}
