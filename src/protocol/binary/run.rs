//! Running binary requests.

use bytes::Buf;

use super::decode::{Packet, Request};
use super::reply::Reply;
use super::wire::{Opcode, Status};
use super::{Binary, cluster, items, sasl, subdoc};
use crate::engine::Stat;
use crate::model::{Key, Refusal, Ticket, Ttl};
use crate::protocol::pipeline::Step;
use crate::protocol::service::Client;
use crate::protocol::{MEMCACHED_VERSION, Next, stats};

impl Binary {
    #[inline(always)]
    pub(super) fn run_request(
        &mut self,
        request: &Request,
        client: &mut Client,
        out: &mut Vec<u8>,
    ) -> Step {
        let handle = &mut client.handle;
        let (header, stat, status, message, next) = match *request {
            Request::OnItem(packet, key) => {
                return on_item(packet, key, client, out).map(|()| Next::Read);
            }
            Request::OnServer(packet) => return self.on_server(packet, client, out),
            Request::Oversize(packet, key) => {
                let halt = handle.refuse_oversize(key, items::store_mode(packet.opcode));
                Reply::to(packet.header(), out).refusal(halt.refusal()?);
                return Ok(Next::Read);
            }
            Request::Skipped => return Ok(Next::Read),
            Request::BadMagic => {
                handle.note(Stat::BadRequests);
                return Ok(Next::Close);
            }
            Request::Unknown(header) => (
                header,
                Stat::BadRequests,
                Status::UnknownCommand,
                "Unknown command",
                Next::Read,
            ),
            Request::Malformed(header) => (
                header,
                Stat::BadRequests,
                Status::Invalid,
                "Invalid arguments",
                Next::Close,
            ),
            Request::Unfit(header, status) => (header, Stat::BadRequests, status, "", Next::Read),
            Request::Forbidden(header) => (
                header,
                Stat::AuthErrors,
                Status::AuthError,
                "Auth failure.",
                Next::Close,
            ),
        };
        handle.note(stat);
        Reply::to(header, out).error(status, message);
        Ok(next)
    }

    fn on_server(&mut self, packet: Packet, client: &mut Client, out: &mut Vec<u8>) -> Step {
        use Opcode::*;
        let mut reply = Reply::to(packet.header(), out);
        let (mut extras, key, value) = packet.parts();
        match packet.opcode {
            Version => reply.success(0, MEMCACHED_VERSION.as_bytes()),
            Flush | FlushQ => {
                let delay = Ttl(extras.try_get_u32().unwrap_or(0).into());
                match client.handle.flush(delay) {
                    Ok(()) => reply.done(),
                    Err(halt) => reply.refusal(halt.refusal()?),
                }
            }
            Stat => match stats::report(&client.service, key) {
                Some(report) => {
                    for (name, value) in report.0 {
                        reply.pair(Status::Success, name.as_bytes(), value.as_bytes());
                    }
                    reply.success(0, b"");
                }
                None => reply.refusal(Refusal::NotFound),
            },
            SaslListMechanisms | SaslAuth | SaslStep => {
                return Ok(sasl::run(
                    packet,
                    &mut self.pending_login,
                    client,
                    &mut reply,
                ));
            }
            Hello => {
                let agreed;
                (client.features, agreed) = cluster::hello(value, client);
                reply.success(0, &agreed);
            }
            SelectBucket => match client.handle.select(key) {
                Ok(()) => {
                    self.scans = Default::default();
                    reply.success(0, b"");
                }
                // On any other status, clients try again until they time out.
                Err(refusal) => reply.error(Status::NoAccess, &refusal.to_string()),
            },
            ClusterConfig => reply.success(0, cluster::config(client).as_bytes()),
            CollectionId => match value {
                b"_default._default" | b"." => reply.packet(Status::Success, 0, &[0; 12], b""),
                _ => reply.error(Status::NotSupported, "named collections are not supported"),
            },
            ScanCreate | ScanContinue | ScanCancel => {
                self.scans.run(packet, &mut client.handle, &mut reply)?;
                return Ok(Next::Again);
            }
            Quit => {
                reply.success(0, b"");
                return Ok(Next::Close);
            }
            QuitQ => return Ok(Next::Close),
            _ => reply.success(0, b""),
        }
        Ok(Next::Read)
    }
}

#[inline(always)]
fn on_item(packet: Packet, key: Key, client: &mut Client, out: &mut Vec<u8>) -> Result<(), Ticket> {
    use Opcode::{Get, GetK, GetKQ, GetQ};
    match packet.opcode {
        Get | GetQ | GetK | GetKQ => items::get(
            packet.opcode,
            key,
            &mut client.handle,
            &mut Reply::to(packet.header(), out),
        ),
        _ => change(packet, key, client, out),
    }
}

fn change(packet: Packet, key: Key, client: &mut Client, out: &mut Vec<u8>) -> Result<(), Ticket> {
    let handle = &mut client.handle;
    let mut reply = Reply::to(packet.header(), out).with(client.features, handle.engine().run_id());
    let outcome = match packet.opcode {
        Opcode::SubdocLookup => subdoc::look_up(packet, key, handle, &mut reply),
        Opcode::SubdocMutate => subdoc::mutate(packet, key, handle, &mut reply),
        _ => items::run(packet, key, handle, &mut reply),
    };
    match outcome {
        Err(halt) => reply.refusal(halt.refusal()?),
        Ok(()) if packet.is_durable() => handle.barrier().require_sync(),
        Ok(()) => {}
    }
    Ok(())
}
