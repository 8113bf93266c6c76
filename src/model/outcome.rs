//! How a command can end.

/// Why a command changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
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
    #[error("buckets cannot be dropped while flushing is disabled (-F)")]
    DropDisabled,
    #[error("out of disk space: the disk is full")]
    DiskFull,
    #[error("the disk failed; writes are refused until a restart")]
    DiskFailed,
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
    /// Never sent to a client: the command is run again once the log has caught up.
    #[error("the log is busy")]
    Busy,
}

pub fn check_bucket_name(name: &str) -> Result<(), Refusal> {
    (super::keyspace::is_bucket_name(name).then_some(())).ok_or(Refusal::BadBucketName)
}
