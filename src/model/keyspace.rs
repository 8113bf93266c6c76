//! Buckets: their names and limits.

pub const DEFAULT_BUCKET: &str = "default";
/// The keyspace that holds how far each source of events has got. No bucket can have its name.
pub const SOURCES: &str = ".sources";
pub const MAX_BUCKETS: usize = 1000;
pub const MAX_INDEXES: usize = 64;
pub const MAX_VIEWS: usize = 16;
/// As in Couchbase.
const MAX_NAME_LEN: usize = 100;

pub fn is_bucket_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.%".contains(&byte);
    (1..=MAX_NAME_LEN).contains(&name.len())
        && name.bytes().all(is_allowed)
        && !name.starts_with('.')
}

/// A cluster's node keeps its copies in keyspaces whose names no bucket can have.
pub fn is_copy_name(name: &str) -> bool {
    name.contains('/')
}
