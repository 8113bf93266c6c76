//! The framing extras that Couchbase's clients put before a request's body.

use super::wire::Status;

const DURABILITY: u8 = 1;
const KEEP_EXPIRY: u8 = 5;

#[derive(Clone, Copy, Default)]
pub struct Frames {
    /// Every level means synced: on a cluster, by a majority of the copies.
    pub durable: bool,
    pub keeps_expiry: bool,
}

impl Frames {
    /// Each frame is a byte that holds its kind and length, and then its payload. Any other kind
    /// is refused, as ignoring it would change what the request means.
    #[inline]
    pub fn parse(mut bytes: &[u8]) -> Result<Frames, Status> {
        let mut frames = Frames::default();
        while let [first, rest @ ..] = bytes {
            let payload;
            (payload, bytes) = rest
                .split_at_checked((first & 0xf).into())
                .ok_or(Status::Invalid)?;
            match (first >> 4, payload) {
                (DURABILITY, [1..=3] | [1..=3, _, _]) => frames.durable = true,
                (DURABILITY, _) => return Err(Status::BadDurabilityLevel),
                (KEEP_EXPIRY, []) => frames.keeps_expiry = true,
                _ => return Err(Status::NotSupported),
            }
        }
        Ok(frames)
    }
}
