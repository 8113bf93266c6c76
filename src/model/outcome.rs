//! How a command can end: done, refused, or waiting on a ticket.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::access::{Right, UserFault};
use super::{Expiry, Stamp};

/// What running a command once came to.
pub type Attempt<T> = Result<T, Halt>;

/// Why a command has changed nothing and has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    Refused(Refusal),
    /// It is to be run again once the ticket's wait is over.
    Waits(Ticket),
}

/// What a command is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ticket {
    /// Room in the log, or the progress of a checkpoint, which was lacking in this round of the log's bookkeeping.
    LogRoom(u64),
    /// Memory for a reply of this many bytes.
    ReplyRoom(usize),
    /// A thread that may wait for the disk, as what it needs is not in memory.
    Disk,
    /// The answers of a cluster's groups to the commands that the connection has sent so far.
    Cluster,
    /// This many microseconds to pass, by which the answer to a login is held back.
    Pause(u32),
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Halt {
        Halt::Refused(refusal)
    }
}

impl Halt {
    /// The refusal, for a caller that passes waits on with `?`.
    #[inline]
    pub fn refusal(self) -> Result<Refusal, Ticket> {
        match self {
            Halt::Refused(refusal) => Ok(refusal),
            Halt::Waits(ticket) => Err(ticket),
        }
    }
}

/// What a change left on its item.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Changed {
    pub cas: u64,
    /// The same as the CAS, unless the client chose that.
    pub stamp: Stamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stored {
    pub change: Changed,
    pub value_len: usize,
    /// The number that an add to a series' `next` was given.
    #[serde(skip)]
    pub number: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Counted {
    pub number: u64,
    pub change: Changed,
    /// The expiry that the command found, or `None` if it created the item.
    pub old_expiry: Option<Expiry>,
}

/// What a [`Fetch`](super::Fetch) found, besides the item.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fetched {
    /// The CAS to report, which hides that of a locked item.
    pub cas: u64,
    /// The expiry that the command found, or `None` if it created the item.
    pub old_expiry: Option<Expiry>,
    pub won_lease: bool,
}

/// Why a command changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Refusal {
    #[error("not found")]
    NotFound,
    #[error("the key already exists")]
    Exists,
    #[error("the item has changed since it was read")]
    CasMismatch,
    /// There was nothing to append to.
    #[error("not stored")]
    NotStored,
    /// By an append, which memcached reports as it does [`Refusal::NotStored`].
    #[error("the value would grow too large")]
    Outgrown,
    #[error("cannot increment or decrement non-numeric value")]
    NotANumber,
    #[error("object too large for cache")]
    TooLarge,
    #[error("out of memory storing object")]
    OutOfMemory,
    #[error("an expiry over 30 days must be sent as a Unix time")]
    OverlongDuration,
    #[error("flush_all not allowed")]
    FlushDisabled,
    #[error("nothing can be dropped while flushing is disabled (-F)")]
    DropDisabled,
    #[error("out of disk space: the disk is full")]
    DiskFull,
    #[error("the disk failed; writes are refused until a restart")]
    DiskFailed,
    /// With the cause, which names the file.
    #[error("{0}")]
    ColdFiles(#[serde(skip, default = "cause_elsewhere")] ColdCause),
    #[error("the bucket has reached its quota")]
    OverQuota,
    #[error("the memory reserve is used up; try again later")]
    ReserveExhausted,
    #[error("locked")]
    Locked,
    #[error("the item is not locked")]
    NotLocked,
    #[error("no such bucket")]
    NoSuchBucket,
    #[error("the bucket already exists")]
    BucketExists,
    #[error(
        "a bucket's name has 1 to 100 letters, digits or _ - . % and does not start with a dot"
    )]
    BadBucketName,
    #[error("there can be at most {} buckets", super::keyspace::MAX_BUCKETS)]
    TooManyBuckets,
    #[error("the default bucket cannot be dropped; flush it instead")]
    DefaultBucket,
    #[error("the index already exists")]
    IndexExists,
    #[error("index not found")]
    NoSuchIndex,
    #[error("a bucket can have at most {} indexes", super::keyspace::MAX_INDEXES)]
    TooManyIndexes,
    /// Nothing was done, so the command can be sent again.
    #[error("no majority: {0}")]
    Unavailable(Outage),
    /// The one refusal after which something may have changed.
    #[error("the outcome is unknown: the cluster lost its majority, and may have made the change")]
    OutcomeUnknown,
    #[error("a node failed or a copy moved before all was read; try again")]
    Interrupted,
    #[error("fewer than three nodes would be left to hold the copies; add a node first")]
    TooFewNodes,
    #[error("the cluster uses commands that this release of tallyd does not have")]
    TooOld,
    #[error("the hour in the key is older than the bucket's retention")]
    PastRetention,
    #[error("a retention cannot be set while flushing is disabled (-F)")]
    RetentionDisabled,
    #[error(
        "an event's type can take at most {} bytes",
        super::event_key::MAX_TYPE_LEN
    )]
    LongType,
    #[error("a view or a bucket has that name already")]
    ViewExists,
    #[error("view not found")]
    NoSuchView,
    #[error("a bucket can have at most {} views", super::keyspace::MAX_VIEWS)]
    TooManyViews,
    #[error("those are not kept rows, or the view keeps none")]
    NotKeptRows,
    #[error("the counter has no numbers left")]
    NumbersUsedUp,
    #[error("too many events are waiting for other nodes; try again later")]
    Backlogged,
    #[error(
        "a scope's or collection's name has 1 to 251 letters, digits or _ - % and does not start with _ or %"
    )]
    BadCollectionName,
    #[error("a scope is named as BUCKET:SCOPE")]
    NotScopePath,
    #[error("a collection is named as BUCKET:SCOPE:COLLECTION")]
    NotCollectionPath,
    #[error("no such scope")]
    NoSuchScope,
    #[error("the scope already exists")]
    ScopeExists,
    #[error("no such collection")]
    NoSuchCollection,
    #[error("the collection already exists")]
    CollectionExists,
    #[error(
        "there can be at most {} buckets and collections together, and {} scopes",
        super::keyspace::MAX_BUCKETS,
        super::keyspace::MAX_SCOPES
    )]
    TooManyCollections,
    #[error("the default scope and the default collection cannot be dropped")]
    DefaultCollection,
    #[error("access denied: this needs {}", .0.source())]
    Forbidden(Right),
    #[error("{0}")]
    User(UserFault),
    #[error("flushing is off for this bucket; see `tallyd bucket set --flushing`")]
    FlushingOff,
    #[error("too many indexes are deferred; build or drop some")]
    TooManyDeferred,
}

impl Refusal {
    /// Whether a bucket, a scope or a collection was not created because it is there.
    pub fn is_there_already(self) -> bool {
        use Refusal::*;
        matches!(self, BucketExists | ScopeExists | CollectionExists)
    }

    /// For a keyspace that does not exist, or no longer.
    #[cold]
    pub fn absent(keyspace: impl AsRef<[u8]>) -> Refusal {
        match keyspace.as_ref().contains(&b':') {
            true => Refusal::NoSuchCollection,
            false => Refusal::NoSuchBucket,
        }
    }
}

/// Why a cluster cannot serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Outage {
    #[error("this node has not yet founded or joined a cluster")]
    NotFormed,
    #[error("this node has been removed from its cluster")]
    Removed,
    #[error("this node cannot reach most copies of the cluster's catalog")]
    Catalog,
    #[error("this node cannot reach most copies of group {0}")]
    Group(u16),
}

type ColdCause = &'static String;

fn cause_elsewhere() -> ColdCause {
    static CAUSE: LazyLock<String> = LazyLock::new(|| {
        "a cold file cannot be read; the log of the node that has it says which".into()
    });
    &CAUSE
}
