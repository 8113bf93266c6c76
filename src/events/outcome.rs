//! What became of a batch of events.

use super::error::Error;
use crate::client::Reply;
use crate::protocol::binary::wire::Status;

/// An event in neither `stored` nor `refused` has an unknown fate.
pub struct Outcome<T> {
    /// With those that the server had from an earlier try.
    pub stored: u64,
    pub refused: Vec<(T, String)>,
    pub server_full: bool,
    /// The most numbers that increments whose answers were lost can have left unused.
    pub numbers_in_doubt: u64,
    /// The failure that cut the batch short.
    pub error: Option<Error>,
}

/// While a batch is stored, its events go by their positions.
impl Outcome<u64> {
    pub(super) fn new() -> Outcome<u64> {
        Outcome {
            stored: 0,
            refused: Vec::new(),
            server_full: false,
            numbers_in_doubt: 0,
            error: None,
        }
    }

    pub(super) fn refuse(
        &mut self,
        positions: impl IntoIterator<Item = u64>,
        reply: &Reply,
        key: &str,
    ) {
        self.server_full |= reply.is(Status::OutOfMemory);
        let cause = format!("cannot write {key}: {}", reply.refusal());
        (self.refused).extend(
            positions
                .into_iter()
                .map(|position| (position, cause.clone())),
        );
    }

    pub(super) fn tagged<T>(self, tag: impl Fn(u64) -> T) -> Outcome<T> {
        Outcome {
            stored: self.stored,
            refused: (self.refused.into_iter())
                .map(|(at, cause)| (tag(at), cause))
                .collect(),
            server_full: self.server_full,
            numbers_in_doubt: self.numbers_in_doubt,
            error: self.error,
        }
    }
}
