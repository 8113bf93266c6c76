//! Keys by prefix, and single items.

use axum::http::StatusCode;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;

use super::reading::{Effort, Reading, Text};
use super::value::{Value, printable};
use crate::cluster::FirstKeys;
use crate::engine::Grant;
use crate::model::{MAX_KEY_LEN, Selection};
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;

const MAX_KEYS: usize = 1000;
/// Unless it is told to be thorough, a search may stop counting here.
const MAX_COUNTED: usize = 10_000;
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
    /// How many keys there are from this page on.
    pub matches: usize,
    searched: usize,
    /// Whether all of those were counted.
    pub complete: bool,
    /// The `after` of the next page, percent-encoded.
    next: Option<String>,
    pub items: Vec<Document>,
    #[serde(skip)]
    pub next_after: Option<Box<[u8]>>,
}

impl Reading for Listing {
    const PARAMETERS: &[&str] = &["prefix", "after", "limit", "thorough"];
    const EFFORT: Effort = Effort::Scan;

    fn read(visit: &Visit) -> Result<Listing, Problem> {
        let prefix = key_parameter(visit, "prefix")?.unwrap_or_default();
        let after = key_parameter(visit, "after")?.unwrap_or_default();
        let limit = visit.limit(MAX_KEYS)?;
        let counted = if visit.flag("thorough")? {
            usize::MAX
        } else {
            MAX_COUNTED
        };

        let mut first = FirstKeys::new(keys_after(after, prefix), limit + 1, counted);
        while !first.is_done() {
            (visit.handle().blocking(|handle| first.step(handle))).map_err(Problem::unavailable)?;
        }
        let (mut keys, matches) = (first.take_keys(), first.count().unwrap_or(counted));
        let has_more = keys.len() > limit && keys.pop_last().is_some();
        let next_after = keys.last().filter(|_| has_more).cloned();
        visit.prefetch(keys.iter());
        Ok(Listing {
            matches,
            searched: matches,
            complete: first.count().is_some(),
            next: (next_after.as_ref())
                .map(|key| percent_encode(key, NON_ALPHANUMERIC).to_string()),
            next_after,
            items: (keys.iter())
                .filter_map(|key| Document::find(visit, key, PREVIEW_BYTES).transpose())
                .collect::<Result<_, _>>()?,
        })
    }
}

fn keys_after(after: &[u8], prefix: &[u8]) -> Selection {
    let successor = [after, b"\0"].concat();
    match Selection::prefix(prefix) {
        Selection::Range(start, end) => Selection::Range(start.max(successor), end),
        _ => Selection::Range(successor, None),
    }
}
