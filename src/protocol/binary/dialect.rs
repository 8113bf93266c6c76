//! Running binary requests. Those about one item go on to `items.rs`.

use std::task::{Context, Poll};

use bytes::Buf;

use super::decode::{self, BinaryRequest, Rejection, ServerPacket};
use super::push::Subscription;
use super::reply::Reply;
use super::scan::Scans;
use super::table::ServerCommand;
use super::wire::{Header, Status};
use super::{collections, error_map, hello, items, map, replicas, sasl};
use crate::engine::Stat;
use crate::model::{DEFAULT_COLLECTION_ID, Key, Refusal, Ttl};
use crate::protocol::client_state::ClientState;
use crate::protocol::pipeline::{Dialect, Next, Step};
use crate::protocol::service::MEMCACHED_VERSION;
use crate::protocol::users::Scram;
use crate::protocol::{kept, stats};

#[derive(Default)]
pub struct Binary {
    /// What is left of a body that is being thrown away.
    skipping: u64,
    /// A login that is between its two steps.
    pending_login: Option<Box<Scram>>,
    scans: Scans,
    has_selected_bucket: bool,
    /// It starts when the client asks for the map, and so never before a login.
    subscription: Option<Subscription>,
}

impl Dialect for Binary {
    type Request<'a> = BinaryRequest<'a>;
    type Framing = u64;

    fn framing(&mut self) -> &mut u64 {
        &mut self.skipping
    }

    #[inline(always)]
    fn decode<'a>(
        skipping: &mut u64,
        input: &'a [u8],
        client: &ClientState,
    ) -> Option<(BinaryRequest<'a>, usize)> {
        decode::decode(skipping, input, client)
    }

    #[inline(always)]
    fn key<'a>(request: &Self::Request<'a>) -> Option<Key<'a>> {
        let BinaryRequest::OnItem(_, key) = request else {
            return None;
        };
        Some(*key)
    }

    fn is_inert(request: &BinaryRequest) -> bool {
        matches!(request, BinaryRequest::OnServer(packet) if packet.command == ServerCommand::Noop)
    }

    #[inline(always)]
    fn run(
        &mut self,
        request: &BinaryRequest,
        client: &mut ClientState,
        out: &mut Vec<u8>,
    ) -> Step {
        match *request {
            BinaryRequest::OnItem(packet, _) | BinaryRequest::Oversize(packet, _)
                if client.features.collections && !collections::enter_for(packet, client, out)? => {
            }
            BinaryRequest::OnItem(packet, key) => items::run(packet, key, client, out)?,
            BinaryRequest::OnServer(packet) => return self.on_server(packet, client, out),
            BinaryRequest::Oversize(packet, key) => {
                items::refuse_oversize(packet, key, client, out)?
            }
            BinaryRequest::Rejected(header, why) => return Ok(reject(header, why, client, out)),
            BinaryRequest::BadMagic => {
                client.handle.note(Stat::BadRequests);
                return Ok(Next::Close);
            }
            BinaryRequest::Skipped => {}
        }
        Ok(Next::Read)
    }
}

impl Binary {
    #[inline]
    pub fn poll_push(&mut self, client: &ClientState, context: &mut Context) -> Poll<Vec<u8>> {
        match &mut self.subscription {
            Some(subscription) => subscription.poll(client, self.has_selected_bucket, context),
            None => Poll::Pending,
        }
    }

    fn on_server(
        &mut self,
        packet: ServerPacket,
        client: &mut ClientState,
        out: &mut Vec<u8>,
    ) -> Step {
        use ServerCommand::*;
        let mut reply = Reply::to(&packet, out);
        let (mut extras, key, value) = packet.parts();
        if client.features.collections && packet.command != Noop {
            // These are about the bucket. If that has been dropped, those that need it say so.
            if let Err(halt) = client.handle.enter_collection(DEFAULT_COLLECTION_ID) {
                halt.refusal()?;
            }
            let names_collection = matches!(packet.command, Scan(_));
            if !names_collection && !collections::is_allowed(&packet, client, &mut reply) {
                return Ok(Next::Read);
            }
        }
        match packet.command {
            Noop => reply.done(),
            Version => reply.success(0, MEMCACHED_VERSION.as_bytes()),
            Flush => {
                let delay = Ttl(extras.try_get_u32().unwrap_or(0).into());
                match client.handle.flush(delay) {
                    Ok(()) => reply.done(),
                    Err(halt) => reply.refusal(halt.refusal()?),
                }
            }
            ReadKept | AddKept => {
                let run = if packet.command == ReadKept {
                    kept::read
                } else {
                    kept::add
                };
                match run(&mut client.handle, key, value) {
                    Ok(answer) => reply.success(0, &answer),
                    Err(halt) => reply.refusal(halt.refusal()?),
                }
            }
            Stats => match stats::report(&client.service, &client.handle, key) {
                Ok(Some(report)) => {
                    for (name, value) in report.0 {
                        reply.pair(Status::Success, name.as_bytes(), value.as_bytes());
                    }
                    reply.done();
                }
                Ok(None) => reply.refusal(Refusal::NotFound),
                Err(halt) => reply.refusal(halt.refusal()?),
            },
            SaslList => {
                self.pending_login = None;
                reply.success(0, sasl::mechanisms().as_bytes());
            }
            SaslAuth => {
                return sasl::begin(key, value, &mut self.pending_login, client, &mut reply);
            }
            SaslStep => return sasl::finish(value, &mut self.pending_login, client, &mut reply),
            Hello => {
                let agreed;
                (client.features, agreed) = hello::agree(key, value, client);
                self.subscription.take_if(|_| !client.features.map_push);
                reply.success(0, &agreed);
            }
            SelectBucket => match client.handle.select(key) {
                Ok(()) => {
                    (self.scans, self.has_selected_bucket) = (Scans::default(), true);
                    reply.done();
                }
                Err(halt) => match halt.refusal()? {
                    // On any other status, clients try again until they time out.
                    absent @ (Refusal::NoSuchBucket | Refusal::NoSuchCollection) => {
                        reply.error(Status::NoAccess, &absent.to_string())
                    }
                    // On this one they try another node, and on most others they give up.
                    outage @ Refusal::Unavailable(_) if client.features.said_hello => {
                        reply.error(Status::NotFound, &outage.to_string())
                    }
                    refusal => reply.refusal(refusal),
                },
            },
            ClusterConfig => {
                if self.subscription.is_none() {
                    self.subscription = Subscription::new(client);
                }
                let asker = map::Asker::of(client, self.has_selected_bucket);
                reply.success(0, map::current(&asker).to_string().as_bytes());
            }
            ErrorMap => error_map::answer(value, &mut reply),
            Observe => {
                if let Err(halt) = replicas::observe(packet, &mut client.handle, &mut reply) {
                    reply.refusal(halt.refusal()?);
                }
            }
            Manifest => {
                if let Err(halt) = collections::send_manifest(client, &mut reply) {
                    reply.refusal(halt.refusal()?);
                }
            }
            CollectionId => {
                if let Err(halt) = collections::send_id(value, client, &mut reply) {
                    reply.refusal(halt.refusal()?);
                }
            }
            Scan(command) => {
                (self.scans).run(command, packet, client, &mut reply)?;
                return Ok(Next::Again);
            }
            Quit => {
                reply.done();
                return Ok(Next::Close);
            }
        }
        Ok(Next::Read)
    }
}

#[cold]
fn reject(header: Header, why: Rejection, client: &ClientState, out: &mut Vec<u8>) -> Next {
    use Stat::{AuthErrors, BadRequests};
    let (stat, status, message, next) = match why {
        Rejection::UnknownOpcode => (
            BadRequests,
            Status::UnknownCommand,
            "Unknown command",
            Next::Read,
        ),
        Rejection::Malformed => (
            BadRequests,
            Status::Invalid,
            "Invalid arguments",
            Next::Close,
        ),
        Rejection::Unfit(status) => (BadRequests, status, "", Next::Read),
        Rejection::NoLogin => (AuthErrors, Status::AuthError, "Auth failure.", Next::Close),
        Rejection::Forbidden(right) => {
            Reply::to_header(header, out).refusal(client.handle.deny(right));
            return Next::Read;
        }
    };
    client.handle.note(stat);
    Reply::to_header(header, out).error(status, message);
    next
}
