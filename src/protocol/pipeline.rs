//! The loop that every dialect runs in: decode a window of requests, prefetch their items, and
//! run them in order.

use std::mem;

use arrayvec::ArrayVec;

use super::client_state::ClientState;
use crate::engine::MAX_PREFETCH;
use crate::model::{Key, Refusal, Ticket};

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

    /// Whether it is about no item and changes nothing, so that the requests after it need not wait.
    fn is_inert(request: &Self::Request<'_>) -> bool;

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
    let (mut consumed, output_limit) = (0, OUTPUT_LIMIT.min(client.handle.largest_reply()));
    if client.handle.member().is_some() {
        return run_on_cluster(dialect, client, input, out, output_limit);
    }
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

/// The first request whose outcome has not come waits, and takes those behind it on the same trip.
#[inline(never)]
fn run_on_cluster<D: Dialect>(
    dialect: &mut D,
    client: &mut ClientState,
    input: &[u8],
    out: &mut Vec<u8>,
    output_limit: usize,
) -> RunOutcome {
    let mut consumed = 0;
    let next = loop {
        let (framing_before, out_before) = (*dialect.framing(), out.len());
        let Some((step, end)) = run_next(dialect, client, (input, consumed), out, |_| true) else {
            break Next::Read;
        };
        let next = match step {
            Ok(next) => next,
            Err(ticket) => {
                if ticket == Ticket::Cluster {
                    look_ahead(dialect, client, (input, end), out);
                }
                *dialect.framing() = framing_before;
                out.truncate(out_before);
                break Next::Wait(ticket);
            }
        };
        consumed = end;
        // A later reply would otherwise vouch for a quiet write. Only Couchbase's clients have a
        // status for an unknown outcome, and they send no quiet writes.
        match client.handle.setback() {
            Some(_) if out.len() == out_before => break Next::Close,
            Some(Refusal::OutcomeUnknown) if !client.features.said_hello => break Next::Close,
            _ if next != Next::Read => break next,
            _ if out.len() >= output_limit => break Next::Again,
            _ => {}
        }
    };
    RunOutcome { consumed, next }
}

fn look_ahead<D: Dialect>(
    dialect: &mut D,
    client: &mut ClientState,
    (input, mut start): (&[u8], usize),
    out: &mut Vec<u8>,
) {
    client.handle.look_ahead(true);
    while client.handle.has_room_ahead() {
        let mut is_inert = false;
        let may_run = |request: &D::Request<'_>| {
            is_inert = D::is_inert(request);
            is_inert || D::key(request).is_some()
        };
        match run_next(dialect, client, (input, start), out, may_run) {
            Some((step, end)) if is_inert || step == Err(Ticket::Cluster) => start = end,
            _ => break,
        }
    }
    client.handle.look_ahead(false);
}

/// Also returns where the request ends. `None` if there is none that `may_run`.
#[inline]
fn run_next<D: Dialect>(
    dialect: &mut D,
    client: &mut ClientState,
    (input, start): (&[u8], usize),
    out: &mut Vec<u8>,
    may_run: impl FnOnce(&D::Request<'_>) -> bool,
) -> Option<(Step, usize)> {
    let (request, len) = D::decode(dialect.framing(), &input[start..], client)?;
    client
        .handle
        .begin_request(client.consumed + (start + len) as u64);
    may_run(&request).then(|| (dialect.run(&request, client, out), start + len))
}

/// Takes what `input` holds of the `left` bytes that are to be thrown away.
pub(super) fn skip(left: &mut u64, input: &[u8]) -> Option<usize> {
    let len = (*left).min(input.len() as u64);
    *left -= len;
    (len > 0).then_some(len as usize)
}
