//! Keys by prefix, and single items.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;

use super::reading::{Reading, Text};
use super::value::{Value, printable};
use crate::engine::{Grant, Scan};
use crate::model::{MAX_KEY_LEN, Selection};
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;

const MAX_KEYS: usize = 1000;
/// Keys are kept in no order, so a search reads them all. Unless told not to, it stops here.
const SEARCH_TIME: Duration = Duration::from_millis(700);
const PREVIEW_BYTES: usize = 160;
const MAX_SHOWN_BYTES: usize = 256 << 10;

#[derive(Serialize)]
pub struct Facts {
    /// For reading; `key_encoded` is exact.
    pub key: String,
    key_encoded: String,
    pub flags: u32,
    /// As a Unix time.
    pub expiry: Option<u32>,
    /// It is text because a JavaScript number cannot hold it.
    pub cas: Text<u64>,
    #[serde(skip)]
    pub key_bytes: Vec<u8>,
}

#[derive(Serialize)]
pub struct Document {
    #[serde(flatten)]
    pub facts: Facts,
    pub value: Value,
    #[serde(skip)]
    pub view: Option<View>,
}

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum View {
    Json,
    Text,
    Hex,
}

impl Document {
    fn find(visit: &Visit, key: &[u8], most: usize) -> Result<Option<Document>, Problem> {
        let Some((value, attributes)) = Value::read(visit, key, most)? else {
            return Ok(None);
        };
        let facts = Facts {
            key: printable(key),
            key_encoded: percent_encode(key, NON_ALPHANUMERIC).to_string(),
            flags: attributes.flags,
            expiry: attributes.expiry.unix_time(),
            cas: Text(attributes.cas),
            key_bytes: key.to_vec(),
        };
        Ok(Some(Document {
            facts,
            value,
            view: None,
        }))
    }
}

impl Reading for Document {
    const PARAMETERS: &[&str] = &["key", "view"];

    fn read(visit: &Visit) -> Result<Document, Problem> {
        let view = (visit.parse("view"))
            .map_err(|_| Problem::bad_parameter("view", "expected json, text or hex"))?;
        let document = look_up(visit, |key| Document::find(visit, key, MAX_SHOWN_BYTES))?;
        Ok(Document { view, ..document })
    }
}

/// All of a value.
pub struct Whole {
    pub bytes: Vec<u8>,
    pub grant: Grant,
}

impl Reading for Whole {
    const PARAMETERS: &[&str] = &["key"];
    const CHARGES_RESERVE: bool = true;

    fn read(visit: &Visit) -> Result<Whole, Problem> {
        let copy = |value: &[u8]| {
            let grant = visit.service.engine.reserve().take(value.len())?;
            let bytes = value.to_vec();
            Ok(Whole { bytes, grant })
        };
        look_up(visit, |key| {
            visit.inspect(key, |item, _| copy(item.value()))
        })?
        .map_err(Problem::out_of_reserve)
    }
}

fn look_up<T>(
    visit: &Visit,
    find: impl FnOnce(&[u8]) -> Result<Option<T>, Problem>,
) -> Result<T, Problem> {
    let key = key_parameter(visit, "key")?.ok_or_else(|| Problem::missing("key"))?;
    find(key)?.ok_or_else(|| {
        Problem::new(
            StatusCode::NOT_FOUND,
            format!("no item has the key {}", printable(key)),
        )
    })
}

fn key_parameter<'a>(visit: &'a Visit, name: &str) -> Result<Option<&'a [u8]>, Problem> {
    match visit.bytes(name) {
        Some(key) if key.len() > MAX_KEY_LEN => Err(Problem::bad_parameter(
            name,
            format!("a key has at most {MAX_KEY_LEN} bytes"),
        )),
        key => Ok(key),
    }
}

#[derive(Serialize)]
pub struct Listing {
    pub matches: u64,
    pub searched: u64,
    /// Whether every key was searched.
    pub complete: bool,
    /// The `after` of the next page, percent-encoded.
    next: Option<String>,
    pub items: Vec<Document>,
    #[serde(skip)]
    pub next_after: Option<Vec<u8>>,
}

impl Reading for Listing {
    const PARAMETERS: &[&str] = &["prefix", "after", "limit", "thorough"];
    const SCANS: bool = true;

    fn read(visit: &Visit) -> Result<Listing, Problem> {
        let prefix = key_parameter(visit, "prefix")?.unwrap_or_default();
        let after = key_parameter(visit, "after")?.unwrap_or_default();
        let (limit, is_thorough) = (visit.limit(MAX_KEYS)?, visit.flag("thorough")?);

        let mut first = FirstKeys {
            keys: BTreeSet::new(),
            room: limit + 1,
        };
        // A whole key is found even by a search that is cut short.
        if prefix > after && visit.has(prefix)? {
            first.offer(prefix);
        }
        let mut matches = 0;
        let (started, mut scan) = (Instant::now(), Scan::keys(Selection::prefix(prefix)));
        while !scan.is_done() && (is_thorough || started.elapsed() < SEARCH_TIME) {
            visit.step(&mut scan, |found| {
                matches += 1;
                if found.item.key > after {
                    first.offer(found.item.key);
                }
            })?;
        }
        let (mut keys, complete) = (first.keys, scan.is_done());
        let has_more = keys.len() > limit && keys.pop_last().is_some();
        // An incomplete search offers no next page, which would skip the keys that it missed.
        let next_after = keys.last().filter(|_| has_more && complete).cloned();
        Ok(Listing {
            matches,
            searched: matches,
            complete,
            next: (next_after.as_ref())
                .map(|key| percent_encode(key, NON_ALPHANUMERIC).to_string()),
            next_after,
            items: (keys.iter())
                .filter_map(|key| Document::find(visit, key, PREVIEW_BYTES).transpose())
                .collect::<Result<_, _>>()?,
        })
    }
}

/// The lowest keys of those offered.
struct FirstKeys {
    keys: BTreeSet<Vec<u8>>,
    room: usize,
}

impl FirstKeys {
    fn offer(&mut self, key: &[u8]) {
        if self.keys.len() < self.room || self.keys.last().is_some_and(|last| key < last.as_slice())
        {
            self.keys.insert(key.to_vec());
            if self.keys.len() > self.room {
                self.keys.pop_last();
            }
        }
    }
}
