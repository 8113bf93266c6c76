//! The scopes and collections of every bucket, and the rules for changing them. A single node and a
//! cluster keep the same value.
//!
//! One counter numbers all changes, and what a change creates takes its number as an id. So no id is
//! used twice, even by a bucket that is dropped and made again, and a client may cache one for good.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{DEFAULT_NAME, KeyspacePath, MAX_SCOPES, Refusal, bucket_of};

pub type CollectionId = u32;

/// Of the default scope too.
pub const DEFAULT_COLLECTION_ID: CollectionId = 0;
/// Couchbase keeps the ids up to this one for itself.
const LAST_RESERVED_ID: CollectionId = 7;
/// Of all deferred indexes' definitions, which each change logs again.
const MAX_DEFERRED_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifests {
    last_number: u32,
    /// Only those that have been changed.
    by_bucket: BTreeMap<String, Manifest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The number of its last change.
    pub uid: u32,
    /// In seconds, for the collections that have none of their own.
    pub max_ttl: Option<NonZeroU32>,
    pub scopes: BTreeMap<String, Scope>,
    pub allows_flush: bool,
    /// The definitions of the indexes that wait for `BUILD INDEX`, by their collection and name.
    deferred: BTreeMap<(CollectionId, String), String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub id: u32,
    pub collections: BTreeMap<String, Collection>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collection {
    pub id: CollectionId,
    pub max_ttl: MaxTtl,
}

/// How long an item of a collection may live after it is written. In JSON it is Couchbase's number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "i64", try_from = "i64")]
pub enum MaxTtl {
    #[default]
    OfBucket,
    Unlimited,
    Seconds(NonZeroU32),
}

/// Each names what it changes by its path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ManifestChange {
    CreateScope(String),
    /// With its collections.
    DropScope(String),
    CreateCollection(String, MaxTtl),
    DropCollection(String),
    SetCollectionTtl(String, MaxTtl),
    SetBucketTtl(String, Option<NonZeroU32>),
    AllowFlush(String, bool),
    /// With the index's name and definition.
    DeferIndex(String, String, String),
    ForgetDeferred(String, String),
}

impl From<MaxTtl> for i64 {
    fn from(max_ttl: MaxTtl) -> i64 {
        match max_ttl {
            MaxTtl::OfBucket => 0,
            MaxTtl::Unlimited => -1,
            MaxTtl::Seconds(seconds) => seconds.get().into(),
        }
    }
}

impl TryFrom<i64> for MaxTtl {
    type Error = &'static str;

    fn try_from(number: i64) -> Result<MaxTtl, &'static str> {
        // The SDKs read it as 32 bits with a sign.
        match i32::try_from(number) {
            Ok(-1) => Ok(MaxTtl::Unlimited),
            Ok(seconds @ 0..) => {
                Ok(NonZeroU32::new(seconds as u32).map_or(MaxTtl::OfBucket, MaxTtl::Seconds))
            }
            _ => Err(
                "maxTTL must be from 1 to 2147483647 seconds, 0 for the bucket's, or -1 for none",
            ),
        }
    }
}

/// As the text protocol has it.
impl FromStr for MaxTtl {
    type Err = ();

    fn from_str(word: &str) -> Result<MaxTtl, ()> {
        match word {
            "bucket" => Ok(MaxTtl::OfBucket),
            "none" => Ok(MaxTtl::Unlimited),
            _ => {
                let seconds: NonZeroU32 = word.parse().map_err(drop)?;
                i64::from(seconds.get()).try_into().map_err(drop)
            }
        }
    }
}

impl fmt::Display for MaxTtl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            MaxTtl::OfBucket => f.write_str("bucket"),
            MaxTtl::Unlimited => f.write_str("none"),
            MaxTtl::Seconds(seconds) => seconds.fmt(f),
        }
    }
}

impl MaxTtl {
    pub fn is_of_bucket(&self) -> bool {
        *self == MaxTtl::OfBucket
    }
}

impl ManifestChange {
    /// Those that create the path's scope and collection in a new bucket, in order.
    pub fn leading_to(path: KeyspacePath) -> impl Iterator<Item = ManifestChange> + use<> {
        let scope = (path.scope.filter(|&it| it != DEFAULT_NAME))
            .map(|scope| KeyspacePath::of_scope(path.bucket, scope).to_string());
        let is_named = path.collection.is_some() && !path.is_default_collection();
        let collection = ManifestChange::CreateCollection(path.to_string(), MaxTtl::OfBucket);
        (scope.map(ManifestChange::CreateScope).into_iter()).chain(is_named.then_some(collection))
    }

    pub fn path(&self) -> KeyspacePath<'_> {
        use ManifestChange::*;
        let (CreateScope(path)
        | DropScope(path)
        | CreateCollection(path, _)
        | DropCollection(path)
        | SetCollectionTtl(path, _)
        | SetBucketTtl(path, _)
        | AllowFlush(path, _)
        | DeferIndex(path, ..)
        | ForgetDeferred(path, _)) = self;
        KeyspacePath::split(path)
    }

    pub fn drops(&self) -> bool {
        matches!(
            self,
            ManifestChange::DropScope(_) | ManifestChange::DropCollection(_)
        )
    }
}

impl Default for Manifest {
    fn default() -> Manifest {
        let scope = Scope {
            id: DEFAULT_COLLECTION_ID,
            collections: [(DEFAULT_NAME.into(), Collection::default())].into(),
        };
        Manifest {
            uid: 0,
            max_ttl: None,
            scopes: [(DEFAULT_NAME.into(), scope)].into(),
            allows_flush: true,
            deferred: BTreeMap::new(),
        }
    }
}

impl Manifest {
    /// The default one too. `bucket` is the name of its own.
    pub fn scope_paths<'a>(&'a self, bucket: &'a str) -> impl Iterator<Item = KeyspacePath<'a>> {
        (self.scopes.keys()).map(move |scope| KeyspacePath::of_scope(bucket, scope))
    }

    /// The default one too. `bucket` is the name of its own.
    pub fn collections<'a>(
        &'a self,
        bucket: &'a str,
    ) -> impl Iterator<Item = (KeyspacePath<'a>, Collection)> {
        self.scopes.iter().flat_map(move |(scope, inside)| {
            let path = move |name| KeyspacePath::of_collection(bucket, scope, name);
            (inside.collections.iter()).map(move |(name, it)| (path(name.as_str()), *it))
        })
    }

    pub fn collection(&self, scope: &str, name: &str) -> Result<Collection, Refusal> {
        let scope = self.scopes.get(scope).ok_or(Refusal::NoSuchScope)?;
        (scope.collections.get(name).copied()).ok_or(Refusal::NoSuchCollection)
    }

    fn apply(&mut self, change: &ManifestChange, number: u32) -> Result<(), Refusal> {
        use ManifestChange::*;
        let path = change.path();
        path.check()?;
        match (change, path.scope, path.collection) {
            (SetBucketTtl(_, max_ttl), None, _) => self.max_ttl = *max_ttl,
            (AllowFlush(_, is_allowed), None, _) => self.allows_flush = *is_allowed,
            (SetBucketTtl(..) | AllowFlush(..), ..) => return Err(Refusal::BadBucketName),
            (DeferIndex(_, index, definition), Some(scope), Some(name)) => {
                let key = (self.collection(scope, name)?.id, index.clone());
                if self.deferred.insert(key, definition.clone()).is_some() {
                    return Err(Refusal::IndexExists);
                }
            }
            (ForgetDeferred(_, index), Some(scope), Some(name)) => {
                let key = (self.collection(scope, name)?.id, index.clone());
                self.deferred.remove(&key).ok_or(Refusal::NoSuchIndex)?;
            }
            (CreateScope(_), Some(name), None) if self.scopes.contains_key(name) => {
                return Err(Refusal::ScopeExists);
            }
            (CreateScope(_), Some(name), None) => {
                self.scopes.entry(name.into()).or_default().id = number;
            }
            (DropScope(_), Some(DEFAULT_NAME), None) => return Err(Refusal::DefaultCollection),
            (DropScope(_), Some(name), None) => {
                self.scopes.remove(name).ok_or(Refusal::NoSuchScope)?;
            }
            (CreateScope(_) | DropScope(_), ..) => return Err(Refusal::NotScopePath),
            (DropCollection(_), ..) if path.is_default_collection() => {
                return Err(Refusal::DefaultCollection);
            }
            (_, Some(scope), Some(name)) => {
                let scope = self.scopes.get_mut(scope).ok_or(Refusal::NoSuchScope)?;
                match (change, scope.collections.get_mut(name)) {
                    (CreateCollection(..), Some(_)) => return Err(Refusal::CollectionExists),
                    (CreateCollection(..), None) if name == DEFAULT_NAME => {
                        return Err(Refusal::BadCollectionName);
                    }
                    (&CreateCollection(_, max_ttl), None) => {
                        let id = number;
                        (scope.collections).insert(name.into(), Collection { id, max_ttl });
                    }
                    (_, None) => return Err(Refusal::NoSuchCollection),
                    (SetCollectionTtl(_, max_ttl), Some(found)) => found.max_ttl = *max_ttl,
                    (_, Some(_)) => _ = scope.collections.remove(name),
                }
            }
            _ => return Err(Refusal::NotCollectionPath),
        }
        if change.drops() {
            let left = BTreeSet::from_iter(self.collections(path.bucket).map(|(_, it)| it.id));
            self.deferred.retain(|(id, _), _| left.contains(id));
        }
        self.uid = number;
        Ok(())
    }
}

impl Manifests {
    /// It does not know which buckets exist.
    pub fn of(&self, bucket: &str) -> &Manifest {
        static PLAIN: LazyLock<Manifest> = LazyLock::new(Manifest::default);
        self.by_bucket.get(bucket).unwrap_or(&PLAIN)
    }

    /// The names of all keyspaces but the buckets' default collections.
    pub fn keyspace_names(&self) -> impl Iterator<Item = String> {
        let all = (self.by_bucket.iter()).flat_map(|(bucket, it)| it.collections(bucket));
        (all.filter(|(path, _)| !path.is_default_collection())).map(|(path, _)| path.to_string())
    }

    pub fn collection(&self, keyspace: &str) -> Result<Collection, Refusal> {
        let path = KeyspacePath::of_keyspace(keyspace);
        let (scope, name) = (path.scope.zip(path.collection)).ok_or(Refusal::NoSuchCollection)?;
        self.of(path.bucket).collection(scope, name)
    }

    /// The limit in force in that keyspace, in seconds.
    pub fn max_ttl(&self, keyspace: &str) -> Option<NonZeroU32> {
        match self.collection(keyspace).ok()?.max_ttl {
            MaxTtl::OfBucket => self.of(bucket_of(keyspace)).max_ttl,
            MaxTtl::Unlimited => None,
            MaxTtl::Seconds(seconds) => Some(seconds),
        }
    }

    /// The name and the definition of each.
    pub fn deferred_indexes(&self, keyspace: &str) -> impl Iterator<Item = (&str, &str)> {
        let id = self.collection(keyspace).ok().map(|it| it.id);
        (self.of(bucket_of(keyspace)).deferred.iter())
            .filter(move |((collection, _), _)| Some(*collection) == id)
            .map(|((_, name), definition)| (name.as_str(), definition.as_str()))
    }

    /// The change's bucket must exist.
    pub fn after(&self, change: &ManifestChange) -> Result<Manifests, Refusal> {
        let number = self.last_number.max(LAST_RESERVED_ID).checked_add(1);
        let mut next = Manifests {
            last_number: number.ok_or(Refusal::TooManyCollections)?,
            by_bucket: self.by_bucket.clone(),
        };
        let manifest = next.by_bucket.entry(change.path().bucket.into());
        manifest.or_default().apply(change, next.last_number)?;
        let deferred = next.by_bucket.values().flat_map(|it| it.deferred.values());
        if deferred.map(String::len).sum::<usize>() > MAX_DEFERRED_BYTES {
            return Err(Refusal::TooManyDeferred);
        }
        let named_scopes = next.by_bucket.values().map(|it| it.scopes.len() - 1);
        match named_scopes.sum::<usize>() <= MAX_SCOPES {
            true => Ok(next),
            false => Err(Refusal::TooManyCollections),
        }
    }

    pub fn forget(&mut self, bucket: &str) {
        self.by_bucket.remove(bucket);
    }

    /// The paths of all scopes but the default ones.
    pub fn scope_paths(&self) -> impl Iterator<Item = KeyspacePath<'_>> {
        let all = (self.by_bucket.iter()).flat_map(|(bucket, it)| it.scope_paths(bucket));
        all.filter(|path| path.scope != Some(DEFAULT_NAME))
    }

    /// Forgets each bucket and collection whose keyspace `exists` denies.
    pub fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        self.by_bucket.retain(|bucket, _| exists(bucket));
        for (bucket, manifest) in &mut self.by_bucket {
            for (scope, inside) in &mut manifest.scopes {
                inside.collections.retain(|name, _| {
                    exists(&KeyspacePath::of_collection(bucket, scope, name).keyspace_name())
                });
            }
        }
    }

    /// Whether every bucket is as a new one.
    pub fn is_empty(&self) -> bool {
        self.by_bucket.is_empty()
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_io(self, Vec::new()).expect("a vector takes everything")
    }

    pub fn decode(bytes: &[u8]) -> Option<Manifests> {
        postcard::from_bytes(bytes).ok()
    }
}
