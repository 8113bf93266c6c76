//! Writing binary replies.

use super::decode::Packet;
use super::wire::{Header, REPLY_MAGIC, Status};
use crate::model::{Changed, Refusal};
use crate::protocol::client_state::Features;
use crate::storage::memory::Item;

/// The answer to one request.
pub struct Reply<'a> {
    header: Header,
    is_quiet: bool,
    features: Features,
    /// The first half of a mutation token.
    run_id: u64,
    out: &'a mut Vec<u8>,
}

impl<'a> Reply<'a> {
    #[inline(always)]
    pub fn to<C>(request: &Packet<C>, out: &'a mut Vec<u8>) -> Reply<'a> {
        Reply {
            is_quiet: request.is_quiet,
            ..Reply::to_header(request.header(), out)
        }
    }

    #[inline(always)]
    pub fn to_header(request: Header, out: &'a mut Vec<u8>) -> Reply<'a> {
        let header = Header {
            magic: REPLY_MAGIC,
            opcode: request.opcode,
            opaque: request.opaque,
            ..Header::default()
        };
        Reply {
            header,
            is_quiet: false,
            features: Features::default(),
            run_id: 0,
            out,
        }
    }

    #[inline(always)]
    pub fn with(mut self, features: Features, run_id: u64) -> Reply<'a> {
        self.features = features;
        self.run_id = run_id;
        self
    }

    /// The answer to a write that succeeded.
    #[inline(always)]
    pub fn changed(&mut self, change: Changed, value: &[u8]) {
        self.changed_as(Status::Success, change, value);
    }

    #[inline(always)]
    pub fn changed_as(&mut self, status: Status, change: Changed, value: &[u8]) {
        if self.is_quiet {
            return;
        }
        if self.features.mutation_tokens {
            let token = [self.run_id, change.stamp.0].map(u64::to_be_bytes);
            self.packet(status, change.cas, token.as_flattened(), value);
        } else {
            self.header.status = status as u16;
            self.success(change.cas, value);
        }
    }

    /// Couchbase's clients expect a CAS here, and memcached's expect none.
    pub fn deleted(&mut self, change: Changed) {
        let cas = if self.features.said_hello {
            change.cas
        } else {
            0
        };
        self.changed(Changed { cas, ..change }, b"");
    }

    /// The answer to a command that succeeded and has nothing to tell.
    pub fn done(&mut self) {
        if !self.is_quiet {
            self.success(0, b"");
        }
    }

    /// The answer to a read that found nothing. `key` is empty unless it is to be echoed.
    pub fn miss(&mut self, key: &[u8]) {
        match key {
            _ if self.is_quiet => {}
            b"" => self.refusal(Refusal::NotFound),
            key => self.pair(Status::NotFound, key, b""),
        }
    }

    pub fn packet(&mut self, status: Status, cas: u64, extras: &[u8], value: &[u8]) {
        (self.header.status, self.header.cas) = (status as u16, cas);
        self.header.write(extras, b"", value, self.out);
    }

    /// Starts a packet, and returns the output that its `value_len` bytes must be appended to.
    pub fn begin(&mut self, status: Status, cas: u64, value_len: usize) -> &mut Vec<u8> {
        (self.header.status, self.header.cas) = (status as u16, cas);
        self.header.write_up_to_value(b"", b"", value_len, self.out);
        self.out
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
            // Couchbase's clients would take "out of memory" for a passing failure.
            Refusal::OverQuota if self.features.said_hello => {
                self.error(Status::OverQuota, &refusal.to_string())
            }
            Refusal::DiskFull | Refusal::OverQuota => {
                self.error(Status::OutOfMemory, &refusal.to_string())
            }
            // Clients send a request again after a temporary failure, which would not help.
            Refusal::ColdFiles(cause) => self.error(Status::Internal, cause),
            Refusal::OutcomeUnknown => self.error(Status::OutcomeUnknown, &refusal.to_string()),
            Refusal::DiskFailed
            | Refusal::ReserveExhausted
            | Refusal::Backlogged
            | Refusal::Unavailable(_)
            | Refusal::Interrupted => self.error(Status::TemporaryFailure, &refusal.to_string()),
            Refusal::Locked if self.features.said_hello => self.error(Status::Locked, "Locked"),
            Refusal::Locked => self.error(Status::Exists, "Locked"),
            Refusal::Forbidden(_) => self.error(Status::NoAccess, &refusal.to_string()),
            Refusal::NotLocked => self.error(Status::NotLocked, &refusal.to_string()),
            Refusal::NoSuchBucket => self.error(Status::NoBucket, &refusal.to_string()),
            Refusal::NoSuchCollection => self.error(Status::NoCollection, &refusal.to_string()),
            Refusal::NoSuchScope => self.error(Status::NoScope, &refusal.to_string()),
            Refusal::OverlongDuration
            | Refusal::BucketExists
            | Refusal::BadBucketName
            | Refusal::BadCollectionName
            | Refusal::NotScopePath
            | Refusal::NotCollectionPath
            | Refusal::ScopeExists
            | Refusal::CollectionExists
            | Refusal::TooManyCollections
            | Refusal::DefaultCollection
            | Refusal::User(_)
            | Refusal::TooManyBuckets
            | Refusal::IndexExists
            | Refusal::NoSuchIndex
            | Refusal::TooManyIndexes
            | Refusal::TooManyDeferred
            | Refusal::FlushingOff
            | Refusal::TooFewNodes
            | Refusal::TooOld
            | Refusal::PastRetention
            | Refusal::LongType
            | Refusal::ViewExists
            | Refusal::NoSuchView
            | Refusal::TooManyViews
            | Refusal::NotKeptRows
            | Refusal::NumbersUsedUp
            | Refusal::DefaultBucket => self.error(Status::Invalid, &refusal.to_string()),
            Refusal::FlushDisabled | Refusal::DropDisabled | Refusal::RetentionDisabled => {
                self.error(Status::AuthError, &refusal.to_string())
            }
        }
    }
}
