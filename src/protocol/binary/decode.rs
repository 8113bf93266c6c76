//! Cutting the input into packets, and checking each against its opcode's shape.

use super::wire::{HEADER_LEN, Header, Opcode, REQUEST_MAGIC};
use crate::protocol::login::MAX_LOGIN_LEN;
use crate::protocol::pipeline::skip;
use crate::protocol::service::Client;
use crate::store::{Key, MAX_KEY_LEN};

pub enum Request<'a> {
    OnItem(Packet<'a>, Key<'a>),
    OnServer(Packet<'a>),
    /// Its value is above the limit, and is skipped as it arrives.
    Oversize(Packet<'a>, Key<'a>),
    Unknown(Header),
    Malformed(Header),
    /// It needs a login, and there has been none.
    Forbidden(Header),
    BadMagic,
    Skipped,
}

#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub opcode: Opcode,
    header: &'a [u8; HEADER_LEN],
    body: &'a [u8],
}

impl<'a> Packet<'a> {
    #[inline(always)]
    pub fn header(&self) -> Header {
        Header::decode(self.header)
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
    if *input.first()? != REQUEST_MAGIC {
        return Some((Request::BadMagic, 0));
    }
    let (header_bytes, rest) = input.split_first_chunk()?;
    let header = Header::decode(header_bytes);
    if !client.admission.is_granted() && !is_open_to_all(&header) {
        return Some((Request::Forbidden(header), HEADER_LEN));
    }
    let Some(value_len) = header.value_len() else {
        return Some((Request::Malformed(header), HEADER_LEN));
    };
    let Some(opcode) = Opcode::from_repr(header.opcode) else {
        *skipping = header.body_len.into();
        return Some((Request::Unknown(header), HEADER_LEN));
    };
    let Some(subject) = subject(opcode, &header, value_len) else {
        return Some((Request::Malformed(header), HEADER_LEN));
    };
    let unread = if value_len > client.max_value() {
        value_len
    } else {
        0
    };
    let body = rest.get(..header.body_len as usize - unread)?;
    *skipping = unread as u64;
    let packet = Packet {
        opcode,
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
    Some((request, HEADER_LEN + body.len()))
}

fn is_open_to_all(header: &Header) -> bool {
    use Opcode::*;
    let opcode = Opcode::from_repr(header.opcode);
    matches!(
        opcode,
        Some(Version | Quit | QuitQ | SaslListMechanisms | SaslAuth | SaslStep)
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
        | (Touch | Gat | GatQ | GatK | GatKQ, 4, 1.., 0) => Some(Subject::Item),
        (Noop | Version | Quit | QuitQ, 0, 0, 0)
        | (Flush | FlushQ, 0 | 4, 0, 0)
        | (SaslListMechanisms, 0, 0, 0)
        | (SaslAuth | SaslStep, 0, 1.., 0..=MAX_LOGIN_LEN)
        | (Stat, 0, _, 0) => Some(Subject::Server),
        _ => None,
    }
}
