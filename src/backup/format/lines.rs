//! The shapes of a dump's lines, but for the catalog's, which the server shares.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use crate::backup::item::Item;
use crate::model::totals::{Groups, Since};
use crate::model::{DEFAULT_BUCKET, MAX_KEY_LEN, Refusal, xattrs};
use crate::protocol::kept::KeptPage;

pub const FORMAT: &str = "tallyd-dump";
pub const VERSION: u32 = 2;

/// The part of the first line that every version has.
#[derive(Deserialize)]
pub struct Signature {
    pub format: String,
    pub version: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pub format: String,
    pub version: u32,
    #[serde(default)]
    pub created: String,
    /// How many catalog lines follow.
    pub catalog_lines: u64,
}

/// Version 1 has no catalog lines. It names its buckets here, and holds no indexes.
#[derive(Deserialize)]
pub struct HeaderOfVersion1 {
    #[serde(default = "only_default")]
    pub buckets: Vec<String>,
}

fn only_default() -> Vec<String> {
    vec![DEFAULT_BUCKET.into()]
}

/// An item, kept rows or the end. They share a type so that each line is parsed only once.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bucket: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flags: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    xattrs: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    xattrs_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

/// Some of the rows that a view has kept, with all that had lapsed by this time and horizon.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kept {
    view: String,
    time: u32,
    horizon: u32,
    rows_base64: String,
}

impl Kept {
    pub fn into_page(self) -> Result<(String, KeptPage), String> {
        let groups = Groups::decode(&decode("rows", None, Some(self.rows_base64))?);
        let groups = groups.ok_or_else(|| Refusal::NotKeptRows.to_string())?;
        let as_of = Since {
            time: self.time,
            horizon: self.horizon,
        };
        Ok((self.view, KeptPage { as_of, groups }))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct End {
    /// With the lines of kept rows.
    pub items: u64,
}

impl<'a> Line<'a> {
    pub fn of_item(bucket: &'a str, item: &'a Item) -> Line<'a> {
        let (key, key_base64) = encode(&item.key);
        let (value, value_base64) = encode(&item.value);
        let (xattrs, xattrs_base64) = match item.xattrs.is_empty() {
            true => (None, None),
            false => encode(&item.xattrs),
        };
        Line {
            bucket: (bucket != DEFAULT_BUCKET).then_some(bucket.into()),
            key,
            key_base64,
            value,
            value_base64,
            flags: (item.flags != 0).then_some(item.flags),
            expires: item.expires,
            xattrs,
            xattrs_base64,
            deleted: item.is_tombstone.then_some(true),
            ..Line::default()
        }
    }

    pub fn of_kept(bucket: &'a str, view: &str, page: &KeptPage) -> Line<'a> {
        let (Since { time, horizon }, rows_base64) =
            (page.as_of, BASE64_STANDARD.encode(page.groups.encode()));
        Line {
            bucket: (bucket != DEFAULT_BUCKET).then_some(bucket.into()),
            kept: Some(Kept {
                view: view.into(),
                time,
                horizon,
                rows_base64,
            }),
            ..Line::default()
        }
    }

    pub fn of_end(items: u64) -> Line<'a> {
        Line {
            end: Some(End { items }),
            ..Line::default()
        }
    }

    pub fn into_item(self) -> Result<Item, String> {
        let key = decode("key", self.key, self.key_base64)?;
        if !(1..=MAX_KEY_LEN).contains(&key.len()) {
            return Err(format!("a key must have 1 to {MAX_KEY_LEN} bytes"));
        }
        if self.expires == Some(0) {
            return Err("expires is a Unix time; leave it out for never".into());
        }
        let value = decode("value", self.value, self.value_base64)?;
        let xattrs = match (self.xattrs, self.xattrs_base64) {
            (None, None) => Vec::new(),
            (text, base64) => Some(decode("xattrs", text, base64)?)
                .filter(|object| xattrs::is_storable(object))
                .map(xattrs::from_object)
                .ok_or("xattrs must be a JSON object, with names that attributes can have")?,
        };
        let is_tombstone = self.deleted == Some(true);
        if is_tombstone && (xattrs.is_empty() || !value.is_empty()) {
            return Err("a deleted item must have xattrs and an empty value".into());
        }
        Ok(Item {
            key,
            value,
            xattrs,
            is_tombstone,
            flags: self.flags.unwrap_or(0),
            expires: self.expires,
        })
    }
}

/// Gives the bytes as text, or else as base64. Text with control characters goes as base64 too,
/// since JSON leaves some of them raw and a terminal would obey them.
fn encode(bytes: &[u8]) -> (Option<Cow<'_, str>>, Option<String>) {
    let is_unprintable = |c: char| c.is_control() && !matches!(c, '\t' | '\r' | '\n');
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(is_unprintable) => (Some(text.into()), None),
        _ => (None, Some(BASE64_STANDARD.encode(bytes))),
    }
}

fn decode(name: &str, text: Option<Cow<str>>, base64: Option<String>) -> Result<Vec<u8>, String> {
    match (text, base64) {
        (Some(text), None) => Ok(text.into_owned().into()),
        (None, Some(base64)) => BASE64_STANDARD
            .decode(base64)
            .map_err(|error| format!("{name}_base64: {error}")),
        _ => Err(format!("expected exactly one of {name} and {name}_base64")),
    }
}
