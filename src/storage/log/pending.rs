//! Records that wait in memory, one after another as the log will have them.

use super::record::Encoded;
use crate::model::Stamp;

#[derive(Default)]
pub struct Pending {
    pub bytes: Vec<u8>,
    /// Where the last record starts. Past the end once that has been taken away.
    last_record: usize,
    /// The highest that it has ever held.
    pub last_stamp: Stamp,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn push(&mut self, record: &Encoded) {
        self.last_record = self.bytes.len();
        self.last_stamp = self.last_stamp.max(record.stamp);
        record.write(&mut self.bytes);
    }

    /// Puts the record in place of the last, if it makes that needless. As a batch is atomic, a run
    /// of increments to one counter needs only its last record.
    #[inline]
    pub fn supersede(&mut self, record: &Encoded) -> bool {
        let last = self.bytes.get(self.last_record..).unwrap_or_default();
        let supersedes = record.supersedes(last);
        if supersedes {
            self.bytes.truncate(self.last_record);
            self.push(record);
        }
        supersedes
    }

    /// Leaves `other` empty.
    pub fn append(&mut self, other: &mut Pending) {
        self.last_record = self.bytes.len() + other.last_record;
        self.last_stamp = self.last_stamp.max(other.last_stamp);
        self.bytes.append(&mut other.bytes);
    }
}
