//! Buckets, scopes and collections: their names, paths and limits.
//!
//! A keyspace is a collection. Its name is `BUCKET:SCOPE:COLLECTION`, except that a bucket's default
//! collection has the bucket's name alone.

use std::fmt;

use super::Refusal;

pub const DEFAULT_BUCKET: &str = "default";
/// The name of the scope that every bucket has, and of the collection that this always has.
pub const DEFAULT_NAME: &str = "_default";
/// The keyspace that holds how far each source of events has got. No bucket can have its name.
pub const SOURCES: &str = ".sources";
/// Named collections count as buckets do, as each costs as much.
pub const MAX_BUCKETS: usize = 1000;
/// In all buckets together, besides the default ones.
pub const MAX_SCOPES: usize = 1000;
pub const MAX_INDEXES: usize = 64;
pub const MAX_VIEWS: usize = 16;
/// Both as in Couchbase.
const MAX_BUCKET_NAME_LEN: usize = 100;
const MAX_INNER_NAME_LEN: usize = 251;
pub const MAX_PATH_LEN: usize = MAX_BUCKET_NAME_LEN + 2 * (1 + MAX_INNER_NAME_LEN);
const SEPARATOR: char = ':';

/// A bucket, a scope or a collection, written `BUCKET[:SCOPE[:COLLECTION]]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyspacePath<'a> {
    pub bucket: &'a str,
    pub scope: Option<&'a str>,
    /// Only with a scope.
    pub collection: Option<&'a str>,
}

impl<'a> KeyspacePath<'a> {
    /// Checks each name, but not that it exists.
    pub fn parse(text: &'a str) -> Result<KeyspacePath<'a>, Refusal> {
        let path = KeyspacePath::split(text);
        path.check().map(|()| path)
    }

    /// As [`KeyspacePath::parse`], for text that has been checked or is only looked up.
    pub fn split(text: &'a str) -> KeyspacePath<'a> {
        let mut names = text.splitn(3, SEPARATOR);
        KeyspacePath {
            bucket: names.next().unwrap_or_default(),
            scope: names.next(),
            collection: names.next(),
        }
    }

    pub fn of_scope(bucket: &'a str, scope: &'a str) -> KeyspacePath<'a> {
        KeyspacePath {
            bucket,
            scope: Some(scope),
            collection: None,
        }
    }

    pub fn of_collection(bucket: &'a str, scope: &'a str, collection: &'a str) -> KeyspacePath<'a> {
        KeyspacePath {
            bucket,
            scope: Some(scope),
            collection: Some(collection),
        }
    }

    /// The collection that has this keyspace's name. A bucket's name gives its default collection.
    pub fn of_keyspace(name: &'a str) -> KeyspacePath<'a> {
        match KeyspacePath::split(name) {
            path if path.scope.is_some() => path,
            path => KeyspacePath::of_collection(path.bucket, DEFAULT_NAME, DEFAULT_NAME),
        }
    }

    pub fn check(self) -> Result<(), Refusal> {
        check_bucket_name(self.bucket)?;
        let mut inner = self.scope.into_iter().chain(self.collection);
        (inner.all(is_inner_name).then_some(())).ok_or(Refusal::BadCollectionName)
    }

    pub fn check_is_scope(self) -> Result<(), Refusal> {
        let is_scope = self.scope.is_some() && self.collection.is_none();
        is_scope.then_some(()).ok_or(Refusal::NotScopePath)
    }

    pub fn check_is_collection(self) -> Result<(), Refusal> {
        self.collection.map(drop).ok_or(Refusal::NotCollectionPath)
    }

    /// Whether `other` is this or lies within it.
    pub fn contains(self, other: KeyspacePath) -> bool {
        self.bucket == other.bucket
            && (self.scope.is_none() || self.scope == other.scope)
            && (self.collection.is_none() || self.collection == other.collection)
    }

    /// Whether the keyspace of that name lies within this.
    pub fn covers(self, keyspace: &str) -> bool {
        self.contains(KeyspacePath::of_keyspace(keyspace))
    }

    pub fn kind(self) -> &'static str {
        match (self.scope, self.collection) {
            (None, _) => "bucket",
            (_, None) => "scope",
            _ => "collection",
        }
    }

    pub fn is_default_collection(self) -> bool {
        (self.scope, self.collection) == (Some(DEFAULT_NAME), Some(DEFAULT_NAME))
    }

    /// The name of the keyspace that it stands for. A scope's path is no keyspace's name.
    pub fn keyspace_name(self) -> String {
        match self.is_default_collection() {
            true => self.bucket.to_owned(),
            false => self.to_string(),
        }
    }
}

impl fmt::Display for KeyspacePath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.bucket)?;
        let mut inner = self.scope.into_iter().chain(self.collection);
        inner.try_for_each(|name| write!(f, "{SEPARATOR}{name}"))
    }
}

/// Whether the keyspace of that name is any but a bucket's default collection.
pub fn is_named_collection(keyspace: &str) -> bool {
    keyspace.contains(SEPARATOR)
}

/// The name of the bucket that has this keyspace, scope or collection.
pub fn bucket_of(path: &str) -> &str {
    KeyspacePath::split(path).bucket
}

/// As [`KeyspacePath::keyspace_name`], for a name that a client has sent.
pub fn keyspace_name(path: &[u8]) -> &[u8] {
    let bucket = path.strip_suffix(b":_default:_default");
    bucket.filter(|it| !it.contains(&b':')).unwrap_or(path)
}

/// The name of a keyspace, given that or a collection's path.
pub fn parse_keyspace_name(text: &str) -> Result<String, Refusal> {
    match KeyspacePath::parse(text)? {
        path if path.check_is_scope().is_ok() => Err(Refusal::NotCollectionPath),
        path => Ok(path.keyspace_name()),
    }
}

pub fn check_bucket_name(name: &str) -> Result<(), Refusal> {
    let is_valid = is_name(name, MAX_BUCKET_NAME_LEN, b"_-.%") && !name.starts_with('.');
    is_valid.then_some(()).ok_or(Refusal::BadBucketName)
}

/// Of a scope or a collection.
fn is_inner_name(name: &str) -> bool {
    name == DEFAULT_NAME
        || (is_name(name, MAX_INNER_NAME_LEN, b"_-%") && !name.starts_with(['_', '%']))
}

fn is_name(name: &str, max_len: usize, punctuation: &[u8]) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || punctuation.contains(&byte);
    (1..=max_len).contains(&name.len()) && name.bytes().all(is_allowed)
}

/// A cluster's node keeps its copies in keyspaces whose names no bucket can have.
pub fn is_copy_name(name: &str) -> bool {
    name.contains('/')
}
