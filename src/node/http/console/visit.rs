//! One request: its parameters, and its way into the bucket that it names.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;

use super::link::Link;
use super::problem::Problem;
use crate::cluster::{Database, Handle, Scan};
use crate::engine::Scanned;
use crate::model::access::Right;
use crate::model::event_key::{Hour, split_counter_key};
use crate::model::{DEFAULT_BUCKET, Key, KeyspacePath, Refusal, Selection, parse_counter};
use crate::node::http::form;
use crate::node::http::login::Login;
use crate::protocol::Service;
use crate::storage::memory::Item;

const DEFAULT_LIMIT: u64 = 50;
/// The most keys that one trip through a cluster fetches.
pub const MAX_PREFETCHED: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// One who names no bucket, and has no right to `default`, is shown the first that they have.
    Person,
    Program,
}

pub struct Visit {
    pub service: Arc<Service>,
    /// As far as the visitor may see it.
    pub database: Database,
    /// Borrowed for one read at a time.
    handle: RefCell<Handle>,
    pub bucket: String,
    /// Bytes, because a key need not be text. A form's empty fields are left out.
    parameters: BTreeMap<&'static str, Vec<u8>>,
}

impl Visit {
    /// Unknown parameters are refused: a misspelt one would otherwise show the wrong data.
    pub fn new(
        login: Login,
        audience: Audience,
        query: &str,
        known: &[&'static str],
    ) -> Result<Visit, Problem> {
        let known = [known, &["bucket"]].concat();
        let mut parameters = BTreeMap::new();
        for [name, value] in form::pairs(query.as_bytes()) {
            let name = String::from_utf8_lossy(&name);
            let Some(&name) = known.iter().find(|known| **known == name) else {
                let cause = format!("this address takes only {}", known.join(", "));
                return Err(Problem::bad_parameter(&name, cause));
            };
            if !value.is_empty() && parameters.insert(name, value).is_some() {
                return Err(Problem::bad_parameter(name, "it is given twice"));
            }
        }
        let Login {
            service,
            database,
            right,
        } = login;
        let has_right = |bucket: &str| database.actor.has_in(right, bucket);
        if audience == Audience::Person && !has_right(DEFAULT_BUCKET) {
            let first = database
                .keyspace_names()
                .into_iter()
                .find(|it| has_right(it));
            if let Some(first) = first {
                parameters.entry("bucket").or_insert(first.into());
            }
        }
        let mut visit = Visit {
            handle: Handle::new(&database).into(),
            service,
            database,
            bucket: DEFAULT_BUCKET.to_owned(),
            parameters,
        };
        let named = visit.parse::<String>("bucket")?;
        (visit.database).require(right, Some(named.as_deref().unwrap_or(DEFAULT_BUCKET)))?;
        if let Some(bucket) = named {
            // A monitor's pages name a bucket, but read nothing in it.
            match visit.database.actor.has_in(Right::Enter, &bucket) {
                true => (visit.handle()).blocking(|handle| handle.select(bucket.as_bytes()))?,
                false if visit.database.keyspace_names().contains(&bucket) => {}
                false => return Err(Refusal::NoSuchBucket.into()),
            }
            visit.bucket = KeyspacePath::split(&bucket).keyspace_name();
        }
        Ok(visit)
    }

    pub fn bytes(&self, name: &str) -> Option<&[u8]> {
        self.parameters.get(name).map(Vec::as_slice)
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Problem> {
        let parse = |bytes| {
            let text = str::from_utf8(bytes)
                .map_err(|_| Problem::bad_parameter(name, "it is not UTF-8"))?;
            text.parse()
                .map_err(|cause| Problem::bad_parameter(name, cause))
        };
        self.bytes(name).map(parse).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool, Problem> {
        Ok(self.parse(name)?.unwrap_or(false))
    }

    /// How many rows are wanted.
    pub fn limit(&self, most: usize) -> Result<usize, Problem> {
        Ok(self.number("limit", DEFAULT_LIMIT, most as u64)? as usize)
    }

    pub fn number(&self, name: &str, default: u64, most: u64) -> Result<u64, Problem> {
        match self.parse(name) {
            Ok(None) => Ok(default),
            Ok(Some(number)) if (1..=most).contains(&number) => Ok(number),
            _ => Err(Problem::bad_parameter(
                name,
                format!("expected a number from 1 to {most}"),
            )),
        }
    }

    /// A link to `path` with all of this request's parameters.
    pub fn same(&self, path: &'static str) -> Link {
        Link::new(path, &self.parameters)
    }

    /// A link to `path` in this bucket.
    pub fn link(&self, path: &'static str) -> Link {
        self.same(path).keeping_only("bucket")
    }

    pub fn handle(&self) -> RefMut<'_, Handle> {
        self.handle.borrow_mut()
    }

    /// `look` is given the item, and the CAS to show for it.
    pub fn inspect<T>(
        &self,
        key: impl AsRef<[u8]>,
        mut look: impl FnMut(&Item, u64) -> T,
    ) -> Result<Option<T>, Problem> {
        let Some(key) = Key::new(key.as_ref()) else {
            return Ok(None);
        };
        let found = self
            .handle()
            .blocking(|handle| handle.inspect(key, &mut look));
        found.map_err(Problem::unavailable)
    }

    /// On a cluster, fetches the keys in one trip, for one [`Visit::inspect`] of each.
    pub fn prefetch(&self, keys: impl Iterator<Item = impl AsRef<[u8]>>) {
        if self.service.database.cluster.is_some() {
            let keys = Vec::from_iter(keys.take(MAX_PREFETCHED));
            (self.handle()).prefetch(keys.iter().filter_map(|key| Key::new(key.as_ref())));
        }
    }

    /// Shows `visit` each counter of events: its type as it is spelled, its hour, and its value if
    /// that is a number. It may be called under a partition's lock.
    pub fn counters(
        &self,
        selection: Selection,
        mut visit: impl FnMut(&str, Hour, Option<u64>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let (mut scan, mut outcome) = (Scan::items(selection), Ok(()));
        while !scan.is_done() && outcome.is_ok() {
            let mut take = |Scanned { item, .. }: Scanned| {
                if let Some((spelling, hour)) =
                    split_counter_key(item.key).filter(|_| outcome.is_ok())
                {
                    outcome = visit(spelling, hour, parse_counter(item.value));
                }
            };
            let stepped = self
                .handle()
                .blocking(|handle| scan.step(handle, &mut take));
            stepped.map_err(Problem::unavailable)?;
        }
        outcome
    }

    pub fn has(&self, key: impl AsRef<[u8]>) -> Result<bool, Problem> {
        Ok(self.inspect(key, |_, _| ())?.is_some())
    }

    pub fn now(&self) -> Timestamp {
        timestamp(self.handle().now())
    }

    pub fn this_hour(&self) -> Hour {
        Hour::containing(self.now()).expect("Unix time starts in 1970")
    }
}

pub fn timestamp(unix_time: u32) -> Timestamp {
    Timestamp::from_second(unix_time.into()).expect("32 bits end in 2106")
}
