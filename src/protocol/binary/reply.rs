//! Writing binary replies.

use super::cluster::Features;
use super::wire::{Header, Opcode, REPLY_MAGIC, Status};
use crate::engine::Handle;
use crate::model::Refusal;
use crate::storage::memory::Item;

/// The answer to one request.
pub struct Reply<'a> {
    header: Header,
    features: Features,
    /// Given if the client wants mutation tokens.
    tokens_from: Option<&'a Handle>,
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
        Reply {
            header,
            features: Features::default(),
            tokens_from: None,
            out,
        }
    }

    #[inline(always)]
    pub fn with(mut self, features: Features, handle: &'a Handle) -> Reply<'a> {
        self.features = features;
        self.tokens_from = features.mutation_tokens.then_some(handle);
        self
    }

    /// The answer to a write that succeeded.
    #[inline(always)]
    pub fn changed(&mut self, cas: u64, value: &[u8]) {
        match self.tokens_from {
            _ if Opcode::from_repr(self.header.opcode).is_some_and(Opcode::is_quiet) => {}
            None => self.success(cas, value),
            Some(handle) => {
                let token = [handle.engine().run_id(), handle.last_sequence()];
                self.packet(
                    Status::Success,
                    cas,
                    token.map(u64::to_be_bytes).as_flattened(),
                    value,
                );
            }
        }
    }

    /// memcached sends no CAS.
    pub fn deleted(&mut self, cas: u64) {
        self.changed(if self.features.said_hello { cas } else { 0 }, b"");
    }

    pub fn packet(&mut self, status: Status, cas: u64, extras: &[u8], value: &[u8]) {
        (self.header.status, self.header.cas) = (status as u16, cas);
        self.header.write(extras, b"", value, self.out);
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
            // Couchbase's clients take "not stored" to mean that there is no such item.
            Refusal::Outgrown if self.features.said_hello => self.refusal(Refusal::TooLarge),
            Refusal::NotStored | Refusal::Outgrown => self.error(Status::NotStored, "Not stored."),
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
            Refusal::Locked if self.features.said_hello => self.error(Status::Locked, "Locked"),
            Refusal::Locked => self.error(Status::Exists, "Locked"),
            Refusal::NotLocked => self.error(Status::NotLocked, &refusal.to_string()),
            Refusal::NoSuchBucket => self.error(Status::NoBucket, &refusal.to_string()),
            Refusal::OverlongDuration
            | Refusal::BucketExists
            | Refusal::BadBucketName
            | Refusal::TooManyBuckets
            | Refusal::IndexExists
            | Refusal::NoSuchIndex
            | Refusal::TooManyIndexes
            | Refusal::DefaultBucket => self.error(Status::Invalid, &refusal.to_string()),
            Refusal::FlushDisabled | Refusal::DropDisabled => {
                self.error(Status::AuthError, &refusal.to_string())
            }
        }
    }
}
