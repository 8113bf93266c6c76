//! Cutting the input into packets, and checking each against its opcode's row.

use super::frames::Frames;
use super::prefix;
use super::table::{Command, ItemCommand, Row, ServerCommand};
use super::wire::{FRAMED_REQUEST_MAGIC, HEADER_LEN, Header, REQUEST_MAGIC, Status};
use crate::model::access::Right;
use crate::model::{Events, Key};
use crate::protocol::client_state::ClientState;
use crate::protocol::pipeline::skip;

pub enum BinaryRequest<'a> {
    OnItem(ItemPacket<'a>, Key<'a>),
    OnServer(ServerPacket<'a>),
    /// Its value is above the limit, and is skipped as it arrives.
    Oversize(ItemPacket<'a>, Key<'a>),
    Rejected(Header, Rejection),
    BadMagic,
    Skipped,
}

/// Why a packet is answered with an error instead of being run.
#[derive(Clone, Copy)]
pub enum Rejection {
    UnknownOpcode,
    Malformed,
    /// It is well framed, but asks for something that cannot be done.
    Unfit(Status),
    NoLogin,
    /// The client has logged in, but lacks this right.
    Forbidden(Right),
}

pub type ItemPacket<'a> = Packet<'a, ItemCommand>;
pub type ServerPacket<'a> = Packet<'a, ServerCommand>;

#[derive(Clone, Copy)]
pub struct Packet<'a, C> {
    pub command: C,
    pub is_quiet: bool,
    frames: Frames,
    header: &'a [u8; HEADER_LEN],
    body: &'a [u8],
}

impl<'a, C> Packet<'a, C> {
    #[inline(always)]
    pub fn header(&self) -> Header {
        read_header(self.header).0
    }

    pub fn keeps_expiry(&self) -> bool {
        self.frames.keeps_expiry
    }

    pub fn is_durable(&self) -> bool {
        self.frames.durable
    }

    /// The extras, the key and the value.
    #[inline(always)]
    pub fn parts(&self) -> (&'a [u8], &'a [u8], &'a [u8]) {
        let header = self.header();
        let (extras, rest) = self.body.split_at(header.extras_len.into());
        let (key, value) = rest.split_at(header.key_len.into());
        (extras, key, value)
    }
}

#[inline(always)]
pub fn decode<'a>(
    skipping: &mut u64,
    input: &'a [u8],
    client: &ClientState,
) -> Option<(BinaryRequest<'a>, usize)> {
    if *skipping > 0 {
        return Some((BinaryRequest::Skipped, skip(skipping, input)?));
    }
    if !matches!(*input.first()?, REQUEST_MAGIC | FRAMED_REQUEST_MAGIC) {
        return Some((BinaryRequest::BadMagic, 0));
    }
    let (header_bytes, rest) = input.split_first_chunk()?;
    let (header, frames_len) = read_header(header_bytes);
    let reject = |why, len| Some((BinaryRequest::Rejected(header, why), len));
    let row = Row::of(header.opcode);
    // The right is checked on the header alone, so a stranger cannot make the server hold a body.
    let right = row.map_or(Right::Login, |row| row.right);
    if !client.handle.allows(right) {
        if !client.is_logged_in() {
            return reject(Rejection::NoLogin, HEADER_LEN);
        }
        // Otherwise it is checked in the collection that the packet names, when its turn comes.
        if !client.features.collections {
            *skipping = header.body_len.into();
            return reject(Rejection::Forbidden(right), HEADER_LEN);
        }
    }
    let Some(value_len) = header
        .value_len()
        .and_then(|len| len.checked_sub(frames_len))
    else {
        return reject(Rejection::Malformed, HEADER_LEN);
    };
    let Some(row) = row else {
        *skipping = header.body_len.into();
        return reject(Rejection::UnknownOpcode, HEADER_LEN);
    };
    let has_prefix = client.features.collections;
    if !(row.fits(&header, value_len) || has_prefix && prefix::fits(row, header, value_len)) {
        // Couchbase's clients send overlong keys unchecked, and closing the connection would fail
        // every other request that they have in flight.
        if client.features.said_hello && client.is_logged_in() {
            *skipping = header.body_len.into();
            return reject(Rejection::Unfit(Status::Invalid), HEADER_LEN);
        }
        return reject(Rejection::Malformed, HEADER_LEN);
    }
    let is_oversize = value_len > client.max_value()
        && match row.command {
            Command::OnItem(ItemCommand::AppendEvents) => {
                value_len > Events::MAX_BYTES.max(Events::HEADER_LEN + client.max_value())
            }
            // A restore sends a whole item as two specs, each with a header of 8 bytes.
            Command::OnItem(ItemCommand::SubdocMutate) => value_len > client.max_value() + 2 * 8,
            command => matches!(command, Command::OnItem(_)),
        };
    let unread = if is_oversize { value_len } else { 0 };
    let (frames, body) = rest
        .get(..header.body_len as usize - unread)?
        .split_at(frames_len);
    let len = HEADER_LEN + frames_len + body.len();
    *skipping = unread as u64;
    let frames = match Frames::parse(frames) {
        Ok(frames) if frames.durable && client.handle.engine().log().is_none() => {
            return reject(Rejection::Unfit(Status::DurabilityImpossible), len);
        }
        Ok(frames) => frames,
        Err(status) => return reject(Rejection::Unfit(status), len),
    };
    let (is_quiet, header) = (row.is_quiet, header_bytes);
    let request = match row.command {
        Command::OnServer(command) => BinaryRequest::OnServer(Packet {
            command,
            is_quiet,
            frames,
            header,
            body,
        }),
        Command::OnItem(command) => {
            let packet = Packet {
                command,
                is_quiet,
                frames,
                header,
                body,
            };
            let key = match has_prefix {
                true => prefix::without_prefix(packet.parts().1),
                false => Key::new(packet.parts().1),
            };
            match key {
                None if has_prefix => return reject(Rejection::Unfit(Status::Invalid), len),
                None => return reject(Rejection::Malformed, len),
                Some(key) if is_oversize => BinaryRequest::Oversize(packet, key),
                Some(key) => BinaryRequest::OnItem(packet, key),
            }
        }
    };
    Some((request, len))
}

/// Returns the header, and the length of the framing extras that follow it.
#[inline(always)]
fn read_header(bytes: &[u8; HEADER_LEN]) -> (Header, usize) {
    let mut header = Header::decode(bytes);
    let mut frames_len = 0;
    if header.magic == FRAMED_REQUEST_MAGIC {
        (frames_len, header.key_len) = (bytes[2].into(), bytes[3].into());
    }
    (header, frames_len)
}
