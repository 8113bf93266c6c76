//! Cutting the input into packets, and checking each against its opcode's shape.

use super::frames::Frames;
use super::wire::{FRAMED_REQUEST_MAGIC, HEADER_LEN, Header, Opcode, REQUEST_MAGIC, Status};
use crate::model::{Key, MAX_KEY_LEN};
use crate::protocol::login::MAX_LOGIN_LEN;
use crate::protocol::pipeline::skip;
use crate::protocol::service::Client;

const MAX_SCAN_REQUEST: usize = 4096;

pub enum Request<'a> {
    OnItem(Packet<'a>, Key<'a>),
    OnServer(Packet<'a>),
    /// Its value is above the limit, and is skipped as it arrives.
    Oversize(Packet<'a>, Key<'a>),
    Unknown(Header),
    Malformed(Header),
    /// Well framed, but not something that can be done.
    Unfit(Header, Status),
    /// It needs a login, and there has been none.
    Forbidden(Header),
    BadMagic,
    Skipped,
}

#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub opcode: Opcode,
    frames: Frames,
    header: &'a [u8; HEADER_LEN],
    body: &'a [u8],
}

impl<'a> Packet<'a> {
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
    client: &Client,
) -> Option<(Request<'a>, usize)> {
    if *skipping > 0 {
        return Some((Request::Skipped, skip(skipping, input)?));
    }
    if !matches!(*input.first()?, REQUEST_MAGIC | FRAMED_REQUEST_MAGIC) {
        return Some((Request::BadMagic, 0));
    }
    let (header_bytes, rest) = input.split_first_chunk()?;
    let (header, frames_len) = read_header(header_bytes);
    if !client.admission.is_granted() && !is_open_to_all(&header) {
        return Some((Request::Forbidden(header), HEADER_LEN));
    }
    let Some(value_len) = header
        .value_len()
        .and_then(|len| len.checked_sub(frames_len))
    else {
        return Some((Request::Malformed(header), HEADER_LEN));
    };
    let Some(opcode) = Opcode::from_repr(header.opcode) else {
        *skipping = header.body_len.into();
        return Some((Request::Unknown(header), HEADER_LEN));
    };
    let Some(subject) = subject(opcode, &header, value_len) else {
        // Closing would fail all else that a Couchbase client has in flight, and it does not
        // check keys.
        if client.features.said_hello && client.admission.is_granted() {
            *skipping = header.body_len.into();
            return Some((Request::Unfit(header, Status::Invalid), HEADER_LEN));
        }
        return Some((Request::Malformed(header), HEADER_LEN));
    };
    let is_oversize = matches!(subject, Subject::Item) && value_len > client.max_value();
    let unread = if is_oversize { value_len } else { 0 };
    let (frames, body) = rest
        .get(..header.body_len as usize - unread)?
        .split_at(frames_len);
    let len = HEADER_LEN + frames_len + body.len();
    *skipping = unread as u64;
    let frames = match Frames::parse(frames) {
        Ok(frames) if frames.durable && client.handle.engine().log().is_none() => {
            return Some((Request::Unfit(header, Status::DurabilityImpossible), len));
        }
        Ok(frames) => frames,
        Err(status) => return Some((Request::Unfit(header, status), len)),
    };
    let packet = Packet {
        opcode,
        frames,
        header: header_bytes,
        body,
    };
    let request = match subject {
        Subject::Server => Request::OnServer(packet),
        Subject::Item => match Key::new(packet.parts().1) {
            None => Request::Malformed(header),
            Some(key) if unread > 0 => Request::Oversize(packet, key),
            Some(key) => Request::OnItem(packet, key),
        },
    };
    Some((request, len))
}

/// Also the length of the framing extras.
#[inline(always)]
fn read_header(bytes: &[u8; HEADER_LEN]) -> (Header, usize) {
    let mut header = Header::decode(bytes);
    let mut frames_len = 0;
    if header.magic == FRAMED_REQUEST_MAGIC {
        (frames_len, header.key_len) = (bytes[2].into(), bytes[3].into());
    }
    (header, frames_len)
}

fn is_open_to_all(header: &Header) -> bool {
    use Opcode::*;
    let opcode = Opcode::from_repr(header.opcode);
    matches!(
        opcode,
        Some(Version | Quit | QuitQ | Hello | SaslListMechanisms | SaslAuth | SaslStep)
    )
}

enum Subject {
    Item,
    Server,
}

/// What the request is about, or `None` if its parts are not the ones that its opcode takes.
#[inline(always)]
fn subject(opcode: Opcode, header: &Header, value_len: usize) -> Option<Subject> {
    use Opcode::*;
    let key_len = usize::from(header.key_len);
    if key_len > MAX_KEY_LEN {
        return None;
    }
    match (opcode, header.extras_len, key_len, value_len) {
        (Get | GetQ | GetK | GetKQ | Delete | DeleteQ, 0, 1.., 0)
        | (Set | SetQ | Add | AddQ | Replace | ReplaceQ, 8, 1.., _)
        | (Append | AppendQ | Prepend | PrependQ, 0, 1.., _)
        | (Increment | IncrementQ | Decrement | DecrementQ, 20, 1.., 0)
        | (GetAndLock, 0 | 4, 1.., 0)
        | (Unlock, 0, 1.., 0)
        | (GetMeta, 0 | 1, 1.., 0)
        | (SubdocLookup, 0 | 1, 1.., _)
        | (SubdocMutate, 0 | 1 | 4 | 5, 1.., _)
        | (Touch | Gat | GatQ | GatK | GatKQ, 4, 1.., 0) => Some(Subject::Item),
        (Noop | Version | Quit | QuitQ, 0, 0, 0)
        | (Flush | FlushQ, 0 | 4, 0, 0)
        | (SaslListMechanisms, 0, 0, 0)
        | (SaslAuth | SaslStep, 0, 1.., 0..=MAX_LOGIN_LEN)
        | (Hello, 0, _, 0..=MAX_LOGIN_LEN)
        | (SelectBucket, 0, 1.., 0)
        | (ClusterConfig, 0 | 16, 0, 0)
        | (CollectionId | ScanCreate, 0, 0, 1..=MAX_SCAN_REQUEST)
        | (ScanContinue, 28, 0, 0)
        | (ScanCancel, 16, 0, 0)
        | (Stat, 0, _, 0) => Some(Subject::Server),
        _ => None,
    }
}
