//! Running binary requests.

use bytes::Buf;

use super::decode::{Packet, Request};
use super::reply::Reply;
use super::sasl;
use super::wire::{DO_NOT_CREATE, Opcode, Status};
use crate::engine::{Count, Fetch, Handle, Refusal, Stat, Step, Store, StoreMode, Ttl};
use crate::protocol::service::Client;
use crate::protocol::{MEMCACHED_VERSION, Next, stats};
use crate::store::Key;

#[inline(always)]
pub fn run(request: &Request, client: &mut Client, out: &mut Vec<u8>) -> Next {
    let handle = &client.handle;
    match *request {
        Request::OnItem(packet, key) => match packet.opcode {
            Opcode::Get | Opcode::GetQ | Opcode::GetK | Opcode::GetKQ => {
                get(packet, key, handle, out);
            }
            _ => change(packet, key, handle, out),
        },
        Request::OnServer(packet) => return on_server(packet, client, out),
        Request::Oversize(packet, key) => {
            let refusal = handle.refuse_oversize(key, store_mode(packet.opcode));
            Reply::to(packet.header(), out).refusal(refusal);
        }
        Request::Unknown(header) => {
            handle.note(Stat::BadRequests);
            Reply::to(header, out).error(Status::UnknownCommand, "Unknown command");
        }
        Request::Malformed(header) => {
            handle.note(Stat::BadRequests);
            Reply::to(header, out).error(Status::Invalid, "Invalid arguments");
            return Next::Close;
        }
        Request::Forbidden(header) => {
            handle.note(Stat::AuthErrors);
            Reply::to(header, out).error(Status::AuthError, "Auth failure.");
            return Next::Close;
        }
        Request::BadMagic => {
            handle.note(Stat::BadRequests);
            return Next::Close;
        }
        Request::Skipped => {}
    }
    Next::Read
}

#[inline(always)]
fn get(packet: Packet, key: Key, handle: &Handle, out: &mut Vec<u8>) {
    let mut reply = Reply::to(packet.header(), out);
    let echo = echoed_key(packet.opcode, key);
    let hit = handle.get(key, |item, cas| reply.item(item, cas, echo, item.value()));
    if hit.is_none() {
        miss(packet.opcode, echo, &mut reply);
    }
}

fn miss(opcode: Opcode, echo: &[u8], reply: &mut Reply) {
    match echo {
        _ if is_quiet(opcode) => {}
        b"" => reply.refusal(Refusal::NotFound),
        key => reply.pair(Status::NotFound, key, b""),
    }
}

fn change(packet: Packet, key: Key, handle: &Handle, out: &mut Vec<u8>) {
    use Opcode::*;
    let (opcode, header) = (packet.opcode, packet.header());
    let (mut extras, _, value) = packet.parts();
    let if_cas = (header.cas != 0).then_some(header.cas);
    let mut reply = Reply::to(header, out);
    let mut succeed = |cas, value: &[u8]| {
        if !is_quiet(opcode) {
            reply.success(cas, value);
        }
    };
    let outcome = match opcode {
        Increment | IncrementQ | Decrement | DecrementQ => {
            let (delta, initial, ttl) = (extras.get_u64(), extras.get_u64(), extras.get_u32());
            let step = match opcode {
                Increment | IncrementQ => Step::Up(delta),
                _ => Step::Down(delta),
            };
            let count = Count {
                create: (ttl != DO_NOT_CREATE).then_some((initial, Ttl(ttl.into()))),
                if_cas,
                ..Count::by(step)
            };
            let counted = handle.count(key, count);
            counted.map(|counted| succeed(counted.cas, &counted.number.to_be_bytes()))
        }
        Delete | DeleteQ => handle.delete(key, if_cas).map(|_| succeed(0, b"")),
        Touch | Gat | GatQ | GatK | GatKQ => {
            let fetch = Fetch {
                touch: Some(Ttl(extras.get_u32().into())),
                ..Fetch::default()
            };
            let echo = echoed_key(opcode, key);
            let outcome = handle.fetch(key, fetch, |item, fetched| {
                reply.item(
                    item,
                    fetched.cas,
                    echo,
                    if opcode == Touch { b"" } else { item.value() },
                );
            });
            if outcome == Err(Refusal::NotFound) {
                return miss(opcode, echo, &mut reply);
            }
            outcome
        }
        _ => {
            let store = Store {
                mode: store_mode(opcode),
                value,
                flags: extras.try_get_u32().unwrap_or(0),
                ttl: Ttl(extras.try_get_u32().unwrap_or(0).into()),
                if_cas,
                ..Store::default()
            };
            let stored = handle.store(key, store);
            stored.map(|stored| succeed(stored.cas, b""))
        }
    };
    if let Err(refusal) = outcome {
        reply.refusal(refusal);
    }
}

fn on_server(packet: Packet, client: &mut Client, out: &mut Vec<u8>) -> Next {
    let mut reply = Reply::to(packet.header(), out);
    let (mut extras, key, _) = packet.parts();
    match packet.opcode {
        Opcode::Version => reply.success(0, MEMCACHED_VERSION.as_bytes()),
        Opcode::Flush | Opcode::FlushQ => {
            let delay = Ttl(extras.try_get_u32().unwrap_or(0).into());
            match client.handle.flush(delay) {
                Ok(()) if is_quiet(packet.opcode) => {}
                Ok(()) => reply.success(0, b""),
                Err(refusal) => reply.refusal(refusal),
            }
        }
        Opcode::Stat => match stats::report(&client.service, key) {
            Some(report) => {
                for (name, value) in report.0 {
                    reply.pair(Status::Success, name.as_bytes(), value.as_bytes());
                }
                reply.success(0, b"");
            }
            None => reply.refusal(Refusal::NotFound),
        },
        Opcode::SaslListMechanisms | Opcode::SaslAuth | Opcode::SaslStep => {
            return sasl::run(packet, client, &mut reply);
        }
        Opcode::Quit => {
            reply.success(0, b"");
            return Next::Close;
        }
        Opcode::QuitQ => return Next::Close,
        _ => reply.success(0, b""),
    }
    Next::Read
}

#[inline(always)]
fn echoed_key(opcode: Opcode, key: Key<'_>) -> &[u8] {
    match opcode {
        Opcode::GetK | Opcode::GetKQ | Opcode::GatK | Opcode::GatKQ => key.bytes(),
        _ => b"",
    }
}

fn store_mode(opcode: Opcode) -> StoreMode {
    match opcode {
        Opcode::Add | Opcode::AddQ => StoreMode::Add,
        Opcode::Replace | Opcode::ReplaceQ => StoreMode::Replace,
        Opcode::Append | Opcode::AppendQ => StoreMode::Append,
        Opcode::Prepend | Opcode::PrependQ => StoreMode::Prepend,
        _ => StoreMode::Set,
    }
}

/// A quiet read keeps silent about a miss, and a quiet write about success.
#[inline]
fn is_quiet(opcode: Opcode) -> bool {
    use Opcode::*;
    let is_quiet_read = matches!(opcode, GetQ | GetKQ | GatQ | GatKQ);
    is_quiet_read || (SetQ as u8..=PrependQ as u8).contains(&(opcode as u8))
}
