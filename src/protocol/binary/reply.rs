//! Writing binary replies.

use super::wire::{Header, REPLY_MAGIC, Status};
use crate::engine::Refusal;
use crate::store::Item;

/// The answer to one request.
pub struct Reply<'a> {
    header: Header,
    out: &'a mut Vec<u8>,
}

impl<'a> Reply<'a> {
    #[inline(always)]
    pub fn to(request: Header, out: &'a mut Vec<u8>) -> Reply<'a> {
        let header = Header {
            magic: REPLY_MAGIC,
            opcode: request.opcode,
            opaque: request.opaque,
            ..Header::default()
        };
        Reply { header, out }
    }

    #[inline(always)]
    pub fn item(&mut self, item: &Item, cas: u64, key: &[u8], value: &[u8]) {
        self.header.cas = cas;
        (self.header).write(&item.flags().to_be_bytes(), key, value, self.out);
    }

    #[inline(always)]
    pub fn success(&mut self, cas: u64, value: &[u8]) {
        self.header.cas = cas;
        self.header.write(b"", b"", value, self.out);
    }

    pub fn pair(&mut self, status: Status, key: &[u8], value: &[u8]) {
        self.header.status = status as u16;
        self.header.write(b"", key, value, self.out);
    }

    pub fn error(&mut self, status: Status, message: &str) {
        self.pair(status, b"", message.as_bytes());
    }

    /// Where memcached has the same error, the message is memcached's.
    #[cold]
    pub fn refusal(&mut self, refusal: Refusal) {
        match refusal {
            Refusal::NotFound => self.error(Status::NotFound, "Not found"),
            Refusal::Exists | Refusal::CasMismatch => {
                self.error(Status::Exists, "Data exists for key.");
            }
            Refusal::NotStored => self.error(Status::NotStored, "Not stored."),
            Refusal::NotANumber => {
                let message = "Non-numeric server-side value for incr or decr";
                self.error(Status::NotANumber, message);
            }
            Refusal::TooLarge => self.error(Status::TooLarge, "Too large."),
            Refusal::OutOfMemory => self.error(Status::OutOfMemory, "Out of memory"),
            Refusal::DiskFull => self.error(Status::OutOfMemory, &refusal.to_string()),
            Refusal::DiskFailed | Refusal::Busy => {
                self.error(Status::TemporaryFailure, &refusal.to_string())
            }
            Refusal::Locked => self.error(Status::Exists, "Locked"),
            Refusal::NotLocked => self.error(Status::NotLocked, &refusal.to_string()),
            Refusal::NoSuchBucket => self.error(Status::NoBucket, &refusal.to_string()),
            Refusal::OverlongDuration
            | Refusal::BucketExists
            | Refusal::BadBucketName
            | Refusal::TooManyBuckets
            | Refusal::DefaultBucket => self.error(Status::Invalid, &refusal.to_string()),
            Refusal::FlushDisabled => self.error(Status::AuthError, &refusal.to_string()),
        }
    }
}
