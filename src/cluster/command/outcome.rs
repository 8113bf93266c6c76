//! What became of commands.

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::codec::{decode, frame};
use super::post::Numbered;
use crate::engine::subdoc::{Failure, Patched};
use crate::model::{Appended, Attributes, Changed, Counted, Fetched, ItemView, Refusal, Stored};

/// A larger value is sent only for the first command of a connection's window, once the connection
/// has room for it. So it holds at most one, however many groups it has asked.
pub const LARGE_VALUE: usize = 64 << 10;
/// A part stops running once its outcomes take this much. The rest is sent again.
pub const PART_OUTCOMES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub enum Outcome<'a> {
    Refused(Refusal),
    Done,
    Found(#[serde(borrow)] Found<'a>),
    Stored(Stored),
    Counted(Counted),
    Deleted(Changed),
    Patched(Result<Patched, Failure>),
    Numbered(Numbered),
    /// What the asking node makes of that, once the events are delivered.
    Appended(Appended),
    Remembered(#[serde(with = "serde_bytes")] &'a [u8]),
    /// With the CAS to report, and the group's Unix time.
    Document(ItemView<'a>, u32),
}

/// An item, with all that a reply can tell of it.
#[derive(Serialize, Deserialize)]
pub struct Found<'a> {
    #[serde(with = "serde_bytes")]
    pub value: &'a [u8],
    pub attributes: Attributes,
    pub fetched: Fetched,
    pub idle_seconds: u32,
    pub was_fetched: bool,
    pub is_leased: bool,
}

/// The outcomes of the first commands of a part, or all of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcomes {
    /// Each an [`Outcome`] after its length.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The length of the commands that have run.
    pub consumed: usize,
    /// What they added to the bucket.
    pub gain: i64,
    /// The next is a read that turned out to need the log.
    pub next_needs_log: bool,
    /// The next would be answered with a value of this length, which is too large.
    pub next_needs_room: usize,
}

impl Outcomes {
    pub fn push(&mut self, outcome: &Outcome) {
        frame(outcome, &mut self.bytes);
    }

    /// The one that was pushed when the bytes had this length.
    pub fn at(&self, start: usize) -> Outcome<'_> {
        decode(&self.bytes[start + size_of::<u32>()..])
    }

    pub fn split(self) -> impl Iterator<Item = Bytes> {
        let mut bytes = Bytes::from(self.bytes);
        std::iter::from_fn(move || {
            let len = bytes.try_get_u32_le().ok()?;
            Some(bytes.split_to(len as usize))
        })
    }
}
