//! One connection's conversation. Its first byte picks the dialect.

use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::binary::{Binary, wire::FRAMED_REQUEST_MAGIC, wire::REQUEST_MAGIC};
use super::client_state::{Admission, ClientState};
use super::pipeline::{self, Next, RunOutcome};
use super::service::Service;
use super::sockets::{Activity, ListedSocket};
use super::text::Text;
use crate::engine::{Barrier, Stat};
use crate::model::Ticket;
use crate::model::access::Actor;

/// A browser can be made to send a TLS handshake here with lines of a page's choosing in it.
const TLS_HANDSHAKE: u8 = 0x16;

pub struct Session {
    client: ClientState,
    speaking: Speaking,
    socket: Option<ListedSocket>,
    /// Requests that it has sent through a cluster have yet to run again for their outcomes.
    is_amid_trip: bool,
}

enum Speaking {
    NotYet,
    Binary(Binary),
    Text(Text),
}

impl Session {
    pub fn new(service: Arc<Service>) -> Session {
        Session {
            client: ClientState::new(service),
            speaking: Speaking::NotYet,
            socket: None,
            is_amid_trip: false,
        }
    }

    /// Keeps `socket` on the list, and up to date, for as long as the session lasts.
    pub fn on(mut self, socket: ListedSocket, peer: Option<IpAddr>) -> Session {
        self.client.act_for(&Actor::stranger(peer));
        self.socket = Some(socket);
        self
    }

    pub fn admission(&self) -> Admission {
        self.client.login.admission.clone()
    }

    /// What must be safe in the log before the output so far is sent.
    pub fn barrier(&mut self) -> &Barrier {
        self.client.handle.barrier()
    }

    /// For a caller that may block: waits out a [`Next::Wait`]. After [`Ticket::Disk`], the next run
    /// may block too.
    pub fn wait_on(&mut self, ticket: Ticket) {
        self.client.handle.wait_on(ticket);
    }

    pub fn is_on_cluster(&self) -> bool {
        self.client.handle.member().is_some()
    }

    /// Waits out [`Ticket::Cluster`].
    pub async fn exchange(&mut self) {
        self.client.handle.exchange().await;
    }

    /// Ready with what the server has to say unasked, which must be sent between two replies.
    #[inline]
    pub fn poll_push(&mut self, context: &mut Context) -> Poll<Vec<u8>> {
        let Speaking::Binary(binary) = &mut self.speaking else {
            return Poll::Pending;
        };
        let packet = std::task::ready!(binary.poll_push(&self.client, context));
        self.client.keep_up_with_users();
        if !self.client.is_logged_in() {
            return Poll::Pending;
        }
        (self.client.handle).note_amount(Stat::BytesWritten, packet.len());
        Poll::Ready(packet)
    }

    /// With a limit, running pauses at that much output, and a request for a larger value is put
    /// off with [`Ticket::ReplyRoom`].
    pub fn limit_replies(&mut self, limit: Option<usize>) {
        self.client
            .handle
            .limit_replies(limit.unwrap_or(usize::MAX));
    }

    /// Runs the complete requests at the start of `input`, appending their replies to `output`.
    pub fn run(&mut self, input: &[u8], output: &mut Vec<u8>) -> RunOutcome {
        let client = &mut self.client;
        // A write that is on its way must not be answered as if it had been refused.
        if !self.is_amid_trip {
            client.keep_up_with_users();
        }
        client.handle.tick();
        let now = client.handle.now();
        let note = |activity| {
            self.socket
                .iter()
                .for_each(|socket| socket.note(activity, now))
        };
        note(Activity::Running);
        let already_written = output.len();
        let progress = loop {
            let stop = |next| RunOutcome { consumed: 0, next };
            self.speaking = match (&mut self.speaking, input.first()) {
                (Speaking::Binary(binary), _) => {
                    break pipeline::run(binary, client, input, output);
                }
                (Speaking::Text(text), _) => break text.resume(client, input, output),
                (Speaking::NotYet, None) => break stop(Next::Read),
                (Speaking::NotYet, Some(&TLS_HANDSHAKE)) => break stop(Next::Close),
                (Speaking::NotYet, Some(&(REQUEST_MAGIC | FRAMED_REQUEST_MAGIC))) => {
                    Speaking::Binary(Binary::default())
                }
                (Speaking::NotYet, Some(_)) => Speaking::Text(Text::default()),
            };
        };
        note(match progress.next {
            Next::Read if progress.consumed == input.len() => Activity::Idle,
            Next::Read => Activity::Receiving,
            Next::Again | Next::Wait(_) | Next::Close => Activity::Replying,
        });
        self.is_amid_trip = match progress.next {
            Next::Read => false,
            next => self.is_amid_trip || next == Next::Wait(Ticket::Cluster),
        };
        client.consumed += progress.consumed as u64;
        let handle = &mut client.handle;
        handle.stop_waiting_for_disk();
        handle.note_amount(Stat::BytesRead, progress.consumed);
        handle.note_amount(Stat::BytesWritten, output.len() - already_written);
        progress
    }
}
