//! A bucket's settings. Most are the whole server's, so asking for one has no effect. It is refused
//! where the application would then count on something that this server does not do.

use std::num::NonZeroU32;

use serde_json::{Value, json};

use super::{Form, Problem};
use crate::cluster::Handle;
use crate::cluster::planner::COPIES;
use crate::engine::WhenFull;
use crate::model::{MaxTtl, PARTITIONS, Refusal};
use crate::protocol::binary::map;
use crate::storage::log::Fsync;

/// The settings that each bucket has of its own. One that is not given stays as it is.
pub struct Settings {
    /// In seconds, or 0 for none.
    max_ttl: Option<u32>,
    pub allows_flush: Option<bool>,
}

impl Settings {
    pub fn read(form: &Form, promises: &Promises) -> Result<Settings, Problem> {
        promises.check(form)?;
        let max_ttl = form.parsed("maxTTL", "a number of seconds")?;
        MaxTtl::try_from(i64::from(max_ttl.unwrap_or(0u32)))
            .map_err(|_| Problem::invalid("maxTTL", "maxTTL is too large"))?;
        Ok(Settings {
            max_ttl,
            allows_flush: form
                .one_of("flushEnabled", &["0", "1"])?
                .map(|it| it == "1"),
        })
    }

    pub fn apply(&self, handle: &mut Handle, bucket: &str) -> Result<(), Refusal> {
        if let Some(is_allowed) = self.allows_flush {
            handle.blocking(|handle| handle.allow_flush(bucket, is_allowed))?;
        }
        self.max_ttl.map_or(Ok(()), |seconds| {
            handle.blocking(|handle| handle.set_max_ttl(bucket, NonZeroU32::new(seconds)))
        })
    }
}

/// What this server does for every bucket.
pub struct Promises {
    bucket_type: &'static str,
    has_disk: bool,
    syncs_every_write: bool,
    loses_items_when_full: bool,
    replicas: usize,
    memory: usize,
}

impl Promises {
    pub fn of(handle: &Handle) -> Promises {
        let (log, config) = (handle.engine().log(), handle.engine().config());
        let is_cluster = handle.member().is_some();
        Promises {
            bucket_type: map::bucket_type(handle),
            has_disk: log.is_some(),
            syncs_every_write: is_cluster || log.is_some_and(|it| it.fsync() == Fsync::Always),
            loses_items_when_full: log.is_none() && config.when_full == WhenFull::Evict,
            replicas: if is_cluster { COPIES - 1 } else { 0 },
            memory: config.memory_limit,
        }
    }

    /// Fails on the first setting that is malformed, or asks for more.
    fn check(&self, form: &Form) -> Result<(), Problem> {
        let refuse = |field, is_refused: bool, why: &str| match is_refused {
            true => Err(Problem::invalid(field, why)),
            false => Ok(()),
        };
        let choice = |field, allowed: &[&str], refused: &[&str], why| {
            let chosen = form.one_of(field, &[allowed, refused].concat())?;
            refuse(field, chosen.is_some_and(|it| refused.contains(&it)), why)
        };
        let unless = |is_kept: bool, field, weak: &[&str], strong: &[&str], why| match is_kept {
            true => choice(field, &[weak, strong].concat(), &[], why),
            false => choice(field, weak, strong, why),
        };
        let number = |field| form.parsed::<u64>(field, "a whole number");

        unless(
            self.has_disk,
            "bucketType",
            &["ephemeral", "memcached"],
            &["couchbase", "membase"],
            "this server is a cache, so its buckets are ephemeral",
        )?;
        unless(
            !self.loses_items_when_full,
            "evictionPolicy",
            &["nruEviction"],
            &["valueOnly", "fullEviction", "noEviction"],
            "this cache drops items when it is full; start it with -M, or ask for nruEviction",
        )?;
        unless(
            self.syncs_every_write,
            "durabilityMinLevel",
            &["none"],
            &["majority", "majorityAndPersistActive", "persistToMajority"],
            "this server does not sync every write; that needs a data store with --fsync always",
        )?;
        choice(
            "conflictResolutionType",
            &["seqno", "lww"],
            &["custom"],
            "custom conflict resolution is not supported",
        )?;
        let too_many = match self.replicas {
            0 => "a single node keeps no replicas; that needs a cluster".into(),
            replicas => format!("a cluster keeps {replicas} replicas"),
        };
        let asks_more = number("replicaNumber")? > Some(self.replicas as u64);
        refuse("replicaNumber", asks_more, &too_many)?;
        for field in ["historyRetentionBytes", "historyRetentionSeconds"] {
            refuse(
                field,
                number(field)? > Some(0),
                "no history of changes is kept",
            )?;
        }
        let has_key = (form.text("encryptionAtRestKeyId")).is_some_and(|id| id != "-1");
        refuse("encryptionAtRestKeyId", has_key, "files are not encrypted")?;
        number("ramQuotaMB").map(drop)
    }

    /// What is in force, whatever was asked for. All of it can be asked for.
    pub fn describe(&self) -> Value {
        let eviction = match (self.has_disk, self.loses_items_when_full) {
            (true, _) => "fullEviction",
            (false, true) => "nruEviction",
            (false, false) => "noEviction",
        };
        json!({
            "bucketType": self.bucket_type,
            "evictionPolicy": eviction,
            "durabilityMinLevel": if self.syncs_every_write { "persistToMajority" } else { "none" },
            "replicaNumber": self.replicas,
            "quota": { "ram": self.memory, "rawRAM": self.memory },
            "numVBuckets": PARTITIONS,
            "conflictResolutionType": "seqno",
            "compressionMode": "off",
            "storageBackend": "couchstore",
            "replicaIndex": false,
        })
    }
}
